"""One forest per candidate setting. The best on validation rows is the `trees` model."""

from leafclick.config import Config
from leafclick.model.scorer import Scorer
from leafclick.model.task import grow_forests
from leafclick.records import Run, curve, write_runs
from leafclick.stages import paths
from leafclick.stages.fitting import open_task
from leafclick.storage import atomic
from leafclick.trees.boosting import Boosting, Grown


def main(settings: Config) -> None:
    with open_task(settings) as task:
        candidates = grow_forests(task, settings.section("trees", Boosting))
    best = min(candidates, key=lambda grown: grown.loss)
    with atomic(paths.TREES) as folder:
        Scorer.boosted(task, best).save(folder)
        for k, grown in enumerate(candidates):
            if grown is not best:  # it may yet be worth a share of an average
                Scorer.boosted(task, grown).save(folder / f"candidate_{k}")
    runs = [_run(f"trees: candidate {k}", grown) for k, grown in enumerate(candidates)]
    write_runs(paths.RECORDS / "train_gbdt.json", [_run("trees", best), *runs])


def _run(name: str, grown: Grown) -> Run:
    return Run(
        name=name,
        params={"trees": grown.settings.model_dump(exclude={"tuning"})},
        metrics={"validation_log_loss": grown.loss, "trees": len(grown.forest.trees)},
        curves={"validation_log_loss_by_round": curve(grown.curve)},
    )
