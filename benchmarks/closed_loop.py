"""Ranking policies in a closed loop, on the simulated news site, by its true click probabilities.

The site has five slots. The default pipeline trains on its own front pages. A policy then chooses
each visitor's five among the 50 newest articles, and learns each hour from what it has shown.
"""

import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import chdir
from copy import deepcopy
from itertools import groupby
from pathlib import Path
from shutil import copy, copytree
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import yaml
from scipy import stats

from benchmarks.project import ROOT
from leafclick import load_model, stages
from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulators.news import HOUR_MS, NewsSimulation, NewsSite, Visit
from leafclick.model.model import Model
from leafclick.schema import Array
from leafclick.serving.ranking import Ranker

SLOTS, CANDIDATES = 5, 50
TRAINING_DAYS, LOOP_DAYS = 6, 2
TUNING_SEEDS, SEEDS = range(100, 103), range(6)
SCALES, SMOOTHINGS = (0.25, 0.5, 1, 2), (1, 10, 30, 100, 300, 1000, 10_000)
Row = dict[str, Any]


class FiveSlots(NewsSite):
    def front_page(self, visit: Visit) -> Array:
        return super().front_page(visit)[:SLOTS]

    def newest(self, visit: Visit) -> Array:
        return self.candidates(visit)[::-1][:CANDIDATES]


class World(NamedTuple):
    """A site at the end of its training days. Every policy meets the same visits."""

    site: FiveSlots
    log: pd.DataFrame
    model: Model
    visits: list[Visit]


def world(seed: int) -> World:
    site = FiveSlots(NewsSimulation(**load_preset("simulated_news").simulate), seed)
    log = pd.concat(site.log_day(day)[0] for day in range(TRAINING_DAYS))
    days = range(TRAINING_DAYS, TRAINING_DAYS + LOOP_DAYS)
    visits = [visit for day in days for visit in site.visits(day)]
    return World(site, log, _default_model(log, site.articles), visits)


def _default_model(log: pd.DataFrame, articles: pd.DataFrame) -> Model:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        log.to_parquet("log.parquet", index=False)
        articles.to_parquet("articles.parquet", index=False)
        copytree(ROOT / "conf", "conf")
        copy(ROOT / "dvc.yaml", ".")
        dataset = yaml.safe_load(Path("conf/datasets/simulated_news.yaml").read_text())
        dataset |= {"simulate": None, "folder": folder, "files": ["log.parquet"]}
        Path("conf/datasets/site.yaml").write_text(yaml.safe_dump(dataset, sort_keys=False))
        params = yaml.safe_load((ROOT / "params.yaml").read_text()) | {"dataset": "site"}
        params["compute"]["cores"] = 1
        Path("params.yaml").write_text(yaml.safe_dump(params))
        for stage in ("check", "ingest", "split", "features"):
            stages.run(stage)
        for variant in params["normalizations"]:
            stages.run("normalize", variant)
        for stage in ("train_gbdt", "encode_leaves", "train_lr", "train_best", "refit", "package"):
            stages.run(stage)
        return load_model("artifacts/model")


class Policy(Protocol):
    predicted_clicks = 0.0  # the sum of the probabilities that it has given, if it gives any

    def choose(self, site: FiveSlots, visit: Visit, articles: Array) -> Array: ...

    def learn(self, rows: list[Row]) -> None:
        pass


class Ranked(Policy):
    def __init__(self, start: World, explore: float) -> None:
        self.model, self._explore, self._rng = start.model, explore, np.random.default_rng(0)
        self._ranker = Ranker(self.model, explore, rng=self._rng)

    def choose(self, site: FiveSlots, visit: Visit, articles: Array) -> Array:
        candidates = [{"article_id": article} for article in articles.tolist()]
        slate = self._ranker.rank(site.context(visit), candidates, SLOTS)
        self.predicted_clicks += sum(slate.p_click)
        return articles[slate.indices]

    def learn(self, rows: list[Row]) -> None:
        self.model = self.model.update(rows)
        self._ranker = Ranker(self.model, self._explore, rng=self._rng)


class FrontPage(Ranked):
    """The site's own pages, which the model only scores: the traffic that it was trained on."""

    def choose(self, site: FiveSlots, visit: Visit, articles: Array) -> Array:
        page, context = site.front_page(visit), site.context(visit) | {"slate_id": "page"}
        rows = [context | {"article_id": one, "position": k} for k, one in enumerate(page, 1)]
        self.predicted_clicks += self.model.predict_proba(rows)[:, 1].sum()
        return page


class Popular(Policy):
    """By an article's click rate, which leans on that of all rows as if on `smoothing` more."""

    def __init__(self, start: World, smoothing: float) -> None:
        self._clicks, self._shown = np.zeros((2, len(start.site.articles)))
        self._smoothing = smoothing
        self.learn(start.log[["article_id", "click"]].to_dict("records"))

    def choose(self, site: FiveSlots, visit: Visit, articles: Array) -> Array:
        return articles[np.argsort(-self._rates[articles], kind="stable")[:SLOTS]]

    def learn(self, rows: list[Row]) -> None:
        for row in rows:
            self._clicks[row["article_id"]] += row["click"]
            self._shown[row["article_id"]] += 1
        prior = self._smoothing * self._clicks.sum() / self._shown.sum()
        self._rates = (self._clicks + prior) / (self._shown + self._smoothing)


class Random(Policy):
    def choose(self, site: FiveSlots, visit: Visit, articles: Array) -> Array:
        return np.random.default_rng(visit.view).choice(articles, SLOTS, replace=False)


class Oracle(Policy):
    """Knows each article's true probability."""

    def choose(self, site: FiveSlots, visit: Visit, articles: Array) -> Array:
        p = site.click_probabilities(visit, articles)
        at_the_top = np.log(p / (1 - p)) + site.settings.position_effect * np.log1p(range(len(p)))
        return articles[np.argsort(-at_the_top)[:SLOTS]]


class Outcome(NamedTuple):
    clicks: float  # expected, for each visit
    new_firsts: float  # the share of first places that went to articles with no history
    new_candidates: float  # those articles' share of the candidates
    predicted: float  # clicks, for each visit


def run(start: World, policy: Policy) -> Outcome:
    site, totals = deepcopy(start.site), Counter[str]()
    has_history = np.isin(site.articles["article_id"], start.log["article_id"])
    for _, visits in groupby(start.visits, lambda visit: visit.ms // HOUR_MS):
        rows = []
        for visit in visits:
            context, articles = site.context(visit), site.newest(visit)
            slate = policy.choose(site, visit, articles)
            totals["clicks"] += site.click_probabilities(visit, slate).sum()
            totals["new_firsts"] += not has_history[slate[0]]
            totals["new_candidates"] += 1 - has_history[articles].mean()
            for slot, (article, click) in enumerate(
                zip(slate, site.show(visit, slate), strict=True)
            ):
                placed = {"slate_id": f"r{visit.view}", "position": slot + 1}
                rows.append(context | placed | {"article_id": int(article), "click": int(click)})
        policy.learn(rows)
        has_history[[row["article_id"] for row in rows]] = True
    totals["predicted"] = policy.predicted_clicks
    return Outcome(**{name: total / len(start.visits) for name, total in totals.items()})


def best_setting(
    worlds: Sequence[World], policy: Callable[[World, float], Policy], settings: Sequence[float]
) -> float:
    clicks = {x: np.mean([run(w, policy(w, x)).clicks for w in worlds]) for x in settings}
    print(f"{policy.__name__}, clicks for each visit on the tuning seeds:", file=sys.stderr)
    print(", ".join(f"{x:g}: {mean:.4f}" for x, mean in clicks.items()), file=sys.stderr)
    return max(clicks, key=clicks.__getitem__)


def with_interval(shares: Array, sign: str = "") -> str:
    """The mean over the seeds, with Student's 95% interval."""
    half = stats.t.ppf(0.975, len(shares) - 1) * stats.sem(shares)
    low, high = 100 * (shares.mean() - half), 100 * (shares.mean() + half)
    return f"{shares.mean():{sign}.1%} ({low:.1f} to {high:.1f})"


def orderings(start: World) -> dict[str, float]:
    """Expected clicks for each visit, by how the candidates are cut into slates to order them.

    All are judged at the same visits of the greedy loop, so they differ in nothing else.
    """
    slates = {
        "As one slate (`/rank`)": np.zeros(CANDIDATES, int),
        f"In slates of {SLOTS}": np.arange(CANDIDATES) % (CANDIDATES // SLOTS),
        "Each alone": np.arange(CANDIDATES),
    }
    clicks = Counter[str]()

    class Compared(Ranked):
        def choose(self, site: FiveSlots, visit: Visit, articles: Array) -> Array:
            context = site.context(visit)
            for name, ids in slates.items():
                pairs = zip(articles.tolist(), ids.tolist(), strict=True)
                rows = [context | {"article_id": one, "slate_id": id} for one, id in pairs]
                best = np.argsort(-self.model.predict_proba(rows)[:, 1], kind="stable")[:SLOTS]
                clicks[name] += site.click_probabilities(visit, articles[best]).sum()
            return super().choose(site, visit, articles)

    visits = start.visits[: len(start.visits) // 8]
    run(start._replace(visits=visits), Compared(start, explore=0))
    return {name: total / len(visits) for name, total in clicks.items()}


def main() -> None:
    warnings.simplefilter("ignore")  # of the guard, since a good policy has far more clicks
    tuning = [world(seed) for seed in TUNING_SEEDS]
    scale = best_setting(tuning, Ranked, SCALES)
    smoothing = best_setting(tuning, Popular, SMOOTHINGS)
    outcomes: dict[str, list[Outcome]] = {}
    ordered = []
    for start in map(world, SEEDS):
        policies = {
            "Greedy (the default)": Ranked(start, explore=0),
            f"`--explore {scale:g}`": Ranked(start, scale),
            f"Popularity, smoothing {smoothing:g}": Popular(start, smoothing),
            "Random": Random(),
            "The site's own pages": FrontPage(start, explore=0),
            "The true probabilities": Oracle(),
        }
        for name, policy in policies.items():
            outcomes.setdefault(name, []).append(run(start, policy))
        print({name: found[-1] for name, found in outcomes.items()}, file=sys.stderr)
        ordered.append(orderings(start))
    _print_policies(outcomes)
    _print_orderings(pd.DataFrame(ordered))


def _print_policies(outcomes: dict[str, list[Outcome]]) -> None:
    print("| Policy | Clicks a visit | Against greedy | New in first place | Calibration |")
    print("|---|--:|--:|--:|--:|")
    greedy = np.array(outcomes["Greedy (the default)"])[:, 0]
    for name, found in outcomes.items():
        clicks, firsts, _, predicted = np.array(found).T
        cells = [f"{clicks.mean():.3f}", _gain(clicks, greedy), with_interval(firsts)]
        calibration = f"{np.mean(predicted / clicks):.2f}" if predicted.any() else ""
        print(f"| {name} | {' | '.join(cells)} | {calibration} |")
    print()
    for name, found in outcomes.items():
        new = np.mean([outcome.new_candidates for outcome in found])
        print(f"- {name}: {new:.0%} of the candidates were new.")


def _print_orderings(clicks: pd.DataFrame) -> None:
    print("\n| Candidates are scored | Clicks a visit | Against one slate |\n|---|--:|--:|")
    one_slate = clicks.iloc[:, 0].to_numpy()
    for name, column in clicks.items():
        print(f"| {name} | {column.mean():.3f} | {_gain(column.to_numpy(), one_slate)} |")
    print()


def _gain(clicks: Array, reference: Array) -> str:
    return "" if (clicks == reference).all() else with_interval(clicks / reference - 1, sign="+")
