"""Raw rows that know where they came from, so that a fault can be named exactly."""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io import times, values
from leafclick.logs.io.layout import check_names, find_layout, match
from leafclick.logs.io.nested import AS_JSON, MAX_DEPTH, MAX_FIELDS, RecordColumn
from leafclick.logs.io.options import Reading, TimeColumn
from leafclick.logs.io.reader import empty_rows, read_batches
from leafclick.schema import InputError

log = logging.getLogger(__name__)


class Place(NamedTuple):
    source: str
    row: int

    def __str__(self) -> str:
        return f"{self.source}, row {self.row}"

    def after(self, rows: Mapping[str, int]) -> "Place":
        """This place of a span, given how many rows of each source came before the span."""
        return Place(self.source, self.row + rows.get(self.source, 0))


@dataclass
class Batch:
    """Columns are found by name. `device.os` also finds the field `os` of the column `device`."""

    table: pa.Table
    source: str
    start: int = 0  # rows of the source before this batch
    kept: pa.Array | None = None  # where each row stood, if rows were taken out or repeated
    empty: int = 0
    is_json: bool = False
    is_csv: bool = False
    partitions: tuple[str, ...] = ()  # the columns that are from the file's path
    _records: dict[str, RecordColumn] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return self.table.num_rows

    @cached_property
    def names(self) -> list[str]:
        return self.table.column_names

    def has(self, name: str) -> bool:
        return match(name, self.names) is not None or self._field(name) is not None

    def raw(self, name: str) -> pa.Array:
        """A column. In CSV, a line end inside a value is LF, whichever the file has."""
        column = self.as_written(name)
        if self.is_csv and column.type == pa.string() and _has_returns(column):
            return pc.replace_substring_regex(column, r"\r\n?", "\n")
        return column

    def as_written(self, name: str) -> pa.Array:
        if (found := match(name, self.names)) is not None:
            return values.plain(self.table.column(found))
        if (column := self._field(name)) is not None:
            return column
        near = get_close_matches(name, self.names, n=3) or self.names[:12]
        raise InputError(
            f"{self.source} has no column {name!r}. Add it, or correct its name. "
            f"Its columns include {', '.join(map(shown, near))}."
        )

    def _field(self, name: str) -> pa.Array | None:
        """A key may have dots of its own, so each way to cut the name is tried, the last first."""
        parent, absent = name, None
        while parent := parent.rpartition(".")[0]:
            if self.has(parent):
                records, key = self._records_of(parent), name[len(parent) + 1 :]
                if (found := match(key, records.keys)) is not None:
                    return records.field(found)
                if not records.open_ended:
                    break
                absent = records.field(key) if absent is None else absent
        return absent

    def _records_of(self, name: str) -> RecordColumn:
        if name not in self._records:
            records = RecordColumn(self.raw(name))
            self.read(name, lambda _: records.keys)
            self._records[name] = records
        return self._records[name]

    def flat_names(self) -> tuple[str, ...]:
        """The names of the columns, with a record's fields in its place."""
        found = (leaf for name in self.names for leaf in self._leaves(name, 0))
        return check_names(self.source, list(dict.fromkeys(found)))

    def _leaves(self, name: str, depth: int) -> Iterator[str]:
        try:
            keys = self._records_of(name).keys
        except InputError:
            keys = []  # text that only begins like JSON
        if keys and depth == MAX_DEPTH:
            raise InputError(
                f"{self.source}, column {shown(name)}: records are nested more than {MAX_DEPTH} "
                "deep, the limit. Flatten or remove that column."
            )
        if not 0 < len(keys) <= MAX_FIELDS:
            yield name
            return
        for key in keys:
            yield from self._leaves(f"{name}.{key}", depth + 1)

    def read(self, name: str, how: Callable[..., Any], *settings: Any) -> Any:
        """The column `name`, converted by `how`."""
        raw = self.raw(name)
        try:
            return how(raw, *settings)
        except values.BadValue as bad:
            value = raw[int(bad.index)].as_py() if len(raw) else None
            other = (
                ""
                if bad.unlike is None
                else f" Row {self._row(bad.unlike)} has {shown(raw[bad.unlike].as_py())}."
            )
            raise InputError(
                f"{self.place(bad.index)}, column {name!r}: {shown(value)} {bad.fault}.{other}"
            ) from None

    def refuse(self, name: str, wrong: pa.Array, fault: str) -> None:
        """Name the first cell of this column that is `wrong`, if one is."""
        if wrong.true_count:
            self.read(name, lambda _: values.refuse(wrong, fault))

    def refuse_plain_values(self, record: str, wanted: str) -> None:
        if self.has(record):
            fault = f"is not a record, so it has no field for {wanted!r}. {AS_JSON}"
            self.refuse(record, self.raw(record).is_valid(), fault)
        elif parent := record.rpartition(".")[0]:
            self.refuse_plain_values(parent, wanted)

    def categories(self, name: str, reading: Reading, missing: Sequence[str] = ()) -> pa.Array:
        return self.read(name, values.categories, missing, reading.decimal, reading.rules.respelled)

    def shared_lists(self, name: str) -> pa.DictionaryArray | None:
        """The column, if it has lists that were read before their rows were repeated."""
        if (found := match(name, self.names)) is None:
            return None
        column = self.table[found]
        is_shared = pa.types.is_dictionary(column.type) and pa.types.is_list(column.type.value_type)
        return column.chunk(0) if is_shared and column.num_chunks == 1 else None

    def times(self, time: TimeColumn, reading: Reading) -> pa.Array:
        """Each row's time, in microseconds since 1970 UTC."""
        if time.time_of_day is None:
            batch = self.timed_by_path(time)
            return batch.read(time.column, times.microseconds_utc, time, reading.decimal)
        dates = self.times(time.model_copy(update={"zone": "UTC", "time_of_day": None}), reading)
        return self.read(time.time_of_day, times.on_dates, dates, time.zone)

    def place(self, index: int) -> Place:
        return Place(self.source, self._row(index))

    def row_numbers(self) -> pa.Array:
        rows = pa.arange(0, len(self)) if self.kept is None else self.kept.cast(pa.int64())
        return pc.add(rows, self.start + 1)

    def _row(self, index: int) -> int:
        return self.row_numbers()[int(index)].as_py()

    def without_empty_rows(self) -> "Batch":
        empty = empty_rows(self.table.drop_columns(list(self.partitions)))
        if empty is None:
            return self
        kept = pc.indices_nonzero(pc.invert(values.plain(empty)))
        return replace(self.take(kept), empty=len(self) - len(kept))

    def take(self, rows: pa.Array) -> "Batch":
        kept = rows if self.kept is None else self.kept.take(rows)
        return replace(self, table=self.table.take(rows), kept=kept)

    def with_columns(self, columns: dict[str, pa.Array]) -> "Batch":
        """These rows, with columns added or replaced."""
        old = dict(zip(self.names, self.table.columns, strict=True))
        new = {match(name, self.names) or name: column for name, column in columns.items()}
        return replace(self, table=pa.table(old | new))

    def timed_by_path(self, time: TimeColumn | None) -> "Batch":
        """Add the time column from the file's path, where the dataset says it is there."""
        if time is None or time.from_path is None or self.has(time.column):
            return self
        found = time.from_path.findall(Path(self.source).as_posix())
        if not found:
            raise InputError(
                f"{self.source} has no column {time.column!r}, and its path does not match "
                f"{time.from_path.pattern}. Rename the file, or add the column."
            )
        return self.with_columns({time.column: pa.repeat(found[-1], len(self))})


def _has_returns(texts: pa.Array) -> bool:
    return bool(pc.match_substring(texts, "\r").true_count)


def file_batches(
    path: Path, reading: Reading, optional: str | None = None, span: range | None = None
) -> Generator[Batch]:
    """The rows of a file, or of a `Part`'s span, where they are then numbered from its start.

    A file with no header may lack the column `optional`.
    """
    layout, start = find_layout(path, reading, optional), 0
    in_path = reading.rules.path_columns(path)
    for table in read_batches(path, layout, reading, span):
        added = {key: value for key, value in in_path.items() if not match(key, table.column_names)}
        for key, value in added.items():
            table = table.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(table)))
        if reading.aliases:
            names = [reading.aliases.get(name, name) for name in table.column_names]
            table = table.rename_columns(check_names(path, names))
        yield Batch(
            table,
            str(path),
            start,
            is_json=layout.format == "jsonl",
            is_csv=layout.format == "csv",
            partitions=tuple(added),
        )
        start += table.num_rows


def filled_rows(batch: Batch) -> Batch:
    """The batch without its empty rows, which a warning counts."""
    batch = batch.without_empty_rows()
    if batch.empty:
        log.warning("%s: skipped %d rows in which every cell is empty", batch.source, batch.empty)
    return batch


def shown(value: object) -> str:
    """A value for a message: short, and with control characters escaped."""
    if value is None or value == "":
        return "an empty value"
    written = repr(value) if isinstance(value, str) else str(value)
    return written if len(written) <= 60 else written[:57] + "..."
