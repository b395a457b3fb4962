"""One normalization variant's scaler, fitted on training rows."""

from leafclick.config import Config
from leafclick.features.scaling import Variant, fit_scaler
from leafclick.linear.tuning import LinearConfig
from leafclick.stages import paths
from leafclick.storage import write_json
from leafclick.training.data import TrainingData


def main(settings: Config, variant: Variant) -> None:
    train, linear = (
        TrainingData.load(paths.FEATURES).train,
        settings.section("linear", LinearConfig),
    )
    scaler = fit_scaler(train.matrix, train.features, variant, linear.clip_outliers)
    write_json(paths.SCALERS / f"{variant}.json", scaler.model_dump(exclude_defaults=True))
