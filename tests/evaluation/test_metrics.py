import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss, roc_auc_score

from leafclick import calibration, normalized_entropy, recalibrate
from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import gain, interval
from leafclick.evaluation.metrics import mean_log_loss
from leafclick.evaluation.reliability import reliability


def users_log(rng, users):
    """Two models on heavy-tailed users. One errs per user, so rows are far from independent."""
    user = np.repeat(np.arange(users), np.minimum(rng.geometric(0.12, users), 40))
    taste, noise = rng.normal(size=users)[user], rng.normal(size=len(user))
    y = (rng.random(len(user)) < expit(taste + noise - 1.5)).astype(np.int8)
    guess = taste + rng.normal(0, 0.7, users)[user]
    return y, user.astype(np.uint64) + 1, expit(0.8 * guess + noise - 1.5), expit(noise - 1.3)


def test_metrics_equal_scikit_learn():
    y, users, p, _ = users_log(np.random.default_rng(0), 300)
    p = p.round(2).clip(0.01, 0.99)
    metrics = {k: d.estimate for k, d in Bootstrap(y, users, 0.2, 100, 0).metrics(p).items()}
    loss, constant = log_loss(y, p), log_loss(y, np.full(len(y), y.mean()))
    background = log_loss([1, 0, 0, 0, 0], [0.2] * 5)
    assert metrics == pytest.approx(
        {
            "ne": loss / background,
            "ne_test_ctr": loss / constant,
            "calibration": p.mean() / y.mean(),
            "log_loss": loss,
            "auc": roc_auc_score(y, p),
        }
    )
    assert normalized_entropy(y, p, 0.2) == pytest.approx(metrics["ne"])


def test_a_resample_equals_repeating_its_users_rows():
    y, users, p, _ = users_log(np.random.default_rng(1), 300)
    bootstrap = Bootstrap(y, users, 0.2, 100, 0)
    repeats = bootstrap.counts[7].astype(int)[bootstrap.cluster]
    y7, p7 = y.repeat(repeats), p.repeat(repeats)
    assert bootstrap.ne(p).resamples[6] == pytest.approx(normalized_entropy(y7, p7, 0.2))
    assert bootstrap.auc(p).resamples[6] == pytest.approx(roc_auc_score(y7, p7), abs=2e-4)


@pytest.mark.parametrize("unit", ["users", "blocks of time"])
@pytest.mark.slow
def test_the_interval_covers_the_true_difference(unit):
    y, _, a, b = users_log(np.random.default_rng(0), 300_000)
    truth, covered = 1 - log_loss(y, a) / log_loss(y, b), []
    for seed in range(1, 301):
        y, users, a, b = users_log(np.random.default_rng(seed), 400)
        bootstrap = Bootstrap(y, users * (unit == "users"), 0.25, 300, seed)
        _, low, high = interval(gain(bootstrap.ne(a), bootstrap.ne(b)))
        covered.append(low <= truth <= high)
    assert bootstrap.unit == unit
    assert 0.90 <= np.mean(covered) <= 0.99


def test_certain_predictions_have_a_finite_loss():
    assert 10 < normalized_entropy([1, 0], [0.0, 1.0], 0.5) < 100
    assert normalized_entropy([1, 0], [1.0, 0.0], 0.5) == 0


def test_rows_without_clicks_get_a_clear_message():
    with pytest.raises(ValueError, match="no clicks"):
        calibration([0, 0], [0.1, 0.1])


def test_recalibration_adds_the_log_of_the_rate():
    score = np.linspace(-5, 5, 9)
    np.testing.assert_allclose(recalibrate(expit(score), 0.025), expit(score + np.log(0.025)))
    np.testing.assert_allclose(recalibrate(expit(score), 1), expit(score))
    with pytest.raises(ValueError, match="negative_rate"):
        recalibrate(0.5, 0)


def test_counted_and_weighted_rows_measure_as_the_rows_they_stand_for():
    rng = np.random.default_rng(2)
    p, shown = rng.uniform(0.05, 0.6, 400).round(2), rng.integers(1, 30, 400)
    clicks, users = rng.binomial(shown, p), np.arange(1, 401, dtype=np.uint64)
    flat = np.concatenate([np.arange(n) < k for n, k in zip(shown, clicks, strict=True)])
    both = np.r_[clicks, shown - clicks]
    row = np.tile(np.arange(400), 2)[both > 0]

    def measure(y, row, w):
        q, bootstrap = p[row], Bootstrap(y, users[row], 0.3, 100, 0, weights=w, days=row / 100)
        return np.r_[
            np.ravel([interval(draws) for draws in bootstrap.metrics(q).values()]),
            np.ravel(list(reliability(y, q, weights=w).values())),
            mean_log_loss(y, np.log(q / (1 - q)), w),
            normalized_entropy(y, q, 0.3, sample_weight=w),
            calibration(y, q, sample_weight=w),
        ]

    expected = measure(flat.astype(np.int8), np.arange(400).repeat(shown), None)
    np.testing.assert_allclose(measure(clicks / shown, np.arange(400), shown), expected)
    labels = np.repeat([1, 0], 400)[both > 0]
    np.testing.assert_allclose(measure(labels, row, both[both > 0]), expected)


def test_the_loss_from_log_odds_equals_scikit_learn():
    y, _, p, _ = users_log(np.random.default_rng(3), 100)
    assert mean_log_loss(y, np.log(p / (1 - p))) == pytest.approx(log_loss(y, p))


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [1, np.inf], [0, 0], [1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weight"):
        calibration([1, 0], [0.5, 0.5], sample_weight=weights)


def test_a_share_without_weights_is_refused():
    with pytest.raises(ValueError, match="0 or 1"):
        calibration([0.5, 0], [0.5, 0.5])


def test_reliability_equals_scikit_learn_with_wilsons_intervals():
    y, _, p, _ = users_log(np.random.default_rng(5), 300)
    bins = reliability(y, p)
    observed, predicted = calibration_curve(y, p, n_bins=10, strategy="quantile")
    np.testing.assert_allclose([bins["observed"], bins["predicted"]], [observed, predicted])
    for rate, rows, *bounds in zip(observed, bins["rows"], bins["low"], bins["high"], strict=True):
        wilson = binomtest(round(rate * rows), rows).proportion_ci(method="wilson")
        assert bounds == pytest.approx(list(wilson), abs=1e-5)
