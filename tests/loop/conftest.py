import logging

import pandas as pd
import pytest

from leafclick.deployment.operations import deploy
from leafclick.stream.example import news_example


@pytest.fixture(scope="session")
def news():
    """A model with slates, positions and a lag of a minute; and the next day's log."""
    model, site = news_example(2, days=3, rows=9000, click_rate=0.2)
    return model, site.log_day(2)[0]


@pytest.fixture
def model(news):
    return news[0]


@pytest.fixture
def pages(news):
    """The context and the candidates of each page view, as JSON would carry them."""
    log = news[1].assign(time=news[1]["time"].map(pd.Timestamp.isoformat))
    return [
        (
            page[["time", "user_id", "device"]].to_dict("records")[0],
            page[["article_id", "topic"]].to_dict("records"),
        )
        for _, page in log.groupby("slate_id", sort=False)
    ]


@pytest.fixture
def live(model, tmp_path):
    deploy(model, tmp_path / "live")
    return tmp_path / "live"


@pytest.fixture(autouse=True)
def _messages(caplog):
    caplog.set_level(logging.INFO, "leafclick")
