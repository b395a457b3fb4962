import shutil

import numpy as np
import pandas as pd
import pytest
from projects import configure, edit, read, run_study, run_until, use_log

from leafclick.report.figures import study_figure

pytestmark = pytest.mark.slow

NAMES = ["join_window", "outage"]
QUICK = {"normalizations": ["standard"], "trees.tuning": [], "linear.c": [0.0001, 0.001, 0.01]}
# Plain counters, always fresh. Ages and lifts would add the noise of the rows that history misses.
QUICK |= {"serving.refresh": "0s", "features.half_lives": [], "features.effects": False}
SHORTER = {"join_window": {"windows": ["10s", "10m", "1h"], "publications": 4}, "outage": {}}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Five days with about as many clicks a day as the default log has."""
    folder = configure(tmp_path_factory.mktemp("studies"), QUICK, rows=50_000, days=5)
    return run_until(folder, "refit")


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "project")


def study(folder, name):
    """The table, and what the report is given."""
    table, _ = run_study(folder, name, **SHORTER[name])
    return table, read(folder / f"artifacts/studies/{name}.json")


def values(table, series, metric):
    return table.query("series == @series and metric == @metric")["value"].to_numpy()


def assert_drawn(outcome):
    for figure in outcome["figures"]:
        assert "</svg>" in study_figure(pd.DataFrame(outcome["rows"]), figure, "simulated")


def on_own_log(folder, log, last="refit", **changes):
    configure(folder, QUICK)
    use_log(folder, log.drop(columns="click_delay"))
    edit(folder / "conf/datasets/simulated.yaml", changes)
    return run_until(folder, last)


def test_the_guard_keeps_calibration_through_a_two_hour_outage(folder):
    table, outcome = study(folder, "outage")
    assert np.abs(values(table, "guard on", "relative_calibration") - 1).max() < 0.1
    assert values(table, "guard off", "relative_calibration").min() < 0.75
    healthy, guarded, unguarded = values(table, "loop", "rows_rejected")
    assert healthy == unguarded == 0 < guarded
    assert "The outage is simulated" in outcome["notes"][0]
    assert_drawn(outcome)


def test_a_short_window_loses_clicks_and_a_long_one_holds_rows(folder):
    table, outcome = study(folder, "join_window")
    start = read(folder / "reports/split.json")["test_start"]
    delays = pd.read_parquet(folder / "artifacts/log/truth.parquet")["click_delay"][start:].dropna()
    in_time = [(delays <= seconds).mean() for seconds in (10, 600, 3600)]
    assert values(table, "joiner", "coverage") == pytest.approx(in_time, abs=0.01)
    assert (np.diff(values(table, "joiner", "rows_held")) > 0).all()
    raw, corrected = (
        values(table, series, "calibration")
        for series in ("not corrected", "corrected for coverage")
    )
    assert raw[0] < 0.75 * raw[-1]
    assert abs(corrected[0] - corrected[-1]) < abs(raw[0] - raw[-1]) / 2
    assert not any("simulated" in note for note in outcome["notes"])
    assert_drawn(outcome)


def test_threads_change_no_result(folder):
    results = []
    for cores in (1, 3):
        edit(folder / "params.yaml", {"compute.cores": cores})
        results.append(study(folder, "join_window")[1])
    assert results[0] == results[1]


def test_a_log_without_click_times_gets_simulated_delays_and_says_so(world, tmp_path):
    table, outcome = study(on_own_log(tmp_path, world[1]), "join_window")
    assert "the delays are simulated" in outcome["notes"][0]
    assert values(table, "joiner", "coverage")[0] == pytest.approx(0.33, abs=0.08)


@pytest.mark.parametrize("lack", ["no timestamps", "an hour or less"])
def test_a_log_that_cannot_be_played_is_not_applicable(world, tmp_path, lack):
    log = world[1][:2000].assign(time=world[1]["time"][0])
    on_own_log(tmp_path, log, "features", **({"time": None} if lack == "no timestamps" else {}))
    for name in NAMES:
        [note] = study(tmp_path, name)[0]["note"]
        assert lack in note


def test_too_few_clicks_or_hours_are_not_applicable(folder):
    for name, span, lack in [
        ("join_window", "2h", "clicks, and the loop needs 100"),
        ("outage", "8h", "too short for an outage of 2h"),
    ]:
        [note] = run_study(folder, name, span=span)[0]["note"]
        assert lack in note
