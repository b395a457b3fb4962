import pandas as pd
import pytest
from projects import configure, run_until, use_log

from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulator import Simulation, simulate_days

QUICK = {"normalizations": ["standard"], "trees.tuning": [], "linear.c": [0.001, 0.03]}


@pytest.fixture(scope="session")
def deployed(tmp_path_factory):
    """A finished project on eleven simulated days, its log, and the three days that follow."""
    folder = configure(tmp_path_factory.mktemp("deployed"), QUICK | {"sampling.negative_rate": 0.5})
    simulation = Simulation(
        **load_preset("simulated").simulate | {"rows": 14_000, "click_rate": 0.2}
    )
    days = [rows for rows, _ in simulate_days(simulation, 0)]
    log, later = (pd.concat(part, ignore_index=True) for part in (days[:11], days[11:]))
    use_log(folder, log)
    return run_until(folder, "evaluate"), log, later
