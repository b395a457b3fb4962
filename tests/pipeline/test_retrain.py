"""`leafclick retrain`: the tuned choices, on a log that has grown."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from projects import configure, contents, edit, leafclick, read, run_until, use_log
from sklearn.metrics import log_loss

from leafclick import load_model
from leafclick.features import effects
from leafclick.linear.tuning import PenaltySearch
from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulator import Simulation, simulate_days
from leafclick.schema import InputError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def days():
    settings = load_preset("simulated").simulate | {"rows": 24_000, "days": 16, "click_rate": 0.2}
    return [rows for rows, _ in simulate_days(Simulation(**settings), 0)]


@pytest.fixture
def tuned(days, tmp_path):
    use_log(configure(tmp_path, {"best.recipes": ["stacked_on_lr"]}), pd.concat(days[:6]))
    with contextlib.chdir(run_until(tmp_path, "package")):
        yield tmp_path


def test_the_same_log_gives_the_pipelines_model_and_a_longer_one_a_better_model(
    tuned, days, monkeypatch, caplog
):
    before = contents(tuned / "artifacts") | contents(tuned / "reports")
    monkeypatch.setattr(PenaltySearch, "tune", None)
    monkeypatch.setattr(effects, "tune_variances", None)
    leafclick("retrain", "-o", "same")
    assert contents(tuned / "same") == contents(tuned / "artifacts/model")
    assert "tune them again" not in caplog.text

    use_log(tuned, pd.concat(days[:14]))
    leafclick("retrain", "-o", "later")
    assert "tune them again" in caplog.text
    assert contents(tuned / "artifacts") | contents(tuned / "reports") == before
    old, new = load_model("artifacts/model"), load_model("later")
    assert new.as_of.date() == days[13]["time"].max().date()
    assert len(new.predictor.forest.widths) == len(old.predictor.forest.widths)
    assert read(tuned / "later/layer.json")["recipe"] == read(tuned / "same/layer.json")["recipe"]
    unseen = pd.concat(days[14:])
    stale, fresh = (log_loss(unseen["click"], m.predict_proba(unseen)[:, 1]) for m in (old, new))
    assert fresh < stale

    unseen.to_parquet("unseen.parquet")
    assert "The champion" in leafclick("promote", "later", "unseen.parquet")
    assert np.isfinite(new.predict_proba(unseen)).all()


def test_choices_that_were_made_for_other_features_are_refused(tuned):
    with pytest.raises(InputError, match="is not a model"):
        leafclick("retrain", "-o", "conf")
    edit(tuned / "params.yaml", {"features.windows": ["2h"]})
    with pytest.raises(InputError, match=r"features\.windows has changed.*dvc repro"):
        leafclick("retrain", "-o", "model")
    edit(tuned / "conf/datasets/simulated.yaml", {"columns.bid": "ignore"})
    with pytest.raises(InputError, match="The dataset file has changed"):
        leafclick("retrain", "-o", "model")


def test_a_project_that_was_never_tuned_says_so(tmp_path):
    with contextlib.chdir(configure(tmp_path)), pytest.raises(InputError, match="no tuned model"):
        leafclick("retrain", "-o", "model")
