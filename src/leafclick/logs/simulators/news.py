"""A simulated news site, which shows slates of articles that are popular for a few hours.

The log-odds of a click are a sum of effects, and zero turns an effect off. Given those, the
clicks within a slate are independent.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from scipy.special import expit

from leafclick.logs.simulators.articles import TAGS, TOPICS, choose_tags, write_titles
from leafclick.logs.simulators.draws import DAY_MS, START, Share, intercept_for, pick, times_of_day
from leafclick.schema import Array, Frozen

ARTICLES_A_DAY = 250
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
    # These are off unless stated, so that the dataset file of an earlier release gives its log.
    word_effect: NonNegativeFloat = 0
    tag_effect: NonNegativeFloat = 0
    read_effect: NonNegativeFloat = 0
    reading_list: NonNegativeInt = 0
    item_table: bool = False


class Visit(NamedTuple):
    """One page view."""

    ms: int  # since the first day began
    user: int
    session: int
    size: int  # how many articles the site's own page has
    view: int  # its number among all visits


class NewsSite:
    """The readers and articles behind a log, and what each of them does to a click.

    `log_day` shows each visitor the site's own front page. A ranker can take its place:

    >>> from leafclick.logs.datasets.dataset import load_preset
    >>> settings = NewsSimulation(**load_preset("simulated_news").simulate | {"rows": 2000})
    >>> site = NewsSite(settings, seed=0)
    >>> for visit in site.visits(day=0):
    ...     newest = site.candidates(visit)[-4:]
    ...     expected_clicks = site.click_probabilities(visit, newest).sum()
    ...     clicks = site.show(visit, newest)
    >>> list(site.context(visit))
    ['time', 'user_id', 'session_id', 'device', 'read_before']
    >>> list(site.articles)
    ['article_id', 'topic', 'tags', 'title', 'published']
    """

    def __init__(self, settings: NewsSimulation, seed: int) -> None:
        self.settings, self.rng = settings, np.random.default_rng(seed)
        users = max(settings.rows // 200, 20)
        self.traffic = self.rng.lognormal(0, settings.heavy_tails, users)
        self.device = (self.rng.random(users) < 0.35).astype(int)
        self.eagerness = self.rng.normal(0, settings.user_effect, users)
        self.taste = self.rng.normal(0, settings.taste_effect, (users, TOPICS))
        self._publish_articles()
        self._describe_articles(self.rng.spawn(1)[0])  # which takes no draw from `rng`
        self.seen = np.zeros((users, len(self.published)), np.uint16)
        self.read: list[list[int]] = [[] for _ in range(users)]  # the most recent last
        self.views = self.sessions = 0
        self.intercept = deepcopy(self)._first_days_intercept()

    def _publish_articles(self) -> None:
        settings, rng = self.settings, self.rng
        articles = ARTICLES_A_DAY * (_DAYS_LISTED + settings.days)
        self.published = np.sort(rng.uniform(-_DAYS_LISTED, settings.days, articles)) * DAY_MS
        self.topic = rng.integers(0, TOPICS, articles)
        quality, hunch = rng.normal(size=(2, articles))
        self.appeal = settings.article_effect * quality
        judgement = settings.curation * quality + np.sqrt(1 - settings.curation**2) * hunch
        self.prominence = settings.heavy_tails * judgement

    def _describe_articles(self, rng: np.random.Generator) -> None:
        titles, tagged = write_titles(self.topic, rng), choose_tags(self.topic, rng)
        self.appeal += self.settings.word_effect * titles.appeal
        self.tag_taste = rng.normal(0, self.settings.tag_effect, (len(self.traffic), TAGS))
        self.tag_weights = tagged / np.sqrt(tagged.sum(axis=1, keepdims=True))
        table = {
            "article_id": np.arange(len(self.topic)),
            "topic": self.topic,
            "tags": [[f"tag{tag}" for tag in np.flatnonzero(row)] for row in tagged],
            "title": titles.texts,
            "published": _times(np.floor(self.published).astype(np.int64)),
        }
        self.articles = pd.DataFrame(table)  # of every day; row n is article n

    def _first_days_intercept(self) -> float:
        """The one that gives `click_rate` on the first day's front pages, if nothing were read."""
        log_odds = []
        for visit, articles in self._front_pages(day=0):
            log_odds.append(self._log_odds(visit, articles))
            self.seen[visit.user, articles] += 1
        return intercept_for(np.concatenate(log_odds), self.settings.click_rate)

    def visits(self, day: int) -> list[Visit]:
        """A day's visits in time order, in sessions of a few views about two minutes apart."""
        rng, rows = self.rng, self.settings.rows // self.settings.days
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
        return [Visit(*view) for view in ordered.itertuples(index=False)]

    def context(self, visit: Visit) -> dict[str, Any]:
        """The log's columns that do not depend on the article, as they stand now."""
        context = {
            "time": START + pd.Timedelta(visit.ms, "ms"),
            "user_id": visit.user,
            "session_id": visit.session,
            "device": str(DEVICES[self.device[visit.user]]),
        }
        if self.settings.reading_list:
            context["read_before"] = self.read[visit.user][-self.settings.reading_list :]
        return context

    def candidates(self, visit: Visit) -> Array:
        """The ids of the articles of the last three days, oldest first."""
        period = [visit.ms - _DAYS_LISTED * DAY_MS, visit.ms]
        return np.arange(*np.searchsorted(self.published, period))

    def front_page(self, visit: Visit) -> Array:
        """The site's own slate, the same in distribution for everyone: articles drawn without
        replacement, the prominent and recent ones likely first."""
        listed = self.candidates(visit)
        score = self.prominence[listed] - self.settings.turnover * self._hours_old(visit, listed)
        return listed[np.argsort(-score - self.rng.gumbel(size=len(listed)))[: visit.size]]

    def click_probabilities(self, visit: Visit, articles: Sequence[int] | Array) -> Array:
        """The truth, if these distinct articles were the slate, in this order. Changes nothing."""
        return expit(self._log_odds(visit, np.asarray(articles)) + self.intercept)

    def show(self, visit: Visit, articles: Sequence[int] | Array) -> Array:
        """Whether each article is clicked. The user has then seen them all, and read those."""
        clicked = self.rng.random(len(articles)) < self.click_probabilities(visit, articles)
        self.seen[visit.user, articles] += 1
        self.read[visit.user] += np.asarray(articles)[clicked].tolist()
        return clicked

    def _hours_old(self, visit: Visit, articles: Array) -> Array:
        return (visit.ms - self.published[articles]) / HOUR_MS

    def _log_odds(self, visit: Visit, articles: Array) -> Array:
        settings, user = self.settings, visit.user
        read = set(self.read[user])
        return (
            self.eagerness[user]
            + self.taste[user, self.topic[articles]]
            + self.appeal[articles]
            - settings.age_effect * np.log1p(self._hours_old(visit, articles))
            - settings.position_effect * np.log(np.arange(len(articles)) + 1)
            - settings.size_effect * np.log(len(articles))
            - settings.fatigue * np.log1p(self.seen[user, articles].astype(float))
            + (self.tag_weights[articles] * self.tag_taste[user]).sum(axis=1)
            - settings.read_effect * np.array([article in read for article in articles.tolist()])
        )

    def _front_pages(self, day: int) -> list[tuple[Visit, Array]]:
        return [(visit, self.front_page(visit)) for visit in self.visits(day)]

    def log_day(self, day: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Show a day's front pages. Return the log and, row for row, its true `p_click`."""
        pages, views, truths, clicks = self._front_pages(day), [], [], []
        for visit, articles in pages:
            views.append({"slate_id": f"r{visit.view}", **self.context(visit)})
            truths.append(self.click_probabilities(visit, articles))
            clicks.append(self.show(visit, articles))
        rows = pd.DataFrame(views).assign(time=_times(np.array([visit.ms for visit, _ in pages])))
        rows = rows.loc[rows.index.repeat(list(map(len, clicks)))].reset_index(drop=True)
        rows["article_id"] = np.concatenate([articles for _, articles in pages])
        if not self.settings.item_table:
            rows["topic"] = self.topic[rows["article_id"]]
        rows["position"] = rows.groupby("slate_id").cumcount() + 1
        rows["click"] = np.concatenate(clicks).astype(np.int8)
        return rows, rows[["slate_id"]].assign(p_click=np.concatenate(truths))

    def log_days(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        return map(self.log_day, range(self.settings.days))


def _times(ms: Array) -> pd.DatetimeIndex:
    return START + pd.to_timedelta(ms, unit="ms")


def simulate_days(
    settings: NewsSimulation, seed: int
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield each day's log and, row for row, its true `p_click`."""
    return NewsSite(settings, seed).log_days()
