"""Scores for a log's text and vector columns, each from a scorer that was fitted on earlier rows.

The log is cut into *periods*: eight of training rows, then the validation rows, then the test rows.
Each period is scored by a scorer fitted on those before it, as a served model scores rows that come
after its training. So a score has seen neither its row's label nor that of any later row.
"""

import logging
from bisect import bisect_left
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.compute import Pool
from leafclick.features.refresh import schedule
from leafclick.features.scorers import SCORERS, LinearScorer, save_scorers
from leafclick.logs.datasets import distinct
from leafclick.logs.datasets.arrivals import with_column
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.ingested import Column
from leafclick.logs.datasets.roles.scored import Scorer
from leafclick.logs.datasets.split import Split
from leafclick.schema import TIME, Array, Refresh, Schema, microseconds
from leafclick.storage import create_array, partial_folder, write_rows
from leafclick.training.lifts import count_lifts
from leafclick.training.score_learner import ScoreLearner

logger = logging.getLogger(__name__)
TRAINING_PERIODS = 8


class Scorers(NamedTuple):
    """The two that are saved, by the names of the featurizers' snapshots."""

    test_start: LinearScorer
    log_end: LinearScorer


def write_scored_log(
    log: Path, schema: Schema, split: Split, refresh: Refresh, target: Path, saved: Path, pool: Pool
) -> None:
    """Copy the typed log to `target` with scores for its fingerprints, and save the scorers in the
    snapshots' folders under `saved`."""
    log, target = log.resolve(), target.resolve()
    target.parent.mkdir(exist_ok=True)
    with partial_folder(target.parent) as folder:
        files = {name: folder / f"{number}.npy" for number, name in enumerate(schema.scored)}
        for file in files.values():
            create_array(file, (split.rows,), np.float32)
        task = partial(_score_column, log, schema, split, refresh)
        fitted = pool.map(task, list(files.items()), "scoring text and vectors")
        _copy(log, {name: np.load(file, mmap_mode="r") for name, file in files.items()}, target)
    for name, both in zip(files, fitted, strict=True):
        if not len(both.log_end.weights):
            logger.warning(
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


def _score_column(
    log: Path, schema: Schema, split: Split, refresh: Refresh, task: tuple[str, Path]
) -> Scorers:
    """`task` is the name of a score, and the file to write it in."""
    name, out = task
    times, column = Column(log, TIME), Column(log, name)
    values = distinct.files(log.parent, schema)[name]
    learner, known_until = ScoreLearner(SCORERS[schema.scored[name]], values), times[0]
    for rows in (periods := _periods(times, split)):
        # Held-out rows meet a newly deployed scorer. Others know no more than the history does.
        is_new = rows.start >= split.validation_start or refresh == "never"
        cutoffs = schedule("0s" if is_new else refresh, microseconds(schema.lag))
        cutoff = max(int(cutoffs(times[rows.start])), known_until)
        scorer = learner.learn(*count_lifts(log, schema, name, range(known_until, cutoff)))
        write_rows(out, rows.start, _scores_of(column[rows], values, scorer))
        known_until = cutoff
    if not learner.record.has_evidence:  # mere noise would still sway the models' choices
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
