"""Events from files: in time order, split out of a labelled log, or joined into one."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch, file_batches, filled_rows
from leafclick.logs.io.layout import match
from leafclick.logs.io.options import Reading, TimeColumn
from leafclick.logs.io.sort import external_sort
from leafclick.schema import InputError
from leafclick.stream.joiner import Counts, Joiner, JoinerConfig

log = logging.getLogger(__name__)
_BATCH = 1 << 16
_LOG_EVERY = 2_000_000  # rows
_TIMESTAMP = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class EventFile:
    path: Path
    reading: Reading = field(default_factory=Reading)
    time: TimeColumn = field(default_factory=lambda: TimeColumn(column="time", format="seconds"))


def join_files(
    impressions: EventFile, clicks: EventFile, settings: JoinerConfig, target: Path
) -> Counts:
    """Write the labelled impressions as Parquet. Files that turn out to be further out of order
    than `settings` allows are sorted on disk and joined again."""
    joiner = Joiner(settings)
    _write_joined(joiner, read_impressions(impressions), read_clicks(clicks), target)
    if joiner.overdue:
        log.info("The files are not in time order; sorting them first.")
        joiner = Joiner(settings)
        shown = in_time_order(read_impressions(impressions), target.parent)
        _write_joined(joiner, shown, in_time_order(read_clicks(clicks), target.parent), target)
    return joiner.counts


def _write_joined(
    joiner: Joiner, impressions: Iterator[pa.Table], clicks: Iterator[pa.Table], target: Path
) -> None:
    """Stops at the first overdue event."""
    first = next(impressions)
    schema = _as_log(first.append_column("label", pa.nulls(len(first), pa.int8()))).schema
    repeating = [name for name in schema.names if name not in ("request_id", "time")]
    written = 0
    with pq.ParquetWriter(target, schema, use_dictionary=repeating) as writer:
        shown = takewhile(lambda _: not joiner.overdue, chain([first], impressions))
        for rows in _gathered(joiner.join(shown, takewhile(lambda _: not joiner.overdue, clicks))):
            writer.write_table(_as_log(rows))
            if (written + len(rows)) // _LOG_EVERY > written // _LOG_EVERY:
                log.info("Joined %s rows", f"{written + len(rows):,}")
            written += len(rows)


def _gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Small tables put together, so that a file gets few row groups."""
    waiting: list[pa.Table] = []
    for table in tables:
        waiting.append(table)
        if sum(map(len, waiting)) >= _BATCH // 2:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)


def _as_log(rows: pa.Table) -> pa.Table:
    return rows.set_column(rows.column_names.index("time"), "time", rows["time"].cast(_TIMESTAMP))


def read_impressions(file: EventFile) -> Iterator[pa.Table]:
    for batch in event_batches(file):
        if name := match("label", batch.column_names):
            raise InputError(
                f"{file.path} already has a column {name!r}, and the joiner adds one. "
                "Rename or remove that column."
            )
        yield batch


def read_clicks(file: EventFile) -> Iterator[pa.Table]:
    """A file of no bytes is how JSON Lines writes no clicks."""
    if file.path.is_file() and file.path.stat().st_size == 0:
        log.warning("%s is empty, so no impression is clicked.", file.path)
        return
    for batch in event_batches(file):
        yield batch.select(["request_id", "time"])


def log_impressions(file: EventFile, label: str) -> Iterator[pa.Table]:
    """The rows of a labelled log, without the label."""
    return (rows for rows, _ in _labelled(file, label))


def log_clicks(file: EventFile, label: str) -> Iterator[pa.Table]:
    """A click for each positive row of a labelled log, at the time of its impression."""
    for rows, clicked in _labelled(file, label):
        yield rows.select(["request_id", "time"]).filter(clicked)


def _labelled(file: EventFile, label: str) -> Iterator[tuple[pa.Table, pa.Array]]:
    """A log with no `request_id` gets the row's number as one."""
    for batch in map(filled_rows, file_batches(file.path, file.reading)):
        clicked = pc.equal(batch.read(label, values.labels, file.reading.decimal), 1)
        if not batch.has("request_id"):
            batch = batch.with_columns({"request_id": batch.row_numbers()})
        yield _events(batch, file).drop_columns(match(label, batch.names) or []), clicked


def event_batches(file: EventFile) -> Iterator[pa.Table]:
    """The impressions or clicks in a file: in its own order.

    `request_id` is text, `time` is microseconds UTC, and every other column is as it was read.
    """
    for batch in map(filled_rows, file_batches(file.path, file.reading)):
        yield _events(batch, file)


def _events(batch: Batch, file: EventFile) -> pa.Table:
    own_time = match("time", batch.names)
    if own_time and own_time not in [match(name, batch.names) for name in file.time.columns]:
        raise InputError(
            f"{file.path} has a column {own_time!r} beside {file.time.column!r}, which is written "
            "under that name. Rename or remove one of them."
        )
    read = {
        "request_id": batch.read("request_id", request_ids),
        "time": batch.times(file.time, file.reading),
    }
    renamed = {match(name, batch.names): "time" for name in file.time.columns}
    renamed[match("request_id", batch.names)] = "request_id"
    return pa.table({renamed.get(name, name): batch.table[name] for name in batch.names} | read)


def request_ids(raw: pa.Array) -> pa.Array:
    ids = values.categories(raw)
    values.refuse(ids.is_null(), "is not a request id. Every row needs one")
    return ids


def in_time_order(events: Iterator[pa.Table], scratch: Path | None = None) -> Iterator[pa.Table]:
    """The events sorted by time, on disk; those of equal time keep their order."""
    return external_sort(events, "time", scratch=scratch)
