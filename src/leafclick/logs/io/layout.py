"""What the first lines of a file say: its format, its delimiter and its header."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO

import pyarrow as pa

from leafclick.logs.io.compression import magic, open_text, wrong_encoding
from leafclick.logs.io.options import Reading
from leafclick.schema import EmptyFile, InputError

if TYPE_CHECKING:
    from _csv import Reader

MAX_COLUMNS = 2_000
MAX_LINE = 4_000_000
_BATCH_CELLS = 2_000_000
_HEAD_LINES = 100
_DELIMITERS = ",\t;|"
NUMBER = re.compile(r"-?\d+([.,]\d+)?")


@dataclass(frozen=True)
class FileLayout:
    format: Literal["csv", "jsonl", "parquet"]
    delimiter: str = ","
    names: tuple[str, ...] = ()
    titles: tuple[str, ...] = ()  # the lines of text above the header
    skip: int = 0  # the rows before the first row of data
    has_header: bool = True


def batch_rows(columns: int) -> int:
    return min(1 << 16, _BATCH_CELLS // max(columns, 1))


def named(batches: Iterator[pa.RecordBatch], schema: pa.Schema, names: list) -> Iterator[pa.Table]:
    batch = None
    for batch in batches:
        yield pa.Table.from_arrays(batch.columns, names)
    if batch is None:
        yield schema.empty_table().rename_columns(names)


def long_line(where: Path | str) -> InputError:
    return InputError(
        f"{where}: a line is longer than the limit of {MAX_LINE:,} characters. "
        "A log has one impression on each line; check the line ends and the quotes."
    )


def find_layout(path: Path, reading: Reading, optional: str | None = None) -> FileLayout:
    """Read the top of a file. One with no header may lack the column `optional`."""
    if magic(path) == b"PAR1":
        return FileLayout("parquet")
    if magic(path) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is a zip archive or a workbook. Unpack it, or save it as CSV.")
    head = _head(path, reading.encoding)
    if re.match(r"\s*\[\s*\{", head):
        raise InputError(f"{path} is one JSON array. Save it as JSON Lines, one object a line.")
    if re.match(r'(.*\n)?\s*\{\s*["}]', head):
        return FileLayout("jsonl")
    splits = {
        mark: _head_rows(head, mark, reading.quoting) for mark in reading.delimiter or _DELIMITERS
    }
    delimiter = max(splits, key=lambda mark: _regularity(splits[mark]))
    return _find_header(path, splits[delimiter], delimiter, reading.names, optional)


def _head(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        head = "".join(islice(lines(file, path), _HEAD_LINES))
    if "\0" in head[:8]:  # UTF-16 with no byte-order mark, or not text at all
        raise wrong_encoding(path, encoding)
    if not head.strip(_DELIMITERS + " \n"):
        raise EmptyFile(f"{path} is empty. Export it again, or leave it out.")
    return head


def lines(file: TextIO, path: Path) -> Iterator[str]:
    while line := file.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise long_line(path)
        yield line


def unescaped(text: str, quoting: str | None) -> str:
    """Quotes that Spark escaped with a backslash, doubled as standard CSV has them."""
    if quoting != "backslash":
        return text
    return re.sub(r'\\(["\\])', lambda escape: escape[1].replace('"', '""'), text)


def split(
    text: Iterable[str],
    delimiter: str,
    quoting: str | None,
    strict: bool = False,
    skip_spaces: bool = True,
) -> "Reader":
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    return csv.reader(
        (unescaped(line, quoting) for line in text),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL,
        skipinitialspace=skip_spaces,
        strict=strict,
    )


def _head_rows(head: str, delimiter: str, quoting: str | None) -> list[list[str]]:
    return list(split(io.StringIO(head[:MAX_LINE]), delimiter, quoting))


def _width(rows: list[list[str]]) -> int:
    """The usual number of cells in a row, the larger one in a tie."""
    counts = Counter(len(row) for row in rows if row)
    return max(counts, key=lambda width: (counts[width] * (width > 1), width))


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    width = _width(rows)
    return sum(len(row) == width > 1 for row in rows), width


def _find_header(
    path: Path, rows: list[list[str]], delimiter: str, given: Sequence[str], optional: str | None
) -> FileLayout:
    width = _width(rows)
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    top = next((at for at, cells in enumerate(filled) if 2 * cells > max(filled)), 0)
    numbered = [f"column_{at + 1}" for at in range(max(width, len(rows[top])))]
    if given and not set(map(fold, given)) & set(map(fold, rows[top])):
        names = _given_names(path, given, width, optional)
        return FileLayout("csv", delimiter, names, has_header=False)
    if _is_data(rows[top], rows[top + 1 :]):
        return FileLayout("csv", delimiter, check_names(path, numbered[:width]), has_header=False)
    header = [cell.strip() or number for cell, number in zip(rows[top], numbered, strict=False)]
    while len(header) > width and not rows[top][len(header) - 1].strip():
        header.pop()  # a delimiter at the end of the header alone
    titles = filter(None, (delimiter.join(row).strip(delimiter + " ") for row in rows[:top]))
    return FileLayout("csv", delimiter, check_names(path, header), tuple(titles), top + 1)


def _is_data(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a first row holds numbers, and has no word above a column of numbers."""
    if first == [str(at) for at in range(len(first))]:  # the header that pandas gives an array
        return False
    for at, cell in enumerate(first):
        below = [row[at] for row in rest if len(row) > at and row[at]]
        numbers_below = len(below) > 1 and all(map(NUMBER.fullmatch, below))
        if cell and not NUMBER.fullmatch(cell) and numbers_below:
            return False
    return any(map(NUMBER.fullmatch, first))


def _given_names(
    path: Path, given: Sequence[str], width: int, optional: str | None
) -> tuple[str, ...]:
    names = [name for name in given if name != optional or width == len(given)]
    if len(names) != width:
        raise InputError(
            f"{path} has {width} fields in a row, but read.names lists {len(given)}. "
            "Check that the dataset file or the preset is the one for this file."
        )
    return check_names(path, names)


def check_names(source: Path | str, names: Sequence[str]) -> tuple[str, ...]:
    if len(names) > MAX_COLUMNS:
        raise InputError(
            f"{source} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. Keep each "
            "category in one column, not one-hot encoded."
        )
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{source} has {count} columns named {name!r}. Give each its own name."
            )
    return tuple(names)


def fold(name: str) -> str:
    """A column's name without its letter case and spacing.

    >>> fold(" User ID") == fold("user_id")
    True
    """
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def match(name: str, names: Sequence[str]) -> str | None:
    """The one of `names` that is `name`: exactly, or else apart from letter case and spacing."""
    if name in names:
        return name
    alike = [other for other in names if fold(other) == fold(name)]
    return alike[0] if len(alike) == 1 else None
