"""From a typed log to training data in which every row has the history that serving gives it."""

import logging
from bisect import bisect_right
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from leafclick.compute import THREADS, Pool, run_all
from leafclick.features import backfill
from leafclick.features.blocks import Job, RowBlock, cut_into_blocks
from leafclick.features.component import HistoryConfig
from leafclick.features.components import COMPONENTS
from leafclick.features.effects import Effects
from leafclick.features.featurizer import Featurizer
from leafclick.features.history import History
from leafclick.features.keyed import key_fields
from leafclick.features.keys import keys_of
from leafclick.features.persistence import save_featurizer
from leafclick.features.refresh import Schedule, ServingConfig, deployments, schedule
from leafclick.features.vocabulary import Vocabulary, count_vocabularies
from leafclick.legacy.sliding import CountersSetting
from leafclick.logs.datasets.ingested import Column, read_log, read_rows
from leafclick.logs.datasets.split import Split
from leafclick.schema import SECOND, TIME, Duration, Refresh, Schema, microseconds
from leafclick.storage import create_array, partial_folder, write_rows
from leafclick.training.data import create_arrays
from leafclick.training.rows import Rows

log = logging.getLogger(__name__)
FEWEST_REFRESHES = 5
GRACE = 600 * SECOND  # how late a refresh may be before the features stop ageing
TUNING_CELLS = 8_000_000  # rows times key fields, the last of the training rows, for the effects
BLOCK_ROWS = 1 << 17  # at most; those of a row group


class FeatureConfig(CountersSetting, frozen=True):
    windows: tuple[Duration, ...]
    smoothing: PositiveFloat
    half_lives: tuple[Duration, ...]
    effects: bool
    retention: Duration | None
    min_count: PositiveInt
    max_vocabulary: int = Field(ge=1, le=10_000_000)  # float32 holds such codes exactly
    # An upgraded project keeps 2, and with it its results. docs/features.md says what differs.
    version: Literal[2, 3] = 3

    @model_validator(mode="after")
    def _check(self) -> Self:
        if 0 in map(microseconds, self.half_lives):
            raise ValueError("half_lives must be longer than 0s")
        longest = max(map(microseconds, self.windows), default=0)
        if self.retention and microseconds(self.retention) <= longest:
            raise ValueError("retention must be longer than every window")
        return self


def featurize(
    path: Path,
    schema: Schema,
    split: Split,
    config: FeatureConfig,
    serving: ServingConfig,
    max_categories: int,
    folder: Path,
    saved: Path,
    pool: Pool = THREADS,
    tuned: HistoryConfig | None = None,
) -> None:
    """Write a `TrainingData` in `folder`, and in `saved` the featurizer as it stood at
    `test_start` and at `log_end`. Every row is handled by a task of the pool.

    Trees skip a column of over `max_categories` categories, so its effect is made a feature.
    With `tuned`, the entity effects keep its settings, and are not tuned again.
    """
    path, folder, saved = path.resolve(), folder.resolve(), saved.resolve()
    settings, cutoffs = _settings(Column(path, TIME), schema, split, config, serving)
    if tuned:
        settings = settings.model_copy(
            update=tuned.model_dump(include={"variances", "own_effects"})
        )
    tunes_effects = config.effects and not tuned
    vocabularies = _vocabularies(path, schema, split.validation_start, config, pool)
    featurizer = Featurizer(vocabularies, History.empty(schema, settings))
    size = min(BLOCK_ROWS, pool.memory // (64 * len(featurizer.features)))
    featurizer, blocks = run_all(
        pool,
        "fitting the featurizer",
        partial(_fit, path, featurizer, split, cutoffs, config, tunes_effects, max_categories),
        partial(cut_into_blocks, path, featurizer.history, split, size),
    )
    folder.mkdir(exist_ok=True)
    with partial_folder(folder) as scratch:
        partitions = backfill.partition_count(featurizer.history, split.rows, pool)
        save_featurizer(featurizer, scratch / "featurizer")
        job = Job(scratch, path, split, blocks, partitions)
        backfill.run(job, cutoffs, saved, pool)
        files = create_arrays(folder, featurizer.features, schema, split)
        pool.map(partial(_write, job, files), job.blocks, "writing the matrix")


def _settings(
    times: Column, schema: Schema, split: Split, config: FeatureConfig, serving: ServingConfig
) -> tuple[HistoryConfig, Schedule]:
    """The history's settings, and the cutoffs of the rows before the test rows."""
    lag, refresh = microseconds(schema.lag), serving.refresh
    if refresh == "never":
        period = max(times[-1] - times[split.test_start], SECOND)
        cutoffs = deployments(times[split.validation_start], period, lag)
    else:
        period, cutoffs = microseconds(refresh), schedule(refresh, lag)
        _warn_of_few_refreshes(times, split.validation_start, cutoffs, refresh)
    slides = config.slides(period)
    settings = HistoryConfig(
        **config.model_dump(include={"windows", "smoothing", "half_lives", "retention"}),
        components=tuple(COMPONENTS),
        refresh=refresh,
        lateness=serving.lateness,
        max_staleness=period + GRACE if schema.timezone and not slides else 0,
        rounded=config.version >= 3,
        shuffled_ties=config.version >= 3,
        sliding=slides,
    )
    return settings, cutoffs


def _warn_of_few_refreshes(times: Column, rows: int, cutoffs: Schedule, refresh: Refresh) -> None:
    row = 0
    for refreshes in range(FEWEST_REFRESHES):
        row = bisect_right(times, cutoffs(times[row]), row, rows, key=cutoffs)
        if row == rows:
            log.warning(
                "warning: the training rows span %d refreshes of %s, so they have little history "
                "to learn from. Use a longer log, or a shorter serving.refresh if you can keep to "
                "it.",
                *(refreshes, refresh),
            )
            return


def _vocabularies(
    path: Path, schema: Schema, rows: int, config: FeatureConfig, pool: Pool
) -> list[Vocabulary]:
    limits = config.min_count, config.max_vocabulary
    return count_vocabularies(path, rows, key_fields(schema), *limits, pool)


def _fit(
    path: Path,
    featurizer: Featurizer,
    split: Split,
    cutoffs: Schedule,
    config: FeatureConfig,
    tunes_effects: bool,
    max_categories: int,
) -> Featurizer:
    """Find the top position and the effects' variances on the training rows."""
    if position := featurizer.schema.position:
        tables = read_log(path, split.train, columns=[position])
        top = pc.min(pa.array([pc.min(table[0]) for table in tables])).as_py()
        featurizer = replace(featurizer, top_position=top or 0.0)
    if not tunes_effects:
        return featurizer
    vocabularies, stop = featurizer.vocabularies, split.validation_start
    first = max(stop - TUNING_CELLS // max(len(vocabularies), 40), 0)
    rows = featurizer.keyed(read_rows(path, slice(first, stop)))
    wide = [j for j, vocabulary in enumerate(vocabularies) if vocabulary.width > max_categories]
    empty = featurizer.history
    rows = rows[empty.learning_order(rows)]
    untuned = Effects(empty.schema, empty.config)
    # With no timestamps, a served model cannot tell how stale it is, so nothing in it can fade.
    # Its fastest weights hold the noise of its last rows, which would bias every later score.
    fast = empty.schema.timezone is not None or config.version < 3
    tuned = untuned.tuned(rows, empty.outcomes(rows), cutoffs(rows.times), wide, fast)
    return replace(featurizer, history=History.empty(empty.schema, tuned))


def _write(job: Job, files: dict[str, Path], block: RowBlock) -> None:
    featurizer, table = job.featurizer, read_rows(job.log, block.rows)
    rows, user = featurizer.keyed(table), featurizer.schema.user
    arrays = vars(rows) | {"matrix": backfill.matrix(job, block, rows)}
    arrays |= {"users": keys_of([table[user]])} if user else {}
    for name in files.keys() & arrays.keys():
        write_rows(files[name], block.rows.start, arrays[name])


def with_all_categories(
    path: Path, rows: Rows, featurizer: Featurizer, config: FeatureConfig, target: Path
) -> tuple[Rows, list[Vocabulary]]:
    """Count the vocabularies again on the whole log, and write its recoded rows at `target`."""
    counted = _vocabularies(path, featurizer.schema, len(rows), config, THREADS)
    vocabularies = [
        replace(new, coverage=old.coverage)
        for new, old in zip(counted, featurizer.vocabularies, strict=True)
    ]
    featurizer = replace(featurizer, vocabularies=vocabularies)
    matrix, start = np.asarray(create_array(target, rows.source.shape, rows.source.dtype)), 0
    for table in read_log(path, slice(0, len(rows))):
        part, keys = matrix[start : start + len(table)], featurizer.keyed(table).keys
        part[:] = rows.source[start : start + len(table)]
        featurizer.codes.write_codes(part, keys)
        start += len(table)
    return replace(rows, features=featurizer.features, source=matrix), vocabularies
