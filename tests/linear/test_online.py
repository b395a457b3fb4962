import numpy as np
import pytest
from river import linear_model, optim
from river.linear_model import AdPredictor
from scipy.special import expit, logit

from leafclick import BayesianProbit, OnlineLogistic
from leafclick.linear.online import BOPR, SCHEDULES, SGD
from leafclick.linear.updates import _pdf_over_cdf

LEARNERS = [*(OnlineLogistic(schedule) for schedule in SCHEDULES), BayesianProbit()]


def rows(n=300):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, [3, 12, 40], (n, 3))
    return codes, (rng.random(n) < 0.1 + 0.3 * codes[:, 0]).astype(int)


def by_the_formulas(codes, y, schedule, alpha, beta):
    weights, squares, counts, predictions = {}, {}, {}, []
    for t, (row, label) in enumerate(zip(codes, y, strict=True), 1):
        active = list(enumerate(row))
        predictions.append(expit(sum(weights.get(i, 0) for i in active)))
        error = label - predictions[-1]
        for i in active:
            squares[i], counts[i] = squares.get(i, 0) + error**2, counts.get(i, 0) + 1
            rate = {
                "per_coordinate": alpha / (beta + squares[i] ** 0.5),
                "per_weight_sqrt": alpha / counts[i] ** 0.5,
                "per_weight": alpha / counts[i],
                "global": alpha / t**0.5,
                "constant": alpha,
            }[schedule]
            weights[i] = weights.get(i, 0) + max(rate, 0.00001) * error
    return predictions


@pytest.mark.parametrize("alpha", [0.3, 0.00002])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_each_schedule_follows_its_formula(schedule, alpha):
    codes, y = rows(1500)
    ours = OnlineLogistic(schedule, alpha, beta=2).fit(codes, y).progressive_proba_
    np.testing.assert_allclose(ours, by_the_formulas(codes, y, schedule, alpha, 2), rtol=1e-12)


@pytest.mark.parametrize("fields", [1, 8, 19])
def test_columns_of_bytes_are_learnt_as_rows_of_integers_are(fields):
    rng = np.random.default_rng(0)
    codes, y = rng.integers(0, 256, (203, fields)), rng.integers(0, 2, 203)
    leaves, model = np.asfortranarray(codes, np.uint8), OnlineLogistic(beta=0)
    parts = slice(3), slice(3, 203)  # the second is of whole words, at an odd address
    p = np.concatenate([model.partial_fit(leaves[s], y[s]).progressive_proba_ for s in parts])
    np.testing.assert_array_equal(p, model.fit(codes, y).progressive_proba_)
    np.testing.assert_allclose(p, by_the_formulas(codes, y, "per_coordinate", 0.1, 0), rtol=1e-12)


@pytest.mark.parametrize("offset", [-5.0, -34.0, -50.0, -200.0])
def test_without_beta_a_first_step_is_alpha_however_small_the_gradient(offset):
    learner = SGD(np.array([1]), "per_coordinate", 0.1, beta=0, offset=offset)
    learner.learn(np.zeros((1, 1), np.uint8), np.zeros(1))
    assert learner.state[0, 0] == pytest.approx(-0.1, rel=1e-12)


def test_a_constant_rate_equals_river():
    codes, y = rows()
    peer, expected = linear_model.LogisticRegression(optim.SGD(0.05), intercept_lr=0), []
    for row, label in zip(codes, y, strict=True):
        x = dict.fromkeys(enumerate(row), 1.0)
        expected.append(peer.predict_proba_one(x)[True])
        peer.learn_one(x, bool(label))
    ours = OnlineLogistic("constant", 0.05).fit(codes, y).progressive_proba_
    np.testing.assert_allclose(ours, expected, rtol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        OnlineLogistic("per_coordinate", 0.1),
        OnlineLogistic("per_weight_sqrt", 0.3),
        OnlineLogistic("per_weight", 6),
        OnlineLogistic("global", 0.3),
        OnlineLogistic("constant", 0.002),
        BayesianProbit(),
    ],
    ids=str,
)
def test_one_weight_converges_to_the_click_rate(model):
    y = (np.random.default_rng(0).random(60_000) < 0.2).astype(int)
    model.fit(np.zeros((len(y), 1), int), y)
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(0.2, abs=0.012)


@pytest.mark.parametrize(
    ("means", "variances", "label", "expected"),
    [
        ([0, 0], [1, 1], 1, (0.4606588660, 0.7877934092)),
        ([0.3, -0.8], [0.5, 2], 0, (0.1300514300, 0.4589783000)),
        ([0], [9], 1, (2.2708192698, 3.8433798438)),
    ],
)
def test_bopr_equals_numerical_integration(means, variances, label, expected):
    learner = BOPR(np.ones(len(means), int), beta=1, prior_variance=1)
    learner.state[:] = np.transpose([means, variances])
    learner.learn(np.zeros((1, len(means)), np.uint8), np.array([label]))
    assert learner.state[0] == pytest.approx(expected, abs=1e-8)


def test_bopr_survives_the_far_tail():
    assert _pdf_over_cdf(-40.0) == pytest.approx(40.024969, abs=1e-6)
    assert _pdf_over_cdf(-20.0) == pytest.approx(_pdf_over_cdf(-20 + 1e-9), abs=1e-8)


def test_bopr_equals_river():
    codes, y = rows()
    peer, expected = AdPredictor(beta=0.8, prior_probability=0.5, epsilon=0), []
    for row, label in zip(codes, y, strict=True):
        x = dict.fromkeys(enumerate(row), 1.0)
        expected.append(peer.predict_proba_one(x)[True])
        peer.learn_one(x, bool(label))
    ours = BayesianProbit(beta=0.8).fit(codes, y).progressive_proba_
    np.testing.assert_allclose(ours, expected, atol=1e-9)


@pytest.mark.parametrize("model", LEARNERS, ids=str)
def test_saving_and_loading_in_mid_stream_changes_nothing(model, tmp_path):
    codes, y = rows(20)
    at_once = type(model)(**model.get_params()).fit(codes, y)
    model.fit(codes[:10], y[:10]).save(tmp_path / "state")
    resumed = type(model).load(tmp_path / "state").partial_fit(codes[10:], y[10:])
    np.testing.assert_array_equal(resumed._learner.state, at_once._learner.state)
    np.testing.assert_array_equal(resumed.progressive_proba_, at_once.progressive_proba_[10:])


@pytest.mark.parametrize("model", LEARNERS, ids=str)
def test_progressive_predictions_precede_their_labels(model):
    codes, y = rows()
    before = model.fit(codes[:-1], y[:-1]).predict_proba(codes[-1:])[0, 1]
    assert model.partial_fit(codes[-1:], y[-1:]).progressive_proba_[0] == pytest.approx(before)


def test_bopr_is_less_sure_of_what_it_has_not_seen():
    model = BayesianProbit(fit_intercept=False).fit([[0]] * 50, [0, 1] * 25)
    seen, unseen = model.predict_variance([[0], [7]])
    assert seen < 0.1 and unseen == 1


def test_a_damaged_state_is_refused(tmp_path):
    OnlineLogistic().fit(*rows()).save(tmp_path / "state")
    with pytest.raises(ValueError, match="holds a OnlineLogistic"):
        BayesianProbit.load(tmp_path / "state")
    (tmp_path / "state").write_bytes((tmp_path / "state").read_bytes()[:200])
    with pytest.raises(ValueError, match="damaged"):
        OnlineLogistic.load(tmp_path / "state")


def learners(widths):
    return [*(SGD(widths, schedule, 0.1) for schedule in SCHEDULES), BOPR(widths, 1.0, 1.0)]


@pytest.mark.parametrize(("heaviest", "tolerance"), [(16, 1e-12), (2000, 0.15)])
def test_a_weighted_row_is_learnt_as_that_many_copies(heaviest, tolerance):
    codes, y = rows(60)
    weights, widths = np.random.default_rng(1).integers(0, heaviest + 1, 60), np.array([3, 12, 40])
    for weighted, repeated in zip(learners(widths), learners(widths), strict=True):
        weighted.learn(codes, y, coverage=0.9, weights=weights)
        repeated.learn(codes.repeat(weights, axis=0), y.repeat(weights), coverage=0.9)
        ours, literal = (logit(learner.predict(codes)) for learner in (weighted, repeated))
        np.testing.assert_allclose(ours, literal, rtol=tolerance / 3, atol=tolerance)
        assert weighted.steps == repeated.steps


def test_rows_of_many_impressions_are_learnt_at_their_click_rates():
    codes, rates = np.array([[0] * 20, [1] * 20]), np.array([0.002, 0.3])
    for learner in learners(np.full(20, 2)):
        learner.learn(codes, rates, weights=np.array([1e9, 1e9]))
        np.testing.assert_allclose(learner.predict(codes), rates, rtol=0.05)
