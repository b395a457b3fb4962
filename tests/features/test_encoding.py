import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from leafclick.features.feature import Feature
from leafclick.features.keys import keys_of
from leafclick.features.scaling import fit_scaler
from leafclick.features.vocabulary import FIRST, MISSING, RARE, CodeIndex, count_vocabularies

NAME = 'a"b; drop table x'


def vocabulary(tmp_path, values, rows, min_count=1, max_size=100):
    pq.write_table(pa.table({NAME: pa.array(values, pa.string())}), tmp_path / "log [1].parquet")
    return count_vocabularies(tmp_path / "log [1].parquet", rows, [[NAME]], min_count, max_size)[0]


def test_unseen_and_missing_categories_alias_no_other(tmp_path):
    known = vocabulary(tmp_path, ["b", "a", "c", "b", None, "z"], rows=5)
    [codes] = (out := np.empty((5, 1), np.float32)).T
    CodeIndex.of([known]).write_codes(out, keys_of([pa.array(["b", "a", "c", "z", None])])[:, None])
    assert codes.tolist() == [FIRST, FIRST + 1, FIRST + 2, RARE, MISSING]


def test_a_category_for_every_row_stays_bounded(tmp_path):
    ids = [str(n) for n in range(200_000)]
    assert vocabulary(tmp_path, ids, len(ids)).width == FIRST + 100
    assert vocabulary(tmp_path, ids, len(ids), min_count=2).width == FIRST


def test_a_key_ignores_layout_and_keeps_the_parts_of_a_pair_apart():
    whole = pa.array(["x", "ab", "a", "é"])
    np.testing.assert_array_equal(
        keys_of([whole[1:]]), keys_of([pa.chunked_array([whole[:2], whole[2:]])])[1:]
    )
    pairs = keys_of([pa.array(["ab", "a", "c"]), pa.array(["c", "bc", "ab"])])
    assert len(set(pairs)) == 3


@pytest.mark.parametrize(
    ("variant", "peer"), [("minmax", MinMaxScaler), ("standard", StandardScaler)]
)
def test_scalers_equal_scikit_learn(variant, peer):
    train, later = np.random.default_rng(0).normal(5, 3, (2, 500, 2))
    scaler = fit_scaler(train, [Feature("x", "contextual", "number")] * 2, variant)
    np.testing.assert_allclose(
        scaler.transform(later), peer().fit(train).transform(later), atol=1e-6
    )


def test_bins_hold_equal_shares():
    x = np.random.default_rng(0).lognormal(size=(2000, 1))
    codes = fit_scaler(x, [Feature("x", "contextual", "number")], "bins").transform(x)
    assert np.bincount(codes[:, 0]).tolist() == [0] + [100] * 20


@pytest.mark.parametrize("variant", ["none", "minmax", "standard", "bins"])
def test_negative_counts_stay_finite_and_missing_stays_apart_from_zero(variant):
    counts = np.array([[-3], [-2], [-1], [0], [np.nan]] * 10)
    scaled = fit_scaler(counts, [Feature("n", "contextual", "count")], variant).transform(counts)
    assert np.isfinite(scaled).all()
    assert len(np.unique(scaled, axis=0)) == 5


@pytest.mark.parametrize("variant", ["none", "minmax", "standard"])
def test_one_outlier_moves_no_scaler_and_later_values_are_clipped(variant):
    bids = np.random.default_rng(0).normal(1, 0.2, (5000, 1))
    feature, probes = [Feature("bid", "contextual", "number")], np.array([[0.8], [1.2], [30]])
    clean, spoilt = (
        fit_scaler(x, feature, variant, clip=True) for x in (bids, np.vstack([bids, [[9999]]]))
    )
    np.testing.assert_allclose(spoilt.transform(probes), clean.transform(probes), atol=0.01)
    assert clean.transform(probes)[2] == clean.transform(bids).max()
