"""`evaluate`, `update` and `predict --keep`, and the cron job that the manual builds from them."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from projects import contents, leafclick, read, unpack_release
from sklearn.metrics import log_loss, roc_auc_score

from leafclick import load_model
from leafclick.commands.update import update
from leafclick.model import saved
from leafclick.schema import InputError


@pytest.fixture
def model(deployed, tmp_path):
    return shutil.copytree(deployed[0] / "artifacts/model", tmp_path / "model")


@pytest.fixture
def later(deployed):
    return deployed[2]


def written(rows, path):
    rows.to_csv(path, index=False)
    return path


def evaluated(model, rows, *options):
    file = written(rows, model.with_name("evaluated.csv"))
    return json.loads(leafclick("evaluate", model, file, "--json", *options))


def test_evaluating_the_backtest_on_the_test_rows_gives_the_reports_figures(deployed, tmp_path):
    folder, log, _ = deployed
    backtest = shutil.copytree(folder / "artifacts/backtest", tmp_path / "backtest")
    found = evaluated(backtest, log[read(folder / "reports/split.json")["test_start"] :])
    reported = read(folder / "reports/metrics.json")["models"]["best"]
    for name in ("ne", "log_loss", "calibration", "auc"):
        assert found[name] == pytest.approx(reported[name], abs=1e-6)


@pytest.mark.parametrize("refresh", ["12h", "never"])
def test_evaluate_agrees_with_scoring_and_updating_by_hand(model, later, refresh):
    before, served, p = contents(model), load_model(model), []
    for _, rows in later.groupby(later["time"].dt.floor("12h")):
        p.append(served.predict_proba(rows)[:, 1])
        served = served if refresh == "never" else served.update(rows)
    p, found = np.concatenate(p), evaluated(model, later[::-1], "--refresh", refresh)
    assert (found["rows"], found["clicks"]) == (len(later), later["click"].sum())
    # By hand, each refresh also learns the labels of the last ten minutes, which are not yet known.
    close = 1e-9 if refresh == "never" else 3e-3
    assert found["log_loss"] == pytest.approx(log_loss(later["click"], p), rel=close)
    assert found["auc"] == pytest.approx(roc_auc_score(later["click"], p), rel=close)
    days = later.assign(p=p).groupby(later["time"].dt.strftime("%F"))[["p", "click"]].sum()
    assert {day["day"]: day["calibration"] for day in found["days"]} == pytest.approx(
        (days["p"] / days["click"]).to_dict(), rel=10 * close
    )
    assert found["ne"] < 1 and contents(model) == before


def test_against_gives_the_paired_difference(deployed, model, later):
    other = shutil.copytree(deployed[0] / "artifacts/backtest", model.with_name("other"))
    alone, found = evaluated(other, later), evaluated(model, later, "--against", other)
    assert found["against"]["log_loss"] == alone["log_loss"]
    gain = found["difference"]
    assert gain["gain"] == pytest.approx(1 - found["log_loss"] / alone["log_loss"], abs=1e-9)
    assert gain["gain_low"] < gain["gain"] < gain["gain_high"]
    assert gain["ne_high"] - gain["ne_low"] < (found["ne_high"] - found["ne_low"]) / 2
    printed = leafclick("evaluate", model, model.with_name("evaluated.csv"), "--against", model)
    assert "neither better nor worse" in printed and found["days"][2]["day"] in printed


def test_drift_is_named_where_it_is_and_nowhere_else(model, later):
    assert evaluated(model, later)["warnings"] == []
    last = later["time"].dt.date == later["time"].dt.date.max()
    broken = later.assign(
        bid=later["bid"].mask(last, later["bid"] * 100),
        device=later["device"].str.upper(),
        region=None,
        click=later["click"].where(later.index % 3 == 0, 0),
    )
    calibration, *columns = evaluated(model, broken, "--refresh", "never")["warnings"]
    assert calibration.startswith("Calibration has drifted")
    assert [re.search("'(.*?)'", text)[1] for text in columns] == ["region", "bid", "device"]
    assert "missing on 100%" in columns[0] and str(later["time"].dt.date.max()) in columns[1]


def test_two_clicks_give_no_interval_and_no_warning_of_drift(model, later):
    few = later[:4].assign(click=[1, 0, 1, 0], user_id=later["user_id"].iloc[0])
    found = evaluated(model, few)
    assert found["calibration"] < 0.9 and found["warnings"] == []
    assert (
        found["calibration_low"] is found["ne_high"] is found["days"][0]["calibration_low"] is None
    )


def test_a_click_feed_that_dies_after_two_clicks_is_named(model, later):
    found = evaluated(model, later.assign(click=(np.arange(len(later)) < 2).astype(int)))
    assert found["calibration_low"] is None
    assert found["warnings"][0].startswith("Calibration has drifted")


def test_rows_without_a_click_give_valid_json_and_a_warning(model, later):
    found = evaluated(model, later[:50].assign(click=0))
    assert found["calibration"] is None and found["auc"] is None and found["log_loss"] > 0
    assert "no clicks" in found["warnings"][0]


def test_evaluate_refuses_seen_rows_no_rows_and_a_bad_refresh(deployed, model, later):
    for rows, options, message in [
        (deployed[1][-5:], [], "has seen.*artifacts/backtest"),
        (later[:0], [], "no rows"),
        (later, ["--refresh", "hourly"], "refresh.*not a duration"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluated(model, rows, *options)


def test_a_model_of_the_release_can_be_updated_and_evaluated(later, tmp_path):
    old = unpack_release("models", tmp_path) / "best"
    leafclick("update", old, written(later[100:1000], tmp_path / "first.csv"), "-o", old)
    assert load_model(old).as_of == later["time"][999]
    assert evaluated(old, later[1000:])["rows"] == len(later) - 1000


def test_update_writes_what_the_python_call_gives_and_refuses_a_repeat(model, later, caplog):
    expected, file = load_model(model).update(later[:900]), model.with_name("new.csv")
    leafclick("update", model, written(later[:600], file), "-o", model)
    before = contents(model)
    with pytest.raises(InputError, match="--skip-seen"):
        leafclick("update", model, written(later[400:900], file), "-o", model)
    assert contents(model) == before
    leafclick("update", model, file, "-o", model, "--skip-seen")
    assert "Left out 200 of 500 rows" in caplog.text
    leafclick("update", model, written(later[:0], file), "-o", model)  # an hour with no traffic
    np.testing.assert_array_equal(
        load_model(model).predict_proba(later[900:]), expected.predict_proba(later[900:])
    )


@pytest.mark.slow
def test_two_updates_at_once_take_turns(model, later):
    file = written(later[:500], model.with_name("new.csv"))
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(update, model, [file], model, False) for _ in range(2)]
    assert sorted(isinstance(run.exception(), InputError) for run in runs) == [False, True]


def test_a_model_that_is_replaced_while_it_loads_is_never_a_mixture(model, later, monkeypatch):
    newer, load = load_model(model).update(later), saved.load_featurizer

    def replace_after_loading(folder, mapped):
        monkeypatch.undo()
        featurizer = load(folder, mapped)
        newer.save(model)
        return featurizer

    monkeypatch.setattr(saved, "load_featurizer", replace_after_loading)
    assert load_model(model).as_of == newer.as_of


def test_predict_keeps_columns_as_they_were_written(model, later, tmp_path):
    rows = later[:3].assign(**{'odd, "name"': ["007", " a,b ", None]})
    keep = ["--keep", "request_id", "--keep", 'odd, "name"']
    leafclick("predict", model, written(rows, tmp_path / "in.csv"), "-o", tmp_path / "p.csv", *keep)
    found = pd.read_csv(tmp_path / "p.csv", dtype={keep[3]: str})
    pd.testing.assert_frame_equal(found.drop(columns="p_click"), rows[keep[1::2]])
    np.testing.assert_allclose(found["p_click"], load_model(model).predict_proba(rows)[:, 1])
    with pytest.raises(InputError, match="no column 'absent'"):
        leafclick("predict", model, tmp_path / "in.csv", "-o", tmp_path / "q.csv", "--keep=absent")
    assert not (tmp_path / "q.csv").exists()
