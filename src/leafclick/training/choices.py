"""What the validation rows chose. A refit repeats these choices on more rows, and makes none."""

from typing import Any

from pydantic import Field

from leafclick.features.scaling import Variant
from leafclick.schema import Frozen
from leafclick.trees.boosting import BoostingConfig


class ForestChoices(Frozen, frozen=True):
    settings: BoostingConfig  # the candidate that won
    trees: int  # how many early stopping kept
    # The features that had too many categories. More rows bring more categories, so a refit that
    # applied `max_categories` again could lose a column that the tuned forest depends on.
    hidden: tuple[str, ...]


class Choices(Frozen, frozen=True):
    """Those for one learner. It leaves empty the parts that it does not have."""

    forest: ForestChoices | None = None
    c: dict[str, float] = Field(default_factory=dict)  # inverse penalties: of leaves, ids, ...
    normalization: Variant | None = None

    @property
    def of_forest(self) -> ForestChoices:
        if self.forest is None:
            raise TypeError("This learner grew no forest.")
        return self.forest

    def summary(self) -> dict[str, Any]:
        """For people to read."""
        settings = self.forest.settings.model_dump(mode="json") if self.forest else {}
        return settings | self.model_dump(include={"c", "normalization"}, exclude_defaults=True)


class Tuning(Frozen, frozen=True):
    """Every choice behind the pipeline's models."""

    recipe: str  # that of `best`
    shares: dict[str, float]  # the learners that `best` averages, and the weight of each
    learners: dict[str, Choices]

    def members(self, model: str) -> dict[str, float]:
        """The learners that a model is made of, with weights that add up to one.

        `trees` stays even with no weight, since rules and the live trainer need a forest.
        """
        if model != "best":
            return {model: 1.0}
        total = sum(self.shares.values())
        shares = self.shares.items()
        return {name: share / total for name, share in shares if share or name == "trees"}

    def summary(self, model: str) -> dict[str, Any]:
        """For people to read."""
        if model != "best":
            return self.learners[model].summary()
        if len(self.shares) > 1:
            return {"recipe": self.recipe, "shares": self.shares}
        return {"recipe": self.recipe} | self.summary(self.recipe)
