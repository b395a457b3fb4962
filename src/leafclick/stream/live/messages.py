"""The message format: one event per stream entry, one column per field, every value text.

The joiner reads two fields of a message and carries the rest along unopened, in the column
`fields`. All the work is done on whole batches.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.io import lists
from leafclick.logs.io.layout import MAX_COLUMNS
from leafclick.logs.io.values import BadValue, plain
from leafclick.schema import SECOND, Array, InputError
from leafclick.stream.live.broker import Broker, Command, Entry

Message = Sequence[bytes | str]  # name, value, name, value, ...

END = [b"end", b"1"]
ORIGINAL = "@message"  # the column in which `spread` keeps the whole message
MAX_FIELDS = MAX_COLUMNS + 2  # a log's columns, an id and a time
MAX_BYTES = 128 * 1024  # of names and values; a batch of these fits Arrow's 32-bit offsets
_SECONDS = r"^-?\d{1,11}(\.\d+)?$"  # twelve digits or more would be milliseconds


@dataclass(frozen=True)
class Parsed:
    events: pa.Table  # request_id, time, fields
    rejects: list[tuple[str, Message]]  # a reason, and the message
    ended: bool


def shard_of(request_ids: pa.Array | pa.ChunkedArray, shards: int) -> Array:
    """CRC-32 of the id's UTF-8 bytes, modulo the number of shards.

    >>> shard_of(pa.array(["r1", "r4"]), 2).tolist()
    [1, 0]
    """
    if shards == 1:
        return np.zeros(len(request_ids), np.int64)
    ids = request_ids.cast(pa.binary()).to_numpy(zero_copy_only=False)
    return np.fromiter(map(zlib.crc32, ids), np.int64, len(ids)) % shards


def parse(entries: list[Entry], shard: int, shards: int) -> Parsed:
    """Read the entries up to the end marker, setting aside those that break the format."""
    messages = [fields for _, fields in entries]
    if ended := END in messages:
        messages = messages[: messages.index(END)]
    raw = pa.array(messages, pa.list_(pa.large_binary()))
    if (oversized := _oversized(raw)).any():
        raw = _emptied(raw, oversized)
    fields, garbled = _as_text(raw, messages)
    ids, seconds = _field(fields, "request_id").fill_null(""), _field(fields, "time")
    faults = {
        f"the message has over {MAX_FIELDS:,} fields or {MAX_BYTES:,} bytes": oversized,
        "the message is not UTF-8 text": garbled,
        "request_id is missing or empty": pc.equal(ids, ""),
        "time is missing": seconds.is_null(),
        "time is not a number of seconds since 1970": pc.invert(
            pc.match_substring_regex(seconds, _SECONDS).fill_null(True)
        ),
        "label is not allowed: the joiner sets it": _field(fields, "label").is_valid(),
        f"request_id belongs to another of the {shards} shards": shard_of(ids, shards) != shard,
    }
    found = np.array([np.asarray(fault) for fault in faults.values()])
    bad, reasons = found.any(axis=0), list(faults)
    rejects = [(reasons[found[:, row].argmax()], messages[row]) for row in np.flatnonzero(bad)]
    events = pa.table({"request_id": ids, "time": seconds, "fields": fields})
    events = events.filter(~bad) if rejects else events
    times = np.rint(events["time"].cast(pa.float64()).to_numpy() * SECOND).astype(np.int64)
    return Parsed(events.set_column(1, "time", pa.array(times)), [*rejects], ended)


def _oversized(raw: pa.ListArray) -> Array:
    bounds = raw.offsets.to_numpy()
    ends = np.r_[0, pc.binary_length(raw.values).to_numpy().cumsum()]
    return (np.diff(bounds) > 2 * MAX_FIELDS) | (np.diff(ends[bounds]) > MAX_BYTES)


def _emptied(raw: pa.ListArray, rows: Array) -> pa.ListArray:
    return pc.if_else(rows, pa.scalar([], raw.type), raw)


def _as_text(raw: pa.ListArray, messages: list[list[bytes]]) -> tuple[pa.ListArray, Array]:
    """The messages as lists of text, and which of them are not text and so left empty."""
    text = pa.list_(pa.string())
    try:
        return raw.cast(text), np.zeros(len(messages), bool)
    except pa.ArrowInvalid:
        garbled = np.array([not _is_text(message) for message in messages])
        return _emptied(raw, garbled).cast(text), garbled


def _is_text(message: list[bytes]) -> bool:
    try:
        b" ".join(message).decode()
    except UnicodeDecodeError:
        return False
    return True


def _field(fields: pa.ListArray, name: str) -> pa.Array:
    """The value of one field in each message, or null."""
    words = fields.flatten()
    places = np.flatnonzero(np.asarray(pc.equal(words, name)))
    places = places[places % 2 == 0]
    rows = np.searchsorted(fields.offsets.to_numpy(), places, side="right") - 1
    return _scatter(words, places + 1, rows, len(fields))


def _scatter(words: pa.Array, places: Array, rows: Array, length: int) -> pa.Array:
    chosen = np.full(length, -1)
    chosen[rows] = places
    return words.take(pa.array(chosen, mask=chosen < 0))


def spread(rows: pa.Table, wanted: Callable[[str], bool]) -> pa.Table:
    """Add a text column for each `wanted` name in the column `fields`, which becomes ORIGINAL."""
    fields = rows["fields"].combine_chunks()
    words = fields.flatten()
    names = words.take(np.arange(0, len(words), 2)).dictionary_encode()
    codes = names.indices.to_numpy()
    owners = np.repeat(np.arange(len(fields)), fields.value_lengths().to_numpy() // 2)
    rows = rows.rename_columns({"fields": ORIGINAL})
    for code, name in enumerate(names.dictionary.to_pylist()):
        if name not in ("request_id", "time", ORIGINAL) and wanted(name):
            pairs = np.flatnonzero(codes == code)
            column = _scatter(words, 2 * pairs + 1, owners[pairs], len(fields))
            rows = rows.append_column(name, column)
    return rows


def compose(events: pa.Table) -> list[list[bytes]]:
    """A message for each row. A missing value leaves its field out.

    >>> compose(pa.table({"request_id": ["a"], "time": [1_500_000], "ad": [7], "page": [None]}))
    [[b'request_id', b'a', b'time', b'1.500000', b'ad', b'7']]
    """
    words = np.empty((len(events), events.num_columns, 2), object)
    present = np.empty(words.shape[:2], bool)
    for at, name in enumerate(events.column_names):
        words[:, at, 0], words[:, at, 1] = name.encode(), _written(name, events[name])
        present[:, at] = events[name].is_valid()
    flat, ends = words[present].ravel().tolist(), (2 * present.sum(axis=1).cumsum()).tolist()
    return [flat[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _written(name: str, column: pa.ChunkedArray) -> Array:
    if name == "time":
        column = column.cast(pa.decimal128(19, 0)).combine_chunks().view(pa.decimal128(19, 6))
    try:
        texts = lists.as_text(plain(column)) if lists.is_list(column) else column.cast(pa.string())
        return texts.cast(pa.binary()).to_numpy(zero_copy_only=False)
    except (BadValue, pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(
            f"Column {name!r} holds {column.type}, which a message cannot carry. "
            "Turn it into text or numbers, or leave it out."
        ) from None


def dead_letter(broker: Broker, source: str, reason: str, message: Message) -> Command:
    kept = message[: 2 * MAX_FIELDS]  # a script cannot pass many more to a command
    return ("XADD", broker.key("dead"), "*", "@reason", reason, "@stream", source, *kept)
