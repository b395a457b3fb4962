"""The fast path reads a request exactly as the general path does, or declines it."""

import random
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum, IntEnum
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from leafclick.features.fast_path import FastPath
from leafclick.features.keyed import KeyedRows
from leafclick.logs.datasets.dataset import Dataset, load_preset, pipeline_folder
from leafclick.logs.datasets.rows import typed_frame
from leafclick.logs.datasets.sides.store import SideStore
from leafclick.schema import TIME, InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*slates span more than an hour")
SIDE = SideStore.of(
    pa.table(
        {
            "@key": ["1", "7", "a"],
            "age": [30.0, None, 4.5],
            "town": ["x", "é", None],
            "likes": [["b", "a"], [], ["z", None]],
        }
    )
)
CATEGORIES = dict.fromkeys(["user", "ad", "seen", "town", "device.os"], "categorical")
COMMON = {
    "files": ["log.csv"],
    "label": "click",
    "columns": CATEGORIES | {"bid": "numeric", "age": "count", "tags": "multi", "likes": "multi"},
    "common_values": {"tags": ["a", "7", "1"], "likes": ["a"]},
    "side_tables": [{"file": "users.csv", "key": "user"}],
    "entities": [["user"], ["user", "ad"]],
    "flags": ["seen"],
    "missing": ["NULL", "-1"],
}
PLAIN = {"user": "a", "ad": 3, "seen": True, "bid": 1.5, "page": "p", "tags": ["a", "x"]}
PLAIN |= {"device": {"os": "ios"}, "time": "2026-03-01T10:00Z"}


def shape(row=(), time=(), **keys):
    return Dataset(**COMMON | keys, time={"column": "time", **dict(time)}), PLAIN | dict(row)


PRESETS = sorted(path.stem for path in pipeline_folder().glob("conf/datasets/*.yaml"))
LISTED = {"slate": "page", "shown": "ad"}
SHAPES = {
    "slates": shape(time={"zone": "Europe/Berlin"}, slate="page", position="at"),
    "decimal comma": shape(time={"format": "milliseconds"}, read={"decimal": ","}),
    "first release": shape(
        {"seen": "y"}, read={"version": 1}, missing=["True", "0", "7.0"], flags=[]
    ),
    "nanoseconds": shape({"time": 1772359200123456789}, {"format": "nanoseconds"}),
    "packed pattern": shape({"time": 26030110}, {"format": "%y%m%d%H"}),
    "pattern": shape({"time": "3/1/2026 9:30"}, {"format": "%m/%d/%Y %H:%M", "zone": "CET"}),
    "iso pattern": shape({"time": "2026-03-01 09:30:00"}, {"format": "%Y-%m-%d %H:%M:%S"}),
    "web log": shape({"time": "01/Mar/2026:09:30:00 +0100"}, {"format": "%d/%b/%Y:%H:%M:%S %z"}),
    "time of day": shape(
        {"time": "2026-03-01", "clock": "9:30 PM"}, {"time_of_day": "clock", "zone": "CET"}
    ),
    "flat items": shape(**LISTED),
    "list form": shape({"ad": ["a", 7], "bid": [1, 2.5]}, **LISTED),
    "list form as text": shape({"ad": "a|7", "bid": "[1, 2.5]", "tags": "a|b"}, **LISTED),
    "list of records": shape({"items": [{"id": 1}, {"id": "b"}]}, slate="page", shown="items.id"),
}


class Colour(str, Enum):  # noqa: UP042 (its str is Colour.RED)
    RED = "a"


class Size(IntEnum):
    LARGE = 7


@dataclass
class Device:
    os: str


def nested(depth):
    return {"os": nested(depth - 1)} if depth else "x"


TEXTS = ["", "NULL", "NA", "-1", "-1.0", "7", "7.0", "7,0", "007", "1.10", "1.5", "1e2", "0E-9"]
TEXTS += ["true", "True", "T", "no", " a", "a ", "a b", "a\u00a0b", "a\u200b", "é", "e\u0301", "0"]
TEXTS += ["a|b", "a, 7", "[1]", "[1 2]", "[a b]", "{a,b}", "{os=ios}", '{"os": 7}', "[]", "a\nb"]
TEXTS += ["\ud800", "a\0", "nan", "inf", "-0.0", "\u0661", "1_0", "\u0130", '"', "null", "@1", "a"]
NUMBERS = [None, np.nan, np.inf, True, False, -1, 0, 7, 7.0, -0.0, 0.1, 1e-7, 1e15, 1e300, 2**70]
NUMBERS += [2**53 + 1, 2.0**60, 10**400, 10**5000, 1j, Decimal("7.10"), Decimal("NaN"), Fraction(7)]
OBJECTS = [np.int64(7), np.uint64(2**63), np.float32(7), np.float32(0.1), np.float64(-0.0)]
OBJECTS += [np.True_, np.str_("a"), np.array(7), np.array([1, 7]), np.longdouble(7), pd.NA, pd.NaT]
OBJECTS += [Colour.RED, Size.LARGE, b"a", bytes(range(240, 256)), uuid.UUID(int=7), object()]
OBJECTS += [Device("ios"), {"a"}, ("a", 7), range(2), {}, nested(2), nested(600), {7: 1}, len]
OBJECTS += [{"OS": "a"}, {"os": None}, {"list": [{"element": "a"}]}, [["a"]], [], date(2026, 3, 1)]
TIMES = [1772359200, 1772359200123, 1772359200.25, "1772359200123", 1772359200123456789, 20260301]
TIMES += ["2026-02-31 10:00", "2026-03-01", "2026-03-01 24:00", "2026-3-1 9:5:7", "now", 26023110]
TIMES += ["26030110", "2603011", "03/01/2026 09:30", "3/1/2026  9:30", "2026-03-01T10:00+01:60"]
TIMES += ["2026-03-01 09:30:60", "01/mar/2026:09:30:00 Z", "1/Mar/2026:09:30:00 -05:30", "9 am"]
TIMES += [
    time(2, 30),
    "02:30:15.5",
    9,
    np.datetime64("2026-03-01T10:00"),
    "9999-01-01",
    "0001-01-01",
]
TIMES += ["1772359200123456789", "2026-03-29", "2026-10-25", "1970-01-01 00:30", pd.Timedelta(1)]


def odd_time(rng):
    if rng.random() < 0.5:
        return rng.choice(TIMES)
    day = rng.choice([(2026, 3, 29), (2026, 10, 25), (2040, 7, 1), (2026, 3, 1), (1971, 1, 1)])
    zone = rng.choice([None, None, UTC, ZoneInfo("Europe/Berlin")])
    moment = datetime(*day, rng.randrange(5), 30, tzinfo=zone, fold=rng.randrange(2))
    precise = pd.Timestamp(moment) + pd.Timedelta(999, "ns")
    return rng.choice([moment, str(moment), precise, f"{moment:%m/%d/%Y %H:%M}"])


def odd_value(rng):
    return rng.choice(rng.choice([TEXTS, TEXTS, NUMBERS, OBJECTS]))


def odd_cell(rng, key):
    if key in ("time", "clock") and rng.random() < 0.9:
        return odd_time(rng)
    if key == "device" and rng.random() < 0.6:
        return {"os": odd_value(rng)}
    if key == "items" and rng.random() < 0.6:
        return [{"id": odd_value(rng)}, rng.choice([{"id": 7}, {}, None])]
    if rng.random() < (0.6 if key in ("tags", "likes") else 0.2):
        return [odd_value(rng) for _ in range(rng.choice([1, 2, 2]))]
    return odd_value(rng)


def odd_request(rng, row):
    """Up to three rows, with odd values under one key, which some rows may leave out."""
    key = rng.choice([*row, "time", "at", "position", "town", "likes", "age"])
    rows = [row | {key: odd_cell(rng, key)} for _ in range(rng.choice([1, 1, 2]))]
    if rng.random() < 0.3:
        rows.append(rng.choice([row, {name: row[name] for name in row if name != key}]))
    if rng.random() < 0.15:
        frame = pd.DataFrame(rows, dtype=object)
        with suppress(UnicodeError, OverflowError):  # pandas has no type for some values
            return frame.infer_objects()
        return frame
    return rows


def takes_fast_path(rows, dataset, fast_path=None, sides=(SIDE,)):
    """Fails if the two paths differ, or if either raises anything but the general's InputError."""
    fast = (fast_path or FastPath(dataset, sides, 1.0)).keyed(rows, now=0)
    try:
        table = typed_frame(rows, dataset, sides)
    except InputError:
        if fast is not None:
            raise
        return False
    if fast is not None:
        table = table if dataset.time else table.append_column(TIME, pa.repeat(0, len(table)))
        general = KeyedRows.of(table, dataset.meaning, 1.0)
        alone = fast.slates == 0  # a row shown alone needs no key
        np.testing.assert_array_equal(fast.slates[~alone], general.slates[~alone])
        for name in asdict(general).keys() - {"slates"}:
            np.testing.assert_array_equal(getattr(fast, name), getattr(general, name), name)
    return fast is not None


@pytest.mark.parametrize("cases", [40, pytest.param(800, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", SHAPES)
def test_odd_values_are_read_alike_or_declined(name, cases):
    """One fast path reads all the cases, so that what it remembers is tested too."""
    (dataset, row), taken = SHAPES[name], 0
    fast_path = FastPath(dataset, [SIDE], 1.0)
    for seed in range(cases):
        rows = odd_request(random.Random(f"{name} {seed}"), row)
        try:
            taken += takes_fast_path(rows, dataset, fast_path)
        except Exception as error:
            error.add_note(f"Seed {seed}")
            raise
    assert 0.15 < taken / cases < 0.9


@pytest.mark.parametrize("name", SHAPES)
def test_everyday_requests_of_every_shape_take_the_fast_path(name):
    dataset, row = SHAPES[name]
    rows = [row | {"user": user} for user in ("a", 7, None, "1026454.427", "größe 2")]
    rows[1] |= {"page": "another", "town": "y"}
    rows[2] = {
        key: value for key, value in rows[2].items() if key not in ("user", "device", "tags")
    }
    upper = [{key.upper(): value for key, value in row.items()}]
    for request in (rows, rows[:1], pd.DataFrame(rows), upper):
        assert takes_fast_path(request, dataset)


@pytest.mark.parametrize("size", [0, 1, 140_000])
def test_a_side_table_of_any_size_is_searched_alike(size):
    keys = pa.arange(0, 2 * size, 2).cast("string").sort()
    side = SideStore.of(pa.table({"@key": keys, "age": keys.cast("float64")}))
    dataset = Dataset(**COMMON | {"columns": {"age": "count"}, "entities": []})
    users = [0, 1, "!", "z", None, 99_998, *random.Random(0).sample(range(290_000), 900)]
    assert takes_fast_path([{"user": user} for user in users], dataset, sides=[side])


def test_a_slate_has_its_size_and_earliest_time_on_the_fast_path():
    dataset, row = SHAPES["slates"]
    pages = [("p", 5), ("q", 4), ("p", 3), (None, 2), (None, 1)]
    rows = [row | {"page": page, "time": 1772359200 + second} for page, second in pages]
    assert takes_fast_path(rows, dataset)
    keyed = FastPath(dataset, [SIDE], 1.0).keyed(rows, now=0)
    assert keyed.numbers[:, -1].tolist() == [2, 1, 2, 1, 1]
    assert (keyed.times // 10**6 - 1772359200).tolist() == [3, 4, 3, 2, 1]


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("as_text", [False, True])
def test_a_row_of_every_preset_takes_the_fast_path(preset, as_text):
    dataset = load_preset(preset).model_copy(update={"side_tables": ()})
    row = dict.fromkeys(dataset.inputs, 14)
    if clock := dataset.time:
        written = {"iso": "2026-03-01 10:00:00.5+00:00", "days": 23, "seconds": 1772359200}
        written |= {"milliseconds": 1772359200123, "microseconds": 1772359200123456}
        row[clock.column] = written.get(clock.format) or f"{datetime(2026, 3, 1):{clock.format}}"
    row = {key: str(value) for key, value in row.items()} if as_text else row
    row |= dict.fromkeys(dataset.ages.values(), "2026-02-28")
    row |= {role.name: "Some words" for role in dataset.scored_roles}
    assert takes_fast_path([row], dataset, sides=[])
