"""`matches`, and lists that are part of an entity, as they are read."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leafclick.features.fast_path import FastPath
from leafclick.features.keyed import KeyedRows
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.rows import load_side_tables, typed_frame
from leafclick.logs.inference.propose import propose
from leafclick.logs.io import cells
from leafclick.schema import value_columns

TIME = {"column": "time", "format": "seconds"}
COUNTING = pa.proxy_memory_pool(pa.default_memory_pool())  # it must outlive what it allocates


def dataset(**keys):
    declared = {"columns": {"item": "categorical"}, "matches": [["item", "read"]]}
    return Dataset(files="log", label="click", time=TIME, **declared | keys)


def on_both_paths(rows, declared):
    sides = load_side_tables(declared)
    table = typed_frame(rows, declared, sides)
    general, fast = KeyedRows.of(table, declared.meaning, 0), FastPath(declared, sides, 0)
    np.testing.assert_array_equal(fast.keyed(rows, 0).numbers, general.numbers)
    np.testing.assert_array_equal(fast.keyed(rows, 0).keys, general.keys)
    return table


def found(table, name="item in read"):
    names = [name, f"{name}: times", f"{name}: share", f"{name}: recency"]
    return [list(row.values()) for row in table.select(names).to_pylist()]


def brute_force(value, listed):
    if value is None:
        return [None] * 4
    if value not in (listed := list(listed or [])):
        return [0, 0, 0, None]
    return [
        1,
        listed.count(value),
        listed.count(value) / len(listed),
        listed[::-1].index(value) + 1,
    ]


ITEMS = st.sampled_from([1, 2, 3, 10, "a", "007", "é", None])


@settings(max_examples=60)
@given(st.lists(st.tuples(st.lists(ITEMS, min_size=1), st.none() | st.lists(ITEMS)), min_size=1))
def test_matches_equal_brute_force_in_both_forms_and_on_both_paths(pages):
    flat = [{"time": 1, "item": item, "read": read} for items, read in pages for item in items]
    expected = [brute_force(row["item"], row["read"]) for row in flat]
    assert found(on_both_paths(flat, dataset())) == expected
    listed = [{"time": 1, "item": items, "read": read} for items, read in pages]
    assert found(on_both_paths(listed, dataset(shown="item"))) == expected


@pytest.mark.parametrize("item", [7, 7.0, "7", np.int16(7)])
@pytest.mark.parametrize(
    "read",
    [
        [7, 8],
        [7.0, 8.0],
        ["7", "8"],
        (7, 8),
        np.array([7, 8]),
        "7|8",
        "[7, 8]",
        "[7 8]",
        "['7', 8]",
    ],
    ids=repr,
)
def test_ids_are_equal_however_they_are_typed(item, read):
    rows = [{"time": 1, "item": item, "read": read}]
    assert found(on_both_paths(rows, dataset())) == [[1, 1, 0.5, 2]]


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet"])
def test_files_give_the_same_matches_and_the_list_may_be_a_feature_too(name, save, ingested):
    log = {"item": [7, None, 8], "read": [[7.0, 8.0, 7.0], [7.0], []], "click": [0, 1, 0]}
    columns = {"item": "categorical", "read": "multi"}
    table, _ = ingested(save(log, name), label="click", columns=columns, matches=[["item", "read"]])
    assert found(table) == [[1, 2, 2 / 3, 1], [None] * 4, [0, 0, 0, None]]
    assert table["read#count"].to_pylist() == [2, 1, 0]


def test_the_value_and_the_list_may_each_come_from_a_side_table(save):
    items = save({"item": [1, 2], "topic": ["art", "war"]}, "items.csv")
    users = save({"user": ["u", "v"], "likes": ["war|art", None]}, "users.csv")
    declared = dataset(
        side_tables=[{"file": items, "key": "item"}, {"file": users, "key": "user"}],
        columns={"topic": "categorical"},
        matches=[["topic", "likes"]],
    )
    pairs = [("u", 1), ("u", 2), ("u", 3), ("v", 1), ("new", 1)]
    rows = [{"time": 1, "user": user, "item": item} for user, item in pairs]
    expected = [[1, 1, 0.5, 1], [1, 1, 0.5, 2], [None] * 4, [0, 0, 0, None], [0, 0, 0, None]]
    assert found(on_both_paths(rows, declared), "topic in likes") == expected
    rows[0]["likes"], expected[0] = ["art"], [1, 1, 1, 1]
    assert found(on_both_paths(rows, declared), "topic in likes") == expected


def test_a_category_is_looked_for_among_those_that_the_listed_items_had_at_the_time(save):
    items = {"item": [1, 2, 2, 3], "from": [0, 0, 50, 0], "topic": ["art", "art", "war", "art"]}
    declared = dataset(
        side_tables=[{"file": save(items, "items.csv"), "key": "item", "valid_from": "from"}],
        columns={"item": "categorical", "topic": "categorical"},
        matches=[["item", "read"], ["topic", "read", "item"]],
        shown="item",
    )
    rows = [{"time": time, "item": [3, 2], "read": [1, 2, 9, None]} for time in (10, 60)]
    assert found(on_both_paths(rows, declared), "topic in read") == [
        *([[1, 2, 0.5, 3]] * 2),
        [1, 1, 0.25, 4],
        [1, 1, 0.25, 3],
    ]


@pytest.mark.parametrize("copy", [lambda read: read, list, np.array, json.dumps])
def test_a_list_that_candidates_share_is_read_once(copy, monkeypatch):
    read, lists_read, items = list(range(3000)), [], cells.items
    monkeypatch.setattr(cells, "items", lambda *given: lists_read.append(1) or items(*given))
    rows = [{"time": 1, "item": item, "read": copy(read)} for item in range(2990, 3040)]
    numbers = FastPath(dataset(), [], 0).keyed(rows, 0).numbers
    assert numbers[:, 0].tolist() == [1] * 10 + [0] * 40 and len(lists_read) == 1


def test_a_pages_list_is_not_copied_for_each_of_its_items():
    pages = pa.table(
        {"time": [1] * 20, "item": [np.arange(1000)] * 20, "read": [np.arange(5000)] * 20}
    )
    before = pa.default_memory_pool()
    pa.set_memory_pool(COUNTING)
    try:
        is_listed = typed_frame(pages, dataset(shown="item"), [])["item in read"].to_pylist()
    finally:
        pa.set_memory_pool(before)
    assert sum(is_listed) == 20_000 and COUNTING.max_memory() < 30e6  # the copies would take 800 MB


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"matches": ["item", "read"]}, r"as in \[\[item_id, read_before\]\]"),
        ({"matches": [["read", "item"]]}, "'read' must be listed under columns as categorical"),
        ({"matches": [["item", "click"]]}, "'click' has another use"),
        ({"matches": [["item", "read", "ad"]]}, "'ad' is not the key of a side table"),
        ({"matches": [["item", "read"]] * 2}, "listed twice"),
        (
            {"columns": {"a": "multi", "b": "multi"}, "entities": [["a", "b"]], "matches": []},
            "only one of",
        ),
    ],
)
def test_a_wrong_declaration_is_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        dataset(**keys)


@given(st.lists(st.lists(st.sampled_from([*"abcdefghijké", None]), max_size=14), min_size=1))
def test_a_list_in_an_entity_gives_its_first_distinct_values_in_alphabetical_order(tags):
    columns = {"user": "categorical", "tags": "multi"}
    declared = dataset(columns=columns, entities=[["user", "tags"], "tags"], matches=[])
    table = on_both_paths([{"time": 1, "user": "u", "tags": own} for own in tags], declared)
    for row, own in zip(table.select(value_columns("tags")).to_pylist(), tags, strict=True):
        assert list(filter(None, row.values())) == sorted(set(own) - {None})[:8]


def reading_log(rows=4000, leaks=False):
    rng, log, read = np.random.default_rng(0), [], {}
    tags = [rng.choice([*"abcdefghijkl"], rng.integers(1, 4)).tolist() for _ in range(300)]
    for row in range(rows):
        user, item, click = int(rng.integers(60)), int(rng.integers(300)), int(rng.random() < 0.3)
        before = read.get(user, [])
        read[user] = before + [f"N{item}"] * click
        log.append(
            [1.7e9 + 60 * row, user, f"N{item}", tags[item], read[user] if leaks else before, click]
        )
    return pd.DataFrame(log, columns=["time", "user_id", "item_id", "tags", "history", "click"])


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_inspect_proposes_a_match_and_a_pair_with_a_list(name, save, inspected):
    proposed = inspected(save(reading_log(), name))
    assert proposed["matches"] == [["item_id", "history"]]
    assert [entity for entity in proposed["entities"] if {"tags", "history"} & set(entity)] == [
        ["user_id", "tags"]
    ]


def test_inspect_finds_a_list_of_ids_between_spaces(save):
    log = (
        reading_log().drop(columns="tags").assign(history=lambda log: log["history"].str.join(" "))
    )
    proposed = propose(save(log)).dataset
    assert (
        proposed.matches[0][:2] == ("item_id", "history") and " " in proposed.read.list_separators
    )


def test_a_list_that_was_written_after_the_click_is_warned_of(save, ingested):
    proposal = propose(save(reading_log(leaks=True)))
    assert not proposal.dataset.matches and proposal.dataset.columns["history"] == "ignore"
    assert "'history' may give the label away" in str(proposal.warnings)
    insisted = Dataset(**proposal.dataset.model_dump() | {"matches": [["item_id", "history"]]})
    assert "take it out of matches" in str(ingested(insisted)[1]["warnings"])


def test_a_match_that_never_holds_and_values_past_the_cap_are_warned_of(save, ingested):
    log = reading_log(200).assign(tags=[list(range(9))] * 200)
    columns = {"user_id": "categorical", "tags": "multi"}
    keys = {"matches": [["user_id", "history"]], "entities": [["user_id", "tags"]]}
    warnings = str(ingested(save(log), label="click", columns=columns, **keys)[1]["warnings"])
    assert "'user_id' is never in 'history'" in warnings and "over 8 values on 100%" in warnings
