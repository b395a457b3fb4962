"""Logs as warehouses and data lakes export them."""

import bz2
import lzma
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.rows import typed_batches, typed_frame
from leafclick.logs.inference.propose import propose
from leafclick.logs.io import lists, nested
from leafclick.schema import LABEL, SECOND, TIME, InputError

KEYS = {"label": "click", "columns": {"title": "categorical"}}


def test_unpaired_quotes_in_a_tsv_lose_no_row(tmp_path, ingested):
    titles = ["plain"] * 2000
    titles[100], titles[900] = '"Best deal', 'monitor 27"'
    path = tmp_path / "log.tsv"
    path.write_text("title\tclick\n" + "".join(f"{t}\t{k % 2}\n" for k, t in enumerate(titles)))
    with pytest.raises(InputError, match=r"line 102: a quote joins 801 lines.*--quoting none"):
        ingested(path, **KEYS)
    assert ingested(propose(path).dataset)[0]["title"].to_pylist() == titles
    path.write_text(path.read_text().replace("\t", ","))
    with pytest.raises(InputError, match=r"line 102: a quote joins 801 lines"):
        propose(path)
    assert ingested(propose(path, quoting="none").dataset)[0]["title"].to_pylist() == titles


def test_spark_escapes_are_read_and_named(tmp_path, ingested):
    path = tmp_path / "log.csv"
    path.write_text('click,title\n1,"say \\"hi\\""\n0,"a\\\\"\n1,b\\N\n')
    with pytest.raises(InputError, match=r"line 2.*--quoting backslash \(read.quoting"):
        ingested(path, **KEYS)
    assert ingested(propose(path).dataset)[0]["title"].to_pylist() == ['say "hi"', "a\\", "b\\N"]


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
@pytest.mark.parametrize(
    "pack", [lambda data: pa.compress(data, "zstd", asbytes=True), bz2.compress, lzma.compress]
)
def test_compressed_text_is_read_and_a_cut_is_found(save, ingested, name, pack):
    path = save({"click": [0, 1] * 50, "title": [f"t{k}" for k in range(100)]}, name)
    plain = ingested(path, **KEYS)
    path.write_bytes(pack(path.read_bytes()))
    assert ingested(path, **KEYS) == plain
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cut short"):
        ingested(path, **KEYS)


def test_hive_partitions_are_columns(save, ingested, tmp_path):
    for day, country in (("02", "S%C3%A3o%20T"), ("01", "__HIVE_DEFAULT_PARTITION__")):
        save({"click": [0, 1]}, f"log/day=2026-01-{day}/country={country}/part-0.parquet")
    log, summary = ingested(propose(tmp_path / "log").dataset)
    assert log["country"].to_pylist() == [None, None, "São T", "São T"]
    assert [day["day"] for day in summary["by_day"]] == ["2026-01-01", "2026-01-02"]


@pytest.mark.parametrize("name", ["log.parquet", "log.jsonl"])
def test_fields_of_records_are_dotted_columns(save, ingested, name):
    rows = [
        {"click": k % 2, "device": {"os": "ab"[k % 3 % 2], "screen": {"inches": k + 0.5}}}
        for k in range(9)
    ] + [{"click": 0, "device": None}]
    dataset = propose(save(rows, name)).dataset
    assert dataset.features == {"device.os": "categorical", "device.screen.inches": "numeric"}
    log = ingested(dataset)[0].drop_columns([LABEL, TIME])
    assert log["device.screen.inches"].to_pylist() == [*np.arange(9) + 0.5, None]
    flat = pd.json_normalize(rows)
    for frame in (rows, pd.DataFrame(rows), pa.Table.from_pylist(rows), flat):
        assert typed_frame(frame, dataset, []) == log
    assert typed_frame(rows[-1:], dataset, []) == log[-1:]


@pytest.mark.parametrize("name", ["log.parquet", "log.jsonl"])
def test_the_items_shown_may_be_records(save, ingested, name):
    items = [[{"id": f"i{k + at}", "price": at + 0.5} for at in range(2)] for k in range(3)]
    path = save({"items": items, "clicked": [["i1"], [], ["i2"]]}, name)
    log, _ = ingested(propose(path).dataset)
    assert log["items.price"].to_pylist() == [0.5, 1.5] * 3
    assert log[LABEL].to_pylist() == [0, 1, 0, 0, 1, 0]


@pytest.mark.parametrize("depth", [nested.MAX_DEPTH + 1, 500])
def test_records_nested_past_the_limit_are_refused(tmp_path, depth):
    path = tmp_path / "log.jsonl"
    path.write_text('{"click": 1, "a": ' + '{"a": ' * depth + "1" + "}" * depth + "}\n")
    with pytest.raises(InputError, match="nested more than 10 deep"):
        propose(path)


def test_a_list_past_the_limit_is_refused(save, ingested):
    path = save({"click": [0, 1], "tags": ["a", "a|" * (lists.MAX_ITEMS + 1)]})
    with pytest.raises(InputError, match=r"row 2, column 'tags'.*over 10,000 items"):
        ingested(path, label="click", columns={"tags": "multi"})


@pytest.mark.parametrize("name", ["log.parquet", "log.jsonl", "log.csv", "pipes.csv"])
def test_tags_become_features_however_they_are_written(save, ingested, name):
    random = np.random.default_rng(0)
    tags = [[f"t{t}" for t in random.permutation(40)[: k % 4]] for k in range(400)]
    written = ["|".join(cell) for cell in tags] if name == "pipes.csv" else tags
    dataset = propose(save({"click": random.integers(0, 2, 400), "tags": written}, name)).dataset
    log, common = ingested(dataset)[0], dataset.common_values["tags"]
    assert log.column_names[2:] == list(dataset.meaning.roles) and len(common) == 32
    for tag in common:
        assert log[f"tags={tag}"].to_pylist() == [tag in cell for cell in tags]
    assert log["tags#count"].to_pylist() == list(map(len, tags))
    others = [min(set(cell) - set(common), default=None) for cell in tags]
    assert log["tags#other"].to_pylist() == others
    reordered = [{"tags": cell[::-1] + cell} for cell in tags]
    assert typed_frame(reordered, dataset, []) == log.drop_columns([LABEL, TIME])


def test_json_lines_may_leave_out_null_keys(save, ingested, tmp_path, caplog):
    save({"click": [0, 1], "title": "a"}, "log/1.jsonl")
    save({"click": [0, 1], "title": "b", "bid": [0.5, 1.5]}, "log/2.jsonl")
    dataset = propose(tmp_path / "log").dataset
    assert ingested(dataset)[0]["bid"].to_pylist() == [None, None, 0.5, 1.5]
    [table] = typed_batches(tmp_path / "log/1.jsonl", dataset, [])
    assert table["bid"].null_count == 2 and "no value for 'bid'" in caplog.text
    with pytest.raises(InputError, match="no column 'bid'"):
        list(typed_batches(save({"title": ["a"]}), dataset, []))
    with pytest.raises(InputError, match="no column 'bdi'"):
        ingested(tmp_path / "log", label="click", columns={"bdi": "numeric"})


def test_the_index_of_pandas_is_ignored(tmp_path):
    rows = pd.DataFrame({"click": [0, 1, 1], "title": list("abb")}, index=[5, 2, 2])
    rows.to_parquet(tmp_path / "log.parquet")
    assert propose(tmp_path / "log.parquet").dataset.features == {"title": "categorical"}


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_reads_values_by_the_rules_that_it_was_trained_with(tmp_path, version):
    noon = datetime(2026, 1, 31, 12)
    rows = {
        "at": [noon] * 2,
        "id": pa.array([Decimal(0), Decimal(12)], pa.decimal128(38, 9)),
        "title": ["Spring sale", "Spring\u00a0sale"],
    }
    path = tmp_path / "log.parquet"
    pq.write_table(pa.table(rows), path, use_deprecated_int96_timestamps=True, store_schema=False)
    saved = Dataset(
        files=[path],
        label="click",
        time={"column": "at", "zone": "Europe/Berlin"},
        columns=dict.fromkeys(["id", "title"], "categorical"),
    ).model_dump(mode="json")
    if version == 1:
        del saved["read"]["version"]
    [table] = typed_batches(path, Dataset.from_saved(saved), [])
    utc = noon.replace(tzinfo=UTC).timestamp() * SECOND
    expected = {
        1: {TIME: [utc - 3600 * SECOND] * 2, "id": ["0E-9", "12"], "title": rows["title"]},
        2: {TIME: [utc] * 2, "id": ["0", "12"], "title": ["Spring sale"] * 2},
    }
    assert table.to_pydict() == expected[version]
