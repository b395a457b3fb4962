"""Growing a forest with LightGBM: repeatably, and with early stopping on validation rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from leafclick import compute
from leafclick.schema import Frozen, parse
from leafclick.trees.forest import TreeEnsemble

REWEIGHTING = ("is_unbalance", "scale_pos_weight", "neg_bagging_fraction", "pos_bagging_fraction")
ROWS_PER_BIN = 320  # of the sample that the bins' edges are found from
GRADIENT_LEVELS = 64
QUANTIZED_ROWS = range(20_000, 2**31 // GRADIENT_LEVELS)  # fewer gain little; more overflow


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
    # Shortcuts. Without them, every row is used, with LightGBM's own bins and exact gradients.
    negative_ratio: Annotated[float, Field(ge=1)] | None = None
    max_bins: Annotated[int, Field(ge=2, le=255)] | None = None
    quantized: bool = False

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

    def lightgbm(self, seed: int, rows: int) -> dict[str, Any]:
        params = {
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
        if self.max_bins:
            params["max_bin"] = self.max_bins
            params["bin_construct_sample_cnt"] = ROWS_PER_BIN * self.max_bins
        if self.quantized and rows in QUANTIZED_ROWS:
            params["use_quantized_grad"] = True
            params["num_grad_quant_bins"] = GRADIENT_LEVELS
        return params


@dataclass(frozen=True)
class BoostedForest:
    forest: TreeEnsemble
    curve: list[float]  # validation log loss after each round
    loss: float

    @classmethod
    def of(cls, booster: Any, settings: BoostingConfig, curve: list[float]) -> Self:
        """The booster at its best round, without the one line that depends on the machine."""
        keep = int(np.argmin(curve)) + 1 if settings.patience and curve else settings.max_trees
        text = booster.model_to_string(num_iteration=keep)
        forest = TreeEnsemble(re.sub(r"\[num_threads: \d+\]", "[num_threads: 0]", text))
        return cls(forest, curve, curve[:keep][-1] if curve else np.nan)


def boost(
    train: Any, held_out: Sequence[Any], settings: BoostingConfig, params: dict[str, Any]
) -> BoostedForest:
    """Grow on a LightGBM `Dataset`, until the one that is held out, if any, stops improving."""
    import lightgbm as lgb  # a second of imports, which stages that only read a forest skip

    if params.get("use_quantized_grad"):
        # It draws its rounding noise now, and would draw other noise with more threads.
        booster = lgb.Booster(params | {"num_threads": 1}, train)
        booster.reset_parameter({"num_threads": params["num_threads"]})
    else:
        booster = lgb.Booster(params, train)
    for dataset in held_out:
        booster.add_valid(dataset, "validation")
    curve: list[float] = []
    limit = "of at most" if settings.patience and held_out else "of"
    progress = compute.Progress("trees in this forest", f"{limit} {settings.max_trees:,}")
    for _ in range(settings.max_trees):
        booster.update()
        progress()
        curve.extend(result[2] for result in booster.eval_valid())
        if settings.patience and curve and len(curve) - 1 - np.argmin(curve) >= settings.patience:
            break
    return BoostedForest.of(booster, settings, curve)
