"""What a saved model needs to explain its scores, and its account of the test rows."""

from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np

from leafclick.features.effect_parts import EffectParts, typical_terms
from leafclick.features.featurizer import Featurizer
from leafclick.features.keyed import KeyedRows
from leafclick.features.replay import replaying
from leafclick.logs.datasets import distinct
from leafclick.logs.datasets.ingested import read_log
from leafclick.logs.datasets.roles.text import ENCODING
from leafclick.model.forest_linear import ForestLinear
from leafclick.model.influence import Sample, ranked_columns
from leafclick.model.model import Model
from leafclick.model.predictor import Predictor
from leafclick.model.rules import with_leaf_counts
from leafclick.schema import Array, Schema
from leafclick.stages import paths
from leafclick.training.replays import keyed_rows
from leafclick.training.rows import Rows

TYPICAL_ROWS = 20_000  # whose means describe a typical row
OBSERVED_ROWS = 100_000  # test rows for the observed click rates
EXPLAINED_ROWS = 3000  # of those; each takes about a millisecond


def with_typical_row(predictor: ForestLinear, rows: Rows) -> Predictor:
    """With these rows as what its contributions and its rules are measured against."""
    sample = _sample(rows, TYPICAL_ROWS)
    centred = predictor.centred_on(sample.matrix, sample.weights)
    return with_leaf_counts(centred, rows.matrix, rows.labels, rows.weights)


def typical_effects(featurizer: Featurizer, rows: Rows, latest: KeyedRows) -> tuple[float, ...]:
    """For a model that learnt from `rows`, of which `latest` are the last."""
    if not featurizer.history.config.variances:
        return ()
    sample = _sample(rows, TYPICAL_ROWS)
    means = np.average(np.nan_to_num(sample.matrix), axis=0, weights=sample.weights)
    known = np.average(~np.isnan(sample.matrix), axis=0, weights=sample.weights)
    recent = latest[_some(len(latest), TYPICAL_ROWS)]
    return typical_terms(featurizer, recent, means / np.where(known > 0, known, 1))


def columns_of(model: Model, test: Rows) -> dict[str, Any]:
    """The columns by their influence on some of the test rows, which have features as served."""
    explainer, picked = model.explainer, _some(len(test), EXPLAINED_ROWS)
    explained, parts = _as_sample(test[picked]), {}
    if explainer.effects:
        parts = _replayed_parts(explainer.effects, test, picked)
    contributions = explainer.explain(explained.matrix, parts)
    texts = _texts(model.featurizer.schema, test[picked].position_array)
    ranked = ranked_columns(
        explainer, explained, contributions, texts, observed=_sample(test, OBSERVED_ROWS)
    )
    total = sum(column.influence for column in ranked) or 1.0
    predictions = model.predictor.probabilities(explained.matrix)
    return {
        "rows": len(picked),
        "mean_prediction": float(np.average(predictions, weights=explained.weights)),
        "ranked": [asdict(column) | {"share": column.influence / total} for column in ranked],
    }


def _replayed_parts(effects: EffectParts, test: Rows, picked: Array) -> dict[str, Array]:
    """The matrix has only the sums of the effects, so those alone are replayed."""
    transform = replaying(effects.featurizer, effects.featurizer.history.config.refresh)
    found, start = [], 0
    for rows in keyed_rows(effects.featurizer, paths.scored_log(), test.positions):
        here = picked[(picked >= start) & (picked < start + len(rows))] - start
        parts = effects.of(transform(rows), rows.slates)
        found.append({name: values[here] for name, values in parts.items()})
        start += len(rows)
    return {name: np.concatenate([parts[name] for parts in found]) for name in found[0]}


def _texts(schema: Schema, positions: Array) -> dict[str, list[str]]:
    """Each text column's values in these rows. The typed log has only their fingerprints."""
    found, rows = {}, slice(positions[0], positions[-1] + 1)
    for score, file in distinct.files(paths.INGESTED, schema).items():
        if schema.scored[score] == "text":
            column = [
                table[score].to_numpy() for table in read_log(paths.LOG, rows, columns=[score])
            ]
            fingerprints = np.concatenate(column)[positions - rows.start]
            wanted = np.unique(fingerprints[~np.isnan(fingerprints)])
            values = chain.from_iterable(distinct.read_values(file, wanted))
            texts = {f: value.decode(ENCODING) for f, value in zip(wanted, values, strict=True)}
            found[schema.sources[score][0]] = [texts.get(f, "") for f in fingerprints]
    return found


def _some(rows: int, count: int) -> Array:
    """Row numbers, in order. Evenly spaced ones could fall at one position of every slate. A
    smaller count gives some of the rows of a larger one."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:count])


def _sample(rows: Rows, count: int) -> Sample:
    return _as_sample(rows[_some(len(rows), count)])


def _as_sample(rows: Rows) -> Sample:
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    return Sample(rows.matrix, rows.labels, weights)
