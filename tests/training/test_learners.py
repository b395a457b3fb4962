from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from projects import configure, read, run_until, use_log
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

from leafclick.features.feature import Feature
from leafclick.features.scaling import fit_scaler
from leafclick.linear.batch import EXACT
from leafclick.linear.tuning import LinearConfig
from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulator import Simulation, simulate_days
from leafclick.sampling import SamplingConfig
from leafclick.training.averaging import stack
from leafclick.training.learner import Fit
from leafclick.training.linear import Linear, plain
from leafclick.training.rows import Rows
from leafclick.training.selection import BestConfig, choose_best
from leafclick.training.trees import Trees
from leafclick.trees.boosting import BoostingConfig

FEATURES = [
    Feature("site", "contextual", "category", width=40),
    Feature("ad", "contextual", "id", width=40),
]
GRID = LinearConfig(c=[1e-4, 1e-3, 0.01, 0.1, 1, 10])
TREES = BoostingConfig(
    **{"max_trees": 30, "max_leaves": 8, "learning_rate": 0.2, "patience": None, "tuning": ()},
    **{"min_rows_per_leaf": 100, "l2": 1, "feature_fraction": 1, "random_splits": False},
    max_categories=64,
)


def as_rows(x, labels, weights=None, **more):
    return Rows(FEATURES, x.astype(np.float32), range(len(x)), labels, weights, **more)


def clicks(n, seed=0):
    """The site decides a click, and the ad does not."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 40, (n, 2))
    return as_rows(x, (rng.random(n) < expit(np.sin(x[:, 0]) - 1.5)).astype(np.int8))


def aggregated(rows):
    cells = pd.DataFrame(rows.matrix).assign(y=rows.labels).groupby([0, 1])["y"]
    shares = cells.mean()
    return as_rows(
        np.array(shares.index.tolist()), shares.to_numpy(), cells.size().to_numpy() * 1.0
    )


def scaler(rows):
    return fit_scaler(rows.matrix, FEATURES, "standard")


def test_the_penalty_search_finds_what_trying_every_c_finds():
    train, validation = clicks(3000), clicks(3000, seed=1)
    x, held_out = (OneHotEncoder().fit_transform(rows.matrix) for rows in (train, validation))
    losses = {
        c: log_loss(
            validation.labels, LogisticRegression(C=c).fit(x, train.labels).predict_proba(held_out)
        )
        for c in GRID.c
    }
    together = Linear(GRID, scaler=scaler(train)).fit(train, validation)
    assert set(together.choices.c.values()) == {min(losses, key=losses.get)}
    assert together.loss == pytest.approx(min(losses.values()), rel=1e-3)
    apart = plain(GRID, scaler(train)).fit(train, validation)
    c = apart.choices.c
    assert c["categories"] >= 100 * c["ids"] and apart.loss < together.loss


def test_counted_impressions_give_the_model_of_the_rows_that_they_count():
    rows, probes = clicks(20_000), clicks(500, seed=1).matrix
    linear = Linear(LinearConfig(c=0.1), scaler=scaler(rows), tolerance=EXACT)
    for learner, tolerance in ((linear, 1e-3), (Trees(TREES, 0), 0.02)):
        each, counted = (
            learner.fit(train, None).predictor.probabilities(probes)
            for train in (rows, aggregated(rows))
        )
        assert np.abs(each - counted).mean() < tolerance


@pytest.mark.parametrize("shape", [lambda rows: rows, aggregated], ids=["rows", "counts"])
def test_every_learner_is_calibrated_after_sampling(shape):
    rows, later = clicks(40_000), clicks(40_000, seed=1)
    sample = shape(rows).sampled(SamplingConfig(uniform_rate=1, negative_rate=0.2), seed=7)
    lr = plain(GRID, scaler(rows)).fit(sample, later)
    boosted = [Trees(TREES, 0, start=start).fit(sample, later) for start in (None, lr.predictor)]
    for fit in (lr, *boosted):
        p = fit.predictor.probabilities(later.matrix)
        assert p.mean() / later.labels.mean() == pytest.approx(1, abs=0.05)
        assert fit.loss == pytest.approx(log_loss(later.labels, p))
    assert [fit.curve[-1] for fit in boosted] == pytest.approx([fit.loss for fit in boosted])


def test_settings_are_compared_on_a_sample_and_the_winner_is_fitted_on_every_row(monkeypatch):
    monkeypatch.setattr("leafclick.sampling.FEWEST_KEPT", 1000)
    rows, later = clicks(30_000), clicks(10_000, seed=1)
    rng = np.random.default_rng(2)
    rows, later = (replace(r, labels=r.labels * (rng.random(len(r)) < 0.15)) for r in (rows, later))
    train = rows.sampled(SamplingConfig(uniform_rate=1, negative_rate=1, tuning_ratio=5), 0)
    sample = train.for_tuning()
    assert sample.labels.sum() == rows.labels.sum() == pytest.approx(len(sample) / 6, rel=0.05)
    assert sample.click_rate == pytest.approx(rows.click_rate, rel=0.05)

    config = TREES.model_copy(update={"tuning": ({"learning_rate": 0.03},)})
    chosen, fits = Trees(config, 0).tune(train, later)
    for fit, settings in zip(fits, config.candidates(), strict=True):
        alone = Trees(settings, 0).fit(rows if fit is chosen else sample, later)
        assert fit.predictor.forest.text == alone.predictor.forest.text

    lr = plain(GRID, scaler(rows), EXACT).fit(train, later)
    c = np.repeat([lr.choices.c[group] for group in ("categories", "ids")], 40)
    x, held_out = (OneHotEncoder().fit_transform(r.matrix).toarray() for r in (rows, later))
    whole = LogisticRegression(tol=1e-8).fit(x * np.sqrt(c), rows.labels)
    assert c[0] > c[-1]
    np.testing.assert_allclose(lr.log_odds, whole.decision_function(held_out * c**0.5), atol=0.01)


@pytest.mark.parametrize("part", [slice(None), slice(100, 400), slice(7, None, 3)])
def test_a_mask_or_row_numbers_keep_each_row_with_its_label(part):
    x = np.arange(1000).reshape(-1, 2)
    rows = as_rows(x, x[:, 0])[part]
    for picked in (rows.labels % 3 == 0, np.array([5, 0, -1]), slice(None, None, -2)):
        np.testing.assert_array_equal(rows[picked].labels, x[part, 0][picked])
        np.testing.assert_array_equal(rows[picked].matrix, x[part][picked])


def test_a_uniform_sample_takes_whole_slates():
    rows = replace(clicks(5000), slates=np.arange(5000) // 10)
    sample = rows.sampled(SamplingConfig(uniform_rate=0.3, negative_rate=1), 0)
    assert set(np.bincount(sample.slates)) == {0, 10} and 1200 < len(sample) < 1800


@pytest.fixture(scope="module")
def noisy():
    """Validation rows, and a maker of fits whose scores are the true ones plus noise."""
    rows, rng = clicks(2000), np.random.default_rng(2)
    predictor = Trees(TREES, 0).fit(rows, None).predictor

    def fit(noise):
        log_odds = np.sin(rows.matrix[:, 0]) - 1.5 + rng.normal(0, noise, len(rows))
        return Fit(predictor).scored(rows, log_odds)

    return rows, fit


def test_an_average_is_judged_on_rows_that_did_not_weigh_it(noisy):
    rows, fit = noisy
    members = {str(k): fit(0.5) for k in range(20)}
    flipped = replace(rows, labels=np.r_[1 - rows.labels[:400], rows.labels[400:]])
    as_is, changed = (stack(members, part, cross_validate=True) for part in (rows, flipped))
    np.testing.assert_array_equal(as_is.log_odds[:400], changed.log_odds[:400])
    assert (as_is.log_odds[400:] != changed.log_odds[400:]).all()
    assert stack(members, rows, cross_validate=False).loss < as_is.loss


def test_the_weights_of_an_average_stay_near_the_prior_until_the_rows_are_many(noisy):
    rows, fit = noisy
    members = {"good": fit(0), "bad": fit(1)}
    scores = np.array([member.log_odds for member in members.values()])
    grid, prior, found = np.linspace(0, 1, 1001), np.array([0.4, 0.6]), []
    for n in (50, 2000):
        part = {name: replace(m, log_odds=m.log_odds[:n]) for name, m in members.items()}
        found.append(stack(part, rows[:n], False, prior).predictor.shares["good"])
        costs = [
            n * rows[:n].log_loss([s, 1 - s] @ scores[:, :n]) + 30 * (s - 0.4) ** 2 for s in grid
        ]
        assert found[-1] == pytest.approx(grid[np.argmin(costs)], abs=0.002)
    assert found[0] < 0.55 < 0.85 < found[1]


def test_the_earlier_recipe_wins_unless_validation_tells_them_apart(noisy):
    rows, fit = noisy
    config = BestConfig(recipes=["lr", "trees"], cross_validate=True, trees={})
    simple = fit(0.5)
    close = min((fit(0.5) for _ in range(40)), key=lambda f: abs(f.loss - simple.loss + 2e-4))
    assert close.loss < simple.loss
    for other, chosen in ((close, "lr"), (fit(0), "trees")):
        _, tuning = choose_best(config, {"lr": simple, "trees": other}, rows)
        assert tuning.recipe == chosen


def test_random_labels_teach_nothing(tmp_path):
    simulation = Simulation(**load_preset("simulated").simulate | {"rows": 14_000})
    log = pd.concat(rows for rows, _ in simulate_days(simulation, 0))
    configure(tmp_path, {"normalizations": ["standard"], "serving.refresh": "0s"})
    use_log(tmp_path, log.assign(click=np.random.default_rng(1).random(len(log)) < 0.3))
    models = read(run_until(tmp_path, "evaluate") / "reports/metrics.json")["models"]
    for name in ("lr", "trees", "hybrid", "best"):
        assert models[name]["ne_test_ctr"] == pytest.approx(1.002, abs=0.003), name
        assert models[name]["auc"] == pytest.approx(0.5, abs=0.03), name
