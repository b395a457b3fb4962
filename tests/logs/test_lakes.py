"""Tables and exports as their own writers make them lose no row without a word."""

import bz2
import gzip
import json
import lzma
import shutil
import struct
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from leafclick.logs.inference.propose import propose
from leafclick.logs.io.folders import find_files
from leafclick.schema import SECOND, TIME, InputError

UNTIMED = {"label": "click", "columns": {"ad": "categorical"}}
KEYS = UNTIMED | {"time": {"column": "t"}}
START = 1_767_225_600


def rows(first, count=10, **more):
    numbers = range(first, first + count)
    own = {"t": [START + n for n in numbers], "click": [n % 2 for n in numbers]}
    return pa.table(own | {"ad": [f"a{n}" for n in numbers]} | more)


def ads(ingested, source):
    return ingested(source, **KEYS)[0]["ad"].to_pylist()


def first_ads(count):
    return [f"a{n}" for n in range(count)]


@pytest.mark.parametrize("column", ["domain", "license", "readme", "_source"])
@pytest.mark.parametrize("pattern", ["", "*", "**/*.parquet", "*/*"])
def test_no_partition_is_taken_for_a_note(ingested, tmp_path, column, pattern):
    table = rows(0, **{column: ["news.md", "shop.yaml", "a.crc", "README", "~x"] * 2})
    pq.write_to_dataset(table, tmp_path / "table", partition_cols=[column])
    log, _ = ingested(tmp_path / "table" / pattern, **KEYS | {"columns": {column: "categorical"}})
    assert log[column].to_pylist() == table[column].to_pylist()


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*", "**/*.parquet"])
def test_a_glob_leaves_out_what_arrow_does_and_says_so(tmp_path, caplog, pattern):
    for name in ("part-0", "day=2/part-0", "_temporary/0/part-0", ".staging/a", "day=2/_part-1"):
        (path := tmp_path / "_lake/table" / f"{name}.parquet").parent.mkdir(0o755, True, True)
        pq.write_table(rows(0), path)
    (table := tmp_path / "_lake/table").joinpath("_SUCCESS").touch()
    assert set(map(str, find_files(table / pattern))) == set(pyarrow.dataset.dataset(table).files)
    assert "'_temporary'" in caplog.text and "'_part-1.parquet'" in caplog.text
    assert len(find_files(table / "_temporary/*/*")) == len(find_files(table / "*/_part*")) == 1


def test_empty_parts_beside_full_ones_are_named_and_passed_over(ingested, save, tmp_path, caplog):
    save(rows(0).to_pandas(), "log/part-1.csv")
    (tmp_path / "log/part-0.csv").touch()
    (tmp_path / "log/part-2.csv.gz").write_bytes(gzip.compress(b""))
    assert ads(ingested, tmp_path / "log") == first_ads(10)
    assert "'part-0.csv', 'part-2.csv.gz'" in caplog.text
    with pytest.raises(InputError, match="is empty"):
        ads(ingested, tmp_path / "log/part-[02]*")


@pytest.fixture
def table(tmp_path):
    """A Delta table of six appends."""
    for first in range(0, 60, 10):
        write_deltalake(tmp_path / "a table", rows(first), mode="append")
    return tmp_path / "a table"


def commit(table, *actions):
    path = table / f"_delta_log/{DeltaTable(table).version() + 1:020}.json"
    path.write_text("\n".join(map(json.dumps, actions)))


def protocol(feature):
    features = {"readerFeatures": [feature], "writerFeatures": [feature]}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features}


def added(path, **more):
    facts = {"partitionValues": {}, "size": 1, "modificationTime": 1, "dataChange": True}
    return {"add": {"path": path} | facts | more}


@pytest.mark.parametrize("pattern", ["", "*.parquet", "**/*"])
def test_a_delta_table_is_read_at_its_current_version(ingested, table, pattern):
    DeltaTable(table).create_checkpoint()
    DeltaTable(table).delete(f"t >= {START + 45}")
    pq.write_table(rows(90), table / "uncommitted.parquet")
    assert ads(ingested, table / pattern) == first_ads(45)


def test_half_of_a_checkpoint_is_not_taken_for_the_whole(ingested, table):
    DeltaTable(table).create_checkpoint()
    [whole] = table.glob("_delta_log/*.checkpoint.parquet")
    half = whole.with_name(f"{5:020}.checkpoint.{1:010}.{2:010}.parquet")
    pq.write_table(pq.read_table(whole)[:4], half)
    whole.unlink()
    (table / "_delta_log/_last_checkpoint").unlink()
    assert ads(ingested, table) == first_ads(60)


def test_a_checkpoints_sidecar_is_read(ingested, table):
    commit(table, protocol("v2Checkpoint"))
    log = table / "_delta_log"
    actions = [json.loads(line) for p in sorted(log.glob("*.json")) for line in p.open()]
    adds = [action["add"] | {"partitionValues": []} for action in actions if "add" in action]
    types = {"path": pa.string(), "partitionValues": pa.map_(pa.string(), pa.string())}
    types |= {"size": pa.int64(), "modificationTime": pa.int64(), "dataChange": pa.bool_()}
    (sidecar := log / "_sidecars/one.parquet").parent.mkdir()
    pq.write_table(pa.table({"add": pa.array(adds, pa.struct(types))}), sidecar)
    checkpoint = [
        {"checkpointMetadata": {"version": 6}},
        protocol("v2Checkpoint"),
        next(action for action in actions if "metaData" in action),
        {
            "sidecar": {
                "path": sidecar.name,
                "sizeInBytes": sidecar.stat().st_size,
                "modificationTime": 1,
            }
        },
    ]
    for old in sorted(log.glob("*.json"))[:-1]:
        old.unlink()
    name = f"{6:020}.checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json"
    (log / name).write_text("\n".join(map(json.dumps, checkpoint)))
    write_deltalake(table.with_name("later"), rows(60))
    [later] = table.with_name("later").glob("*.parquet")
    commit(table, added(shutil.copy(later, table).rpartition("/")[2]))
    assert ads(ingested, table) == first_ads(70)


@pytest.mark.parametrize("place", ["a table/in side.parquet", "out side.parquet"])
def test_a_delta_file_may_have_an_absolute_path(ingested, table, tmp_path, place):
    pq.write_table(rows(60), tmp_path / place)
    commit(table, added((tmp_path / place).as_uri()))
    assert ads(ingested, table) == first_ads(70)


def test_a_delta_table_supplies_its_partitions_and_a_column_added_later(ingested, tmp_path):
    site = ["a/b", "c d%"] * 5
    write_deltalake(tmp_path / "t", rows(0, site=site), partition_by=["site"])
    later = rows(10, site=site, bid=[0.5] * 10)
    write_deltalake(tmp_path / "t", later, mode="append", schema_mode="merge")
    columns = {"site": "categorical", "bid": "numeric"}
    log, _ = ingested(tmp_path / "t", **KEYS | {"columns": columns})
    expected = DeltaTable(tmp_path / "t").to_pyarrow_table(engine="datafusion").to_pandas()
    pd.testing.assert_frame_equal(
        log.select(list(columns)).to_pandas(),
        expected.sort_values("t", ignore_index=True)[list(columns)],
        check_dtype=False,
    )
    assert log["bid"].null_count == 10


def test_a_delta_table_that_cannot_be_read_rightly_is_refused(ingested, table):
    with pytest.raises(InputError, match="no order, and the log has no time column"):
        ingested(table, **UNTIMED)
    commit(table, protocol("deletionVectors"))
    assert ads(ingested, table) == first_ads(60)
    bitmap = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"  # the protocol's example
    vector = {"storageType": "i", "pathOrInlineDv": bitmap, "sizeInBytes": 44, "cardinality": 6}
    commit(table, added("b.parquet", deletionVector=vector, stats='{"numRecords": 40}'))
    with pytest.raises(InputError, match="deletion vectors"):
        ads(ingested, table)
    commit(table, protocol("somethingNew"))
    with pytest.raises(InputError, match=r"cannot be read.*somethingNew"):
        ads(ingested, table)


def test_a_delta_table_with_a_gap_in_its_log_is_refused(ingested, table):
    (table / f"_delta_log/{3:020}.json").unlink()
    with pytest.raises(InputError, match="cannot be read"):
        ads(ingested, table)


def halves(suffix):
    frames = rows(0).to_pandas(), rows(10).to_pandas()
    if suffix == "jsonl":
        return [frame.to_json(orient="records", lines=True).encode() for frame in frames]
    return [frame.to_csv(index=False, header=not k).encode() for k, frame in enumerate(frames)]


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("pack", "before", "between"),
    [
        (lzma.compress, b"", bytes(8)),
        (lzma.compress, b"", bytes(200_000)),
        (bz2.compress, b"", b""),
        (zstd, struct.pack("<II4x", 0x184D2A50, 4), b""),
    ],
    ids=["xz", "long padding", "bzip2", "zstd"],
)
def test_every_stream_of_an_archive_is_read(ingested, tmp_path, suffix, pack, before, between):
    first, second = map(pack, halves(suffix))
    (path := tmp_path / "log").write_bytes(before + first + between + second + between)
    assert ads(ingested, path) == first_ads(20)
    for damaged in (b"?" + second[1:], second[:30] + b"??" + second[32:-20], second[:-9]):
        path.write_bytes(before + first + between + damaged)
        with pytest.raises(InputError, match="cut short or damaged"):
            ads(ingested, path)


def test_parquets_json_type_and_a_map_of_decimals_have_fields(ingested, tmp_path):
    duckdb.sql(f"""COPY (
        SELECT n % 2 AS click, json_object('os', 'v' || n) AS device,
            MAP {{'usd': (n + 0.5)::DECIMAL(9, 2)}} AS bid FROM range(3) AS t(n)
    ) TO '{tmp_path / "log.parquet"}'""")
    assert pq.read_table(tmp_path / "log.parquet")["bid"][0].as_py() == [("usd", Decimal("0.5"))]
    columns = {"device.os": "categorical", "bid.usd": "numeric"}
    log, _ = ingested(tmp_path / "log.parquet", label="click", columns=columns)
    assert log.select(list(columns)).to_pydict() == {
        "device.os": ["v0", "v1", "v2"],
        "bid.usd": [0.5, 1.5, 2.5],
    }
    assert propose(tmp_path / "log.parquet").dataset.features.keys() == columns.keys()


REPORT = "".join(f"2026-01-0{n},ad{n % 3},{n},{n}00\n" for n in range(1, 10))


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("", "Total,,45,4500\n"),
        ("", ",Grand total,45,4500\n"),
        ("", "Total: Search,--,45,4500\nTotal: Account,--,50,9000\n"),
        (",,45,4500\n", ""),
    ],
)
def test_a_reports_totals_are_left_out_with_a_warning(ingested, tmp_path, dated, above, below):
    (path := tmp_path / "report.csv").write_text(f"day,ad,clicks,views\n{above}{REPORT}{below}")
    time = {"column": "day"} if dated else None
    _, summary = ingested(path, **UNTIMED | {"label": "clicks"}, impressions="views", time=time)
    assert (summary["clicks"], summary["impressions"]) == (45, 4500)
    assert any("with the report's totals" in warning for warning in summary["warnings"])


def test_an_advertiser_named_total_is_kept_and_a_total_does_not_hide_the_dates(ingested, tmp_path):
    text = f"day,ad,clicks,impressions\n{REPORT}2026-01-09,Total,5,500\n"
    (path := tmp_path / "report.csv").write_text(text)
    assert ingested(propose(path).dataset)[1]["impressions"] == 5000
    path.write_text(f"day,ad,clicks,impressions\n{REPORT}Total,,45,4500\n")
    assert len(ingested(propose(path).dataset)[1]["by_day"]) == 9


def test_a_named_zone_takes_the_first_of_an_hour_that_came_twice(ingested, save):
    times = ["2025-11-02 01:30:00 America/New_York", "2025-11-02 06:30:00 UTC"]
    times += ["2025-10-26 02:30:00 CET"]
    path = save({"t": times, "click": [0, 1, 0], "ad": "a"})
    log, _ = ingested(path, **UNTIMED, time={"column": "t", "format": "%Y-%m-%d %H:%M:%S %Z"})
    expected = ["2025-10-26 00:30Z", "2025-11-02 05:30Z", "2025-11-02 06:30Z"]
    assert log[TIME].to_pylist() == [pd.Timestamp(t).timestamp() * SECOND for t in expected]


def test_columns_named_for_what_follows_a_click_get_a_warning(save):
    late = ["dwell_time", "read_time", "next_read_time", "scroll_percentage", "timeOnPage"]
    numbers = [n * 7 % 13 + 0.5 for n in range(40)]
    columns = dict.fromkeys([*late, "readers", "lead_time"], numbers)
    proposal = propose(save(columns | {"click": [0, 1] * 20}))
    assert list(proposal.dataset.features) == ["readers", "lead_time"]
    assert sum("follows the impression" in warning for warning in proposal.warnings) == len(late)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_times_given_the_role_numeric_are_called_times(ingested, save, name):
    path = save({"click": [0, 1], "published": pd.date_range("2026-01-01 10:00", periods=2)}, name)
    with pytest.raises(InputError, match=r"'published'.* is a time, not a number.*its age"):
        ingested(path, label="click", columns={"published": "numeric"})
