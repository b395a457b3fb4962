import duckdb
import numpy as np
import pandas as pd
import pytest
from projects import configure, edit, leafclick

from leafclick.commands.events import event_file, project_dataset
from leafclick.commands.join import join
from leafclick.logs.inference.hints import Hints
from leafclick.schema import InputError
from leafclick.stream.files import log_clicks


@pytest.fixture
def run(tmp_path):
    def run(impressions, clicks, window="10m", out="out.parquet"):
        (tmp_path / "shown.csv").write_text(impressions)
        (tmp_path / "clicks.jsonl").write_text(clicks)
        join(tmp_path / "shown.csv", tmp_path / "clicks.jsonl", window, tmp_path / out)
        return pd.read_parquet(tmp_path / out)

    return run


@pytest.mark.parametrize("shuffled", [(), ("shown",), ("clicks",), ("shown", "clicks")])
def test_equals_a_batch_join_whatever_the_order_of_the_files(run, shuffled):
    rng = np.random.default_rng(0)
    shown = pd.DataFrame({"request_id": np.arange(3000), "time": 1e9 + 7 * np.arange(3000)})
    clicks = shown.sample(600, random_state=0)
    clicks = clicks.assign(time=clicks["time"] + rng.integers(0, 900, 600)).sort_values("time")
    shown = shown.sample(frac=1, random_state=1) if "shown" in shuffled else shown
    clicks = clicks.sample(frac=1, random_state=2) if "clicks" in shuffled else clicks
    rows = run(shown.to_csv(index=False), clicks.to_json(orient="records", lines=True))
    expected = duckdb.sql("""
        SELECT s.request_id::TEXT, coalesce(c.time - s.time <= 600, false)::INT
        FROM shown s LEFT JOIN clicks c USING (request_id) ORDER BY s.time""").fetchall()
    assert list(zip(rows["request_id"], rows["label"], strict=True)) == expected


def test_keeps_the_columns_and_reports_the_coverage(run, capsys):
    rows = run(
        "ad,request_id,time\n007,a,2024-01-01T01:00:00+01:00\n,b,1704067201.5\n",
        '{"request_id": "a", "time": 1704067260}\n{"request_id": "b", "time": 1704068000}\n',
    )
    assert list(rows) == ["ad", "request_id", "time", "label"]
    assert rows.iloc[0].tolist() == ["007", "a", pd.Timestamp("2024-01-01", tz="UTC"), 1]
    assert "click coverage 50.00%" in " ".join(capsys.readouterr().out.split())


def test_no_clicks_and_no_impressions_are_answers_too(run):
    assert run("request_id,time\na,5\n", "")["label"].tolist() == [0]
    assert list(run("request_id,time\n", "")) == ["request_id", "time", "label"]


@pytest.mark.parametrize(
    ("impressions", "options", "message"),
    [
        ("request_id,time,label\na,1,0\n", {}, "already has a column 'label'"),
        ("request_id,time\na,1\nb,soon\n", {}, "row 2, column 'time'"),
        ("request_id,time\na,1\n", {"window": "10"}, "not a duration"),
        ("request_id,time\na,1\n", {"out": "out.csv"}, r"ends in \.parquet"),
    ],
)
def test_bad_input_is_named_and_leaves_no_output(run, tmp_path, impressions, options, message):
    with pytest.raises(InputError, match=message):
        run(impressions, '{"request_id": "a", "time": 2}\n', **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clicks.jsonl", "shown.csv"]


def test_the_time_and_encoding_flags_are_those_of_init(tmp_path):
    shown, clicks, out = (tmp_path / name for name in ("shown.csv", "clicks.csv", "out.parquet"))
    shown.write_text(
        "request_id;Zeit;Ort\na;01.02.2026 10:00;Köln\nb;01.02.2026 10:01;Ulm\n", "cp1252"
    )
    clicks.write_text("request_id,timestamp\nb,1769936470000\n")
    flags = ["--encoding", "cp1252", "--zone", "Europe/Berlin"]
    leafclick("join", shown, clicks, "-o", out, *flags)
    assert pd.read_parquet(out).to_dict("list") == {
        "request_id": ["a", "b"],
        "time": list(pd.to_datetime(["2026-02-01 09:00Z", "2026-02-01 09:01Z"])),
        "Ort": ["Köln", "Ulm"],
        "label": [0, 1],
    }
    shown.write_text("request_id,at,signup\na,5000,1769936470\n")
    clicks.write_text("request_id,time\na,65000\n")
    leafclick("join", shown, clicks, "-o", out, "--time", "at", "--time-format", "milliseconds")
    assert pd.read_parquet(out)["label"].tolist() == [1]


def test_a_labelled_log_is_replayed_at_the_times_of_the_projects_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(configure(tmp_path))
    edit(tmp_path / "conf/datasets/simulated.yaml", {"time": {"column": "t", "format": "days"}})
    (tmp_path / "log.csv").write_text("t,click\n1,0\n2,1\n")
    [clicks] = log_clicks(event_file(tmp_path / "log.csv", Hints(), project_dataset()), "click")
    assert clicks.to_pylist() == [{"request_id": "2", "time": 2 * 86_400 * 10**6}]
