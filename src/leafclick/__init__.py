"""Boosted trees as features for a linear model (He et al., 2014).

The names in `__all__` are the whole public interface. Each is imported on first use, so that a
command or a stage pays only for the libraries it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leafclick.estimators.linear import BatchLogistic, BayesianProbit, OnlineLogistic
    from leafclick.estimators.trees import HybridClassifier, LeafEncoder
    from leafclick.evaluation.metrics import calibration, normalized_entropy
    from leafclick.model.model import load_model
    from leafclick.sampling import recalibrate

__all__ = [
    "BatchLogistic",
    "BayesianProbit",
    "HybridClassifier",
    "LeafEncoder",
    "OnlineLogistic",
    "calibration",
    "load_model",
    "normalized_entropy",
    "recalibrate",
]

_HOMES = {
    "estimators.linear": ["BatchLogistic", "BayesianProbit", "OnlineLogistic"],
    "estimators.trees": ["HybridClassifier", "LeafEncoder"],
    "evaluation.metrics": ["calibration", "normalized_entropy"],
    "model.model": ["load_model"],
    "sampling": ["recalibrate"],
}


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"leafclick.{home}"), name)
    raise AttributeError(f"module 'leafclick' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
