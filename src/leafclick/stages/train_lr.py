"""The paper's hybrid, and plain LR under each normalization. The best of those is `lr`."""

from leafclick.compute import parallel_map
from leafclick.config import Config
from leafclick.features.scaling import Scaler, Variant
from leafclick.linear.batch import EXACT
from leafclick.model.predictor import read_forest
from leafclick.stages import paths
from leafclick.stages.fitting import TrainingParams, load_leaves, open_executor, save_fits
from leafclick.storage import read_json
from leafclick.training.data import TrainingData
from leafclick.training.linear import Linear, plain


class Params(TrainingParams, frozen=True):
    normalizations: tuple[Variant, ...]


def main(settings: Config) -> None:
    params, data = settings.parse(Params), TrainingData.load(paths.FEATURES)
    train, validation = data.train.sampled(params.sampling, params.seed), data.validation
    scalers = [Scaler(**read_json(paths.SCALERS / f"{v}.json")) for v in params.normalizations]
    learners = [plain(params.linear, scaler, EXACT) for scaler in scalers]
    on_leaves = Linear(
        params.linear, read_forest(paths.TREES), tolerance=EXACT, leaves=load_leaves()
    )
    with open_executor(params.compute) as executor:
        fits = parallel_map(lambda lr: lr.fit(train, validation, executor), learners, "plain LR")
        hybrid = on_leaves.fit(train, validation, executor)
    each = {f"lr_{variant}": fit for variant, fit in zip(params.normalizations, fits, strict=True)}
    models = {"lr": min(fits, key=lambda fit: fit.loss), "hybrid": hybrid, **each}
    save_fits(models, paths.LINEAR, paths.RECORDS / "train_lr.json")
