"""Reading the typed log that `ingest` wrote."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.schema import SLATE


def read_log(
    path: Path, rows: slice, size: int = 1 << 17, columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """These rows, in tables of about `size` that never cut a slate."""
    start, stop = rows.start, rows.stop
    held: list[pa.Table] = []
    for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(size, columns=columns):
        if start < len(batch) and stop > 0:
            table = pa.concat_tables([*held, pa.table(batch[max(start, 0) : stop])])
            whole = len(table) if stop <= len(batch) else _last_slate(table)
            held = [table[whole:]]
            if whole:
                yield table[:whole]
        start, stop = start - len(batch), stop - len(batch)
        if stop <= 0:
            return


def _last_slate(table: pa.Table) -> int:
    """Where the last slate starts, which the next batch may continue."""
    if SLATE not in table.column_names or not table[SLATE][-1].is_valid:
        return len(table)
    return table[SLATE].index(table[SLATE][-1]).as_py()
