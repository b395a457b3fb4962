"""From a typed log to training data in which every row has the history that serving gives it."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from leafclick import compute
from leafclick.features.featurizer import Featurizer
from leafclick.features.history import GRACE, History, HistoryConfig
from leafclick.features.keyed import key_fields
from leafclick.features.keys import keys_of
from leafclick.features.refresh import Schedule, deployments, schedule
from leafclick.features.replay import Replay
from leafclick.features.vocabulary import RARE, Vocabulary, count_vocabularies
from leafclick.logs.datasets.ingested import read_log
from leafclick.logs.datasets.split import Split
from leafclick.schema import SECOND, TIME, Array, Duration, Frozen, Refresh, Schema, microseconds
from leafclick.storage import create_array
from leafclick.training.data import create_arrays
from leafclick.training.rows import Rows

log = logging.getLogger(__name__)
FEWEST_REFRESHES = 5
WIDE = 64  # categories; trees overfit a wider column, and use its effect instead
TUNING_CELLS = 8_000_000  # rows times key fields, the last of the training rows, for the effects


class FeatureConfig(Frozen, frozen=True):
    windows: tuple[Duration, ...]
    smoothing: PositiveFloat
    half_lives: tuple[Duration, ...]
    effects: bool
    retention: Duration | None
    min_count: PositiveInt
    max_vocabulary: int = Field(ge=1, le=10_000_000)  # float32 holds such codes exactly
    # A project of format 1 ships the model that it measures, with its counters as of this time.
    counters: Literal["test_start", "log_end"] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if 0 in map(microseconds, self.half_lives):
            raise ValueError("half_lives must be longer than 0s")
        longest = max(map(microseconds, self.windows), default=0)
        if self.retention and microseconds(self.retention) <= longest:
            raise ValueError("retention must be longer than every window")
        return self


class Featurizers(NamedTuple):
    test_start: Featurizer
    log_end: Featurizer


def featurize(
    path: Path, schema: Schema, split: Split, config: FeatureConfig, refresh: Refresh, folder: Path
) -> Featurizers:
    """Write a `TrainingData` in `folder`. Returns the featurizer as it stood at two moments."""
    times = pq.ParquetFile(path).read([TIME])[TIME].to_numpy()
    featurizer, cutoffs = _fit(path, schema, split, config, refresh, times)
    _warn_of_few_refreshes(cutoffs(times[split.train]), refresh)
    arrays = create_arrays(folder, featurizer.features, schema, split)
    featurizer = _write(path, slice(0, split.test_start), Replay(featurizer, cutoffs), arrays)
    featurizer = _with_coverage(featurizer, arrays["matrix"][split.validation])
    # Test rows that share the last counted timestamp are new, even if an earlier row is alike.
    history = replace(featurizer.history, latest_rows=np.empty(0, np.uint64))
    if history.latest == times[split.test_start]:
        featurizer = replace(featurizer, history=history)
    deployed = featurizer.advanced_to(int(times[split.test_start]))
    final = _write(
        path, split.test, Replay(deployed, schedule(refresh, deployed.history.lag)), arrays
    )
    end = int(times[-1]) + 1 if schema.timezone else split.rows * SECOND
    return Featurizers(deployed, final.advanced_to(end))


def _fit(
    path: Path, schema: Schema, split: Split, config: FeatureConfig, refresh: Refresh, times: Array
) -> tuple[Featurizer, Schedule]:
    """A featurizer with no history yet, fitted on the training rows; and their cutoffs."""
    lag = microseconds(schema.lag)
    if refresh == "never":
        period = max(int(times[-1] - times[split.test_start]), SECOND)
        cutoffs = deployments(int(times[split.validation_start]), period, lag)
    else:
        period, cutoffs = microseconds(refresh), schedule(refresh, lag)
    sliding = config.counters is not None and period == 0
    settings = HistoryConfig(
        **config.model_dump(include={"windows", "smoothing", "half_lives", "retention"}),
        refresh=refresh,
        max_staleness=period + GRACE if schema.timezone and not sliding else 0,
        sliding=sliding,
    )
    vocabularies = _vocabularies(path, schema, split.validation_start, config)
    featurizer = Featurizer(
        vocabularies, History.empty(schema, settings), _top(path, schema, split)
    )
    if not config.effects:
        return featurizer, cutoffs
    first = max(split.validation_start - TUNING_CELLS // max(len(vocabularies), 40), 0)
    rows = featurizer.keyed(pa.concat_tables(read_log(path, slice(first, split.validation_start))))
    wide = [j for j, vocabulary in enumerate(vocabularies) if vocabulary.width > WIDE]
    history = featurizer.history.with_tuned_effects(rows, cutoffs(rows.times), wide)
    return replace(featurizer, history=history), cutoffs


def _warn_of_few_refreshes(cutoffs: Array, refresh: Refresh) -> None:
    if refresh != "never" and (refreshes := np.count_nonzero(np.diff(cutoffs))) < FEWEST_REFRESHES:
        log.warning(
            "warning: the training rows span %d refreshes of %s, so they have little history to "
            "learn from. Use a longer log, or a shorter serving.refresh if you can keep to it.",
            *(refreshes, refresh),
        )


def _vocabularies(path: Path, schema: Schema, rows: int, config: FeatureConfig) -> list[Vocabulary]:
    return count_vocabularies(
        path, rows, key_fields(schema), config.min_count, config.max_vocabulary
    )


def _top(path: Path, schema: Schema, split: Split) -> float:
    if schema.position is None:
        return 0.0
    positions = pq.ParquetFile(path).read([schema.position])[0][split.train]
    return pc.min(positions).as_py() or 0.0


def _write(path: Path, part: slice, replay: Replay, arrays: dict[str, Array]) -> Featurizer:
    start, featurizer = part.start, replay.featurizer
    for table in read_log(path, part, compute.memory() // (256 * len(featurizer.features))):
        rows, place = featurizer.keyed(table), slice(start, start + len(table))
        arrays["matrix"][place] = replay.transform(rows)
        for name in arrays.keys() - {"matrix", "users"}:
            arrays[name][place] = getattr(rows, name)
        if user := featurizer.schema.user:
            arrays["users"][place] = keys_of([table[user]])
        start = place.stop
        log.info("features: %s of %s rows", f"{start:,}", f"{len(arrays['matrix']):,}")
    return replay.finish()


def _with_coverage(featurizer: Featurizer, later: Array) -> Featurizer:
    codes = later[:: len(later) // 100_000 + 1, : len(featurizer.vocabularies)]
    shares = (codes != RARE).mean(axis=0).round(3).tolist()
    covered = [replace(v, coverage=s) for v, s in zip(featurizer.vocabularies, shares, strict=True)]
    return replace(featurizer, vocabularies=covered)


def with_all_categories(
    path: Path, rows: Rows, featurizer: Featurizer, config: FeatureConfig, target: Path
) -> tuple[Rows, Featurizer]:
    """Count the vocabularies again on the whole log, and write its recoded rows at `target`."""
    counted = _vocabularies(path, featurizer.schema, len(rows), config)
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
    return replace(rows, features=featurizer.features, source=matrix), featurizer
