"""Faults that do not stop a log from being read. Every command that reads one warns of them."""

from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.days import Counts, count_days, outage_days, stray_days
from leafclick.logs.io.batch import Batch
from leafclick.logs.io.layout import find_layout
from leafclick.logs.io.values import ROUNDED_ID
from leafclick.schema import LABEL, SLATE

ENOUGH = 100  # rows or slates, to make anything of what they all have in common


def rounded_ids(table: pa.Table, dataset: Dataset) -> dict[str, str]:
    """The warning for each column that has them."""
    ids = {name: name for name, role in dataset.features.items() if role == "categorical"}
    ids |= {dataset.slate: SLATE} if dataset.slate else {}
    warnings = {}
    for name, column in ids.items():
        distinct = table[column].unique()
        if rounded := distinct.filter(pc.match_substring_regex(distinct, ROUNDED_ID)):
            warnings[name] = (
                f"The column {name!r} has ids like {rounded[0]}, which a spreadsheet rounded, so "
                "different ids have become one. Export it again, as text."
            )
    return warnings


def empty_columns(missing: Mapping[str, int], rows: int, dataset: Dataset) -> list[str]:
    empty = [name for name in dataset.features if missing.get(name) == rows]
    return [f"The column {name!r} is missing on every row." for name in empty]


def unread_titles(files: Iterable[Path], dataset: Dataset) -> list[str]:
    titles = {path: find_layout(path, dataset.read, dataset.label).titles for path in files}
    if not (titled := [path for path in titles if titles[path]]):
        return []
    others = f" and {len(titled) - 1} more files" if len(titled) > 1 else ""
    above = " / ".join(titles[titled[0]])[:100]
    return [f"In {titled[0].name}{others}, the text above the header is not read: {above!r}."]


class LaterChecks:
    """For the rows that a saved model is given, with or without their labels."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._rows, self._labelled = dataset, 0, False
        self._days: dict[date, Counts] = {}
        self._rounded: dict[str, str] = {}
        # Rows to score need no position, and a column that JSON leaves out has its own warning.
        self._missing = dict.fromkeys(dataset.meaning.roles.keys() - {dataset.position}, 0)

    def add(self, batch: Batch, table: pa.Table) -> None:
        self._rows += len(table)
        self._labelled = LABEL in table.column_names
        self._rounded = rounded_ids(table, self._dataset) | self._rounded
        for name in self._missing:
            self._missing[name] += table[name].null_count
        if self._dataset.time:
            count_days(self._days, batch, table, self._dataset.time.zone)

    def warnings(self) -> list[str]:
        found = [*self._rounded.values(), *stray_days(self._days, training=False)]
        if self._rows >= ENOUGH:
            found += empty_columns(self._missing, self._rows, self._dataset)
        if self._labelled:
            found += outage_days(self._days, bool(self._dataset.impressions), training=False)
        return found
