"""Reading text and vectors, however they are stored, and proposing their roles."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafclick.features.fast_path import FastPath
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.defaults import with_defaults
from leafclick.logs.datasets.rows import typed_frame
from leafclick.logs.inference.propose import propose
from leafclick.schema import InputError

TEXT = Dataset(files="x", label="click", columns={"title": "text"}, missing=["N/A"])
VECTOR = Dataset(files="x", label="click", columns={"v": "vector"}, dimensions={"v": 3})
NUMBERS = [0.1, -2.0, 3e-5]


def fingerprints(dataset, rows):
    """Equal values have equal ones, and they stand in for scores until a scorer is fitted."""
    return typed_frame(rows, dataset, ()).column(0).to_pylist()


def test_spellings_of_one_text_are_one_value_on_both_paths():
    same = ["Café, it's 2°", " CAFE\u0301 ,it\u2019s\t\uff12°", "ca\u00adfé,\u00a0it's\n2°"]
    blank = [None, np.nan, "", " \u200b", "N/A"]
    rows = [{"title": text} for text in [*same, *blank, "Cafe, it's 2°"]]
    first, *_, other = found = fingerprints(TEXT, rows)
    assert found == [first] * 3 + [None] * 5 + [other] and first != other
    fast = FastPath(TEXT, (), 0).keyed(rows, now=0).numbers[:, 0]
    np.testing.assert_array_equal(fast, np.array(found, float))


@pytest.mark.parametrize(
    "cell",
    [
        tuple(NUMBERS),
        np.array(NUMBERS),
        np.array(NUMBERS, np.float32),
        [np.float32(number) for number in NUMBERS],
        [0.1, -2, "3e-5"],
        json.dumps(NUMBERS),
        str(np.array(NUMBERS)),
        "{0.1,-2,0.00003}",
        "0.1|-2|3e-5",
    ],
)
def test_a_vector_is_the_same_in_any_form(cell):
    rows = [{"v": cell}, {"v": None}, {"v": np.nan}]
    expected = [*fingerprints(VECTOR, [{"v": NUMBERS}]), None, None]
    assert fingerprints(VECTOR, rows) == fingerprints(VECTOR, pd.DataFrame(rows)) == expected
    if (fast := FastPath(VECTOR, (), 0).keyed(rows, now=0)) is not None:
        np.testing.assert_array_equal(fast.numbers[:, 0], np.array(expected, float))


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32(), 3), pa.large_list(pa.float64()), pa.list_(pa.string())]
)
def test_arrows_kinds_of_list_are_vectors(kind):
    column = pa.array([[9.0] * 3, None, NUMBERS]).cast(kind)[1:]
    expected = [None, *fingerprints(VECTOR, [{"v": NUMBERS}])]
    assert fingerprints(VECTOR, pa.table({"v": column})) == expected


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ([1.0, 2.0], "has a length of 2, and this column's vectors have 3"),
        (0.5, "has a length of 1"),
        ([1.0, np.nan, 2.0], "has NaN"),
        (np.array([1, np.nan, 2]), "has NaN"),
        ([1.0, None, 2.0], "has NaN"),
        ([1.0, 1e300, 2.0], "has a number beyond"),
        ([1.0, -np.inf, 2.0], "has a number beyond"),
        ("[1 ... 2]", "is not a list of numbers"),
        ([[1.0], [2.0], [3.0]], "is not a list of numbers"),
        ([0.5] * 5000, "has over 4,096 numbers"),
    ],
)
def test_a_wrong_vector_is_refused_with_its_row(cell, fault):
    rows = [{"v": NUMBERS}, {"v": None}, {"v": cell}]
    assert FastPath(VECTOR, (), 0).keyed(rows, now=0) is None
    with pytest.raises(InputError, match=f"row 3, column 'v': .*{fault}"):
        fingerprints(VECTOR, rows)


def test_too_long_a_text_is_refused():
    rows = [{"title": "é" * 10_000}, {"title": "a" * 10_001}]
    assert FastPath(TEXT, (), 0).keyed(rows, now=0) is None
    with pytest.raises(InputError, match=r"row 2, column 'title': .* over 10,000 characters"):
        fingerprints(TEXT, rows)


def test_the_typed_log_has_each_vector_of_a_side_table_once(save, ingested, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(20, 384)).astype(np.float32)
    side = {"file": save({"ad": range(20), "v": list(vectors)}, "ads.parquet"), "key": "ad"}
    rows = {"ad": np.arange(5000) % 10, "click": np.arange(5000) % 3 == 0}
    files = [save(rows, name) for name in ("a.csv", "b.csv")]
    dataset = Dataset(files=files, label="click", side_tables=[side], columns={"v": "vector"})
    table, _ = ingested(with_defaults(dataset))
    stored = pq.read_table(tmp_path / ".typed/values0.parquet").to_pydict()
    by_fingerprint = dict(zip(stored["fingerprint"], stored["value"], strict=True))
    assert len(stored["value"]) == 10 and table.nbytes < 30 * len(table)
    first_rows = table["v: vector score"][:10].to_pylist()
    assert [by_fingerprint[f] for f in first_rows] == [vector.tobytes() for vector in vectors[:10]]


def phrases(rng, count, words, letters="abcdefghijklmnopqrstuvwxyz", between=" "):
    def word():
        return "".join(rng.choice(list(letters), 4))

    return np.array([between.join(word() for _ in range(words)) for _ in range(count)])


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.jsonl"])
def test_inspect_tells_text_and_vectors_from_what_looks_like_them(save, name):
    rng, rows = np.random.default_rng(0), 1500
    item = rng.integers(0, 50, rows)
    vectors = rng.normal(size=(50, 12)).round(4)[item].tolist()
    columns = {
        "item_id": (item, "categorical"),
        "title": (phrases(rng, 50, 3)[item], "text"),
        "blurb": (phrases(rng, rows, 9), "text"),
        "z": (phrases(rng, rows, 4, "東京天気新聞の", between=""), "text"),
        "query": (rng.choice(phrases(rng, 40, 2), rows), "text"),
        "city": (rng.choice(phrases(rng, 60, 2), rows), "categorical"),
        "agent": ([f"Mozilla/5.{k} (like some Gecko) a b" for k in item % 30], "categorical"),
        "seen": ([f"N{k} N{k + 1} N{k + 2} N{k + 3} N7" for k in item], "categorical"),
        "tags": (rng.choice(["a b c|d e f", "d e f|g h", "a b c|g h", "g h"], rows), "multi"),
        "x": ([None if k == 3 else v for k, v in zip(item, vectors, strict=True)], "vector"),
        "user_emb": (rng.integers(-9, 9, (rows, 4)).tolist(), "vector"),
        "codes": (rng.integers(100, 120, (rows, 12)).tolist(), "multi"),
    }
    log = {name: column for name, (column, _) in columns.items()}
    dataset = propose(save(log | {"click": rng.random(rows) < 0.3}, name)).dataset
    assert dataset.columns == {name: role for name, (_, role) in columns.items()}
    assert dataset.dimensions == {"x": 12, "user_emb": 4} and not dataset.shown
    # A query recurs and has no id, so it gets a history. The title's is that of its item.
    assert ("query",) in dataset.entities and ("title",) not in dataset.entities


@pytest.mark.parametrize("named", [{"slate": "test_id"}, {"segments": ["test_id"]}, {}])
def test_the_arms_of_headline_tests_are_slates_and_have_no_user(save, named):
    rng, arm = np.random.default_rng(0), np.arange(1600)
    log = {
        "week": pd.Timestamp("2014-01-07") + pd.to_timedelta(arm // 160 * 7, "D"),
        "test_id": [f"t{k}" for k in arm // 4],
        "headline": phrases(rng, 800, 8)[arm // 2],
        "image_id": [f"i{k}" for k in arm // 3],
        "impressions": 3000,
        "clicks": rng.poisson(50, len(arm)),
    }
    proposal = propose(save(log), label="clicks", time="week", impressions="impressions", **named)
    dataset = proposal.dataset
    assert (dataset.columns["headline"], dataset.slate, dataset.user) == ("text", "test_id", None)
    assert not any("Every slate" in warning for warning in proposal.warnings)
