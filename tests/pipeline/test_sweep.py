import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
from projects import edit, read, run
from sklearn.metrics import log_loss

from leafclick import config
from leafclick.commands import experiments
from leafclick.commands.sweep import sweep
from leafclick.evaluation.intervals import Interval
from leafclick.evaluation.pooling import pool_logs, pool_runs
from leafclick.report.sweep import page
from leafclick.report.sweep_results import Outcome, claim_table, weigh_claims
from leafclick.schema import InputError


def test_a_sweep_outlives_a_failure_pairs_its_runs_and_resumes(copy, monkeypatch, capfd):
    monkeypatch.chdir(copy)
    shutil.copy("conf/datasets/simulated.yaml", "conf/datasets/uncommitted.yaml")
    edit(copy / "params.yaml", {"dataset": "uncommitted"})
    arguments = ["evaluation.resamples=1,300"]
    with pytest.raises(InputError, match=r"1 of 2 jobs failed: evaluation\.resamples=1$"):
        sweep(arguments)
    assert (
        "failed" in capfd.readouterr().out and "failed" in (copy / "reports/sweep.html").read_text()
    )
    table, own = pd.read_csv("reports/sweep.csv"), pd.read_csv("reports/claims.csv")
    for name in ("evaluation.resamples=300", "pooled"):
        found = table[table["run"] == name].drop(columns="run").reset_index(drop=True)
        pd.testing.assert_frame_equal(found, own[found.columns])
    changed = run(copy, "git", "diff", "--name-only").stdout
    assert changed == "params.yaml\n"

    sweep(["evaluation.resamples=300,300"])
    assert "Running stage" not in capfd.readouterr().err
    pairs = pd.read_csv("reports/sweep_pairs.csv")
    assert set(pairs["model"]) == set(read(copy / "reports/metrics.json")["models"])
    assert (pairs[["gain", "low", "high"]] == 0).all(axis=None)

    [name] = run(copy, "dvc", "exp", "list", "--name-only").stdout.split()
    draws = experiments.read_outcome(name, [], {}).draws
    rows = pd.read_parquet("artifacts/predictions.parquet")
    expected = log_loss(rows["label"], rows["best"]) / log_loss(rows["label"], rows["lr"])
    assert draws["best"].estimate / draws["lr"].estimate == pytest.approx(expected)


def test_a_job_is_run_again_once_its_settings_or_its_raw_file_change(copy, monkeypatch):
    monkeypatch.chdir(copy)
    (raw := copy / "raw.csv").write_text("1")
    shutil.copy("conf/datasets/simulated.yaml", own := copy / "conf/datasets/own.yaml")
    edit(own, {"simulate": None, "files": [str(raw)]})
    names = []
    for change in (lambda: None, lambda: raw.write_text("12"), lambda: edit(own, {"lag": "1h"})):
        change()
        for _ in range(2):
            names += [
                experiments.experiment_name(["dataset=own"], experiments.project_digest(), "")
            ]
    assert names[::2] == names[1::2] and len(set(names)) == 3


def outcome(dataset, seed, estimate, rows=None):
    claim = {"section": "3.1", "says": "<b>", "sense": "gain", "threshold": 0.03, "paper": 0.03}
    claim |= {"estimate": estimate, "low": estimate - 0.01, "high": estimate + 0.01}
    claims = {"helps": claim | {"unit": "share", "verdict": "smaller"}}
    overrides = (f"dataset={dataset}", f"seed={seed}")
    return Outcome(overrides, "name", dataset, dataset == "b", rows or dataset, {}, {}, claims)


def test_runs_are_pooled_within_their_log_first():
    runs = [outcome("a", 0, 0.01), outcome("a", 1, 0.02), outcome("a_again", 0, 0.03, rows="a")]
    runs += [outcome("b", 0, 0.05), outcome("b", 1, 0.06, rows="simulated anew")]
    evidence = weigh_claims(runs)
    table = claim_table(runs, evidence)
    effects = [Interval(*row) for row in table[["estimate", "low", "high"]].to_numpy()]
    expected = pool_logs([pool_runs(effects[:3]), pool_runs(effects[3:5])]).interval
    assert table["run"].iloc[-1] == "pooled"
    np.testing.assert_allclose(effects[5], expected)
    text = page(runs, evidence, [])
    assert text.count("data:image/svg") == 1
    assert "Between the 2 logs" in text and "b (simulated)" in text and "<b>" not in text


def test_a_factor_is_pooled_as_its_logarithm_though_the_last_log_could_not_measure_it():
    runs = [outcome(log, 0, 0) for log in "abc"]
    for job, factor in zip(runs, (100, 10_000, None), strict=True):
        job.claims["helps"] |= dict.fromkeys(["estimate", "low", "high"], factor)
        job.claims["helps"] |= {"unit": "factor"}
    runs[-1].claims["helps"]["verdict"] = "not_applicable"
    [found] = weigh_claims(runs)
    assert found.unit == "factor"
    np.testing.assert_allclose(found.pooled.interval.estimate, 1000)


def test_jobs_are_every_combination_in_hydras_syntax():
    jobs = config.sweep_jobs(["a=[1,2],[3]", "b='x,y'", "+c=range(2)"])
    assert jobs == list(map(list, product(["a=[1,2]", "a=[3]"], ["b='x,y'"], ["+c=0", "+c=1"])))
