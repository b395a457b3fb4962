"""The model that users get: raw rows in, click probabilities out, and updates from new labels."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from leafclick.features.fast_path import FastPath
from leafclick.features.featurizer import Featurizer
from leafclick.features.keyed import KeyedRows
from leafclick.features.profile import Profile
from leafclick.features.replay import replaying
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.known import KnownCategories, check_categories, known_categories
from leafclick.logs.datasets.rows import labelled_frame, typed_frame
from leafclick.model.predictor import Predictor
from leafclick.model.saved import read_model, write_model
from leafclick.schema import DAY, SECOND, TIME, Array, InputError, Refresh

MOST_STRAYS, STRAY_GAP = 20, 14 * DAY


@dataclass(frozen=True)
class Model:
    """A click model that scores raw rows. It never changes, so threads can share it.

    `load_model` opens one. Its public parts are `predict_proba`, `update`, `save`, `features` and
    `as_of`.
    """

    dataset: Dataset
    side_tables: Sequence[pa.Table]
    featurizer: Featurizer
    predictor: Predictor
    profile: Profile | None = None  # a model of format 1 has none

    @property
    def as_of(self) -> datetime | None:
        """The time up to which the model knows the log; None if the log has no timestamps.

        Examples
        --------
        >>> model.as_of.date()
        datetime.date(2024, 3, 5)
        """
        return _datetime(self.featurizer.history.as_of) if self.dataset.time else None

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
        both[:, 0], both[:, 1] = 1 - p, p
        return both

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
        rows = self._fast_path.keyed(frame, now=self.featurizer.history.as_of)
        if rows is None:
            rows = self._keyed(typed_frame(frame, self.dataset, self.side_tables))
        return self._matrix(rows)

    def update(self, frame: Any, skip_seen: bool = False) -> Self:
        """Learn from labelled rows: advance the counters and the entity effects.

        The trees and the linear weights stay as they are. Many small updates equal one large one.

        Parameters
        ----------
        frame : pandas.DataFrame, list of dict, or pyarrow.Table
            Labelled rows that are later than `as_of`, in any order.
        skip_seen : bool, default False
            Leave out the rows that are not later, with a warning that counts them. Otherwise they
            are refused, since they would count twice.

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
        return self.learn([table], skip_seen, "The frame")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, whole or not at all.

        Parameters
        ----------
        path : str or path-like
            A new or empty folder, or a model to replace.

        Examples
        --------
        >>> model.save(folder / "copy")
        >>> load_model(folder / "copy").as_of == model.as_of
        True
        """
        parts = self.dataset, self.side_tables, self.featurizer, self.predictor, self.profile
        write_model(Path(path), *parts)

    @property
    def refresh(self) -> str:
        return self.featurizer.history.config.refresh

    @property
    def background_ctr(self) -> float:
        return self.profile.click_rate if self.profile else self.featurizer.history.click_rate

    def predict_typed(self, table: pa.Table) -> Array:
        return self.predictor.probabilities(self._matrix(self._keyed(table)))

    def learn(self, tables: Iterable[pa.Table], skip_seen: bool, source: str) -> Self:
        """`update`, for typed tables in time order."""
        featurizer, skipped, total, last = self.featurizer, 0, 0, np.empty(0, np.int64)
        for table in tables:
            rows = self._labelled(table)
            seen = self.featurizer.history.has_seen(rows)
            if seen.any() and not skip_seen:
                raise InputError(
                    f"{source} has rows that the model has seen: it knows the log up to "
                    f"{self.as_of}, and one row is from {_datetime(rows.times[seen][0])}. Leave "
                    "those out, or pass skip_seen=True (--skip-seen)."
                )
            rows, skipped, total = rows[~seen], skipped + int(seen.sum()), total + len(rows)
            featurizer = featurizer.including(rows[featurizer.history.learning_order(rows)])
            last = np.append(last, rows.times)[-2 * MOST_STRAYS - 1 :]
        _refuse_strays(last, source)
        if skipped:
            message = f"Left out {skipped:,} of {total:,} rows, which the model has seen."
            warnings.warn(message, stacklevel=3)
        if not self.dataset.time:
            featurizer = featurizer.advanced_to(self.featurizer.history.as_of + total * SECOND)
        return replace(self, featurizer=featurizer)

    def replay(
        self, tables: Iterable[pa.Table], refresh: Refresh | None = None
    ) -> Iterator[tuple[pa.Table, Array]]:
        """Score typed, labelled tables in time order as serving would, learning at each refresh."""
        transform = replaying(self.featurizer, refresh or self.refresh)
        for table in tables:
            yield table, self.predictor.probabilities(transform(self._labelled(table)))

    def has_seen(self, table: pa.Table) -> Array:
        """Which rows of a typed, labelled table the model has learnt from."""
        return self.featurizer.history.has_seen(self._labelled(table))

    def _labelled(self, table: pa.Table) -> KeyedRows:
        """With no timestamps, the rows are counted from 0 and follow those that are known."""
        check_categories(table, self._known)
        rows = self.featurizer.keyed(table)
        start = 0 if self.dataset.time else self.featurizer.history.as_of
        return replace(rows, times=rows.times + start)

    @cached_property
    def _known(self) -> dict[str, KnownCategories]:
        single = [v for v in self.featurizer.vocabularies if len(v.columns) == 1]
        vocabularies = {v.columns[0]: v.values[0] for v in single}
        return known_categories(self.dataset, self.side_tables, vocabularies)

    @cached_property
    def _fast_path(self) -> FastPath:
        return FastPath(self.dataset, self.side_tables, self.featurizer.top_position, self._known)

    def _keyed(self, table: pa.Table) -> KeyedRows:
        check_categories(table, self._known)
        if not self.dataset.time:
            table = table.append_column(TIME, pa.repeat(self.featurizer.history.as_of, len(table)))
        return self.featurizer.keyed(table)

    def _matrix(self, rows: KeyedRows) -> Array:
        history = self.featurizer.history
        if history.features and len(rows) and rows.times.min() < history.as_of:
            warnings.warn(
                f"Some rows are older than the model's counters ({self.as_of}), which have seen "
                "their labels. Their scores will look better than they are.",
                stacklevel=4,
            )
        matrix = self.featurizer.as_served(rows)
        for name in self.featurizer.unfamiliar_columns(rows, matrix):
            warnings.warn(
                f"Nearly all values of {name!r} are new to the model, though it knew that column "
                "well. Check that they are written as they were in the log.",
                stacklevel=4,
            )
        return matrix


def load_model(path: str | PathLike[str]) -> Model:
    """Open a saved model.

    Parameters
    ----------
    path : str or path-like
        A model folder, such as the pipeline's ``artifacts/model``, from this or an earlier release.

    Returns
    -------
    Model

    Examples
    --------
    >>> p_click = load_model(folder / "model").predict_proba(rows)[:, 1]
    >>> bool(0 < p_click.mean() < 1)
    True
    """
    return Model(*read_model(Path(path)))


def _refuse_strays(last: Array, source: str) -> None:
    """A few wrong timestamps would move `as_of` past every true row that is still to come."""
    gaps = np.flatnonzero(np.diff(last) > STRAY_GAP)
    if len(gaps) and (strays := len(last) - 1 - gaps[0]) < len(last) / 2:
        raise InputError(
            f"{source} ends with {strays} rows from {_datetime(last[-strays])} on, long after the "
            f"others, which end at {_datetime(last[-strays - 1])}. Correct their times or, if they "
            "are right, pass them in an update of their own."
        )


def _datetime(time: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(time))
