"""The recipes among which release 0.1 chose `best`, and that no new project names."""

from typing import Any

_EVERY_GROUP = ("leaves", "categories", "ids", "crosses", "numbers")

# Linear layers on the leaves and the features, as arguments of `training.recipes.layer`.
LAYERS: dict[str, dict[str, Any]] = {
    "all_penalty_per_group": {"separately": _EVERY_GROUP},
    "all_prior": {"leaf_prior": 1.0},
    "all_one_penalty": {"one_penalty": True},
    "with_categories": {"groups": _EVERY_GROUP[:2]},
    "with_ids": {"groups": _EVERY_GROUP[:3]},
    "with_crosses": {"groups": _EVERY_GROUP[:4]},
}

# The members of each average. The candidates are the forests that lost the tuning of `trees`.
AVERAGES = {
    "all_stacked": (
        "trees",
        "lr",
        "candidate_*",
        "all_penalty_per_group",
        "all_half_prior",
        "all_prior",
    ),
}
