import pandas as pd
import pytest
from projects import configure, edit, run_until, use_log

from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulator import Simulation, simulate_days, write_preset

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


@pytest.fixture(scope="session")
def news(tmp_path_factory):
    """A project on the news preset that knows eleven days and their articles; then the later rows,
    and every article."""
    quick = {"dataset": "simulated_news", "best.recipes": ["stacked_on_lr"], "trees.max_trees": 10}
    quick |= {"normalizations": ["standard"], "trees.tuning": [], "linear.c": [0.03]}
    project = configure(tmp_path_factory.mktemp("news"), quick)
    write_preset(raw := project / "raw", "simulated_news", rows=8000, seed=0)
    log, articles = (pd.read_parquet(raw / f"{name}.parquet") for name in ("log", "articles"))
    end = log["time"].min().floor("D") + pd.Timedelta(days=11)
    log[log["time"] < end].to_parquet(raw / "log.parquet")
    articles[articles["published"] < end].to_parquet(raw / "articles.parquet")
    files = {"simulate": None, "folder": str(raw), "files": ["log.parquet"]}
    edit(project / "conf/datasets/simulated_news.yaml", files)
    return run_until(project, "package"), log[log["time"] >= end], articles
