"""The forms that a saved predictor may have. A new form is a `Predictor` and an entry here."""

from collections.abc import Sequence
from pathlib import Path

from leafclick.features.feature import Feature
from leafclick.model.ensemble import Ensemble
from leafclick.model.forest_linear import ForestLinear
from leafclick.model.predictor import Predictor
from leafclick.schema import InputError

FORMS: list[type[Predictor]] = [ForestLinear, Ensemble]


def load_predictor(folder: Path, features: Sequence[Feature]) -> Predictor:
    for form in FORMS:
        if (folder / form.FILE).exists():
            return form.load(folder, features)
    raise InputError(f"{folder} holds a form of model that this leafclick lacks. Upgrade it.")
