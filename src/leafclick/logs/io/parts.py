"""A log's files as parts of about equal size, which can be read independently."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from leafclick.logs.io.compression import compression, is_utf8
from leafclick.logs.io.layout import MAX_LINE, find_layout
from leafclick.logs.io.options import Reading

PART_BYTES = 16_000_000  # fixed, so that no result depends on how many workers there are


class Part(NamedTuple):
    """Whole files, or a span of one file: row groups of Parquet, or bytes of text."""

    files: Sequence[Path]
    span: range | None = None


def cut_into_parts(files: Sequence[Path], reading: Reading) -> Iterator[Part]:
    small: list[Path] = []
    total = 0
    for path in files:
        size = path.stat().st_size
        if small and total + size > PART_BYTES:
            yield Part(small)
            small, total = [], 0
        if size > PART_BYTES and len(cuts := _cuts(path, size, reading)) > 2:
            yield from (Part([path], range(*pair)) for pair in pairwise(cuts))
        else:
            small, total = [*small, path], total + size
    if small or not files:
        yield Part(small)


def _cuts(path: Path, size: int, reading: Reading) -> list[int]:
    """Compressed text has none, and nor has JSON Lines, whose columns come from every line."""
    kind = find_layout(path, reading).format
    if kind == "parquet":
        return _row_group_cuts(path, size)
    if kind == "csv" and is_utf8(reading.encoding) and not compression(path):
        return _line_cuts(path, size)
    return []


def _row_group_cuts(path: Path, size: int) -> list[int]:
    import pyarrow.parquet as pq  # slow to import, and scoring may not need it

    try:
        groups = pq.read_metadata(path).num_row_groups
    except (OSError, ValueError):  # the reader will say what is wrong
        return []
    return [*range(0, groups, max(1, groups * PART_BYTES // size)), groups]


def _line_cuts(path: Path, size: int) -> list[int]:
    """A cut may fall inside a quoted value. The span before it then fails to parse."""
    cuts = {0, size}
    with path.open("rb") as file:
        for offset in range(PART_BYTES, size, PART_BYTES):
            file.seek(offset)
            if file.readline(MAX_LINE).endswith(b"\n"):
                cuts.add(file.tell())
    return sorted(cuts)
