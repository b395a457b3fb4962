"""The keys of a dataset file whose defaults come from the log's first rows. No label is read."""

from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.columns import load_side_tables, read_columns
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.files import log_files
from leafclick.logs.datasets.multi import common_values
from leafclick.logs.datasets.shown import one_row_per_item
from leafclick.logs.io import values
from leafclick.logs.io.batch import file_batches

_ROWS = 50_000


def with_defaults(dataset: Dataset) -> Dataset:
    """The dataset, with `flags` and `common_values` filled in."""
    roles = dataset.features.items()
    categories = [name for name, role in roles if role == "categorical" and dataset.flags is None]
    multi = [name for name, role in roles if role == "multi" and name not in dataset.common_values]
    if not (categories or multi) or (head := _head(dataset, [*categories, *multi])) is None:
        return dataset
    common = {name: common_values(values.plain(head[name])) for name in multi}
    flags = dataset.flags or tuple(name for name in categories if _is_flag(head[name]))
    return dataset.model_copy(
        update={"flags": flags, "common_values": dataset.common_values | common}
    )


def _head(dataset: Dataset, names: list[str]) -> pa.Table | None:
    side_tables, parts, rows = load_side_tables(dataset), [], 0
    for path in log_files(dataset):
        with closing(file_batches(path, dataset.read)) as batches:
            for batch in batches:
                batch = batch.without_empty_rows()
                if dataset.shown:
                    batch = one_row_per_item(batch, dataset, rows, labelled=False)
                parts.append(pa.table(read_columns(batch, names, dataset, side_tables)[0]))
                if (rows := rows + len(batch)) >= _ROWS:
                    return pa.concat_tables(parts)[:_ROWS]
    return pa.concat_tables(parts) if rows else None


def _is_flag(column: pa.ChunkedArray) -> bool:
    """Both values of a pair must be there: alone, f may be a sex and n a code."""
    found = set(pc.utf8_lower(column.drop_null().unique()[:20]).to_pylist())
    pairs = [set(pair) for pair in values.FLAG_SPELLINGS]
    return any(pair <= found for pair in pairs) and found <= set().union(*pairs)
