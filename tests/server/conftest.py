import json

import pandas as pd
import pytest
from projects import configure, edit, run_until
from servers import serving

from leafclick import load_model
from leafclick.logs.simulator import write_preset

QUICK = {"dataset": "simulated_news", "best.recipes": ["stacked_on_lr"], "trees.max_trees": 10}
QUICK |= {"normalizations": ["standard"], "trees.tuning": [], "linear.c": [0.03]}


class News:
    """A model of a simulated news site, with slates and a side table."""

    def __init__(self, project):
        self.folder = project / "artifacts/model"
        self.model = load_model(self.folder)
        self.time = (self.model.as_of + pd.Timedelta("5m")).isoformat()
        log = pd.read_parquet(project / "raw/log.parquet")
        self._last = log[log["slate_id"].isin(log["slate_id"].unique()[-10:])]

    def hour(self, number):
        """Labelled rows of that hour after the model's log."""
        time = self.model.as_of + pd.Timedelta(hours=number)
        return self._last.assign(time=time, slate_id=self._last["slate_id"] + f"-{number}")

    def rows(self, count):
        """As JSON has them."""
        rows = self._last.drop(columns="click").assign(time=self.time)
        rows = json.loads(rows.to_json(orient="records"))
        return [rows[k % len(rows)] for k in range(count)]

    def to_rank(self, count):
        own = ("article_id", "slate_id", "position")
        context = {name: value for name, value in self.rows(1)[0].items() if name not in own}
        candidates = [{"article_id": row["article_id"]} for row in self.rows(count)]
        return {"context": context, "candidates": candidates, "top": 4}


@pytest.fixture(scope="session")
def news(tmp_path_factory):
    project = configure(tmp_path_factory.mktemp("news"), QUICK)
    write_preset(project / "raw", "simulated_news", rows=6000, seed=0)
    files = {"simulate": None, "folder": str(project / "raw"), "files": ["log.parquet"]}
    edit(project / "conf/datasets/simulated_news.yaml", files)
    return News(run_until(project, "package"))


@pytest.fixture(scope="session")
def server(news):
    with serving(news.folder) as running:
        yield running
