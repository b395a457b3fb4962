import weakref

import numpy as np
import pandas as pd
import pytest
from projects import configure, contents, read, run_stages, run_until, use_log
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulator import Simulation, simulate_days
from leafclick.model.forms import load_predictor
from leafclick.stages import package
from leafclick.training.data import TrainingData


@pytest.mark.slow
def test_test_labels_choose_nothing_and_fit_nothing(tmp_path):
    settings = Simulation(**load_preset("simulated").simulate | {"rows": 14_000, "click_rate": 0.2})
    log = pd.concat(rows for rows, _ in simulate_days(settings, 0)).reset_index(drop=True)
    flipped = log.assign(click=log["click"].where(log.index < 11_000, 1 - log["click"]))
    for name, rows in (("as is", log), ("flipped", flipped)):
        use_log(configure(tmp_path / name), rows)
        run_until(tmp_path / name, "package")
        assert read(tmp_path / name / "reports/split.json")["test_start"] == 11_000
    as_is, changed = (tmp_path / name / "artifacts" for name in ("as is", "flipped"))
    for part in ("featurizer/test_start", "scalers", "trees", "linear", "measured", "backtest"):
        assert contents(as_is / part) == contents(changed / part), part
    for part in ("features", "model"):
        assert contents(as_is / part) != contents(changed / part), part


def test_the_metrics_are_those_of_the_predictions(project):
    metrics, rows = (
        read(project / "reports/metrics.json"),
        pd.read_parquet(project / "artifacts/predictions.parquet"),
    )
    train = pd.read_parquet(project / "artifacts/log/log.parquet")["@label"]
    train = train[: read(project / "reports/split.json")["validation_start"]]
    entropy = log_loss(train, np.full(len(train), train.mean()))
    assert list(metrics["models"]) == ["lr", "trees", "hybrid", "best", "constant", "popularity"]
    for name, model in metrics["models"].items():
        assert model["ne"] == pytest.approx(log_loss(rows["label"], rows[name]) / entropy)
        assert model["auc"] == pytest.approx(roc_auc_score(rows["label"], rows[name]))
        assert metrics["simulated_truth"]["ne"] < model["ne"]
        assert model["ne"] < 1 or name == "constant"


def test_each_choice_has_the_lowest_loss_that_scikit_learn_finds_on_validation_rows(project):
    data = TrainingData.load(project / "artifacts/features")

    def loss(folder):
        model = load_predictor(folder, data.features)
        return log_loss(data.validation.labels, model.probabilities(data.validation.matrix))

    artifacts = project / "artifacts"
    variants = sorted(map(loss, artifacts.glob("linear/lr_*")))
    assert loss(artifacts / "linear/lr") == variants[0] < variants[1]
    assert loss(artifacts / "trees") < min(map(loss, artifacts.glob("trees/candidate_*")))
    assert loss(artifacts / "recipes/best") <= variants[0] + 1e-12


def test_each_saved_recipe_scores_as_it_did_when_it_was_chosen(project):
    data = TrainingData.load(project / "artifacts/features")
    x, y, artifacts = data.validation.matrix, data.validation.labels, project / "artifacts"
    folders = [*artifacts.glob("recipes/*/"), artifacts / "trees", artifacts / "linear/lr"]
    tuned = {f.name.removeprefix("recipe_"): load_predictor(f, data.features) for f in folders}
    runs = read(artifacts / "records/train_best.json")
    assert "recipe_stacked_on_lr" in [run["name"] for run in runs]
    for run in runs:
        p = tuned[run["name"].removeprefix("recipe_")].probabilities(x)
        if shares := run["params"]["chosen"].get("shares"):  # its own loss is cross-validated
            log_odds = sum(share * tuned[name].log_odds(x) for name, share in shares.items())
            np.testing.assert_allclose(p, expit(log_odds), rtol=1e-3)  # shares have four places
        else:
            assert log_loss(y, p) == pytest.approx(run["metrics"]["validation_log_loss"])


def test_packaging_holds_one_history_at_a_time_and_none_while_it_fits(copy, monkeypatch):
    histories, held = [], []
    load, refit = package.load_featurizer, package.refit

    def loading(folder):
        held.append(sum(history() is not None for history in histories))
        featurizer = load(folder)
        histories.append(weakref.ref(featurizer.history))
        return featurizer

    def fitting(*arguments):
        held.append(sum(history() is not None for history in histories))
        return refit(*arguments)

    monkeypatch.setattr(package, "load_featurizer", loading)
    monkeypatch.setattr(package, "refit", fitting)
    run_stages(copy, "package")
    assert held == [0, 0, 0, 0]
