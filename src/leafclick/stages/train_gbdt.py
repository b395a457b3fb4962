"""One forest per candidate setting. The best on validation rows is the `trees` model."""

from leafclick.config import Config
from leafclick.model.predictor import Predictor
from leafclick.model.task import grow_forests
from leafclick.records import Run, curve, write_runs
from leafclick.stages import paths
from leafclick.stages.fitting import open_task
from leafclick.storage import atomic
from leafclick.trees.boosting import BoostedForest, BoostingConfig


def main(settings: Config) -> None:
    with open_task(settings) as task:
        candidates = grow_forests(task, settings.section("trees", BoostingConfig))
    best = min(candidates, key=lambda grown: grown.loss)
    with atomic(paths.TREES) as folder:
        Predictor.boosted(task, best).save(folder)
        for k, grown in enumerate(candidates):
            if grown is not best:  # it may yet be worth a share of an average
                Predictor.boosted(task, grown).save(folder / f"candidate_{k}")
    runs = [_run(f"trees: candidate {k}", grown) for k, grown in enumerate(candidates)]
    write_runs(paths.RECORDS / "train_gbdt.json", [_run("trees", best), *runs])


def _run(name: str, grown: BoostedForest) -> Run:
    return Run(
        name=name,
        params={"trees": grown.settings.model_dump(exclude={"tuning"})},
        metrics={"validation_log_loss": grown.loss, "trees": len(grown.forest.trees)},
        curves={"validation_log_loss_by_round": curve(grown.curve)},
    )
