"""Growing a forest with LightGBM: repeatably, with early stopping and tuning on validation rows."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from leafclick import compute
from leafclick.schema import Array, Frozen, parse
from leafclick.storage import chunks, scratch
from leafclick.trees.forest import TreeEnsemble

REWEIGHTING = ("is_unbalance", "scale_pos_weight", "neg_bagging_fraction", "pos_bagging_fraction")


class BoostingConfig(Frozen, frozen=True):
    max_trees: PositiveInt
    max_leaves: int = Field(ge=2, le=65_536)
    learning_rate: PositiveFloat
    patience: PositiveInt | None
    min_rows_per_leaf: PositiveInt
    l2: NonNegativeFloat
    feature_fraction: Annotated[float, Field(gt=0, le=1)]
    random_splits: bool
    max_categories: PositiveInt
    tuning: tuple[dict[str, Any], ...]

    @model_validator(mode="before")
    @classmethod
    def _refuse_reweighting(cls, values: Any) -> Any:
        for key in REWEIGHTING:
            if isinstance(values, dict) and key in values:
                raise ValueError(
                    f"{key} would ruin calibration. To rebalance the classes, set "
                    "sampling.negative_rate, which is corrected for"
                )
        return values

    @model_validator(mode="after")
    def _check_tuning(self) -> Self:
        if self.tuning:
            self.candidates()
        return self

    def candidates(self) -> list["BoostingConfig"]:
        """These settings as they stand, then with each entry of `tuning` applied."""
        base = self.model_dump() | {"tuning": ()}
        return [parse(BoostingConfig, base | change, "tuning") for change in ({}, *self.tuning)]

    def lightgbm(self, seed: int) -> dict[str, Any]:
        return {
            "num_leaves": self.max_leaves,
            "learning_rate": self.learning_rate,
            "min_data_in_leaf": self.min_rows_per_leaf,
            "lambda_l2": self.l2,
            "feature_fraction": self.feature_fraction,
            "extra_trees": self.random_splits,
            "feature_pre_filter": False,  # so that candidates can share binned data
            "deterministic": True,
            "force_col_wise": True,
            "is_enable_sparse": False,  # dense bins are faster for mostly-zero counts too
            "seed": seed,
            "num_threads": compute.threads(),
            "verbosity": -1,
        }


@dataclass(frozen=True)
class Examples:
    """Chosen rows of a feature matrix, which may be on disk."""

    matrix: Array
    rows: Array
    labels: Array  # these and the rest have an entry for each of `rows`
    weights: Array | None = None
    offsets: Array | None = None  # the score before the first tree

    def __getitem__(self, chosen: slice | Array) -> "Examples":
        parts = self.rows, self.labels, self.weights, self.offsets
        return Examples(self.matrix, *(None if part is None else part[chosen] for part in parts))  # type: ignore[arg-type]

    def gather(self, visible: Array) -> Array:
        """Copy the rows. Hidden columns become constant, so every column keeps its position."""
        out = scratch((len(self.rows), self.matrix.shape[1]), self.matrix.dtype)
        hidden = np.flatnonzero(~visible)
        for part in chunks(len(self.rows), 512):  # whose copies stay in the cache
            out[part] = self.matrix[self.rows[part]]
            out[part, hidden] = 0
        return out

    def binned(self, visible: Array, **options: Any) -> Any:
        import lightgbm as lgb  # a second of imports, which stages that only read a forest skip

        extras: dict[str, Any] = {"weight": self.weights, "init_score": self.offsets}
        return lgb.Dataset(self.gather(visible), self.labels, **extras, **options).construct()


@dataclass(frozen=True)
class Columns:
    names: Sequence[str]
    categories: Array  # how many categories each column has; 0 if it is numeric
    used: Array

    def visible(self, settings: BoostingConfig) -> Array:
        return self.used & (self.categories <= settings.max_categories)

    def lightgbm(self) -> dict[str, Any]:
        """LightGBM refuses some characters in a name, and two names that are the same."""
        return {
            "feature_name": [
                f"f{i}_" + re.sub(r"\W+", "_", name)[:60] for i, name in enumerate(self.names)
            ],
            "categorical_feature": np.flatnonzero(self.categories).tolist(),
        }


@dataclass(frozen=True)
class BoostedForest:
    forest: TreeEnsemble
    settings: BoostingConfig
    curve: list[float]  # validation log loss after each round
    loss: float

    @classmethod
    def of(cls, booster: Any, settings: BoostingConfig, curve: list[float]) -> "BoostedForest":
        """The booster at its best round, without the one line that depends on the machine."""
        keep = int(np.argmin(curve)) + 1 if settings.patience and curve else settings.max_trees
        text = booster.model_to_string(num_iteration=keep)
        forest = TreeEnsemble(re.sub(r"\[num_threads: \d+\]", "[num_threads: 0]", text))
        return cls(forest, settings, curve, curve[:keep][-1] if curve else np.nan)


def lightgbm_params(
    settings: BoostingConfig, seed: int, train: Examples, validation: Examples | None
) -> dict[str, Any]:
    params = {"objective": "binary"} | settings.lightgbm(seed)
    if train.weights is None:
        return params
    if any((part.labels % 1).any() for part in (train, validation or train)):
        params["objective"] = "cross_entropy"  # `binary` takes any share above zero for a click
    # LightGBM's minimums count rows, and ours count the impressions that rows stand for.
    per_row = max(float(train.weights.mean()), 1.0)
    minimums = {"min_data_in_leaf": settings.min_rows_per_leaf, "min_data_per_group": 100}
    return params | {key: math.ceil(rows / per_row) for key, rows in minimums.items()}


def grow(
    train: Examples,
    validation: Examples | None,
    columns: Columns,
    settings: BoostingConfig,
    seed: int,
) -> list[BoostedForest]:
    """Grow one forest per candidate setting. Candidates that see the same columns share bins."""
    import lightgbm as lgb

    def binned(candidate: BoostingConfig) -> list[lgb.Dataset]:
        visible, params = (
            columns.visible(candidate),
            lightgbm_params(candidate, seed, train, validation),
        )
        first = train.binned(visible, params=params, **columns.lightgbm())
        if validation is None:
            return [first]
        return [first, validation.binned(visible, params=params, reference=first)]

    def boost(candidate: BoostingConfig) -> BoostedForest:
        sets = shared[columns.visible(candidate).tobytes()]
        booster = lgb.Booster(lightgbm_params(candidate, seed, train, validation), sets[0])
        for held_out in sets[1:]:
            booster.add_valid(held_out, "validation")
        return _boost(booster, candidate)

    candidates = settings.candidates()
    views = {columns.visible(candidate).tobytes(): candidate for candidate in candidates}
    shared = dict(zip(views, compute.parallel_map(binned, views.values()), strict=True))
    return compute.parallel_map(boost, candidates, "forests")


def _boost(booster: Any, settings: BoostingConfig) -> BoostedForest:
    curve: list[float] = []
    progress = compute.Progress("trees so far")
    for _ in range(settings.max_trees):
        booster.update()
        progress()
        curve.extend(result[2] for result in booster.eval_valid())
        if settings.patience and curve and len(curve) - 1 - np.argmin(curve) >= settings.patience:
            break
    return BoostedForest.of(booster, settings, curve)
