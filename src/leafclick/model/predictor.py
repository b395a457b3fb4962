"""What every form of model can do, and how to ask it for more."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from leafclick.features.feature import Feature
from leafclick.model.terms import logistic
from leafclick.schema import Array, InputError

if TYPE_CHECKING:
    from leafclick.model.forest_linear import ForestLinear


class Predictor(ABC):
    """Click probabilities from a feature matrix. `forms.py` lists the forms that there are."""

    FILE: ClassVar[str]  # the file by which a saved one is recognized

    @abstractmethod
    def log_odds(self, matrix: Array) -> Array:
        """For rows as they come, whatever sample the model was fitted on."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write `FILE`, and any other files that it needs, in the folder."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, features: Sequence[Feature]) -> Self: ...

    def probabilities(self, matrix: Array) -> Array:
        return logistic(self.log_odds(matrix), 0.0)

    def contributions(self, matrix: Array) -> Array:
        """What each feature adds to each row's log-odds, against a typical row. One more column
        holds the rest, so that a row adds up to its log-odds."""
        raise InputError("This form of model cannot explain its scores.")

    def simplified(self) -> "Predictor":
        """A model with the same scores that is quicker to serve, if there is one."""
        return self

    @property
    def has_leaves(self) -> bool:
        """Whether it has a weight for each leaf of a forest. Rules, `export` and the live
        trainer work on those."""
        return False

    def on_leaves(self, purpose: str) -> "ForestLinear":
        """Itself, for work that needs leaves. `purpose` completes "It has no trees to ..."."""
        raise InputError(
            f"This model has no trees to {purpose}. Use the paper's hybrid instead; the pipeline "
            "saves it in artifacts/hybrid."
        )
