"""One forest per candidate setting. The best on validation rows is the `trees` model."""

from leafclick.config import Config
from leafclick.records import Run, curve, write_runs
from leafclick.stages import paths
from leafclick.stages.fitting import TrainingParams, open_executor, save_fit
from leafclick.storage import atomic
from leafclick.training.data import TrainingData
from leafclick.training.learner import Fit
from leafclick.training.trees import Trees


def main(settings: Config) -> None:
    params, data = settings.parse(TrainingParams), TrainingData.load(paths.FEATURES)
    train = data.train.sampled(params.sampling, params.seed)
    with open_executor(params.compute) as executor:
        best, candidates = Trees(params.trees, params.seed).tune(train, data.validation, executor)
    with atomic(paths.TREES) as folder:
        save_fit(best, folder)
        for k, fit in enumerate(candidates):
            if fit is not best:  # it may yet be worth a share of an average
                save_fit(fit, folder / f"candidate_{k}")
    runs = [_run(f"trees: candidate {k}", fit) for k, fit in enumerate(candidates)]
    write_runs(paths.RECORDS / "train_gbdt.json", [_run("trees", best), *runs])


def _run(name: str, fit: Fit) -> Run:
    chosen = fit.choices.of_forest
    return Run(
        name=name,
        params={"trees": chosen.settings.model_dump(mode="json", exclude={"tuning"})},
        metrics={"validation_log_loss": fit.loss, "trees": chosen.trees},
        curves={"validation_log_loss_by_round": curve(fit.curve)},
    )
