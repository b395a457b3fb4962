import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from projects import ROOT, run

pytestmark = pytest.mark.slow

RELEASE = ROOT / "tests/release/format_1"


def test_a_model_scores_where_nothing_can_be_cached(tmp_path):
    """Permissions do not stop root, so files stand where the cache folders would be made."""
    package = tmp_path / "leafclick"
    shutil.copytree(ROOT / "src/leafclick", package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    program = f"""if True:
        import leafclick, pandas
        rows = pandas.read_csv({str(RELEASE / "rows.csv")!r})
        print(leafclick.load_model({str(RELEASE / "model")!r}).predict_proba(rows)[0, 1])
        print(leafclick.__file__)"""
    places = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
    p, imported = run(tmp_path, sys.executable, "-c", program, env=places).stdout.splitlines()
    assert Path(imported).parent == package
    assert float(p) == pytest.approx(pd.read_csv(RELEASE / "rows.csv")["p_click"][0], rel=1e-9)
