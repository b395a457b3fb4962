"""The model that users get: raw rows in, click probabilities out, and updates from new labels."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from leafclick.logs.datasets.arrivals import Export, RawExport, merge_exports
from leafclick.logs.datasets.rows import labelled_batches, labelled_frame
from leafclick.logs.datasets.sides.reading import table_for
from leafclick.logs.io.batch import Batch
from leafclick.model.saved import read_model, write_model
from leafclick.model.scoring import Scoring
from leafclick.model.updates.sides import SideReport, read_side_frame, with_rows
from leafclick.model.updates.tally import as_datetime
from leafclick.model.updates.update import Update, UpdateReport
from leafclick.schema import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Model(Scoring):
    """A click model that scores raw rows. It never changes, so threads can share it.

    `load_model` opens one. Its public parts are `predict_proba`, `explain`, `update`,
    `update_side_table`, `save`, `features` and `as_of`.
    """

    @property
    def as_of(self) -> datetime | None:
        """The time up to which the model knows the log; None if the log has no timestamps.

        Examples
        --------
        >>> model.as_of.date()
        datetime.date(2024, 3, 5)
        """
        return as_datetime(self.featurizer.history.as_of) if self.dataset.time else None

    def predict_proba(self, frame: Any) -> Array:
        """Score raw rows.

        Parameters
        ----------
        frame : pandas.DataFrame, list of dict, or pyarrow.Table
            Rows as in the log, with columns matched by name. They need no label. Pass all the
            rows of a slate together. A row with no position is scored as if it were shown first.

        Returns
        -------
        numpy.ndarray of shape (rows, 2)
            For each row, the probabilities of no click and of a click.

        Examples
        --------
        >>> model.predict_proba(rows[:3]).shape
        (3, 2)
        """
        p = self.predictor.probabilities(self.features(frame))
        both = np.empty((len(p), 2))
        both[:, 0], both[:, 1] = 1.0 - p, p
        return both

    def explain(self, frame: Any) -> "pd.DataFrame":
        """Split each row's score among the log's columns.

        A column's history and effects count toward it. This describes the model, not causes.

        Parameters
        ----------
        frame : pandas.DataFrame, list of dict, or pyarrow.Table
            As for `predict_proba`.

        Returns
        -------
        pandas.DataFrame
            A row for each score, which adds up to its log-odds, with the index of `frame` if that
            has one for each. There is a column for each of the log's columns that the model reads,
            and for each pair, named "a & b". It holds what that adds to the log-odds, against a
            typical training row. The last column is the rest: "base", or "base_" if the log has a
            column of that name.

        Examples
        --------
        >>> import numpy as np
        >>> parts = model.explain(rows[:3])
        >>> [*parts.columns[:2], *parts.columns[-2:]]
        ['user_id', 'segment', 'segment & topic', 'base']
        >>> p_click = 1 / (1 + np.exp(-parts.sum(axis=1)))
        >>> np.allclose(p_click, model.predict_proba(rows[:3])[:, 1])
        True
        """
        import pandas as pd  # slow to import, and scoring has no need of it

        rows, names = self.keyed(frame), self.explainer.names
        batches = self.explainer.as_served(rows, self.matrix(rows))
        values = np.concatenate([np.empty((0, len(names))), *batches])
        has_index = isinstance(frame, pd.DataFrame) and len(frame) == len(values)
        return pd.DataFrame(values, frame.index if has_index else None, names)

    def features(self, frame: Any) -> Array:
        """The matrix that the trees read, and so the input of an exported LightGBM file.

        Parameters
        ----------
        frame : pandas.DataFrame, list of dict, or pyarrow.Table
            As for `predict_proba`.

        Returns
        -------
        numpy.ndarray of shape (rows, features)

        Examples
        --------
        >>> model.features(rows[:3]).dtype
        dtype('float32')
        """
        return self.matrix(self.keyed(frame))

    def update(self, frame: Any, skip_seen: bool = False) -> Self:
        """Learn from labelled rows: advance the counters and the entity effects.

        The trees and the linear weights stay as they are. Many small updates equal one large one,
        in any order, as long as no row is more than `serving.lateness` behind the newest. With a
        `row_id` in the dataset file, a revised row replaces its earlier version.

        It warns of a gap in the rows, of clicks that are far from those expected, and of rows that
        are dated far ahead. Those wait until the others have caught up with them.

        Parameters
        ----------
        frame : pandas.DataFrame, list of dict, or pyarrow.Table
            Labelled rows, in any order.
        skip_seen : bool, default False
            Leave out the rows that the model has seen, and those that come too late, with a
            warning that counts each kind. Otherwise they are refused.

        Returns
        -------
        Model
            A new model. This one is unchanged.

        Examples
        --------
        >>> model.update(rows).as_of.date()
        datetime.date(2024, 3, 6)
        """
        table = labelled_frame(frame, self.dataset, self.side_tables)
        updated, report = self.learn([Export("The frame", [table])], skip_seen)
        for message in (*report.warnings, *report.alarms):
            warnings.warn(message, stacklevel=2)
        return updated

    def update_side_table(self, frame: Any) -> Self:
        """Add rows to a side table, such as new items, or replace the rows that have their keys.

        Parameters
        ----------
        frame : pandas.DataFrame, list of dict, or pyarrow.Table
            Rows as in the side table's file: its key, its `valid_from` if it has one, and any of
            its columns. Those say which table is meant. In a column that the frame leaves out, a
            key keeps its value.

        Returns
        -------
        Model
            A new model with these rows. Its history and its weights are this one's.
        """
        rows = read_side_frame(frame, self.dataset, self.side_tables)
        if not len(rows):
            return self
        updated, report = self.with_side_rows(rows)
        for message in report.warnings:
            warnings.warn(message, stacklevel=2)
        return updated

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, whole or not at all.

        Parameters
        ----------
        path : str or path-like
            A new or empty folder, or a model to replace. Its mode and your own files in it stay.

        Examples
        --------
        >>> model.save(folder / "copy")
        >>> load_model(folder / "copy").as_of == model.as_of
        True
        """
        write_model(Path(path), self)

    @cached_property
    def joined_features(self) -> set[str]:
        """The typed columns that may depend on a side table."""
        looked_up = {name for store in self.side_tables for name in store.columns}
        features = [role.features() for role in self.dataset.roles if role.name in looked_up]
        features += [m.features() for m in self.dataset.matches if looked_up & {m.column, m.listed}]
        return set().union(*features)

    def with_side_rows(
        self, rows: Batch, only_new: bool = False, table: int | None = None
    ) -> tuple[Self, SideReport]:
        """`update_side_table`, for rows that have been read. It returns its warnings."""
        dataset, stores = self.dataset, list(self.side_tables)
        at = table_for(rows, dataset, stores) if table is None else table
        stores[at], report = with_rows(stores[at], dataset.side_tables[at], dataset, rows, only_new)
        return replace(self, side_tables=stores), report

    def typed(self, exports: Sequence[RawExport]) -> list[Export]:
        return [
            Export(name, labelled_batches(batches, self.dataset, self.side_tables, files))
            for name, batches, files in exports
        ]

    def learn(
        self, exports: Sequence[Export], skip_seen: bool, served: bool = False
    ) -> tuple[Self, UpdateReport]:
        """`update`, for typed rows. It gives no warnings, but returns them."""
        exports = [Export(name, map(self._checked, tables)) for name, tables in exports]
        arrivals, has_weights = merge_exports(exports, self.dataset), bool(self.dataset.weight)
        update = Update(
            self.featurizer,
            self.recent,
            self.predictor,
            arrivals,
            has_weights,
            self.joined_features,
            served,
        )
        report = update.run(skip_seen)
        updated = replace(self, featurizer=update.featurizer, recent=update.recent)
        for name in {"_fast_path", "_known"} & vars(self).keys():  # slow to build again
            vars(updated)[name] = vars(self)[name]
        return updated, report


def load_model(path: str | PathLike[str]) -> Model:
    """Open a saved model.

    Parameters
    ----------
    path : str or path-like
        A model folder, such as the pipeline's ``artifacts/model``, from this or an earlier release.
        Or a deployment, for its latest version.

    Returns
    -------
    Model

    Examples
    --------
    >>> p_click = load_model(folder / "model").predict_proba(rows)[:, 1]
    >>> bool(0 < p_click.mean() < 1)
    True
    """
    return Model(**vars(read_model(Path(path))))
