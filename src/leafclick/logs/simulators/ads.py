"""A simulated ad log whose true click probabilities are known.

The log-odds of a click are a sum of effects. Each effect's setting is its size on that scale,
and zero turns it off. The log is made and written one day at a time.
"""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy.special import expit

from leafclick.logs.simulators.draws import DAY_MS, START, Share, intercept_for, pick, times_of_day
from leafclick.schema import Array, Frozen

SEGMENTS, TOPICS, SITES, REGIONS = 6, 12, 40, 20
DEVICES = np.array(["phone", "desktop", "tablet"])
FORMATS = np.array(["image", "video", "carousel", "text"])


class Simulation(Frozen, frozen=True):
    rows: PositiveInt
    days: PositiveInt
    click_rate: Annotated[float, Field(gt=0, lt=1)]
    heavy_tails: NonNegativeFloat
    daily_cycle: Share
    churn: Share
    user_effect: NonNegativeFloat
    ad_effect: NonNegativeFloat
    site_effect: NonNegativeFloat
    position_effect: NonNegativeFloat
    device_effect: NonNegativeFloat
    hour_effect: NonNegativeFloat
    interactions: NonNegativeFloat
    fatigue: NonNegativeFloat
    drift: NonNegativeFloat
    click_delay: NonNegativeFloat


class World:
    """The users, ads and sites behind a log, and what each of them does to a click."""

    def __init__(self, settings: Simulation, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        self.users = self._make_users(max(settings.rows // 25, 20))
        self.ads = self._make_ads(max(round(2 * settings.rows**0.5), 20))
        self.site_traffic = rng.lognormal(0, settings.heavy_tails, SITES)
        self.site_appeal = rng.normal(0, settings.site_effect, SITES)
        self.taste = rng.normal(0, settings.user_effect / 2, (len(self.users), TOPICS))
        self.segment_topic = rng.normal(0, settings.interactions, (SEGMENTS, TOPICS))
        self.device_format = rng.normal(0, settings.interactions, (len(DEVICES), len(FORMATS)))

    def _make_users(self, n: int) -> pd.DataFrame:
        rng, settings = self.rng, self.settings
        newcomer = rng.random(n) < settings.churn / 2
        return pd.DataFrame(
            {
                "traffic": rng.lognormal(0, settings.heavy_tails, n),
                "first_day": newcomer * rng.integers(0, settings.days, n),
                "appeal": rng.normal(0, settings.user_effect, n),
                "segment": rng.integers(0, SEGMENTS, n),
                "region": rng.integers(0, REGIONS, n),
                "device": rng.choice(len(DEVICES), n, p=[0.62, 0.3, 0.08]),
                "follower": rng.random(n),  # picks the ad that retargets this user
            }
        )

    def _make_ads(self, n: int) -> pd.DataFrame:
        rng, settings = self.rng, self.settings
        advertiser = rng.integers(0, n // 8, n)
        campaign = rng.random(n) < settings.churn
        campaign[:5] = False  # some ads always run, so no day is empty
        first_day = rng.integers(-6, settings.days, n)
        appeal = rng.normal(0, 0.6, n // 8)[advertiser] + rng.normal(0, 0.8, n)
        return pd.DataFrame(
            {
                "traffic": rng.lognormal(0, settings.heavy_tails, n),
                "first_day": np.where(campaign, first_day, 0),
                "last_day": np.where(campaign, first_day + rng.geometric(1 / 7, n), settings.days),
                "appeal": settings.ad_effect * appeal,
                "advertiser": advertiser,
                "topic": rng.integers(0, TOPICS, n // 8)[advertiser],
                "format": rng.choice(len(FORMATS), n, p=[0.5, 0.25, 0.15, 0.1]),
                "bid": rng.lognormal(-0.5, 0.6, n),
            }
        )

    def drift(self) -> None:
        """Overnight, the appeal of every ad and site takes one step of a random walk."""
        self.ads["appeal"] += self.rng.normal(0, self.settings.drift, len(self.ads))
        self.site_appeal += self.rng.normal(0, self.settings.drift / 2, SITES)

    def visits(self, day: int, n: int) -> pd.DataFrame:
        """Who sees an ad, when and where: sessions of a few impressions about a minute apart."""
        rng = self.rng
        session = np.cumsum(np.r_[False, rng.random(n - 1) < 1 / 3])
        count = session[-1] + 1
        opened = times_of_day(count, self.settings.daily_cycle, rng)
        elapsed = pd.Series(rng.exponential(60_000, n)).groupby(session).cumsum()
        present = self.users["traffic"] * (self.users["first_day"] <= day)
        user = pick(present.to_numpy(), rng.random(count))
        usual = self.users["device"].to_numpy()[user]
        device = np.where(rng.random(count) < 0.85, usual, rng.integers(0, len(DEVICES), count))
        visits = {
            "ms": (opened[session] + elapsed).astype(np.int64) % DAY_MS,
            "user": user[session],
            "device": device[session],
            "site": pick(self.site_traffic, rng.random(count))[session],
            "position": np.minimum(rng.geometric(0.45, n), 8),
        }
        return pd.DataFrame(visits).sort_values("ms", kind="stable", ignore_index=True)

    def serve(self, day: int, visits: pd.DataFrame) -> Array:
        """Choose each impression's ad. A quarter go to the ad that follows the user around."""
        running = (self.ads["first_day"] <= day) & (day <= self.ads["last_day"])
        retargeted = self.rng.random(len(visits)) < 0.25
        follower = self.users["follower"].to_numpy()[visits["user"]]
        draw = np.where(retargeted, follower, self.rng.random(len(visits)))
        return pick((self.ads["traffic"] * running).to_numpy(), draw)

    def log_odds(self, shown: pd.DataFrame) -> Array:
        settings = self.settings
        user, ad = self.users.iloc[shown["user"]], self.ads.iloc[shown["ad"]]
        seen_today = shown.groupby(["user", "ad"]).cumcount().to_numpy()
        evening = np.cos(2 * np.pi * (shown["ms"].to_numpy() / DAY_MS - 21 / 24))
        return (
            user["appeal"].to_numpy()
            + ad["appeal"].to_numpy()
            + self.site_appeal[shown["site"]]
            + self.taste[shown["user"], ad["topic"]]
            + self.segment_topic[user["segment"], ad["topic"]]
            + self.device_format[shown["device"], ad["format"]]
            + settings.device_effect * np.array([1, -1, 0])[shown["device"]]
            + settings.hour_effect * evening
            - settings.position_effect * np.log(shown["position"].to_numpy())
            - settings.fatigue * np.log1p(seen_today)
        )

    def columns(self, shown: pd.DataFrame) -> dict[str, Array]:
        """What an ad server would log about each impression."""
        user, ad = self.users.iloc[shown["user"]], self.ads.iloc[shown["ad"]]
        return {
            "user_id": shown["user"].to_numpy(),
            "segment": user["segment"].to_numpy(),
            "region": user["region"].to_numpy(),
            "ad_id": shown["ad"].to_numpy(),
            "advertiser_id": ad["advertiser"].to_numpy(),
            "topic": ad["topic"].to_numpy(),
            "format": FORMATS[ad["format"]],
            "bid": (ad["bid"].to_numpy() * self.rng.lognormal(0, 0.2, len(ad))).round(2),
            "site_id": shown["site"].to_numpy(),
            "device": DEVICES[shown["device"]],
            "position": shown["position"].to_numpy(),
        }


def simulate_days(settings: Simulation, seed: int) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield each day's log and, row for row, its truth: `p_click` and `click_delay` in seconds."""
    rng = np.random.default_rng(seed)
    world = World(settings, rng)
    edges = np.linspace(0, settings.rows, settings.days + 1).round().astype(int)
    intercept = None
    for day in np.flatnonzero(np.diff(edges)).tolist():
        shown = world.visits(day, edges[day + 1] - edges[day])
        shown["ad"] = world.serve(day, shown)
        log_odds = world.log_odds(shown)
        if intercept is None:
            intercept = intercept_for(log_odds, settings.click_rate)
        p = expit(log_odds + intercept)
        clicked = rng.random(len(p)) < p
        delay = np.where(clicked, click_delays(len(p), settings.click_delay, rng), np.nan)
        ids = {"request_id": "r" + pd.Series(np.arange(edges[day], edges[day + 1])).astype(str)}
        time = START + pd.to_timedelta(day * DAY_MS + shown["ms"], unit="ms")
        rows = {**ids, "time": time, **world.columns(shown), "click": clicked.astype(np.int8)}
        yield pd.DataFrame(rows), pd.DataFrame({**ids, "p_click": p, "click_delay": delay})
        world.drift()


def click_delays(n: int, median: float, rng: np.random.Generator) -> Array:
    """Seconds from impression to click: mostly short, with a tail of tabs left open."""
    return (median * rng.lognormal(0, 1.6, n)).round(3)
