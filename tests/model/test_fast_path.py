"""Small requests take a shortcut, and must get exactly what the general path gives."""

import json
import pickle
import re
import sys
from importlib import metadata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from projects import ROOT, run
from scipy.special import logit

from leafclick import load_model
from leafclick.features.fast_path import FastPath
from leafclick.features.scaling import fit_scaler
from leafclick.model.inputs import feature_blocks
from leafclick.model.terms import LOG, LOGIT, Terms, _curve
from leafclick.training.data import TrainingData


@pytest.mark.parametrize("old", [False, True])
def test_dicts_small_frames_and_tables_get_the_same_scores(deployed, old):
    release = ROOT / "tests/release/format_1"
    model = load_model(release / "model" if old else deployed[0] / "artifacts/model")
    rows = pd.read_csv(release / "rows.csv") if old else deployed[2][:200]
    expected, dicts = model.predict_proba(pa.table(rows)), rows.to_dict("records")
    assert FastPath(model.dataset, model.side_tables, 1.0).keyed(dicts, 0)
    for form in (rows, dicts, rows.astype(str).to_dict("records")):
        np.testing.assert_array_equal(model.predict_proba(form), expected)
    copy = pickle.loads(pickle.dumps(model))  # as joblib and Spark send it to their workers
    np.testing.assert_array_equal([copy.predict_proba([row])[0] for row in dicts], expected)


@pytest.mark.parametrize("variant", ["none", "minmax", "standard", "bins"])
def test_scoring_sums_the_inputs_that_training_fits(deployed, variant):
    data, rng = TrainingData.load(deployed[0] / "artifacts/features"), np.random.default_rng(0)
    scaler, x = fit_scaler(data.train.matrix, data.features, variant, clip=True), data.rows.matrix
    blocks = feature_blocks(x, data.features, scaler)
    weights = {group: rng.normal(size=block.size) for group, block in blocks.items()}
    expected = sum(block.times(weights[group]) for group, block in blocks.items())
    np.testing.assert_allclose(
        Terms.of(data.features, scaler, weights).sums(x), expected, 1e-9, 1e-6
    )


def test_the_scoring_kernels_curves_equal_numpys():
    sizes = np.r_[0, np.geomspace(1e-30, 1e38, 2000), np.inf, np.nan]
    counts, rates = np.r_[sizes, -sizes], np.r_[np.linspace(0, 1, 2000), np.nan]
    expected = np.sign(counts) * np.log1p(abs(counts)), logit(rates.clip(1e-6, 1 - 1e-6))
    _curve(counts, LOG)
    _curve(rates, LOGIT)
    np.testing.assert_allclose(counts, expected[0], rtol=1e-14)
    np.testing.assert_allclose(rates, expected[1], rtol=1e-14, atol=1e-15)


SERVE = """
import gc, json, sys

class Uninstalled:
    def find_spec(name, *_):
        if name in json.loads(sys.argv[1]):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Uninstalled)
import pyarrow
from leafclick import load_model

assert gc.isenabled() and not gc.get_freeze_count()
model, rows = load_model(sys.argv[2]), json.load(open("rows.json"))
model.update(rows[:50]).save("updated")
forms = rows[50:], pyarrow.Table.from_pylist(rows[50:])
print([load_model("updated").predict_proba(form).tolist() for form in forms])
"""


@pytest.mark.parametrize("log", ["ads", "news"])
def test_the_manuals_small_install_is_enough_to_score_update_and_save(log, request, tmp_path):
    manual = (ROOT / "docs/serving.md").read_text()
    needed = {"leafclick", *re.search(r"pip install (numba.*)", manual)[1].split()}
    for name in sorted(needed - {"leafclick"}):
        requirements = map(Requirement, metadata.requires(name) or [])
        needed |= {canonicalize_name(r.name) for r in requirements if not r.marker}
    absent = [
        module
        for module, (package, *_) in metadata.packages_distributions().items()
        if canonicalize_name(package) not in needed and module not in sys.stdlib_module_names
    ]
    assert {"dvc", "mlflow", "hydra", "matplotlib", "sklearn", "scipy", "pandas"} <= set(absent)
    if log == "ads":
        project, _, later = request.getfixturevalue("deployed")
    else:
        project, later, articles = request.getfixturevalue("news")
        later = later.merge(articles)
    model, rows = project / "artifacts/model", later[:60]
    rows.to_json(tmp_path / "rows.json", orient="records", date_format="iso", date_unit="us")
    printed = run(tmp_path, sys.executable, "-c", SERVE, json.dumps(absent), model).stdout
    expected = load_model(model).update(rows[:50]).predict_proba(rows[50:])
    np.testing.assert_allclose(json.loads(printed), [expected] * 2, rtol=1e-9)
