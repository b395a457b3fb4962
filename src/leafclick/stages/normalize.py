"""One normalization variant's scaler, fitted on training rows."""

from leafclick.config import Config
from leafclick.features.scaling import Variant, fit_scaler
from leafclick.schema import Frozen
from leafclick.stages import paths
from leafclick.storage import write_json
from leafclick.training.data import TrainingData


class Clipping(Frozen, frozen=True, extra="ignore"):
    clip_outliers: bool = False  # the rest of `linear` would import the optimizer


def main(settings: Config, variant: Variant) -> None:
    train, linear = TrainingData.load(paths.FEATURES).train, settings.section("linear", Clipping)
    scaler = fit_scaler(train.matrix, train.features, variant, linear.clip_outliers)
    write_json(paths.SCALERS / f"{variant}.json", scaler.model_dump(exclude_defaults=True))
