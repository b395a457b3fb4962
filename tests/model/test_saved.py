import json
import shutil
import warnings

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from projects import ROOT, configure, edit, read, run, run_until, use_log

from leafclick import calibration, load_model
from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulator import Simulation, simulate_days
from leafclick.model.export import as_lightgbm

FORMAT_1 = ROOT / "tests/release/format_1"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A project with a side table and sampled negatives, and its raw test rows."""
    folder = configure(tmp_path_factory.mktemp("saved"), {"sampling.negative_rate": 0.25})
    settings = Simulation(**load_preset("simulated").simulate | {"rows": 60_000, "click_rate": 0.1})
    log = pd.concat(rows for rows, _ in simulate_days(settings, 0)).reset_index(drop=True)
    log[["user_id", "region"]].drop_duplicates().to_csv(folder / "users.csv", index=False)
    use_log(folder, log.drop(columns="region"))
    side = {"side_tables": [{"file": str(folder / "users.csv"), "key": "user_id"}], "lag": "3h"}
    edit(folder / "conf/datasets/simulated.yaml", side)
    run_until(folder, "evaluate")
    (folder / "users.csv").unlink()
    test_start = read(folder / "reports/split.json")["test_start"]
    return folder, log.drop(columns=["region", "click"])[test_start:]


def p_click(folder, rows, name="backtest"):
    return load_model(folder / "artifacts" / name).predict_proba(rows)[:, 1]


def test_the_sampling_correction_is_applied_exactly_once(trained):
    folder, rows = trained
    labels = pd.read_parquet(folder / "artifacts/predictions.parquet")["label"]
    assert calibration(labels, p_click(folder, rows)) == pytest.approx(1, abs=0.1)


def test_a_row_scores_the_same_alone_and_in_any_order_of_rows_or_columns(trained):
    folder, rows = trained
    model = load_model(folder / "artifacts/backtest")
    together = model.predict_proba(rows)
    np.testing.assert_array_equal(model.predict_proba(rows.iloc[::-1, ::-1])[::-1], together)
    for i in (0, 17, 5000):
        np.testing.assert_array_equal(model.predict_proba(rows[i : i + 1])[0], together[i])
    assert model.predict_proba(rows[:0]).shape == (0, 2)


def test_a_dropped_column_is_named(trained):
    folder, rows = trained
    with pytest.raises(ValueError, match="no column 'device'"):
        p_click(folder, rows.drop(columns="device"))


def test_new_and_empty_categories_alias_no_known_one(trained):
    folder, rows = trained
    devices = rows.iloc[[0] * 5].assign(device=["phone", "desktop", "tablet", "watch", None])
    model = load_model(folder / "artifacts/backtest")
    device = [feature.name for feature in model.featurizer.features].index("device")
    assert len(set(model.features(devices)[:, device])) == 5


def test_only_rows_older_than_the_counters_warn(trained):
    folder, rows = trained
    with warnings.catch_warnings(action="error"):
        p_click(folder, rows[:5])
    with pytest.warns(UserWarning, match="have seen their labels"):
        p_click(folder, rows[:5].assign(time=rows["time"][:5] - pd.Timedelta("1s")))


def test_predict_writes_what_load_model_returns(trained, tmp_path):
    folder, rows = trained
    rows.to_csv(tmp_path / "rows.csv.gz", index=False)
    run(
        tmp_path,
        "leafclick",
        "predict",
        folder / "artifacts/backtest",
        "rows.csv.gz",
        "-o",
        "p.csv",
    )
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv")["p_click"], p_click(folder, rows))


def test_stock_lightgbm_agrees_with_the_exported_hybrid(trained, tmp_path):
    folder, rows = trained
    rows = rows.assign(time=rows["time"] + pd.Timedelta(days=3))
    run(tmp_path, "leafclick", "export", folder / "artifacts/hybrid", "model.txt")
    features = load_model(folder / "artifacts/hybrid").features(rows)
    exported = lgb.Booster(model_file=tmp_path / "model.txt").predict(features)
    np.testing.assert_allclose(exported, p_click(folder, rows, "hybrid"), atol=1e-12)
    with pytest.raises(ValueError, match=r"weights on .*artifacts/hybrid"):
        as_lightgbm(load_model(FORMAT_1 / "model").predictor)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda m: (m / "weights.npz").write_bytes(b"cut"), "weights.npz is missing or damaged"),
        (lambda m: (m / "forest.txt").unlink(), "forest.txt is missing or damaged"),
        (lambda m: (m / "model.json").write_text("{"), "model.json is damaged"),
        (lambda m: (m / "model.json").unlink(), "not a leafclick model"),
        (lambda m: (m / "model.json").write_text(json.dumps({"format": 4})), "Upgrade leafclick"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, harm, message):
    harm(shutil.copytree(FORMAT_1 / "model", tmp_path / "model"))
    with pytest.raises(ValueError, match=message):
        load_model(tmp_path / "model")
