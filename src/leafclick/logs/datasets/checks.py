"""Faults that do not stop a log from being read. Every command that reads one warns of them."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.days import Counts, count_days, outage_days, stray_days
from leafclick.logs.datasets.roles.timestamp import is_future
from leafclick.logs.io.batch import Batch
from leafclick.logs.io.layout import find_layout
from leafclick.logs.io.values import ROUNDED_ID
from leafclick.schema import DAY, HOUR, LABEL, MOST_VALUES, SLATE, TIME

ENOUGH = 100  # rows or slates, to make anything of what they all have in common
RARELY = 0.01  # of the rows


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
    named = [(role.name, role.features()) for role in dataset.roles if role.features()]
    empty = [name for name, features in named if all(missing.get(f) == rows for f in features)]
    return [f"The column {name!r} is missing on every row." for name in empty]


def doubtful_ages(sample: pa.Table, dataset: Dataset) -> Iterator[str]:
    for feature, name in dataset.ages.items():
        present = sample[feature].is_valid()
        ages, times = (sample[column].filter(present).to_numpy() for column in (feature, TIME))
        if is_future(ages).sum() > RARELY * len(ages):
            yield (
                f"The column {name!r} lies after the impression on {is_future(ages).mean():.0%} of "
                "its rows, so it may give the label away. Check its zone and format. Unless it is "
                "known before the impression is shown, give it the role ignore."
            )
        is_1970 = (ages > 365 * 24) & (np.abs(times - ages * HOUR) < 31 * DAY)
        if is_1970.sum() > RARELY * len(ages):
            yield (
                f"The column {name!r} is near 1970-01-01 on {is_1970.mean():.0%} of its rows. "
                "State its unit under timestamps or, if 0 means missing, list it under missing_in."
            )


def doubtful_lists(sample: pa.Table, dataset: Dataset) -> Iterator[str]:
    for match in dataset.matches:
        if len(sample) >= ENOUGH and not pc.max(sample[match.name]).as_py():
            keys = [side.key for side in dataset.side_tables if side.key != match.column]
            yield (
                f"matches: {match.column!r} is never in {match.listed!r}. Check that the two write "
                "their values alike, and read.list_separators."
                + " If the list holds a side table's keys, name that key third."
                * bool(keys)
            )
    for name in dict.fromkeys(name for entity in dataset.meaning.list_entities for name in entity):
        if dataset.role(name).holds_lists:
            counts = sample[f"{name}#count"].to_numpy()
            if (counts > MOST_VALUES).sum() > RARELY * len(counts):
                yield (
                    f"The column {name!r} has over {MOST_VALUES} values on "
                    f"{(counts > MOST_VALUES).mean():.0%} of the rows, and only the first "
                    f"{MOST_VALUES} in alphabetical order get a history. List the main ones only."
                )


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
        self._missing = dict.fromkeys(set(dataset.meaning.features) - {dataset.position}, 0)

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
