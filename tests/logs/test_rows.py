"""Rows typed for scoring equal rows typed for training, however they arrive."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.ingest import ingest
from leafclick.logs.datasets.rows import load_side_tables, typed_batches, typed_frame
from leafclick.schema import LABEL, SECOND, TIME, InputError
from leafclick.stream.files import EventFile, event_batches

LOG = """y,t,ad,code,bid
1,2026-01-01 03:00:00,1,00001001,0.5
0,2026-01-01 01:00:00,,NA,
0,2026-01-01 02:00:00,7,10000169349117863715,2
"""
MIDNIGHT = 1_767_222_000  # 2026-01-01 in Berlin
TYPED = {
    TIME: [(MIDNIGHT + hour * 3600) * SECOND for hour in (3, 1, 2)],
    "ad": ["1", None, "7"],
    "code": ["00001001", "NA", "10000169349117863715"],
    "bid": [0.5, None, 2.0],
    "topic": ["cars", None, None],
}


@pytest.fixture
def dataset(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    (tmp_path / "ads.csv").write_text("ad,topic,unused\n1,cars,x\n2,food,x\n")
    return Dataset(
        files=[tmp_path / "log.csv"],
        side_tables=[{"file": tmp_path / "ads.csv", "key": "ad"}],
        label="y",
        time={"column": "t", "zone": "Europe/Berlin"},
        columns=dict.fromkeys(["ad", "code", "topic"], "categorical") | {"bid": "numeric"},
    )


@pytest.fixture
def frame():
    return pd.read_csv(io.StringIO(LOG), dtype={"code": str}, keep_default_na=False, na_values=[""])


def test_training_a_file_and_a_frame_agree(dataset, frame, tmp_path):
    sides = load_side_tables(dataset)
    ingest(dataset, tmp_path / "log.parquet")
    from_file = pa.concat_tables(typed_batches(tmp_path / "log.csv", dataset, sides))
    assert from_file.to_pydict() == TYPED
    assert typed_frame(frame[frame.columns[:0:-1]], dataset, sides) == from_file
    assert pq.read_table(tmp_path / "log.parquet").drop_columns(LABEL) == from_file.sort_by(TIME)


def test_rows_alone_and_in_threads_equal_the_batch(dataset, frame):
    sides = load_side_tables(dataset)
    with ThreadPoolExecutor(3) as pool:
        rows = pool.map(lambda at: typed_frame(frame[at : at + 1], dataset, sides), range(3))
    assert pa.concat_tables(rows).to_pydict() == TYPED
    assert typed_frame(frame[:0], dataset, sides).to_pydict() == {name: [] for name in TYPED}


@pytest.mark.parametrize("one", [1, 1.0, "1", "1.0", " 1 ", True, "true", Decimal("1.00")])
@pytest.mark.parametrize("dtype", [None, object, "category"])
def test_a_category_is_the_same_in_any_type(dataset, frame, one, dtype):
    frame["ad"] = pd.Series([one, None, one], dtype=dtype)
    typed = typed_frame(frame, dataset, load_side_tables(dataset))
    assert typed["ad"].to_pylist() == ["1", None, "1"]
    assert typed["topic"].to_pylist() == ["cars", None, "cars"]


@pytest.mark.parametrize(
    "spell",
    [
        lambda naive: naive,
        lambda naive: naive.astype(object),
        lambda naive: naive.dt.tz_localize("Europe/Berlin").dt.tz_convert("Asia/Tokyo"),
        lambda naive: [time / SECOND for time in TYPED[TIME]],
    ],
)
def test_a_frames_time_may_be_datetimes_or_numbers(dataset, frame, spell):
    frame["t"] = spell(pd.to_datetime(frame["t"]))
    assert typed_frame(frame, dataset, load_side_tables(dataset))[TIME].to_pylist() == TYPED[TIME]


def test_a_rows_own_value_is_used_and_otherwise_the_side_tables(dataset, frame):
    rows = frame.assign(ad=[1, 2, 7], topic=["a", None, None])
    typed = typed_frame(rows, dataset, load_side_tables(dataset))
    assert typed["topic"].to_pylist() == ["a", "food", None]


def test_a_dropped_column_or_a_rounded_id_is_named(dataset, frame):
    sides = load_side_tables(dataset)
    with pytest.raises(InputError, match="no column 'bid'"):
        typed_frame(frame.drop(columns="bid"), dataset, sides)
    with pytest.raises(InputError, match=r"column 'code'.*as text"):
        typed_frame(frame.assign(code=1.0000169349117864e19), dataset, sides)


@pytest.mark.parametrize("text", ["1\t5\tx\n0\t\t\n", "5\tx\n\t\n", "c\tn\nx\t5\n\t\n"])
def test_a_file_with_no_header_may_lack_its_label(text, tmp_path):
    (tmp_path / "test.txt").write_text(text)
    columns = {"n": "count", "c": "categorical"}
    dataset = Dataset(files="x", read={"names": ["y", "n", "c"]}, label="y", columns=columns)
    typed = pa.concat_tables(typed_batches(tmp_path / "test.txt", dataset, []))
    assert typed.to_pydict() == {"n": [5, None], "c": ["x", None]}


def test_a_decimal_comma_applies_to_text_and_not_to_numbers(tmp_path):
    read = {"decimal": ",", "thousands": "."}
    dataset = Dataset(files="x", read=read, label="y", columns={"n": "numeric"})
    (tmp_path / "rows.jsonl").write_text('{"n": 1.234}\n')
    frames = [pd.DataFrame({"n": [value]}, dtype=object) for value in (1.234, "1,234")]
    tables = [typed_frame(frame, dataset, []) for frame in frames]
    tables += typed_batches(tmp_path / "rows.jsonl", dataset, [])
    assert pa.concat_tables(tables)["n"].to_pylist() == [1.234] * 3


def test_events_keep_their_order_and_their_other_columns(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("request_id,time,bid\n007,1767225600.000001,1.0\n8,1970-01-01T01:00+01:00,\n")
    assert pa.concat_tables(event_batches(EventFile(path))).to_pylist() == [
        {"request_id": "007", "time": 1_767_225_600_000_001, "bid": "1.0"},
        {"request_id": "8", "time": 0, "bid": None},
    ]
    path.write_text("request_id,time\na,1\n,2\n")
    with pytest.raises(InputError, match="row 2, column 'request_id'"):
        list(event_batches(EventFile(path)))


def test_typing_rows_to_score_loads_no_slow_library():
    code = """if True:
        import sys
        from leafclick.logs.datasets.dataset import Dataset
        from leafclick.logs.datasets.rows import typed_frame
        print(*{"duckdb", "hydra", "pandas", "yaml"} & set(sys.modules))"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == []
