"""`leafclick retrain`: the model for a log that has grown, without tuning again.

It takes the pipeline's steps in a temporary folder, so the project's results stay as they are.
"""

import logging
from contextlib import chdir
from pathlib import Path

from leafclick import compute, config
from leafclick.features.component import HistoryConfig
from leafclick.logs.datasets.dataset import Dataset, load_dataset
from leafclick.logs.datasets.files import simulated_in
from leafclick.logs.datasets.ingested import Column
from leafclick.logs.datasets.rows import load_side_tables
from leafclick.logs.datasets.sides.coverage import coverage
from leafclick.logs.datasets.sides.missing import MANY
from leafclick.model.model import Model, load_model
from leafclick.model.saved import refuse_to_replace
from leafclick.schema import TIME, InputError
from leafclick.stages import features, ingest, package, paths, split
from leafclick.stages.fitting import load_tuning
from leafclick.storage import partial_folder, read_json
from leafclick.training.data import TrainingData

log = logging.getLogger(__name__)
NEWEST = 0.05  # the share of the log in which a side table's keys are looked for
OUTGROWN = 2  # times the rows that were tuned on


def retrain(output: Path) -> None:
    settings = config.load()
    params = settings.parse(package.Params)
    if not all(path.exists() for path in (paths.TUNING, paths.BACKTEST, paths.SPLIT)):
        raise InputError(
            "This project has no tuned model yet. Run `dvc repro package`, or `dvc pull`."
        )
    refuse_to_replace(output)
    dataset, history = _as_tuned(settings)
    tuning = load_tuning()
    limits = compute.limited(params.compute.cores, params.compute.memory)
    with limits, partial_folder(paths.ARTIFACTS.resolve()) as folder:
        log.info("Step 1 of 3: reading the log")
        ingest.write_typed_log(settings, dataset, params.seed, folder)
        located = simulated_in(dataset, folder / paths.INGESTED)
        side_tables = load_side_tables(located)
        _warn_of_old_side_files(located, folder / paths.LOG)
        with chdir(folder):
            split.main(settings)
            log.info("Step 2 of 3: replaying its history into features")
            features.main(settings, history)
            log.info("Step 3 of 3: refitting %s on every row", tuning.recipe)
            data = TrainingData.load(paths.FEATURES)
            featurizer, models = package.refit_on_every_row(["best"], data, params, tuning)
            profile = package.profile_of(featurizer, data.rows, data.rows.click_rate)
            scored = package.with_scorers(dataset, paths.LOG_END)
            model = Model(scored, side_tables, featurizer, models["best"], profile)
            model = package.with_recent_rows(model)
        model.save(output)
    log.info("Wrote %s. No rows have measured it: `leafclick promote` does, on later ones.", output)
    if len(data.rows) > OUTGROWN * (tuned_on := read_json(paths.SPLIT)["rows"]):
        log.warning(
            "warning: the log has grown from %s to %s rows since the settings were chosen. Run "
            "`dvc repro` to tune them again.",
            f"{tuned_on:,}",
            f"{len(data.rows):,}",
        )


def _warn_of_old_side_files(dataset: Dataset, typed_log: Path) -> None:
    """A log that has grown needs side files that have grown with it."""
    rows = len(Column(typed_log, TIME))
    last = slice(max(round(rows * (1 - NEWEST)), 1), rows)
    for name, found in coverage(dataset, typed_log, last).items():
        if found.unmatched > MANY * found.rows:
            log.warning(
                "warning: %s lacks the %r of %s of the log's last rows, so the model learns them "
                "without its columns. Export it again, or name a folder with its later rows too.",
                *(name, found.key, f"{found.unmatched / found.rows:.0%}"),
            )


def _as_tuned(settings: config.Config) -> tuple[Dataset, HistoryConfig]:
    """The dataset, with the keys that were inferred for the tuned model, such as `flags`; and
    the settings of that model's history. Choices that were made for other features are refused."""
    dataset, wanted = load_dataset(settings.values["dataset"]), settings.parse(features.Params)
    tuned = load_model(paths.BACKTEST)
    history = tuned.featurizer.history.config
    found = {
        "flags": tuned.dataset.flags if dataset.flags is None else dataset.flags,
        "common_values": tuned.dataset.common_values | dataset.common_values,
        "dimensions": tuned.dataset.dimensions | dataset.dimensions,
    }
    dataset = dataset.model_copy(update=found)
    unchanged = {
        "The dataset file": dataset.meaning == tuned.featurizer.schema,
        "features.windows": wanted.features.windows == history.windows,
        "features.smoothing": wanted.features.smoothing == history.smoothing,
        "features.half_lives": wanted.features.half_lives == history.half_lives,
        "features.retention": wanted.features.retention == history.retention,
        "features.effects": wanted.features.effects == bool(history.variances),
        "serving.refresh": wanted.serving.refresh == history.refresh,
    }
    for name, is_same in unchanged.items():
        if not is_same:
            raise InputError(
                f"{name} has changed since the model was tuned, so the features would differ. "
                "Run `dvc repro` to tune it again."
            )
    return dataset, history
