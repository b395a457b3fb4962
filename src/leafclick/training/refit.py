"""Refitting tuned models on more rows, with every choice left as the tuning made it."""

from collections.abc import Sequence
from dataclasses import replace

from leafclick.compute import parallel_map
from leafclick.features.scaling import fit_scaler
from leafclick.linear.batch import EXACT
from leafclick.model.ensemble import Ensemble
from leafclick.model.predictor import Predictor
from leafclick.training.choices import Tuning
from leafclick.training.growing import SharedBins
from leafclick.training.learner import LOCAL, Executor, Fit, Learner
from leafclick.training.linear import Linear, plain
from leafclick.training.recipes import LEARNERS, Baselines
from leafclick.training.rows import Rows
from leafclick.training.settings import TrainingConfig
from leafclick.training.trees import Trees


def refit(
    models: Sequence[str],
    tuning: Tuning,
    rows: Rows,
    config: TrainingConfig,
    executor: Executor = LOCAL,
) -> dict[str, Predictor]:
    """The models of these names on `rows`, which are not sampled yet."""
    sample, fits = rows.sampled(config.sampling, config.seed), dict[str, Fit]()
    # Forests that see the same columns, as `trees` and `trees_on_lr` often do, bin them once.
    for_forests = sample.thinned(config.trees.negative_ratio, config.seed)
    sample = replace(sample, bins=SharedBins(for_forests))
    members = [member for model in models for member in tuning.members(model)]

    def fit(name: str) -> Fit:
        choices = tuning.learners[name]
        learner = _learner(name, Baselines(config, fits, tuning.learners), rows)
        return learner.with_choices(choices).fit(sample, None, executor)

    # `hybrid` and the recipes build on the refitted `trees` and `lr`.
    later = [name for name in (*LEARNERS, "hybrid") if name in members]
    first = [name for name in dict.fromkeys(["trees", "lr", *members]) if name not in later]
    for wave in (first, later):
        fits |= zip(wave, parallel_map(fit, wave, "refits"), strict=True)
    return {model: _assembled(tuning.members(model), fits) for model in models}


def _learner(name: str, base: Baselines, rows: Rows) -> Learner:
    linear = base.config.linear
    if name in LEARNERS:
        return LEARNERS[name](base)
    if name == "hybrid":
        return Linear(linear, base.fits["trees"].predictor.forest, tolerance=EXACT)
    if variant := base.choices[name].normalization:  # `lr`
        scaler = fit_scaler(rows.matrix, rows.features, variant, linear.clip_outliers)
        return plain(linear, scaler, EXACT)
    return Trees(base.config.trees, base.config.seed)  # `trees`, or a forest that lost to it


def _assembled(shares: dict[str, float], fits: dict[str, Fit]) -> Predictor:
    members = {name: fits[name].predictor for name in shares}
    if len(members) == 1:
        [only] = members.values()
        return only
    return Ensemble(members, shares).simplified()
