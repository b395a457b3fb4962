"""CSV and its kin as text columns, with every line accounted for.

Arrow parses a block of lines when it can show that each line became a row. Any other block goes to
Python's strict parser, which is slower and names the line at fault. DuckDB's reader is not used: in
parallel it can pass over a faulty line, and on one thread it drops all after an unclosed quote.
"""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.csv

from leafclick.logs.io.compression import open_text
from leafclick.logs.io.layout import (
    MAX_LINE,
    NUMBER,
    FileLayout,
    lines,
    long_line,
    split,
    unescaped,
)
from leafclick.logs.io.options import Reading
from leafclick.schema import InputError

_QUOTING = {
    "backslash": 'If it writes a quote as \\", as Spark does',
    "none": "If its quotes are plain text",
}


class QuotingError(InputError):
    """The quotes of a file are not standard. `likely` is the setting that would explain them."""

    def __init__(self, message: str, likely: str | None = None) -> None:
        super().__init__(message)
        self.likely = likely


def delimited_batches(
    path: Path, layout: FileLayout, reading: Reading, span: range | None = None
) -> Iterator[pa.Table]:
    schema = pa.schema([(name, pa.string()) for name in layout.names])
    with open_text(path, reading.encoding, span, newline="") as file:
        above = split(lines(file, path), layout.delimiter, reading.quoting)
        list(islice(above, 0 if span and span.start else layout.skip))
        line, table = above.line_num, None
        while block := _next_block(file, path, line):
            count = _count_lines(block)
            if (table := _parse_quickly(block, count, schema, layout.delimiter, reading)) is None:
                rest = lines(file, path)
                rows, count = _parse_strictly(block, rest, layout, reading.quoting, path, line)
                table = _table(rows, schema)
            line += count
            yield table
    if table is None:
        yield schema.empty_table()


def _next_block(file: TextIO, path: Path, line: int) -> str:
    """Whole lines, the last one ended too. A line end inside quotes stays as it was written."""
    block = file.read(MAX_LINE) + file.readline(MAX_LINE + 1)
    last_start = max(block.rfind(end, 0, -2) for end in "\r\n") + 1
    if len(block) - last_start > MAX_LINE:
        raise long_line(f"{path}, line {line + _count_lines(block[:last_start]) + 1}")
    return block + "\n" if block and not block.endswith(("\r", "\n")) else block


def _count_lines(text: str) -> int:
    returns = text.count("\r") - text.count("\r\n") if "\r" in text else 0
    return text.count("\n") + returns


def _parse_quickly(
    block: str, count: int, schema: pa.Schema, delimiter: str, reading: Reading
) -> pa.Table | None:
    quoted = reading.quoting != "none" and '"' in block
    block = unescaped(block, reading.quoting)
    if quoted and (f'{delimiter} "' in block or reading.rules.doubts_quotes(block)):
        return None
    data = block.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data), column_names=schema.names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, quote_char=quoted and '"', newlines_in_values=True
            ),
            pyarrow.csv.ConvertOptions(
                column_types=schema, null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None
    if quoted and (len(table) != count or _count_lines(table.columns[-1][-1].as_py() or "")):
        return None
    return table


def _parse_strictly(
    block: str,
    rest: Iterator[str],
    layout: FileLayout,
    quoting: str | None,
    path: Path,
    before: int,
) -> tuple[list[list[str]], int]:
    """The rows that start in a block, and the number of lines they take. The last may run on."""
    taken: list[str] = []  # the lines of the current row

    def recorded() -> Iterator[str]:
        for line in chain(io.StringIO(block, newline=""), rest):
            taken.append(line)
            yield line

    reader = split(recorded(), layout.delimiter, quoting, strict=True)
    rows, width, count = [], len(layout.names), _count_lines(block)
    while reader.line_num < count:
        line = before + reader.line_num + 1
        taken.clear()
        try:
            row = next(reader)
        except csv.Error:
            fault = f"{path}, line {line}: a quoted value does not end where its field does"
            raise _faulty(fault, taken, layout, quoting) from None
        if len(taken) > 1 and quoting is None and _are_rows(taken, layout):
            fault = (
                f"{path}, line {line}: a quote joins {len(taken):,} lines that each look like a "
                "row (if they are one, pass --quoting standard)"
            )
            raise _faulty(fault, taken, layout, quoting)
        if len(row) >= width and not any(row[width:]):
            rows.append(_with_spaces(row, taken, layout.delimiter, quoting))
        elif any(cell.strip() for cell in row):
            fault = f"{path}, line {line}: expected {width} fields, found {len(row)}"
            raise _faulty(fault, taken, layout, quoting)
    return rows, reader.line_num


def _with_spaces(
    row: list[str], taken: list[str], delimiter: str, quoting: str | None
) -> list[str]:
    """The row with the spaces that began its cells, unless one of them came before a quote."""
    if taken[0].startswith(" ") or any(f"{delimiter} " in line for line in taken):
        spaced = next(split(taken, delimiter, quoting, skip_spaces=False))
        if [cell.lstrip(" ") for cell in spaced] == [cell.lstrip(" ") for cell in row]:
            return spaced
    return row


def _are_rows(taken: list[str], layout: FileLayout) -> bool:
    """Whether the first and last lines of a quoted value are whole rows, with numbers alike."""
    first, last = (line.rstrip("\r\n").split(layout.delimiter) for line in (taken[0], taken[-1]))
    if not len(first) == len(last) == len(layout.names):
        return False
    if layout.delimiter == "\t":
        return True
    pairs = [
        pair for pair in zip(first, last, strict=True) if all(pair) and '"' not in "".join(pair)
    ]
    alike = [bool(NUMBER.fullmatch(a)) == bool(NUMBER.fullmatch(b)) for a, b in pairs]
    return '"' not in last and sum(alike) > 0.75 * len(alike)


def _faulty(fault: str, taken: list[str], layout: FileLayout, quoting: str | None) -> InputError:
    message = f"{fault}. Correct that line, or copy the file again if it was cut."
    if quoting or '"' not in taken[0]:
        return InputError(message)
    other = "backslash" if '\\"' in "".join(taken[:100]) else "none"
    message += f" {_QUOTING[other]}, pass --quoting {other} (read.quoting in a dataset file)."
    # Commas need quotes, so a CSV file with an unclosed one is more likely to be damaged.
    return QuotingError(
        message, other if other == "backslash" or layout.delimiter == "\t" else None
    )


def _table(rows: list[list[str]], schema: pa.Schema) -> pa.Table:
    columns = [[row[at] or None for row in rows] for at in range(len(schema))]
    return pa.table(columns, schema=schema)
