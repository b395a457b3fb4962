"""A shortcut that types a small request value by value, as each Arrow call takes microseconds.

It reads only values whose meaning is plain. For anything else, an error included, it gives None,
and the caller takes the general path of `rows.py`. A property test holds the two paths equal.
"""

import math
import re
import struct
from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from itertools import chain, cycle
from operator import call, itemgetter
from typing import Any, NamedTuple
from unicodedata import is_normalized
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.io.layout import MAX_COLUMNS, match
from leafclick.logs.io.options import EPOCH_UNITS, TimeColumn
from leafclick.logs.io.values import BOOLEANS, FLAG_SPELLINGS, NOT_A_NUMBER, numbers_among
from leafclick.schema import DAY, SLATE, Array

MOST_ROWS = 1000
CACHED = 4096  # values of each column
END = b"\xff"  # follows each text. UTF-8 never has this byte.

_PLAIN_TEXT = re.compile(r"(?!0E-|.*[.,]0+$)\S(.*\S)?")
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?", re.ASCII)
_FLAGS = {word: str(k) for pair in FLAG_SPELLINGS for k, word in enumerate(pair)}
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_YEARS = range(4 * 365 * DAY, 200 * 365 * DAY)  # 1974 to 2169
_pack = struct.Struct("d").pack
_NO_NUMBER = _pack(math.nan)
_cached = lru_cache(CACHED, typed=True)


class Unusual(Exception):
    """This value needs the general path."""


class Records(NamedTuple):
    """Typed rows. The layout names the columns of `texts` and of `numbers`."""

    texts: bytes  # row after row; a missing text is empty
    numbers: Array  # (rows, numeric columns)
    times: list[int] | None
    layout: "Layout"


class _Cells:
    """Reads some of each row's values, each with its own function, into one string of bytes."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._keys: list[str] = []
        self._readers: list[Callable[[Any], bytes]] = []

    def add(self, key: str, reader: Callable[[Any], bytes], *names: str) -> None:
        if names:
            self.names += names
            self._keys.append(key)
            self._readers.append(reader)
            self._get = itemgetter(*self._keys)

    def read(self, rows: Sequence[dict]) -> bytes:
        if not self._keys:
            return b""
        cells = map(self._get, rows)
        flat = chain.from_iterable(cells) if len(self._keys) > 1 else cells
        return b"".join(map(call, cycle(self._readers), flat))


class Layout:
    """Where rows with these keys hold each column, or by which key a side table supplies it."""

    def __init__(self, dataset: Dataset, sides: Sequence[pa.Table], keys: tuple[str, ...]) -> None:
        if len(keys) > MAX_COLUMNS or not all(isinstance(key, str) for key in keys):
            raise Unusual
        self.dataset, self._keys = dataset, keys
        self.texts, self.numbers = _Cells(), _Cells()
        wanted = dict(dataset.features)
        if "multi" in wanted.values() or (dataset.time and dataset.time.time_of_day):
            raise Unusual
        for side, table in zip(dataset.side_tables, sides, strict=True):
            names = [n for n in table.column_names[1:] if n in wanted and not self._has(n)]
            texts = [name for name in names if wanted.pop(name) == "categorical"]
            self._join(self.texts, side.key, table, texts, _text_bytes)
            self._join(self.numbers, side.key, table, [n for n in names if n not in texts], _packed)
        for name, role in wanted.items():
            self._add(name, role)
        if dataset.slate:
            self.texts.add(self._key(dataset.slate), self._category(dataset.slate, False), SLATE)
        self._time = dataset.time and (
            itemgetter(self._key(dataset.time.column)),
            _cached(partial(_time, dataset.time)),
        )

    def read(self, rows: Sequence[dict]) -> Records:
        times = list(map(self._time[1], map(self._time[0], rows))) if self._time else None
        if times and max(times) - min(times) > 365 * DAY:  # perhaps in two units
            raise Unusual
        numbers = np.frombuffer(self.numbers.read(rows)).reshape(len(rows), -1)
        return Records(self.texts.read(rows), numbers, times, self)

    def _has(self, name: str) -> bool:
        if "." in name and name not in self._keys:  # perhaps the field of a record
            raise Unusual
        return match(name, self._keys) is not None

    def _key(self, name: str) -> str:
        if (key := match(name, self._keys)) is None:
            raise Unusual
        return key

    def _missing(self, name: str) -> tuple[str, ...]:
        return self.dataset.missing + self.dataset.missing_in.get(name, ())

    def _add(self, name: str, role: str) -> None:
        if role == "categorical":
            is_flag = name in (self.dataset.flags or ())
            self.texts.add(self._key(name), self._category(name, is_flag), name)
        elif name == self.dataset.position and not self._has(name):
            self.numbers.add(self._keys[0], lambda _: _NO_NUMBER, name)
        else:
            missing, reading = self._missing(name), self.dataset.read
            points = reading.decimal == "." and reading.thousands != "."
            spellings, values = {*NOT_A_NUMBER, *missing}, set(numbers_among(missing))
            self.numbers.add(self._key(name), partial(_number, spellings, values, points), name)

    def _category(self, name: str, is_flag: bool) -> Callable[[Any], bytes]:
        missing, is_item = set(self._missing(name)), name == self.dataset.shown
        list_marks = set("[{(" + self.dataset.read.list_separators) if is_item else set()

        def read(value: Any) -> bytes:
            text = _text(value, missing)
            if list_marks.intersection(str(value)):
                raise Unusual
            return _text_bytes(_FLAGS.get(text.lower(), text) if text and is_flag else text)

        return _cached(read)

    def _join(
        self, cells: _Cells, key: str, table: pa.Table, names: list[str], encode: Callable
    ) -> None:
        keys, columns = table.column(0), [table[name] for name in names]

        def read(value: Any) -> bytes:
            text = _text(value, set()) or ""
            at = bisect_left(keys, text, key=pa.StringScalar.as_py)
            found = at < len(keys) and keys[at].as_py() == text
            return b"".join(encode(column[at].as_py() if found else None) for column in columns)

        if names:
            cells.add(self._key(key), lru_cache(16 * CACHED, typed=True)(read), *names)


class RecordReader:
    """Safe to call from several threads."""

    def __init__(self, dataset: Dataset, side_tables: Sequence[pa.Table]) -> None:
        self._layout = lru_cache(16)(partial(Layout, dataset, side_tables))
        self._source = dataset, side_tables

    def __reduce__(self) -> tuple[type, tuple]:
        return RecordReader, self._source  # a model can be copied or sent to another process

    def read(self, rows: Any) -> Records | None:
        if hasattr(rows, "iloc") and rows.ndim == 2 and len(rows) <= MOST_ROWS:
            names = rows.columns.tolist()
            cells = rows.to_numpy(object).tolist() if len(set(names)) == len(names) else []
            rows = [dict(zip(names, row, strict=True)) for row in cells]
        if type(rows) not in (list, tuple) or not 0 < len(rows) <= MOST_ROWS:
            return None
        try:
            keys = dict.keys(rows[0])
            if all(map(keys.__eq__, map(dict.keys, rows))):
                return self._layout(tuple(keys)).read(rows)
        except (Unusual, TypeError, ValueError, OverflowError):  # a list, 31 February, ...
            pass
        return None


def _text(value: Any, missing: set[str]) -> str | None:
    if isinstance(value, float):
        if math.isnan(value):
            return None
        if not value.is_integer() or abs(value) > 2**24:  # it may have been a float32
            raise Unusual
        value = int(value)
    if value is None:
        return None
    if not isinstance(value, str | int | np.integer):
        raise Unusual
    if not (text := str(value)) or text in missing:
        return None
    if _PLAIN_TEXT.fullmatch(text) and text.isprintable() and is_normalized("NFC", text):
        return BOOLEANS.get(text, text)
    raise Unusual


def _text_bytes(text: str | None) -> bytes:
    return text.encode() + END if text else END


def _number(spellings: set[str], missing: set[float], points: bool, value: Any) -> bytes:
    if type(value) is not float and type(value) is not int:
        is_text = type(value) is str and points
        if value is None or (is_text and value in spellings):
            return _NO_NUMBER
        if not (
            _PLAIN_NUMBER.fullmatch(value) if is_text else isinstance(value, float | np.integer)
        ):
            raise Unusual
        value = float(value)
    if value in (math.inf, -math.inf):
        raise Unusual
    return _NO_NUMBER if value in missing else _pack(value)


def _packed(number: float | None) -> bytes:
    return _NO_NUMBER if number is None else _pack(number)


def _time(column: TimeColumn, value: Any) -> int:
    if "%" in column.format and not isinstance(value, datetime):
        raise Unusual
    if type(value) is str and _ISO.fullmatch(value):
        value = datetime.fromisoformat(value)
    elif type(value) is str and value.isascii() and value.isdigit():
        value = int(value)
    if isinstance(value, datetime):
        time = _from_datetime(value, column.zone)
    elif type(value) in (int, float) and column.format != "nanoseconds":
        time = round(value * (EPOCH_UNITS.get(column.format, 10**9) / 1000))
    else:
        raise Unusual
    if time not in _YEARS:
        raise Unusual
    return time


def _from_datetime(value: datetime, zone: str) -> int:
    """datetime's own methods are several times faster than those of pandas' subclass."""
    if value.tzinfo is None:
        value = datetime.combine(datetime.date(value), datetime.time(value), ZoneInfo(zone))
        if value.replace(fold=0).utcoffset() != value.replace(fold=1).utcoffset():
            raise Unusual  # the clocks change
    return datetime.__sub__(value, _EPOCH) // _MICROSECOND
