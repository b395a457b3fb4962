"""Raw rows as labelled ones: their labels, weights and slates beside their features."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.columns import own_value_flags, typed
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.days import UnitCheck
from leafclick.logs.datasets.roles.numeric import Numeric
from leafclick.logs.datasets.row_ids import row_ids
from leafclick.logs.datasets.shown import is_listed, one_row_per_item
from leafclick.logs.datasets.sides.join import Unmatched, key_columns
from leafclick.logs.datasets.sides.store import SideStore
from leafclick.logs.datasets.slates import slate_ids
from leafclick.logs.datasets.totals import total_lines
from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch, Place
from leafclick.schema import BASELINE, LABEL, ROW_ID, SECOND, SLATE, TIME, WEIGHT, Array, InputError

_MOST = 1e15  # impressions on one row
_MOST_OVERCLICKED = 0.01  # of the rows


class LabelledReader:
    """Types the batches of one log, in order. Call `check` after the last.

    Only rows for `training` need their position, baseline and segments. `before` impressions
    come before these batches: rows with no timestamp or slate id are numbered on from there.
    """

    def __init__(self, dataset: Dataset, training: bool, before: int = 0) -> None:
        unused = {} if training else {"baseline": None, "segments": ()}
        self._dataset = dataset.model_copy(update=unused)
        self._training, self._before = training, before
        self._listed = training and dataset.shown is not None
        self._read = self.kept = self._unseen = self._overclicked = self._totals = 0
        self._first_overclicked: Place | None = None
        self._units = UnitCheck(dataset.time)
        self._first_negative: dict[int, Place] = {}

    def read(
        self, batch: Batch, side_tables: Sequence[SideStore]
    ) -> tuple[Batch, pa.Table, Unmatched]:
        """The raw rows that hold impressions, their typed form, and what `typed` left unmatched."""
        dataset = self._dataset
        self._read += len(batch)
        batch = self._flat(batch)
        if self._training and dataset.position:
            batch.raw(dataset.position)
        if dataset.weighted:
            batch, columns = self._weighted(batch)
        else:
            columns = {LABEL: self._labels(batch)}
        numbers = self._before + self.kept + np.arange(len(batch))
        self.kept += len(batch)
        if dataset.slate:
            columns[SLATE] = slate_ids(batch, dataset, numbers)
        if dataset.baseline:
            columns[BASELINE] = self._baseline(batch, dataset.baseline)
        features, unmatched = typed(batch, dataset, side_tables, dataset.segments)
        self._units.add(batch, features.get(TIME))
        if dataset.row_id:
            columns[ROW_ID] = row_ids(batch, dataset, features)
            columns |= own_value_flags(batch, dataset, side_tables)
        for key, name in key_columns(dataset).items():
            if name not in features:
                no_keys = pa.nulls(len(batch), pa.string())
                columns[name] = batch.categories(key, dataset.read) if batch.has(key) else no_keys
        table = pa.table({LABEL: columns[LABEL], TIME: numbers * SECOND} | columns | features)
        return batch, table, unmatched

    def extend(self, later: "LabelledReader", rows: Mapping[str, int]) -> None:
        """Add the counts of a reader that began after these `rows` of each source."""
        self._read += later._read
        self.kept += later.kept
        self._unseen += later._unseen
        self._overclicked += later._overclicked
        self._totals += later._totals
        if later._first_overclicked and not self._first_overclicked:
            self._first_overclicked = later._first_overclicked.after(rows)
        self._units.extend(later._units)
        for negative, place in later._first_negative.items():
            self._first_negative.setdefault(negative, place.after(rows))
        self._check_negatives()

    def _flat(self, batch: Batch) -> Batch:
        self._listed = self._listed or is_listed(batch, self._dataset)
        if not self._listed:
            return batch
        flat = one_row_per_item(batch, self._dataset, self._before + self.kept, labelled=True)
        self._unseen += len(batch) - pc.count_distinct(flat.kept).as_py()
        return flat

    def _labels(self, batch: Batch) -> pa.Array:
        written = batch.read(self._dataset.label, values.labels, self._dataset.read.decimal)
        for negative in {0, -1} - set(self._first_negative):
            if (index := pc.index(written, negative).as_py()) >= 0:
                self._first_negative[negative] = batch.place(index)
        self._check_negatives()
        return pc.equal(written, 1).cast(pa.int8())

    def _check_negatives(self) -> None:
        if len(self._first_negative) == 2:
            raise InputError(
                f"The label {self._dataset.label!r} is -1 in {self._first_negative[-1]} and 0 in "
                f"{self._first_negative[0]}. Use one of them for 'no click', on every row."
            )

    def _weighted(self, batch: Batch) -> tuple[Batch, dict[str, pa.Array]]:
        dataset = self._dataset
        if dataset.impressions:
            clicks, impressions = self._counts(batch, dataset.impressions)
            if (totals := total_lines(batch, clicks, impressions)).any():
                self._totals += int(totals.sum())
                batch = batch.take(pa.array(np.flatnonzero(~totals)))
                clicks, impressions = clicks[~totals], impressions[~totals]
        else:
            clicks, impressions = self._labels(batch).to_numpy(), np.ones(len(batch))
        overclicked = clicks > impressions
        if overclicked.any() and not self._overclicked:
            self._first_overclicked = batch.place(int(overclicked.argmax()))
        # The non-clicks that sampling removed are put back.
        impressions = clicks + (impressions - clicks) / dataset.negative_rate
        weights = impressions
        if dataset.weight:
            given = self._numbers(batch, dataset.weight)
            _require(
                batch,
                dataset.weight,
                (given >= 0) & (given <= _MOST),
                "a weight. Use a number from 0 to 1e15",
            )
            weights = impressions * given
        kept = np.flatnonzero(~overclicked & (weights > 0))
        self._overclicked += int(overclicked.sum())
        self._unseen += len(batch) - len(kept) - int(overclicked.sum())
        labels = clicks[kept] / impressions[kept] if dataset.impressions else clicks[kept]
        batch = batch if len(kept) == len(batch) else batch.take(pa.array(kept))
        return batch, {LABEL: pa.array(labels), WEIGHT: pa.array(weights[kept])}

    def _counts(self, batch: Batch, name: str) -> tuple[Array, Array]:
        """Clicks and impressions. A report may leave both empty where nothing was shown."""
        label = self._dataset.label
        clicks, impressions = self._numbers(batch, label), self._numbers(batch, name)
        nothing = (np.nan_to_num(clicks) == 0) & (np.nan_to_num(impressions) == 0)
        clicks, impressions = np.where(nothing, 0, clicks), np.where(nothing, 0, impressions)
        _require(
            batch,
            name,
            (impressions >= 0) & (impressions <= _MOST),
            "a count of impressions. Use a number from 0 to 1e15",
        )
        whole = (clicks >= 0) & (clicks == np.floor(clicks))
        _require(batch, label, whole, "a count of clicks. Use a whole number of 0 or more")
        return clicks, impressions

    def _baseline(self, batch: Batch, name: str) -> pa.Array:
        p = self._numbers(batch, name)
        _require(batch, name, (p >= 0) & (p <= 1), "a probability. Use a number from 0 to 1")
        return pa.array(p)

    def _numbers(self, batch: Batch, name: str) -> Array:
        return Numeric(name, self._dataset).read(batch).to_numpy(zero_copy_only=False)

    def check(self) -> None:
        if self._overclicked > _MOST_OVERCLICKED * self._read:
            raise InputError(
                f"{self._overclicked:,} of {self._read:,} rows have more clicks than impressions, "
                f"first {self._first_overclicked}. Check that {self._dataset.label!r} counts "
                f"clicks and {self._dataset.impressions!r} counts impressions."
            )

    def warnings(self) -> list[str]:
        overclicked = f"more clicks than impressions (first: {self._first_overclicked})"
        left_out = {"no impressions": self._unseen, overclicked: self._overclicked}
        left_out["the report's totals"] = self._totals
        return [
            f"Left out {rows:,} {'row' if rows == 1 else 'rows'} with {fault}."
            for fault, rows in left_out.items()
            if rows
        ]


def _require(batch: Batch, name: str, valid: Array, what: str) -> None:
    batch.refuse(name, pa.array(~valid), f"is not {what} on every row")
