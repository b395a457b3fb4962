"""Small requests take a shortcut, and must get exactly what the general path gives."""

import json
import pickle
import re
import sys
from dataclasses import asdict
from datetime import UTC, datetime
from decimal import Decimal
from importlib import metadata
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from projects import ROOT, run
from scipy.special import logit

from leafclick import load_model
from leafclick.features.fast_path import FastPath
from leafclick.features.keyed import KeyedRows
from leafclick.features.scaling import fit_scaler
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.rows import typed_frame
from leafclick.model.inputs import feature_blocks
from leafclick.model.terms import LOG, LOGIT, Terms, _curve
from leafclick.training.data import TrainingData

SIDE = pa.table({"@key": ["1", "7", "a"], "age": [30.0, None, 4.5], "town": ["x", "é", None]})
COLUMNS = {"user": "categorical", "ad": "categorical", "seen": "categorical", "bid": "numeric"}
COMMON = {
    "files": ["log.csv"],
    "label": "click",
    "columns": COLUMNS | {"age": "count", "town": "categorical"},
    "side_tables": [{"file": "users.csv", "key": "user"}],
    "entities": [["user"], ["user", "ad"]],
    "flags": ["seen"],
    "missing": ["NULL", "-1"],
}
DATASETS = [
    Dataset(
        **COMMON, time={"column": "time", "zone": "Europe/Berlin"}, slate="page", position="at"
    ),
    Dataset(**COMMON, time={"column": "time", "format": "milliseconds"}, read={"decimal": ","}),
    Dataset(**COMMON, time={"column": "time"}, slate="page", shown="ad", read={"version": 1}),
]
PLAIN = {"user": "a", "ad": 3, "seen": True, "bid": 1.5, "page": "p", "time": "2026-03-01T10:00Z"}
SPELLINGS = ["", "NULL", "NA", "-1", "-1.0", "7", "7.0", "7,0", "007", "1.10", "1.5", "1e2", "0E-9"]
SPELLINGS += ["true", "True", "T", "no", " a", "a b", "a\u00a0b", "a\u200b", "é", "e\u0301", "[1]"]
VALUES = st.one_of(
    st.sampled_from([*SPELLINGS, None, np.nan, np.inf, True, False, -1, 7, 7.0, 1e300, 2**70]),
    st.sampled_from([np.int64(7), np.float32(7), np.float64(0.1), Decimal("7.10"), pd.NA, [1]]),
    st.integers(-2, 9),
    st.floats(),
    st.text(max_size=4),
)
MOMENTS = st.datetimes(datetime(2026, 3, 29), datetime(2026, 3, 29, 5)) | st.datetimes(
    datetime(2026, 10, 25),
    datetime(2026, 10, 25, 5),
    timezones=st.sampled_from([None, UTC, ZoneInfo("Asia/Kolkata")]),
)
TIMES = st.one_of(
    MOMENTS,
    MOMENTS.map(str),
    MOMENTS.map(lambda time: pd.Timestamp(time) + pd.Timedelta(999, "ns")),
    st.sampled_from([1772359200, 1772359200123, 1772359200.25, "1772359200123", None, pd.NaT]),
    st.sampled_from(["2026-02-31 10:00", "2026-03-01", "2026-03-01 24:00", 20260301]),
)


def assert_same_rows(rows, dataset):
    if fast := FastPath(dataset, [SIDE], 1.0).keyed(rows, 0):
        general = KeyedRows.of(typed_frame(rows, dataset, [SIDE]), dataset.meaning, 1.0)
        for name, values in asdict(general).items():
            if name != "slates":  # a row shown alone has no key in the shortcut
                np.testing.assert_array_equal(getattr(fast, name), values, name)
    return fast


@settings(max_examples=400)
@given(st.sampled_from(DATASETS), st.data())
def test_the_shortcut_types_a_value_as_the_general_path_does_or_declines(dataset, data):
    key = data.draw(st.sampled_from([*PLAIN, "time", "at", "town"]))
    values = data.draw(st.lists(TIMES if key == "time" else VALUES, min_size=1, max_size=2))
    assert_same_rows([PLAIN | {key: value} for value in values], dataset)


@pytest.mark.parametrize("dataset", DATASETS)
def test_everyday_values_take_the_shortcut(dataset):
    rows = [PLAIN | {"user": user, "ad": "größe 2"} for user in ("a", 7, None, "1026454.427")]
    rows[1]["time"] = "2026-03-01 09:59:58.5"
    assert assert_same_rows(rows, dataset) and assert_same_rows(pd.DataFrame(rows), dataset)
    assert assert_same_rows([{key.upper(): value for key, value in PLAIN.items()}], dataset)
    assert not assert_same_rows([PLAIN, PLAIN | {"town": "y"}], dataset)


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


def test_the_manuals_small_install_is_enough_to_score_update_and_save(deployed, tmp_path):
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
    model, rows = deployed[0] / "artifacts/model", deployed[2][:60]
    rows.to_json(tmp_path / "rows.json", orient="records", date_format="iso", date_unit="us")
    printed = run(tmp_path, sys.executable, "-c", SERVE, json.dumps(absent), model).stdout
    expected = load_model(model).update(rows[:50]).predict_proba(rows[50:])
    np.testing.assert_allclose(json.loads(printed), [expected] * 2, rtol=1e-9)
