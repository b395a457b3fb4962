"""Scores for a log's text and vector columns, each from a scorer that was fitted on earlier rows.

The log is cut into *periods*: eight of training rows, then the validation rows, then the test rows.
Each period is scored by a scorer fitted on those before it, as a served model scores rows that come
after its training. So a score has seen neither its row's label nor that of any later row. The
penalty is the one that did best so far in those same forward predictions.
"""

import logging
from bisect import bisect_left
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.compute import Pool
from leafclick.features.scorers import SCORERS, LinearScorer, save_scorers
from leafclick.linear.ridge import centred, ridge_path
from leafclick.logs.datasets import distinct
from leafclick.logs.datasets.arrivals import with_column
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.ingested import Column
from leafclick.logs.datasets.roles.scored import Scorer
from leafclick.logs.datasets.split import Split
from leafclick.schema import TIME, Array, Schema, microseconds
from leafclick.storage import create_array, partial_folder, write_rows
from leafclick.training.lifts import Lifts, count_lifts

TRAINING_PERIODS = 8
PENALTIES = (30, 1, 3, 10, 100, 300, 1000, 10_000)  # the first, until rows have judged
STANDARD_ERRORS = 2.5  # of evidence before the test rows, without which every score is zero
WITHIN_SLATES = 0.25  # with this share of the clicks in slates that can be compared, only they are


class Scorers(NamedTuple):
    """The two that are saved, by the names of the featurizers' snapshots."""

    test_start: LinearScorer
    log_end: LinearScorer


def write_scored_log(
    log: Path, schema: Schema, split: Split, target: Path, saved: Path, pool: Pool
) -> None:
    """Copy the typed log to `target` with scores for its fingerprints, and save the scorers in the
    snapshots' folders under `saved`."""
    log, target = log.resolve(), target.resolve()
    target.parent.mkdir(exist_ok=True)
    with partial_folder(target.parent) as folder:
        files = {name: folder / f"{number}.npy" for number, name in enumerate(schema.scored)}
        for file in files.values():
            create_array(file, (split.rows,), np.float32)
        task = partial(_score_column, log, schema, split)
        fitted = pool.map(task, list(files.items()), "scoring text and vectors")
        _copy(log, {name: np.load(file, mmap_mode="r") for name, file in files.items()}, target)
    for name, both in zip(files, fitted, strict=True):
        if not len(both.log_end.weights):
            logging.getLogger(__name__).warning(
                "warning: the column %r did not predict later clicks, so its score is always zero.",
                schema.sources[name][0],
            )
    for snapshot in Scorers._fields:
        (saved / snapshot).mkdir(parents=True, exist_ok=True)
        save_scorers([getattr(both, snapshot) for both in fitted], saved / snapshot)


def with_scores(table: pa.Table, dataset: Dataset, folder: Path) -> pa.Table:
    """Rows of the typed log in that folder, as a model with this dataset would have typed them."""
    for name, values in distinct.files(folder, dataset.meaning).items():
        scores = _scores_of(table[name].to_numpy(), values, dataset.scorer(name))
        table = with_column(table, name, pa.array(scores, from_pandas=True))
    return table


def _scores_of(fingerprints: Array, values: Path, scorer: Scorer) -> Array:
    """For a column of the typed log, whose values are in that file. NaN stays NaN."""
    wanted = np.unique(fingerprints[~np.isnan(fingerprints)])
    scores = np.concatenate([*map(scorer, distinct.read_values(values, wanted)), [np.nan]])
    return scores[np.searchsorted(wanted, fingerprints)]  # NaN is sorted last


def _score_column(log: Path, schema: Schema, split: Split, task: tuple[str, Path]) -> Scorers:
    (name, out), times, column = task, Column(log, TIME), Column(log, task[0])
    values = distinct.files(log.parent, schema)[name]
    learner, known_until = ScoreLearner(SCORERS[schema.scored[name]], values), times[0]
    for rows in (periods := _periods(times, split)):
        cutoff = max(times[rows.start] - microseconds(schema.lag), known_until)
        scorer = learner.learn(*count_lifts(log, schema, name, range(known_until, cutoff)))
        write_rows(out, rows.start, _scores_of(column[rows], values, scorer))
        known_until = cutoff
    if not learner.has_evidence:  # scores that are noise would still sway the models' choices
        for rows in periods:
            write_rows(out, rows.start, np.where(np.isnan(column[rows]), np.nan, 0))
        return Scorers(scorer.untaught(), scorer.untaught())
    last = learner.learn(*count_lifts(log, schema, name, range(known_until, times[-1] + 1)))
    return Scorers(test_start=scorer, log_end=last)


def _periods(times: Column, split: Split) -> list[slice]:
    """Training rows that share a time are in one period."""
    evenly = (split.validation_start * k // TRAINING_PERIODS for k in range(TRAINING_PERIODS))
    cuts = {bisect_left(times, times[row]) for row in evenly}
    cuts |= {split.validation_start, split.test_start, split.rows}
    return [slice(start, stop) for start, stop in pairwise(sorted(cuts))]


class ScoreLearner:
    """Takes one period's lifts after another, and fits a scorer on all of them so far."""

    def __init__(self, kind: type[LinearScorer], values: Path) -> None:
        self._kind, self._values = kind, values
        self._most_entries = int(kind.most_bytes / distinct.mean_size(values))
        self._overall: list[Lifts] = []
        self._within_slates: list[Lifts] = []
        self._candidates = [kind.untaught()] * len(PENALTIES)
        # Weighted sums for each penalty, over the period after each fit.
        self._scores_by_lifts, self._squared_scores, self._variances = np.zeros((3, len(PENALTIES)))

    @property
    def has_evidence(self) -> bool:
        """Whether any candidate's scores went with the later lifts more than chance would allow."""
        return bool((self._scores_by_lifts > STANDARD_ERRORS * np.sqrt(self._variances)).any())

    def learn(self, overall: Lifts, within_slates: Lifts) -> LinearScorer:
        if len(overall):
            self._overall = [Lifts.joined([*self._overall, overall])]
            self._within_slates = [Lifts.joined([*self._within_slates, within_slates])]
            [all_overall], [all_within] = self._overall, self._within_slates
            is_within = all_within.clicks.sum() >= WITHIN_SLATES * all_overall.clicks.sum()
            self._judge(within_slates if is_within else overall)
            self._fit(all_within if is_within else all_overall)
        return self._best()

    def _best(self) -> LinearScorer:
        """The candidate whose scores explained most of the later lifts, times the slope of those
        lifts on its scores. Scores thus mean the same in every period."""
        if not self._squared_scores.all():
            return self._candidates[0]
        slopes = np.maximum(self._scores_by_lifts, 0) / self._squared_scores
        number = np.argmax(slopes * self._scores_by_lifts)
        best, slope = self._candidates[number], float(slopes[number])
        return self._kind(best.weights * slope, best.bias * slope)

    def _judge(self, lifts: Lifts) -> None:
        if len(np.unique(lifts.values)) < 2 or not len(self._candidates[0].weights):
            return
        lifts, inputs, rows = self._with_inputs(lifts)
        observed = centred(lifts.log_lifts, lifts.group_numbers, lifts.precisions)
        for number, candidate in enumerate(self._candidates):
            scores = (inputs @ candidate.weights)[rows]
            scores = centred(scores, lifts.group_numbers, lifts.precisions)
            products = lifts.precisions * scores * observed
            self._scores_by_lifts[number] += products.sum()
            self._variances[number] += products @ products
            self._squared_scores[number] += lifts.precisions @ scores**2

    def _fit(self, lifts: Lifts) -> None:
        lifts, inputs, rows = self._with_inputs(lifts)
        groups, precisions = lifts.group_numbers, lifts.precisions
        scaled, columns, scales = _scaled(inputs)
        path = ridge_path(scaled, rows, lifts.log_lifts, groups, precisions, PENALTIES)
        self._candidates = []
        for coefficients in path:
            weights = np.zeros(inputs.shape[1], np.float32)
            weights[columns] = coefficients * scales
            mean = np.average((inputs @ weights)[rows], weights=precisions)
            self._candidates.append(self._kind(weights, bias=-float(mean)))

    def _with_inputs(self, lifts: Lifts) -> tuple[Lifts, Any, Array]:
        """As many lifts as fit in memory; their values' inputs; and each lift's row of those."""
        lifts = lifts.best_measured(self._most_entries)
        wanted, rows = np.unique(lifts.values, return_inverse=True)
        values = list(chain.from_iterable(distinct.read_values(self._values, wanted)))
        return lifts, self._kind.inputs(values), rows


def _scaled(inputs: Any) -> tuple[Any, Array, Array]:
    """The columns that are in use, scaled so that rows have a mean square of 1, and a penalty means
    the same for any text or encoder. Also which columns those are, and their scales."""
    if isinstance(inputs, np.ndarray):
        columns, scales = np.arange(inputs.shape[1]), np.ones(inputs.shape[1], np.float32)
        scaled = inputs - inputs.mean(axis=0, dtype=float).astype(np.float32)
        entries = scaled.reshape(-1)
    else:
        inputs.sum_duplicates()
        texts_with_term = np.bincount(inputs.indices)
        columns = np.flatnonzero(texts_with_term)
        # A rare term may have a larger weight, by the root of its inverse document frequency.
        scales = np.sqrt(1 + np.log(inputs.shape[0] / texts_with_term[columns]), dtype=np.float32)
        scaled = inputs[:, columns]
        entries = scaled.data
        entries *= scales[scaled.indices]
    size = np.sqrt(np.square(entries).sum(dtype=float) / inputs.shape[0]) or 1.0
    entries /= size
    return scaled, columns, scales / size


def _copy(log: Path, scores: dict[str, Array], target: Path) -> None:
    """With the same row groups."""
    with (
        pq.ParquetFile(log, pre_buffer=False) as file,
        pq.ParquetWriter(target, file.schema_arrow) as writer,
    ):
        start = 0
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, use_threads=False)
            for name, column in scores.items():
                own = column[start : start + len(table)].astype(np.float64)
                table = with_column(table, name, pa.array(own, from_pandas=True))
            writer.write_table(table)
            start += len(table)
