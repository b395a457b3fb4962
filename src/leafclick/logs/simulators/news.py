"""A simulated news site, which shows slates of articles that are popular for a few hours.

The log-odds of a click are a sum of effects, and zero turns an effect off. Given those, the
clicks within a slate are independent.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy.special import expit

from leafclick.logs.simulators.draws import DAY_MS, START, Share, intercept_for, pick, times_of_day
from leafclick.schema import Array, Frozen

TOPICS, ARTICLES_A_DAY = 12, 250
SMALLEST_SLATE, LARGEST_SLATE = 5, 100
DEVICES = np.array(["phone", "desktop"])
HOUR_MS = DAY_MS // 24
_DAYS_LISTED = 3  # after which an article is never shown


class NewsSimulation(Frozen, frozen=True):
    kind: Literal["news"]
    rows: PositiveInt
    days: PositiveInt
    click_rate: Annotated[float, Field(gt=0, lt=1)]
    heavy_tails: NonNegativeFloat
    daily_cycle: Share
    turnover: NonNegativeFloat
    curation: Share
    user_effect: NonNegativeFloat
    taste_effect: NonNegativeFloat
    article_effect: NonNegativeFloat
    age_effect: NonNegativeFloat
    position_effect: NonNegativeFloat
    size_effect: NonNegativeFloat
    fatigue: NonNegativeFloat


class NewsSite:
    """The readers and articles behind a log, and what each of them does to a click."""

    def __init__(self, settings: NewsSimulation, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        users = max(settings.rows // 200, 20)
        self.traffic = rng.lognormal(0, settings.heavy_tails, users)
        self.device = (rng.random(users) < 0.35).astype(int)
        self.eagerness = rng.normal(0, settings.user_effect, users)
        self.taste = rng.normal(0, settings.taste_effect, (users, TOPICS))
        articles = ARTICLES_A_DAY * (_DAYS_LISTED + settings.days)
        self.published = np.sort(rng.uniform(-_DAYS_LISTED, settings.days, articles)) * DAY_MS
        self.topic = rng.integers(0, TOPICS, articles)
        quality, hunch = rng.normal(size=(2, articles))
        self.appeal = settings.article_effect * quality
        judgement = settings.curation * quality + np.sqrt(1 - settings.curation**2) * hunch
        self.prominence = settings.heavy_tails * judgement
        self.seen = np.zeros((users, articles), np.uint16)
        self.views = self.sessions = 0

    def page_views(self, day: int, rows: int) -> pd.DataFrame:
        """Sessions of a few views about two minutes apart, whose slates hold about `rows` items."""
        rng = self.rng
        extra = rng.lognormal(1.5, 1.1, rows // SMALLEST_SLATE + 1).astype(int)
        sizes = np.minimum(SMALLEST_SLATE + extra, LARGEST_SLATE)
        sizes = sizes[: np.searchsorted(np.cumsum(sizes), rows) + 1]
        session = np.cumsum(np.r_[False, rng.random(len(sizes) - 1) < 0.4])
        count = session[-1] + 1
        elapsed = pd.Series(rng.exponential(120_000, len(sizes))).groupby(session).cumsum()
        ms = times_of_day(count, self.settings.daily_cycle, rng)[session] + elapsed
        views = {
            "ms": day * DAY_MS + ms.astype(np.int64) % DAY_MS,
            "user": pick(self.traffic, rng.random(count))[session],
            "session": self.sessions + session,
            "size": sizes,
        }
        ordered = pd.DataFrame(views).sort_values("ms", kind="stable", ignore_index=True)
        ordered["view"] = self.views + ordered.index
        self.views, self.sessions = self.views + len(sizes), self.sessions + count
        return ordered

    def serve(self, views: pd.DataFrame) -> pd.DataFrame:
        """One row for each article shown. Everyone's slates are drawn from the same front page."""
        slates = [
            self._slate(ms, size) for ms, size in zip(views["ms"], views["size"], strict=True)
        ]
        shown = views.loc[views.index.repeat(views["size"])].reset_index(drop=True)
        position = shown.groupby("view").cumcount() + 1
        return shown.assign(article=np.concatenate(slates), position=position)

    def _slate(self, ms: int, size: int) -> Array:
        """Articles drawn without replacement, the prominent and recent ones likely first."""
        listed = np.arange(*np.searchsorted(self.published, [ms - _DAYS_LISTED * DAY_MS, ms]))
        hours = (ms - self.published[listed]) / HOUR_MS
        score = self.prominence[listed] - self.settings.turnover * hours
        return listed[np.argsort(-score - self.rng.gumbel(size=len(listed)))[:size]]

    def log_odds(self, shown: pd.DataFrame) -> Array:
        settings = self.settings
        user, article = shown["user"].to_numpy(), shown["article"].to_numpy()
        seen = self.seen[user, article] + shown.groupby(["user", "article"]).cumcount().to_numpy()
        np.add.at(self.seen, (user, article), 1)
        hours = (shown["ms"].to_numpy() - self.published[article]) / HOUR_MS
        return (
            self.eagerness[user]
            + self.taste[user, self.topic[article]]
            + self.appeal[article]
            - settings.age_effect * np.log1p(hours)
            - settings.position_effect * np.log(shown["position"].to_numpy())
            - settings.size_effect * np.log(shown["size"].to_numpy())
            - settings.fatigue * np.log1p(seen)
        )

    def columns(self, shown: pd.DataFrame) -> dict[str, object]:
        """What the site would log about each article shown."""
        return {
            "time": START + pd.to_timedelta(shown["ms"], unit="ms"),
            "user_id": shown["user"],
            "session_id": shown["session"],
            "device": DEVICES[self.device[shown["user"]]],
            "article_id": shown["article"],
            "topic": self.topic[shown["article"]],
            "position": shown["position"],
        }


def simulate_days(
    settings: NewsSimulation, seed: int
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield each day's log and, row for row, its true `p_click`."""
    rng = np.random.default_rng(seed)
    site, intercept = NewsSite(settings, rng), None
    for day in range(settings.days):
        shown = site.serve(site.page_views(day, settings.rows // settings.days))
        log_odds = site.log_odds(shown)
        if intercept is None:
            intercept = intercept_for(log_odds, settings.click_rate)
        p = expit(log_odds + intercept)
        ids = {"slate_id": "r" + shown["view"].astype(str)}
        rows = {**ids, **site.columns(shown), "click": (rng.random(len(p)) < p).astype(np.int8)}
        yield pd.DataFrame(rows), pd.DataFrame({**ids, "p_click": p})
