"""The role timestamp: a time, used as its age at the impression."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from leafclick.features.fast_path import FastPath
from leafclick.features.keyed import KeyedRows
from leafclick.features.profile import Profile
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.rows import load_side_tables, typed_frame
from leafclick.logs.inference.propose import dataset_yaml, propose
from leafclick.monitoring.drift import ColumnDrift
from leafclick.schema import InputError

AGE = "published: age in hours"
NOW = datetime(2024, 7, 2, 12, tzinfo=UTC)
PUBLISHED = NOW - timedelta(hours=38)  # midnight in Berlin
EPOCH = int(PUBLISHED.timestamp())


def dataset(format="iso", stated=None, **keys):
    return Dataset(
        files="log",
        label="click",
        time={"column": "time", "format": format, "zone": "Europe/Berlin"},
        columns={"published": "timestamp"},
        timestamps={"published": stated} if stated else {},
        **keys,
    )


def ages(cells, declared, is_fast=True):
    """By the general path, which the fast path must equal."""
    rows = [{"time": NOW.isoformat(), "published": cell} for cell in cells]
    table = typed_frame(rows, declared, [])
    if fast := FastPath(declared, [], 0).keyed(rows, now=0):
        np.testing.assert_array_equal(fast.numbers[:, 0], table[AGE].to_numpy())
    assert (fast is not None) == is_fast
    return table[AGE].to_pylist()


@pytest.mark.parametrize("format", ["iso", "milliseconds", "nanoseconds", "days", "%d/%m/%Y %H:%M"])
@pytest.mark.parametrize(
    "cell",
    [
        "2024-06-30T22:00:00Z",
        "2024-07-01 00:00:00",
        "2024-07-01",
        date(2024, 7, 1),
        datetime(2024, 7, 1),
        PUBLISHED.astimezone(ZoneInfo("Asia/Tokyo")),
        pd.Timestamp(PUBLISHED),
        np.datetime64("2024-07-01T00:00"),
        *(EPOCH, float(EPOCH), str(EPOCH), EPOCH * 10**3, EPOCH * 10**6, EPOCH * 10**9),
    ],
    ids=repr,
)
def test_a_time_has_one_age_however_it_and_the_log_are_written(format, cell):
    is_number = str(cell)[4] != "-"
    is_fast = not (is_number and "%" in format)
    assert ages([cell, None], dataset(format), is_fast) == [38, None]


@pytest.mark.parametrize(
    ("log", "stated", "cell"),
    [
        ("%d/%m/%Y %H:%M", None, "01/07/2024 00:00"),
        ("%Y%m%d%H", None, 2024070100),  # which could also be seconds
        ("days", None, EPOCH / 86_400),
        ("iso", {"format": "%m/%d/%y"}, "07/01/24"),
        ("iso", {"format": "%Y%m%d"}, 20240701),
        ("seconds", {"zone": "Asia/Tokyo"}, "2024-07-01 07:00"),
    ],
)
def test_a_column_has_the_logs_format_and_zone_unless_it_states_its_own(log, stated, cell):
    assert ages([cell], dataset(log, stated)) == [pytest.approx(38)]


@pytest.mark.parametrize(
    "kind",
    [pa.timestamp("s", "UTC"), pa.timestamp("ns", "Asia/Tokyo"), pa.timestamp("ms"), "date32"],
)
def test_typed_times_are_read(kind):
    value = PUBLISHED if getattr(kind, "tz", None) else datetime(2024, 7, 1)
    rows = pa.table({"time": [NOW] * 2, "published": pa.array([value, None], kind)})
    assert typed_frame(rows, dataset(), [])[AGE].to_pylist() == [38, None]


def test_missing_future_and_old_times():
    declared = dataset(missing_in={"published": ["0", "9999-12-31"]})
    missing = ["", "NULL", "NaT", float("nan"), pd.NaT, "0000-00-00 00:00:00", 0, "9999-12-31"]
    assert ages(missing, declared) == [None] * len(missing)
    born = datetime(1950, 1, 1, tzinfo=UTC)
    found = ages([NOW + timedelta(hours=5), born], declared)
    assert found == [-5, (NOW - born) / timedelta(hours=1)]


@pytest.mark.parametrize("cell", ["yesterday", "2024-02-31", 20240701, "9999-12-31", True])
def test_what_is_no_time_is_refused_with_its_row_and_a_remedy(cell):
    with pytest.raises(InputError, match=r"row 2, column 'published'.*under timestamps"):
        ages([None, cell], dataset())


def test_a_log_with_no_time_has_no_ages():
    with pytest.raises(ValueError, match="'published' is a timestamp, whose age needs the time"):
        Dataset(files="log", label="click", columns={"published": "timestamp"})


@pytest.mark.parametrize("cell", [PUBLISHED, "2024-07-01", "01/07/2024 09:30"])
def test_a_time_given_the_role_numeric_is_pointed_to_timestamp(cell):
    declared = Dataset(files="log", label="click", columns={"published": "numeric"})
    with pytest.raises(InputError, match="the role timestamp"):
        typed_frame(pd.DataFrame({"published": [cell]}), declared, [])


def test_an_item_of_a_side_table_ages_from_request_to_request(save):
    items = save({"item": ["a", "b"], "published": [PUBLISHED, None]}, "items.csv")
    declared = dataset(side_tables=[{"file": items, "key": "item"}])
    sides = load_side_tables(declared)
    fast_path = FastPath(declared, sides, 0)
    for hours in (0, 7):
        rows = [{"time": NOW + timedelta(hours=hours), "item": item} for item in "abca"]
        rows[-1]["published"] = NOW
        table = typed_frame(rows, declared, sides)
        assert table[AGE].to_pylist() == [38 + hours, None, None, hours]
        general = KeyedRows.of(table, declared.meaning, 0)
        np.testing.assert_array_equal(fast_path.keyed(rows, 0).numbers, general.numbers)


def make_log(rows=3000, start="2024-07-01", mean_age=10):
    rng = np.random.default_rng(0)
    times = pd.Series(pd.date_range(start, periods=rows, freq="97s", tz="UTC"))
    published = times - pd.to_timedelta(rng.exponential(mean_age, rows) * 3600 // 1, "s")
    return pd.DataFrame(
        {"time": times, "published": published, "click": rng.integers(2, size=rows)}
    )


@pytest.mark.parametrize(("mean_age", "drifts"), [(10, False), (100, True)])
def test_drift_is_judged_on_the_age_and_not_on_the_date(mean_age, drifts):
    declared = dataset()
    drift = ColumnDrift(Profile.of(typed_frame(make_log(), declared, []), declared.meaning, 0.5))
    later = typed_frame(make_log(start="2025-01-01", mean_age=mean_age), declared, [])
    drift.add(later, np.zeros(len(later), int), np.zeros(len(later), np.uint64))
    assert [AGE in warning for warning in drift.warnings()] == [True] * drifts


def test_inspect_proposes_earlier_times_and_warns_of_later_ones(save, ingested):
    log = make_log()
    age = log["time"] - log["published"]
    log["joined"] = (log["time"] - 900 * age).dt.strftime("%d/%m/%Y")
    log["posted"] = (log["time"] - 300 * age).map(pd.Timestamp.timestamp).astype(int)
    log["modified"] = log["time"] + age - pd.Timedelta("10h")
    log["day"] = log["time"].dt.date
    log["received"] = log["time"] + age // 10_000
    proposal = propose(save(log))
    assert proposal.dataset.columns == {
        **dict.fromkeys(["published", "joined", "posted"], "timestamp"),
        **dict.fromkeys(["modified", "day", "received"], "ignore"),
    }
    assert 'timestamps: {"joined": {"format": "%d/%m/%Y"}}' in dataset_yaml(proposal)
    [warning] = [warning for warning in proposal.warnings if "after the impression" in warning]
    assert "'modified' lies after the impression on 38%" in warning

    insisted = proposal.dataset.model_copy(update={"columns": {"modified": "timestamp"}})
    assert "'modified' lies after the impression on 38%" in str(ingested(insisted)[1]["warnings"])


def test_a_placeholder_of_zero_is_pointed_out(save, ingested):
    log = make_log().assign(published=lambda log: np.where(log.index % 10, EPOCH, 0))
    time = {"column": "time", "format": "seconds"}
    _, summary = ingested(save(log), label="click", time=time, columns={"published": "timestamp"})
    assert "'published' is near 1970-01-01 on 10%" in str(summary["warnings"])
