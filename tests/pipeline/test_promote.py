from contextlib import suppress
from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest
from projects import leafclick, read

from leafclick import load_model
from leafclick.commands.promote import objections
from leafclick.schema import InputError
from leafclick.tracking.settings import TrackingConfig
from leafclick.tracking.store import open_store


def shifted(model, log_odds, folder):
    predictor = replace(model.predictor, intercept=model.predictor.intercept + log_odds)
    replace(model, predictor=predictor).save(folder)
    return folder


def test_the_champion_moves_only_to_a_model_that_has_earned_it_and_moves_back(copy, monkeypatch):
    monkeypatch.chdir(copy)
    log = pd.read_parquet("artifacts/log/log.parquet")[
        read(copy / "reports/split.json")["test_start"] :
    ]
    rows = log.assign(click=log["@label"], time=pd.to_datetime(log["@time"], unit="us", utc=True))
    rows.drop(columns=["@label", "@time"]).to_csv("later.csv", index=False)
    model = load_model("artifacts/backtest")
    fix = -np.log(read(copy / "reports/metrics.json")["models"]["best"]["calibration"])
    fair, good = shifted(model, fix + 0.07, "fair"), shifted(model, fix, "good")
    with open_store(copy) as store:
        pass

    def champion():
        return store.client.get_model_version_by_alias("leafclick", "champion")

    def refused(reason, *arguments):
        with pytest.raises(InputError, match=reason):
            leafclick("promote", *arguments)

    refused("has no champion", "--rollback")
    refused("the model has seen", "artifacts/model", "later.csv")
    assert "no champion" in leafclick("promote", fair, "later.csv")
    assert "gain over models:/leafclick/2" in leafclick("promote", good, "later.csv")
    refused("not calibrated.*worse than the champion", shifted(model, 1, "bad"), "later.csv")
    assert int(champion().version) == len(store.client.search_model_versions()) == 3
    metrics = store.client.get_logged_model(champion().source.removeprefix("models:/")).metrics
    assert {metric.key.split("_")[0] for metric in metrics} == {"replay"}
    served = mlflow.pyfunc.load_model("models:/leafclick@champion").predict(rows)
    np.testing.assert_allclose(served, load_model(good).predict_proba(rows)[:, 1])

    leafclick("promote", good, "later.csv")  # promoting the champion adds nothing to roll back
    leafclick("promote", "--rollback")
    assert int(champion().version) == 2
    refused("no champion before version 2", "--rollback")
    store.client.set_registered_model_alias("leafclick", "champion", "1")
    refused("the other model has seen", good, "later.csv")


def test_with_a_deployment_both_models_know_the_same_rows_and_the_winner_is_deployed(
    copy, monkeypatch, caplog
):
    """The challenger is the champion itself, a day fresher. Only that could make it look better."""
    monkeypatch.chdir(copy)
    log = pd.read_parquet("artifacts/log/log.parquet")
    log = log[read(copy / "reports/split.json")["test_start"] :]
    rows = log.assign(click=log["@label"], time=pd.to_datetime(log["@time"], unit="us", utc=True))
    rows = rows.drop(columns=["@label", "@time"])
    first, second, last = (day for _, day in rows.groupby(rows["time"].dt.date))
    fix = -np.log(read(copy / "reports/metrics.json")["models"]["best"]["calibration"])
    old = load_model(shifted(load_model("artifacts/backtest"), fix, "old"))
    old.update(first).save("new")
    for name, day in {"first": first, "second": second, "last": last, "all": rows}.items():
        day.to_parquet(f"{name}.parquet")

    leafclick("promote", "old", "all.parquet", "--deployment", "live")
    for name in ("first", "second", "last"):
        leafclick("update", "live", f"{name}.parquet")
    served = load_model("live")
    said = leafclick("promote", "new", "last.parquet", "--deployment", "live")
    assert "gain over the model in live is 0.00% of the loss." in said
    assert load_model("live").as_of == served.as_of and "staler" not in caplog.text
    assert (copy / "live/latest").readlink().name == "v000005"

    leafclick("promote", "--rollback")
    assert f"knows the log only up to {old.as_of}" in caplog.text
    with suppress(InputError):  # whether it wins is beside the point
        leafclick("promote", "new", "last.parquet")
    assert "the champion is staler" in caplog.text
    leafclick("deploy", "models:/leafclick/2", "live")
    probes = last.assign(time=served.as_of)
    np.testing.assert_array_equal(*(m.predict_proba(probes) for m in (load_model("live"), served)))
    with pytest.raises(InputError, match="MLflow"):
        leafclick("deploy", "models:/leafclick@nobody", "live")


@pytest.mark.parametrize(
    ("clicks", "calibration", "gain", "gain_high", "reason"),
    [
        (10_000, 1.09, -0.001, 0.001, None),
        (100, 1.19, 0.0, 0.0, None),
        (29, 1.0, 0.1, 0.2, "needs 30"),
        (10_000, 0.89, 0.1, 0.2, "not calibrated"),
        (10_000, float("nan"), 0.1, 0.2, "not calibrated"),
        (10_000, 1.0, -0.001, -0.0001, "worse"),
        (100, 1.0, -0.01, 0.02, "could be chance"),
    ],
)
def test_each_rule_of_promotion(clicks, calibration, gain, gain_high, reason):
    measured = (
        {"clicks": clicks, "calibration": calibration},
        {"gain": gain, "gain_high": gain_high},
    )
    found = list(objections(*measured, TrackingConfig()))
    assert [reason in text for text in found] == [True] * bool(reason)
