"""Raw rows that know where they came from, so that a fault can be named exactly."""

import logging
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io import values
from leafclick.logs.io.layout import find_layout, match
from leafclick.logs.io.options import Reading, TimeColumn
from leafclick.logs.io.reader import empty_rows, read_batches
from leafclick.logs.io.times import microseconds_utc
from leafclick.schema import InputError

log = logging.getLogger(__name__)


@dataclass
class Batch:
    table: pa.Table
    source: str
    start: int = 0  # rows of the source before this batch
    kept: pa.Array | None = None  # where each row stood, if rows were taken out or repeated
    empty: int = 0
    is_json: bool = False

    def __len__(self) -> int:
        return self.table.num_rows

    @cached_property
    def names(self) -> list[str]:
        return self.table.column_names

    def has(self, name: str) -> bool:
        return match(name, self.names) is not None

    def raw(self, name: str) -> pa.Array:
        found = match(name, self.names)
        if found is None:
            near = get_close_matches(name, self.names, n=3) or self.names[:12]
            raise InputError(
                f"{self.source} has no column {name!r}. Add it, or correct its name. "
                f"Its columns include {', '.join(map(shown, near))}."
            )
        return values.plain(self.table.column(found))

    def read(self, name: str, how: Callable[..., pa.Array], *settings: Any) -> pa.Array:
        """The column `name`, converted by `how`."""
        raw = self.raw(name)
        try:
            return how(raw, *settings)
        except values.BadValue as bad:
            value = raw[bad.index].as_py() if len(raw) else None
            raise InputError(
                f"{self.place(bad.index)}, column {name!r}: {shown(value)} {bad.fault}."
            ) from None

    def times(self, time: TimeColumn, reading: Reading) -> pa.Array:
        """Each row's time, in microseconds since 1970 UTC."""
        return self.timed_by_path(time).read(time.column, microseconds_utc, time, reading.decimal)

    def place(self, index: int) -> str:
        row = index if self.kept is None else self.kept[index].as_py()
        return f"{self.source}, row {self.start + row + 1}"

    def without_empty_rows(self) -> "Batch":
        empty = empty_rows(self.table)
        if empty is None:
            return self
        kept = pc.indices_nonzero(pc.invert(values.plain(empty)))
        return replace(self.take(kept), empty=len(self) - len(kept))

    def take(self, rows: pa.Array) -> "Batch":
        kept = rows if self.kept is None else self.kept.take(rows)
        return replace(self, table=self.table.take(rows), kept=kept)

    def with_columns(self, columns: dict[str, pa.Array]) -> "Batch":
        """These rows, with columns added or replaced."""
        named = {match(name, self.names) or name: column for name, column in columns.items()}
        return replace(
            self, table=pa.table(dict(zip(self.names, self.table.columns, strict=True)) | named)
        )

    def timed_by_path(self, clock: TimeColumn | None) -> "Batch":
        """Add the time column from the file's path, where the dataset says it is there."""
        if clock is None or clock.from_path is None or self.has(clock.column):
            return self
        found = clock.from_path.findall(Path(self.source).as_posix())
        if not found:
            raise InputError(
                f"{self.source} has no column {clock.column!r}, and its path does not match "
                f"{clock.from_path.pattern}. Rename the file, or add the column."
            )
        return self.with_columns({clock.column: pa.repeat(found[-1], len(self))})


def file_batches(path: Path, reading: Reading, optional: str | None = None) -> Generator[Batch]:
    """The rows of a file. One with no header may lack the column `optional`."""
    layout, start = find_layout(path, reading, optional), 0
    for table in read_batches(path, layout, reading.encoding):
        yield Batch(table, str(path), start, is_json=layout.format == "jsonl")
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
