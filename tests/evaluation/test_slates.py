from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score

from leafclick.evaluation.bootstrap import Bootstrap


def measure(slates, **arguments):
    keys = np.repeat(np.arange(len(slates), dtype=np.uint64), [len(y) for y, _ in slates])
    y, p = (np.concatenate(part) for part in zip(*slates, strict=True))
    bootstrap = Bootstrap(y, 0 * keys, 0.2, 100, 0, slates=keys, **arguments)
    assert all(np.ptp(bootstrap.cluster[keys == key]) == 0 for key in keys)
    return {name: draws.estimate for name, draws in bootstrap.ranking(p).items()}


def random_slates(largest, count=60):
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, largest + 1, count)
    return [((rng.random(n) < 0.3).astype(np.int8), rng.integers(1, 5, n) / 5) for n in sizes]


def test_auc_and_ndcg_equal_scikit_learn_despite_ties():
    slates = random_slates(25)
    found = measure(slates)
    aucs = [roc_auc_score(y, p) for y, p in slates if 0 < y.mean() < 1]
    ndcgs = [ndcg_score([y], [p], k=10) for y, p in slates if y.any()]
    assert (found["slate_auc"], found["ndcg_at_10"]) == pytest.approx(
        (np.mean(aucs), np.mean(ndcgs))
    )


def test_reciprocal_rank_is_the_mean_over_every_order_of_the_rows():
    def brute_force(y, p):
        orders = (sorted(order, key=lambda i: -p[i]) for order in permutations(range(len(y))))
        return np.mean([1 / (1 + y[order].argmax()) for order in orders])

    slates = random_slates(6)
    expected = np.mean([brute_force(y, p) for y, p in slates if y.any()])
    assert measure(slates)["mrr"] == pytest.approx(expected)


def test_a_slate_of_weight_three_counts_three_times():
    slates = random_slates(8)
    weights = np.concatenate([np.full(len(y), 1 + 2 * (k < 9)) for k, (y, _) in enumerate(slates)])
    assert measure(slates, weights=weights) == pytest.approx(measure(slates + 2 * slates[:9]))


def test_slates_of_one_row_have_no_auc():
    assert measure([([1], [0.5]), ([0], [0.5])]) == {"mrr": 1, "ndcg_at_10": 1}
