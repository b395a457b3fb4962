"""Rows that list the items of a page view, as one row for each item."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.slates import slate_ids
from leafclick.logs.io import lists, values
from leafclick.logs.io.batch import Batch, shown
from leafclick.schema import Array, InputError

# The limits on a row's items, times the values or the bytes of a cell that they all share.
MAX_REPEATED_VALUES, MAX_REPEATED_BYTES = 10_000_000, 50_000_000


def is_listed(batch: Batch, dataset: Dataset) -> bool:
    """Whether rows have the list form. The flat form has one item on each row."""
    if dataset.shown is None:
        return False
    cells = batch.raw(dataset.shown)
    if pa.types.is_nested(cells.type):
        return True
    pattern = f"{lists.BRACKETED}|{lists.separator_pattern(dataset.read.list_separators)}"
    return pc.match_substring_regex(batch.read(dataset.shown, values.text), pattern).true_count > 0


def one_row_per_item(batch: Batch, dataset: Dataset, before: int, labelled: bool) -> Batch:
    """The flat form of a batch that follows `before` rows of that form.

    Another column of lists holds one value for each item. Any other value is repeated.
    """
    assert dataset.shown and dataset.slate and dataset.position
    separators = dataset.read.list_separators
    items, rows = batch.read(dataset.shown, lists.categories, separators)
    sizes = np.bincount(rows, minlength=len(batch))
    starts = np.cumsum(sizes) - sizes
    columns = {
        dataset.shown: items,
        dataset.slate: slate_ids(batch, dataset, before + starts, required=False).take(rows),
    }
    if labelled:
        columns[dataset.label] = _clicked(batch, dataset, items, rows)
    for name in dataset.item_columns + (dataset.report_columns if labelled else []):
        if name in columns or not batch.has(name):
            continue
        if batch.read(name, lists.holds_lists):
            columns[name] = batch.read(name, lists.aligned, sizes, separators)
        else:
            _limit_product(batch, name, sizes * _bytes(batch.raw(name)), MAX_REPEATED_BYTES)
            columns[name] = batch.as_written(name).take(rows)
    for role in dataset.roles:
        if role.holds_lists and batch.has(role.name):
            own = role.read(batch)
            _limit_product(batch, role.name, sizes * lists.lengths(own), MAX_REPEATED_VALUES)
            columns[role.name] = pa.DictionaryArray.from_arrays(rows, own)  # read, and not copied
    columns[dataset.position] = _positions(batch, dataset.position, columns, rows, starts)
    # A list that is of no use would be copied once for each of its items.
    unused = [name for name in batch.names if batch.read(name, lists.holds_lists)]
    narrow = batch.with_columns(dict.fromkeys([*unused, *columns], pa.nulls(len(batch))))
    return narrow.take(pa.array(rows)).with_columns(columns)


def _bytes(column: pa.Array) -> Array | int:
    is_text = column.type in (pa.string(), pa.large_string())
    return pc.binary_length(column).fill_null(0).to_numpy() if is_text else 0


def _limit_product(batch: Batch, name: str, products: Array, limit: int) -> None:
    fault = (
        f"is too long to repeat for each item shown: its length times their number is over "
        f"{limit:,}, the limit. Shorten it, or send fewer items at once"
    )
    batch.refuse(name, pa.array(products > limit), fault)


def _positions(
    batch: Batch, name: str, columns: dict[str, pa.Array], rows: Array, starts: Array
) -> pa.Array:
    """A row's items are numbered from 1, unless it states their positions."""
    in_order = pa.array(np.arange(len(rows)) - starts[rows] + 1)
    if name not in columns or columns[name].null_count == len(rows):
        return in_order
    stated = batch.raw(name)
    if not lists.is_list(stated):
        stated = values.without(batch.read(name, values.text), [""])
    is_stated = stated.is_valid().take(rows)
    return pc.if_else(is_stated, values.text(columns[name]), values.text(in_order))


def _clicked(batch: Batch, dataset: Dataset, items: pa.Array, rows: Array) -> pa.Array:
    """1 for each item that its row lists as clicked; for its first place, if it is shown twice."""
    clicks, click_rows = batch.read(dataset.label, lists.categories, dataset.read.list_separators)
    clicks, click_rows = clicks.drop_null(), click_rows[clicks.is_valid().to_numpy(False)]
    codes = pa.concat_arrays([items, clicks]).dictionary_encode(null_encoding="encode")
    keys = np.r_[rows, click_rows] * len(codes.dictionary) + codes.indices.to_numpy()
    places = pc.index_in(keys[len(items) :], pa.array(keys[: len(items)]))
    if places.null_count:
        at = pc.index(places.is_null(), True).as_py()
        raise InputError(
            f"{batch.place(click_rows[at])}, column {dataset.label!r}: {shown(clicks[at].as_py())} "
            f"was clicked but is not in {dataset.shown!r}. The label must list shown items."
        )
    labels = np.zeros(len(items), np.int8)
    labels[places.to_numpy()] = 1
    return pa.array(labels)
