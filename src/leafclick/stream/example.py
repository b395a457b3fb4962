"""A small model and the simulated traffic that follows it, to run the loop with no pipeline."""

import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from leafclick.features.persistence import load_featurizer
from leafclick.features.refresh import ServingConfig
from leafclick.linear.tuning import LinearConfig
from leafclick.logs.datasets.dataset import Dataset, load_preset, pipeline_folder
from leafclick.logs.datasets.rows import labelled_frame, typed_frame
from leafclick.logs.datasets.split import Split
from leafclick.logs.simulator import Simulation, simulate_days
from leafclick.logs.simulators.news import NewsSimulation, NewsSite
from leafclick.model.model import Model
from leafclick.model.rules import with_leaf_counts
from leafclick.schema import LABEL
from leafclick.training.data import TrainingData
from leafclick.training.featurize import FeatureConfig, featurize
from leafclick.training.linear import Hybrid, Linear
from leafclick.training.trees import Trees
from leafclick.trees.boosting import BoostingConfig


def example(
    training_days: int, seed: int = 0, **changes: float
) -> tuple[Model, Iterator[pd.DataFrame]]:
    """The paper's hybrid, fitted on the first days of the simulator with these `changes`, and the
    log of each later day, with the column `click_delay`."""
    dataset = load_preset("simulated")
    simulation = Simulation(**(dataset.simulate or {}) | changes)
    days = (
        rows.assign(click_delay=truth["click_delay"])
        for rows, truth in simulate_days(simulation, seed)
    )
    return fit(dataset, pd.concat(islice(days, training_days)), seed), days


def news_example(training_days: int, seed: int = 0, **changes: float) -> tuple[Model, NewsSite]:
    """The hybrid for a news site that is updated hourly, and that site after these first days. Its
    rows carry the article's topic, so the model needs no side table."""
    preset = load_preset("simulated_news")
    plain = {"item_table": False, "reading_list": 0}
    site = NewsSite(NewsSimulation(**(preset.simulate or {}) | plain | changes), seed)
    declared = {"files", "simulate", "label", "time", "slate", "position", "user", "item", "lag"}
    ids = ["user_id", "article_id", "topic"]
    dataset = Dataset(
        **preset.model_dump(include=declared),
        columns=dict.fromkeys([*ids, "device"], "categorical"),
        entities=[*ids, ("user_id", "article_id"), ("user_id", "topic")],
    )
    log = pd.concat(site.log_day(day)[0] for day in range(training_days))
    return fit(dataset, log, seed, refresh="1h"), site


def labelled(log: pd.DataFrame, dataset: Dataset) -> pa.Table:
    """The simulator's rows, typed."""
    return typed_frame(log, dataset, ()).append_column(LABEL, pa.array(log[dataset.label], "int8"))


def write_events(log: pd.DataFrame, folder: Path) -> tuple[Path, Path]:
    """Write the impressions and the clicks, each in time order."""
    shown, clicked = folder / "impressions.parquet", folder / "clicks.parquet"
    log.drop(columns=["click", "click_delay"]).to_parquet(shown, index=False)
    clicks = log[log["click"] == 1]
    delays = pd.to_timedelta((1000 * clicks["click_delay"]).round().astype(int), unit="ms")
    clicks = clicks[["request_id"]].assign(time=clicks["time"] + delays)
    clicks.sort_values("time").to_parquet(clicked, index=False)
    return shown, clicked


def fit(dataset: Dataset, log: pd.DataFrame, seed: int, refresh: str = "0s") -> Model:
    """With the pipeline's default settings, and the quicker trees of its studies."""
    params = yaml.safe_load((pipeline_folder() / "params.yaml").read_bytes())
    trees = BoostingConfig(**params["trees"] | params["study"]["trees"] | {"tuning": ()})
    learner = Hybrid(Trees(trees, seed), Linear(LinearConfig(**params["linear"])))
    split = Split(
        by="rows", validation_start=len(log) * 4 // 5, test_start=len(log) - 1, rows=len(log)
    )
    with tempfile.TemporaryDirectory(prefix="leafclick-") as name:
        folder, features = Path(name), FeatureConfig(**params["features"])
        pq.write_table(labelled_frame(log, dataset, ()), path := folder / "log.parquet")
        serving, widest = ServingConfig(refresh=refresh), trees.max_categories
        featurize(path, dataset.meaning, split, features, serving, widest, folder, saved=folder)
        featurizer = load_featurizer(folder / "log_end")
        data = TrainingData.load(folder)
        hybrid = learner.fit(data.train, data.validation).predictor
        predictor = with_leaf_counts(hybrid, data.train.matrix, data.train.labels)
    return Model(dataset, (), featurizer, predictor)
