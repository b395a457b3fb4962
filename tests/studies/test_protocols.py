import re

import numpy as np
import pandas as pd
import pytest
import yaml
from projects import ROOT, configure, contents, edit, read, repro, run_stages, run_study, run_until

from leafclick.studies.protocols.normalization import cancer_problem, descend

NAMES = yaml.safe_load((ROOT / "params.yaml").read_text())["study"]["names"]
SHORTER = {
    "normalization": {"steps": 20, "cancer_splits": 2},
    "outage": {"aftermath": "24h", "publish_every": "1h"},  # for enough clicks on a small log
    "tree_count": {
        "counts": [1, 10, 30],
        "claims.trees_saturate.cost_of": 10,
        "claims.trees_saturate.against": 30,
    },
}


def run_all(folder):
    edit(folder / "params.yaml", {"study.names": NAMES})
    tables = {name: run_study(folder, name, **SHORTER.get(name, {}))[0] for name in NAMES}
    run_stages(folder, "report")
    return tables, pd.read_csv(folder / "reports/claims.csv").set_index("claim")


def test_every_claim_gets_a_verdict_and_every_study_a_figure(copy):
    tables, claims = run_all(copy)
    assert len(claims) == 14
    assert "new users or items hold only" in claims.loc["context_helps_cold_start", "note"]
    claims = claims.drop("context_helps_cold_start")
    assert (claims["verdict"] != "not_applicable").all()
    assert ((claims["low"] <= claims["estimate"]) & (claims["estimate"] <= claims["high"])).all()
    page = (copy / "reports/index.html").read_text()
    assert "simulated" in page and not re.search(r'(src|href)="(?!data:)', page)
    assert all((copy / f"reports/figures/{name}_1.svg").exists() for name in NAMES)

    gain = read(copy / "reports/metrics.json")["differences"]["hybrid_vs_trees"]["gain"]
    assert claims.loc["hybrid_beats_trees", "estimate"] == pytest.approx(gain, abs=1e-7)
    sampled = tables["negative_sampling"].query("variant == 0.1").set_index("metric")["value"]
    assert sampled["calibration_uncorrected"] > 3 and 0.8 < sampled["calibration"] < 1.25


def test_a_log_too_thin_for_verdicts_still_gets_its_report(tmp_path):
    folder = configure(tmp_path, rows=2500, days=1, click_rate=0.02)
    edit(folder / "conf/datasets/simulated.yaml", {"entities": []})
    tables, claims = run_all(run_until(folder, "evaluate"))
    assert len(claims) == 14 and set(claims["verdict"]) == {"not_applicable"}
    assert "too few to vary" in tables["freshness"]["note"][0]
    assert "no entities" in tables["feature_groups"]["note"][0]
    assert "0 clicks" in tables["uniform_sampling"].query("variant == 0.001")["note"].iloc[0]
    assert "The data is thin" in (folder / "reports/index.html").read_text()


def test_the_manuals_new_ablation_needs_one_file_and_one_line(copy):
    [example] = re.findall(
        r"```yaml\n(# conf/studies/leaves.yaml.*?)```", (ROOT / "docs/studies.md").read_text(), re.S
    )
    (copy / "conf/studies/leaves.yaml").write_text(example)
    edit(copy / "params.yaml", {"study.names": ["structure", "leaves"]})
    assert repro(copy) == {"study@leaves", "report"}
    table = pd.read_csv(copy / "reports/studies/leaves.csv").query("metric == 'ne'")
    assert table["variant"].tolist() == [4, 12, 48] and table["value"].is_unique
    assert yaml.safe_load(example)["question"] in (copy / "reports/index.html").read_text()


def test_clicks_that_the_row_budget_leaves_out_support_no_verdict(copy):
    edit(copy / "params.yaml", {"study.max_rows": 1500, "study.names": ["uniform_sampling"]})
    run_study(copy, "uniform_sampling")
    run_stages(copy, "report")
    [note] = pd.read_csv(copy / "reports/claims.csv").query("verdict == 'not_applicable'")["note"]
    assert "a verdict needs 100" in note


def test_an_ablation_can_vary_the_penalty(copy):
    (copy / "conf/studies/c.yaml").write_text("question: Which?\nvary: {linear.c: [0.0001, 1]}")
    edit(copy / "params.yaml", {"study.names": ["c"]})
    ne = run_study(copy, "c")[0].query("metric == 'ne'")["value"]
    assert len(ne) == 2 and ne.is_unique


def test_a_row_budget_is_stated_and_threads_change_nothing(copy):
    results = []
    for cores in (1, 4):
        edit(copy / "params.yaml", {"study.max_rows": 9000, "compute.cores": cores})
        run_study(copy, "uniform_sampling")
        results.append(contents(copy / "artifacts/studies"))
    assert results[0] == results[1]
    assert b"9,000 of the log's 20,000 rows" in results[0]["uniform_sampling.json"]


@pytest.mark.parametrize(
    ("variant", "rate", "loss", "accuracy"),
    [
        ("none", 1e-5, 0.224, 0.911),
        ("minmax", 1e-4, 0.687, 0.655),
        ("minmax", 0.1, 0.166, 0.950),
        ("standard", 1e-4, 0.457, 0.936),
        ("standard", 0.1, 0.052, 0.977),
    ],
)
def test_gradient_descent_on_the_cancer_data_gives_the_known_values(variant, rate, loss, accuracy):
    rng = np.random.default_rng(0)
    runs = [descend(cancer_problem(rng), variant, [rate], 2000, rng) for _ in range(20)]
    assert np.mean([run.losses[-1] for run in runs]) == pytest.approx(loss, abs=0.008)
    assert np.mean([run.accuracy for run in runs]) == pytest.approx(accuracy, abs=0.03)
