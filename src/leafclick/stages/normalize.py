"""One normalization variant's scaler, fitted on training rows."""

from leafclick.config import Config
from leafclick.features.scaling import Variant, fit_scaler
from leafclick.model.prepared import Prepared
from leafclick.stages import paths
from leafclick.storage import write_json


def main(settings: Config, variant: Variant) -> None:
    data = Prepared.load(paths.FEATURES)
    scaler = fit_scaler(data.matrix[data.split.train], data.features, variant)
    write_json(paths.SCALERS / f"{variant}.json", scaler.model_dump(exclude_defaults=True))
