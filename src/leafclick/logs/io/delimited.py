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

from leafclick.logs.io.layout import MAX_LINE, Layout, lines, long_line, open_text, split
from leafclick.schema import InputError


def delimited_batches(path: Path, layout: Layout, encoding: str) -> Iterator[pa.Table]:
    schema = pa.schema([(name, pa.string()) for name in layout.names])
    with open_text(path, encoding) as file:
        above = split(lines(file, path), layout.delimiter)
        list(islice(above, layout.skip))
        line, table = above.line_num, None
        while block := _next_block(file, path, line):
            count = block.count("\n")
            if (table := _parse_quickly(block, count, schema, layout.delimiter)) is None:
                rest = lines(file, path)
                rows, count = _parse_strictly(block, rest, layout, f"{path}, line ", line)
                table = _table(rows, schema)
            line += count
            yield table
    if table is None:
        yield schema.empty_table()


def _next_block(file: TextIO, path: Path, line: int) -> str:
    """Whole lines, the last one ended too."""
    block = file.read(MAX_LINE) + file.readline(MAX_LINE + 1)
    if len(block) - block.rfind("\n", 0, -1) - 1 > MAX_LINE:
        line += block.count("\n", 0, -1) + 1
        raise long_line(f"{path}, line {line}")
    return block + "\n" if block and not block.endswith("\n") else block


def _parse_quickly(block: str, count: int, schema: pa.Schema, delimiter: str) -> pa.Table | None:
    quoted = '"' in block
    if quoted and f'{delimiter} "' in block:
        return None
    data = block.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data), column_names=schema.names
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=schema, null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None
    if quoted and (len(table) != count or "\n" in (table.columns[-1][-1].as_py() or "")):
        return None
    return table


def _parse_strictly(
    block: str, rest: Iterator[str], layout: Layout, where: str, before: int
) -> tuple[list[list[str]], int]:
    """The rows that start in a block, and the number of lines they take. The last may run on."""
    reader = split(chain(io.StringIO(block), rest), layout.delimiter, strict=True)
    rows, width, count = [], len(layout.names), block.count("\n")
    while reader.line_num < count:
        line = before + reader.line_num + 1
        try:
            row = next(reader)
        except csv.Error:
            raise _faulty(
                f"{where}{line}: a quoted value does not end where its field does"
            ) from None
        if len(row) >= width and not any(row[width:]):
            rows.append(row)
        elif any(cell.strip() for cell in row):
            raise _faulty(f"{where}{line}: expected {width} fields, found {len(row)}")
    return rows, reader.line_num


def _faulty(fault: str) -> InputError:
    return InputError(f"{fault}. Mend that line, or copy the file again if it was cut.")


def _table(rows: list[list[str]], schema: pa.Schema) -> pa.Table:
    columns = [[row[at] or None for row in rows] for at in range(len(schema))]
    return pa.table(columns, schema=schema)
