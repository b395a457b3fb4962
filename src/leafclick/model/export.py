"""A leaves-only model as an ordinary LightGBM file."""

import numpy as np

from leafclick.model.scorer import Scorer
from leafclick.schema import InputError


def as_lightgbm(scorer: Scorer) -> str:
    """The linear weights become the leaf values. The first tree also carries the intercept and
    the sampling correction, since every row lands in one of its leaves."""
    instead = "Export the paper's hybrid instead; the pipeline saves it in artifacts/hybrid."
    others = [group for group, w in scorer.weights.items() if group != "leaves" and w.any()]
    if others:
        raise InputError(
            f"This model has weights on {', '.join(others)} as well as on leaves, and a LightGBM "
            f"file can hold only leaf values. {instead}"
        )
    if scorer.leaf_variances is not None:
        raise InputError(f"This model is a probit (BOPR), which LightGBM cannot express. {instead}")
    assert scorer.forest is not None
    values = scorer.weights["leaves"].copy()
    values[: scorer.forest.widths[0]] += scorer.intercept + np.log(scorer.negative_rate)
    return scorer.forest.with_values(values).text
