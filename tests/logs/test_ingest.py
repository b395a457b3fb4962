"""The typed log and its summary."""

import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafclick import compute
from leafclick.logs.datasets import summary
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.ingest import ingest
from leafclick.logs.io import delimited
from leafclick.schema import LABEL, SECOND, TIME, InputError

SECONDS = {"column": "t", "format": "seconds"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAFCLICK_DATA", str(tmp_path))

    def run(text, role="categorical", **settings):
        (tmp_path / "log.csv").write_text(text, encoding="utf-8")
        dataset = Dataset(**{"files": "log.csv", "label": "y", "columns": {"a": role}} | settings)
        found = ingest(dataset, tmp_path / "out" / "log.parquet")
        return pq.read_table(tmp_path / "out" / "log.parquet").to_pydict(), found

    return run


def column(cells):
    return "y,a\n" + "".join(f"{row % 2},{cell}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize("block", [24, 10_000])
@pytest.mark.parametrize(
    "ids",
    [
        ["00e52733", "0160e488", "00000100", "000001e2"],
        ["10000169349117863715", "10000169349117863716"],
        ["00001001", "", "44794724", "NA", "null", "1.10", "1.1"],
    ],
)
def test_ids_stay_as_written(run, ids, block, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_LINE", block)
    assert run(column(ids))[0]["a"] == [text or None for text in ids]


def test_the_dataset_says_which_spellings_are_missing(run):
    log, found = run(column(["NA", "null", "-1.0", "x"]), missing="NA", missing_in={"a": [-1]})
    assert log["a"] == [None, "null", None, "x"]
    assert found["missing"] == {"a": 2}


def test_a_missing_count_stays_apart_from_zero(run):
    log, _ = run(column(["-3", "-1", "0", "", "NaN", "1e2"]), "count")
    assert log["a"] == [-3, -1, 0, None, None, 100]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("y,a\n0,x\n2,x\n", {}, r"log.csv, row 2, column 'y': '2' is not a label"),
        ("y,a\n0,x\n,\n,x\n", {}, r"row 3, column 'y': an empty value is not a label"),
        ("y,a\n1,x\n0,x\n-1,x\n", {}, r"-1 in .*row 3 and 0 in .*row 2"),
        ("y,a\n0,x\n0,z\n", {}, "no row is a click"),
        ("y,a\n1,x\n1,z\n", {}, "every row is a click"),
        ("y,b\n1,x\n0,z\n", {}, "log.csv has no column 'a'"),
        (column([1, 2, "3 kg", 4]), {"role": "numeric"}, "row 3, column 'a': '3 kg' is not a num"),
        (column([1, "inf"]), {"role": "numeric"}, "row 2, column 'a': 'inf' is infinite"),
        ("y,a,t\n0,x,1\n1,x,\n", {"time": SECONDS}, "row 2, column 't': an empty value"),
        ("y,a,t\n0,x,1767225600000\n", {"time": SECONDS}, "not a time in seconds"),
        ("y,a,t\n0,x,20260131\n", {"time": {"column": "t"}}, "time.format"),
        ("y,a,t\n0,x,2026-02-31\n", {"time": {"column": "t"}}, "'2026-02-31' is not a time"),
        ("y,a,t\n0,x,31.02.26\n", {"time": {"column": "t", "format": "%d.%m.%y"}}, "not a time"),
        ("y,a,t\n0,x,1\n", {"time": SECONDS | {"first_day": "2026-01-01"}}, "are outside"),
    ],
)
def test_bad_rows_are_refused_and_nothing_is_written(run, text, settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(text, **settings)
    assert list((tmp_path / "out").iterdir()) == []


def test_order_and_bytes_do_not_depend_on_threads_or_batches(run, tmp_path, monkeypatch):
    times = np.random.default_rng(0).integers(0, 50, 200_000)
    rows = pd.DataFrame({"y": times % 2, "t": times, "a": np.arange(len(times)).astype(str)})
    written = set()
    for threads, block in [(1, 4_000_000), (3, 300_000)]:
        monkeypatch.setattr(compute, "threads", lambda threads=threads: threads)
        monkeypatch.setattr(delimited, "MAX_LINE", block)
        log, _ = run(rows.to_csv(index=False), time=SECONDS)
        written.add((tmp_path / "out" / "log.parquet").read_bytes())
    assert log["a"] == rows.sort_values("t", kind="stable")["a"].tolist()
    assert len(written) == 1


def test_the_sample_for_warnings_is_bounded_and_even(monkeypatch):
    monkeypatch.setattr(summary, "_SAMPLE_ROWS", 1000)
    sample = summary.Sample()
    for start in range(0, 200_000, 10_000):
        sample.add(pa.table({"row": np.arange(start, start + 10_000)}))
    assert 400 < len(sample.table()) <= 1000
    assert sample.table()["row"].to_numpy().mean() == pytest.approx(100_000, rel=0.1)


def test_with_no_clock_day_2_comes_before_day_10(run, tmp_path):
    (tmp_path / "day_10.csv").write_text("y,a\n1,late\n")
    (tmp_path / "day_2.csv").write_text("y,a\n0,early\n")
    log, found = run("", files="day_*.csv")
    assert log == {LABEL: [0, 1], TIME: [0, SECOND], "a": ["early", "late"]}
    assert found["by_day"] == []


def test_days_are_local_and_duplicates_are_counted_but_kept(run):
    rows = ["1,x,2026-03-01T15:59Z,p", "0,x,2026-03-01T16:00Z,p", "1,x,2026-03-02 08:00,p"]
    rows += ["1,x,2026-03-02 08:00,p", "1,x,2026-03-02 08:00,q", "0,,2026-03-03,p", ",,,"]
    clock = {"column": "t", "zone": "Asia/Shanghai", "first_day": "2026-03-02"}
    log, found = run("y,a,t,unused\n" + "\n".join(rows), time=clock)
    assert log[TIME][1] == datetime(2026, 3, 2, tzinfo=UTC).timestamp() * SECOND
    assert found["by_day"] == [
        {"day": "2026-03-02", "rows": 4, "impressions": 4, "clicks": 3, "click_rate": 0.75},
        {"day": "2026-03-03", "rows": 1, "impressions": 1, "clicks": 0, "click_rate": 0.0},
    ]
    counts = [found[key] for key in ("rows", "duplicates", "outside_dates", "empty_rows")]
    assert counts == [5, 1, 1, 1]
    assert "thin" in json.dumps(found["warnings"])


def test_a_side_table_is_joined_without_losing_rows(run, tmp_path):
    (tmp_path / "side.csv").write_text("id,Size \n10,big\n2.0,small\n")
    side = {"file": "side.csv", "key": "a", "own_key": "id"}
    settings = {"side_tables": [side], "columns": {"size": "categorical"}}
    log, found = run(column([2, 10, 99, "", 1, 2]), **settings)
    assert log["size"] == ["small", "big", None, None, None, "small"]
    assert found["unmatched"] == {"side.csv": 3}
    (tmp_path / "side.csv").write_text("id,size\n2,big\n2.0,small\n")
    with pytest.raises(InputError, match=r"side.csv, column 'id': the key '2' is on more than one"):
        run(column([2, 10]), **settings)


def test_any_name_is_only_a_name(run):
    names = ['a"b; drop table x', "<script>", "=1+1", "ID", "id", "c1", "a.b"]
    rows = pd.DataFrame({"y": [0, 1], "t": [2, 1]} | {name: [name, "'"] for name in names})
    log, _ = run(
        rows.to_csv(index=False), time=SECONDS, columns=dict.fromkeys(names, "categorical")
    )
    assert [log[name] for name in names] == [["'", name] for name in names]


def test_a_declared_column_that_gives_the_label_away_is_named(run):
    _, found = run(column([row % 2 for row in range(200)]))
    assert any("'a' may give the label away" in warning for warning in found["warnings"])
