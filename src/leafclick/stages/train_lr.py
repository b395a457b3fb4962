"""The paper's hybrid, and plain LR under each normalization. The best of those is `lr`."""

from leafclick.config import Config
from leafclick.features.scaling import Scaler, Variant
from leafclick.linear.batch import EXACT
from leafclick.model.forest_linear import ForestLinear
from leafclick.records import write_runs
from leafclick.stages import paths
from leafclick.stages.fitting import TrainingParams, as_run, load_leaves, open_executor, save_fit
from leafclick.storage import atomic, read_json
from leafclick.training.data import TrainingData
from leafclick.training.linear import Linear, fit_plain


class Params(TrainingParams, frozen=True):
    normalizations: tuple[Variant, ...]


def main(settings: Config) -> None:
    params, data = settings.parse(Params), TrainingData.load(paths.FEATURES)
    train, validation = data.train.sampled(params.sampling, params.seed), data.validation
    scalers = [Scaler(**read_json(paths.SCALERS / f"{v}.json")) for v in params.normalizations]
    forest = ForestLinear.load(paths.TREES, data.features).forest
    on_leaves = Linear(params.linear, forest, tolerance=EXACT, leaves=load_leaves())
    with open_executor(params.compute) as executor:
        fits = fit_plain(params.linear, scalers, train, validation, executor)
        hybrid = on_leaves.fit(train, validation, executor)
    each = {f"lr_{variant}": fit for variant, fit in zip(params.normalizations, fits, strict=True)}
    models = {"lr": min(fits, key=lambda fit: fit.loss), "hybrid": hybrid, **each}
    with atomic(paths.LINEAR) as folder:
        for name, fit in models.items():
            save_fit(fit, folder / name)
    runs = (as_run(name, fit, fit.choices.summary()) for name, fit in models.items())
    write_runs(paths.RECORDS / "train_lr.json", runs)
