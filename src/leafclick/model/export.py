"""A leaves-only model as an ordinary LightGBM file."""

from leafclick.model.predictor import Predictor
from leafclick.sampling import correction
from leafclick.schema import InputError


def as_lightgbm(model: Predictor) -> str:
    """The linear weights become the leaf values. The first tree also carries the intercept and
    the sampling correction, since every row lands in one of its leaves."""
    predictor = model.on_leaves("export")
    instead = "Export the paper's hybrid instead; the pipeline saves it in artifacts/hybrid."
    others = [group for group, w in predictor.weights.items() if group != "leaves" and w.any()]
    if others:
        raise InputError(
            f"This model has weights on {', '.join(others)} as well as on leaves, and a LightGBM "
            f"file can hold only leaf values. {instead}"
        )
    if predictor.leaf_variances is not None:
        raise InputError(f"This model is a probit (BOPR), which LightGBM cannot express. {instead}")
    values, first_tree = predictor.weights["leaves"].copy(), predictor.trees.widths[0]
    values[:first_tree] += predictor.intercept + correction(predictor.negative_rate)
    return predictor.trees.with_values(values).text
