"""What the first lines of a file say: its format, its delimiter and its header."""

import codecs
import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO

import pyarrow as pa

from leafclick.logs.io.options import Reading
from leafclick.schema import InputError

if TYPE_CHECKING:
    from _csv import Reader

MAX_COLUMNS = 2_000
MAX_LINE = 4_000_000
_BATCH_CELLS = 2_000_000
_HEAD_LINES = 100
_DELIMITERS = ",\t;|"
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


@dataclass(frozen=True)
class Layout:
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


def is_gzip(path: Path) -> bool:
    return _magic(path).startswith(b"\x1f\x8b")


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name == "utf-8"


def _magic(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    with path.open("rb") as file:
        return file.read(4)


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The text of a file, unzipped, with no byte-order mark and with LF for every line end."""
    codec = "utf-8-sig" if is_utf8(encoding) else encoding
    try:
        with (gzip.open if is_gzip(path) else open)(path, "rt", encoding=codec) as file:
            yield file
    except UnicodeError:
        raise wrong_encoding(path, encoding) from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise cut_archive(path) from None


def wrong_encoding(where: Path | str, encoding: str) -> InputError:
    return InputError(
        f"{where} is not {encoding} text. Save it as UTF-8, or name its encoding, such as cp1252 "
        "or utf-16 (--encoding of init and inspect; read.encoding in a dataset file)."
    )


def cut_archive(path: Path) -> InputError:
    return InputError(f"{path} is a gzip file that is cut short or damaged. Copy it again.")


def long_line(where: Path | str) -> InputError:
    return InputError(
        f"{where}: a line is longer than the limit of {MAX_LINE:,} characters. "
        "A log has one impression on each line; check the line ends and the quotes."
    )


def find_layout(path: Path, reading: Reading, optional: str | None = None) -> Layout:
    """Read the top of a file. One with no header may lack the column `optional`."""
    if _magic(path) == b"PAR1":
        return Layout("parquet")
    if _magic(path) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is a zip archive or a workbook. Unpack it, or save it as CSV.")
    head = _head(path, reading.encoding)
    if re.match(r"\s*\[\s*\{", head):
        raise InputError(f"{path} is one JSON array. Save it as JSON Lines, one object a line.")
    if re.match(r'(.*\n)?\s*\{\s*["}]', head):
        return Layout("jsonl")
    splits = {mark: _head_rows(head, mark) for mark in reading.delimiter or _DELIMITERS}
    delimiter = max(splits, key=lambda mark: _regularity(splits[mark]))
    return _find_header(path, splits[delimiter], delimiter, reading.names, optional)


def _head(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        head = "".join(islice(lines(file, path), _HEAD_LINES))
    if "\0" in head[:8]:  # UTF-16 with no byte-order mark, or not text at all
        raise wrong_encoding(path, encoding)
    if not head.strip(_DELIMITERS + " \n"):
        raise InputError(f"{path} is empty. Export it again, or leave it out.")
    return head


def lines(file: TextIO, path: Path) -> Iterator[str]:
    while line := file.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise long_line(path)
        yield line


def split(text: Iterable[str], delimiter: str, strict: bool = False) -> "Reader":
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    return csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _head_rows(head: str, delimiter: str) -> list[list[str]]:
    return list(split(io.StringIO(head[:MAX_LINE]), delimiter))


def _width(rows: list[list[str]]) -> int:
    """The usual number of cells in a row, the larger one in a tie."""
    counts = Counter(len(row) for row in rows if row)
    return max(counts, key=lambda width: (counts[width] * (width > 1), width))


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    width = _width(rows)
    return sum(len(row) == width > 1 for row in rows), width


def _find_header(
    path: Path, rows: list[list[str]], delimiter: str, given: Sequence[str], optional: str | None
) -> Layout:
    width = _width(rows)
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    top = next((at for at, cells in enumerate(filled) if 2 * cells > max(filled)), 0)
    numbered = [f"column_{at + 1}" for at in range(max(width, len(rows[top])))]
    if given and not set(map(fold, given)) & set(map(fold, rows[top])):
        names = _given_names(path, given, width, optional)
        return Layout("csv", delimiter, names, has_header=False)
    if _is_data(rows[top], rows[top + 1 :]):
        return Layout("csv", delimiter, check_names(path, numbered[:width]), has_header=False)
    header = [cell.strip() or number for cell, number in zip(rows[top], numbered, strict=False)]
    while len(header) > width and not rows[top][len(header) - 1].strip():
        header.pop()  # a delimiter at the end of the header alone
    titles = filter(None, (delimiter.join(row).strip(delimiter + " ") for row in rows[:top]))
    return Layout("csv", delimiter, check_names(path, header), tuple(titles), top + 1)


def _is_data(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a first row holds numbers, and has no word above a column of numbers."""
    if first == [str(at) for at in range(len(first))]:  # the header that pandas gives an array
        return False
    for at, cell in enumerate(first):
        below = [row[at] for row in rest if len(row) > at and row[at]]
        numbers_below = len(below) > 1 and all(map(_NUMBER.fullmatch, below))
        if cell and not _NUMBER.fullmatch(cell) and numbers_below:
            return False
    return any(map(_NUMBER.fullmatch, first))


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
