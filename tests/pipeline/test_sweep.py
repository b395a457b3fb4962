import shutil
from dataclasses import replace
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
from leafclick.report.sweep_conditions import conditions_table, pool_situations
from leafclick.report.sweep_figures import overview_figure
from leafclick.report.sweep_results import Outcome, claim_table, weigh_claims
from leafclick.schema import InputError
from leafclick.studies.claims import Claim


def test_a_sweep_outlives_a_failure_pairs_its_runs_and_resumes(copy, monkeypatch, capfd):
    monkeypatch.chdir(copy)
    shutil.copy("conf/datasets/simulated.yaml", "conf/datasets/uncommitted.yaml")
    studies = ["structure", "conditions"]
    edit(copy / "params.yaml", {"dataset": "uncommitted", "study.names": studies})
    arguments = ["evaluation.resamples=1,300"]
    with pytest.raises(InputError, match=r"1 of 2 jobs failed: evaluation\.resamples=1$"):
        sweep(arguments)
    assert (
        "failed" in capfd.readouterr().out and "failed" in (copy / "reports/sweep.html").read_text()
    )
    table, own = pd.read_csv("reports/sweep.csv"), pd.read_csv("reports/claims.csv")
    for name in ("evaluation.resamples=300", "pooled"):
        found = table[table["run"] == name].drop(columns="run").reset_index(drop=True)
        found = found.drop(columns="by_log")
        pd.testing.assert_frame_equal(found, own[found.columns])
    pooled = pd.read_csv("reports/sweep_conditions.csv").query("log == 'pooled'")
    assert set(pooled["series"]) == {"rows", "age", "trees", "online"}
    assert "uncommitted (simulated)" in (copy / "reports/sweep_conditions.svg").read_text()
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


def test_the_page_gives_every_run_and_says_where_they_conflict():
    runs = [outcome("a", 0, 0.03), outcome("a", 1, -0.02), outcome("c", 0, 0.04)]
    text = page(runs, weigh_claims(runs), [])
    assert "Runs conflict on 1 of the 1 claims" in text
    assert "and fails with <code>dataset=a seed=1</code>." in text
    assert "-2.00% (-3.00% to -1.00%)" in text and "4.00% (3.00% to 5.00%)" in text
    assert "Holds on 1 of 2 logs, is undecided on 1." in text
    undecided = [runs[0], outcome("a", 1, 0.008)]
    assert "Runs conflict" not in page(undecided, weigh_claims(undecided), [])


@pytest.mark.parametrize(("margin", "is_ours"), [("ours", True), ("paper", False)])
def test_our_own_margin_is_marked_on_the_page_the_figure_and_the_table(margin, is_ours):
    runs = [outcome("a", 0, 0.03)]
    runs[0].claims["helps"]["margin"] = margin
    evidence = weigh_claims(runs)
    assert ("Our own margin" in page(runs, evidence, [])) == is_ours
    assert ("our own margin" in overview_figure(evidence)) == is_ours
    assert set(claim_table(runs, evidence)["margin"]) == {margin}


def test_a_pooled_gap_has_no_negative_bound():
    runs = [outcome("a", 0, 0.011), outcome("c", 0, 0.05)]
    assert weigh_claims(runs)[0].pooled.interval.low < 0
    for job in runs:
        job.claims["helps"]["limits"] = Claim(gap_of=1, against=2, at_most=0.02).wording["limits"]
    assert weigh_claims(runs)[0].pooled.interval.low == 0


def with_conditions(job, gains):
    rows = [
        {"series": series, "variant": "1", "note": f"<{series}>", "metric": metric}
        | {"value": gain, "low": gain - 0.01, "high": gain + 0.01}
        for series, gain in gains.items()
        for metric in ("gain", "gain_over_retuned", "gain_over_tuned")
    ]
    return replace(job, conditions=rows)


def test_each_situation_is_pooled_over_the_logs_that_could_measure_it():
    runs = [
        with_conditions(outcome("a", 0, 0), {"rows": 0.02}),
        with_conditions(outcome("a", 1, 0), {"rows": 0.024}),
        with_conditions(outcome("c", 0, 0), {"rows": 0.03, "age": 0.0}),
        outcome("too thin", 0, 0),
    ]
    table = conditions_table(pool_situations(runs)).query("metric == 'gain'")
    found = table.set_index(["series", "log"])[["estimate", "low", "high"]]
    a, again, c = (Interval(gain, gain - 0.01, gain + 0.01) for gain in (0.02, 0.024, 0.03))
    expected = pool_logs([pool_runs([a, again]), c]).interval
    np.testing.assert_allclose(found.loc["rows", "pooled"], expected)
    assert list(found.loc["age"].index) == ["c", "pooled"]
    assert "even retuned, with: &lt;rows&gt; (2 of 2 logs)." in page(runs, [], [])


def test_jobs_are_every_combination_in_hydras_syntax():
    jobs = config.sweep_jobs(["a=[1,2],[3]", "b='x,y'", "+c=range(2)"])
    assert jobs == list(map(list, product(["a=[1,2]", "a=[3]"], ["b='x,y'"], ["+c=0", "+c=1"])))
