import pandas as pd
import pytest
import yaml
from projects import PLAIN_NEWS, configure, edit, run_until, use_log

from leafclick import load_model
from leafclick.logs.simulators import news

QUICK = {"normalizations": ["standard"], "trees.tuning": [], "linear.c": [0.03]}
QUICK |= {"best.recipes": ["lr"], "trees.max_trees": 5}
DAY = pd.Timedelta(days=1)


class Site:
    """Eight simulated days of a news site, whose rows share times in slates."""

    def __init__(self, folders):
        settings = yaml.safe_load(PLAIN_NEWS.read_text())["simulate"] | {"rows": 24_000, "days": 8}
        days = [rows for rows, _ in news.simulate_days(news.NewsSimulation(**settings), 0)]
        self.log = pd.concat(days, ignore_index=True)
        self.start = self.log["time"].min().floor("D") + 5 * DAY  # of the rows after training
        self.later = self.log[self.log["time"] >= self.start]
        self._folders = folders

    def train(self, log, params=None, **declared):
        """The folder of a model that the pipeline ships from these rows."""
        folder = configure(self._folders.mktemp("site"), QUICK | (params or {}))
        dataset = folder / "conf/datasets/simulated.yaml"
        dataset.write_text(PLAIN_NEWS.read_text())
        use_log(folder, log)
        edit(dataset, declared)
        return run_until(folder, "package") / "artifacts/model"

    def hours(self, start, stop):
        """The rows of these hours after training. The first hour is 0."""
        hour = (self.log["time"] - self.start) / pd.Timedelta(hours=1)
        return self.log[(hour >= start) & (hour < stop)]

    def scores(self, model):
        """Of rows with every user, session and article, at a time just after the model's last."""
        model = model if hasattr(model, "as_of") else load_model(model)
        return model.predict_proba(self.log.assign(time=model.as_of + pd.Timedelta("10m")))[:, 1]


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    return Site(tmp_path_factory)


@pytest.fixture(scope="session")
def saved(site):
    return site.train(site.hours(-999, 0))


@pytest.fixture(scope="session")
def saved_with_ids(site):
    return site.train(site.hours(-999, 0), row_id=["slate_id", "article_id"])


@pytest.fixture
def model(saved):
    return load_model(saved)


@pytest.fixture
def write(tmp_path):
    """Write rows as a new CSV file."""

    def write(rows, name=None):
        path = tmp_path / (name or f"rows-{len(list(tmp_path.iterdir()))}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        rows.to_csv(path, index=False)
        return path

    return write
