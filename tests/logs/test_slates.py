"""Rows that were shown together: as a column of ids, or as lists."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from leafclick.logs.datasets import slates
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.rows import labelled_file, labelled_frame, typed_batches, typed_frame
from leafclick.logs.datasets.split import SplitConfig, split_by_time
from leafclick.logs.inference.propose import propose
from leafclick.logs.io import layout
from leafclick.schema import LABEL, SECOND, SLATE, TIME, InputError

FLAT = {
    "label": "clicked",
    "time": {"column": "time", "format": "seconds"},
    "columns": {"user": "categorical", "items": "categorical", "price": "numeric"},
    "slate": "request_id",
    "position": "position",
}
LISTED = FLAT | {"shown": "items"}


@pytest.fixture(scope="module")
def views():
    random = np.random.default_rng(0)
    items = [
        [f"n{k}" for k in random.permutation(40)[: random.integers(1, 14)]] for _ in range(300)
    ]
    return pd.DataFrame(
        {
            "request_id": [f"r{k}" for k in range(300)],
            "time": 1_767_225_600 + 700 * np.arange(300),
            "user": random.choice([f"u{k}" for k in range(20)], 300),
            "items": items,
            "price": [[int(item[1:]) + 0.5 for item in row] for row in items],
            "clicked": [[item for item in row if random.random() < 0.1] for row in items],
        }
    )


@pytest.fixture(scope="module")
def flat(views):
    rows = views.explode(["items", "price"], ignore_index=True)
    clicked = [int(row.items in row.clicked) for row in rows.itertuples()]
    return rows.assign(clicked=clicked, position=rows.groupby("request_id").cumcount() + 1)


@pytest.fixture
def small_tables(monkeypatch):
    monkeypatch.setattr(layout, "_BATCH_CELLS", 700)
    monkeypatch.setattr(slates, "TABLE_ROWS", 150)


def test_scattered_rows_come_together_at_their_earliest_time(save, ingested):
    rows = {"request_id": ["b", "a", None, "b", "a", None], "time": [5, 9, 5, 7, 4000, 1]}
    rows |= {"user": list("uvwxyz"), "items": "i", "price": 1, "position": 1, "clicked": [1, 0] * 3}
    log, summary = ingested(save(rows), **FLAT)
    assert log["user"].to_pylist() == list("zuxwvy")
    assert log[TIME].to_pylist() == [t * SECOND for t in (1, 5, 5, 5, 9, 9)]
    assert summary["slates"] == len(log[SLATE].unique()) == 4
    assert any("1 of 4 slates span more than an hour" in w for w in summary["warnings"])


def test_a_frame_a_folder_and_the_ingested_log_agree(flat, save, ingested, small_tables, tmp_path):
    rows = flat.assign(time=flat["time"] + flat["position"]).sample(frac=1, random_state=0)
    save(rows[:900], "log/1.csv"), save(rows[900:], "log/2.parquet")
    dataset = Dataset(files=[tmp_path / "log"], **FLAT)
    tables = list(labelled_file(tmp_path / "log", dataset, []))
    assert pa.concat_tables(tables) == labelled_frame(rows, dataset, []) == ingested(dataset)[0]
    assert len(tables) > 5
    assert sum(len(table[SLATE].unique()) for table in tables) == 300


def test_a_split_by_rows_cuts_no_slate():
    shares, slates = SplitConfig(validation=0.2, test=0.2), np.arange(100) // 7
    split = split_by_time(np.arange(100), None, shares, slates)
    assert (split.validation_start, split.test_start) == (56, 77)


def test_a_file_to_score_is_never_cut_within_a_slate(flat, save, small_tables):
    dataset, rows = Dataset(files=["x"], **FLAT), flat.drop(columns=["clicked", "position"])
    tables = list(typed_batches(save(rows), dataset, []))
    assert pa.concat_tables(tables) == typed_frame(rows, dataset, [])
    assert sum(len(table[SLATE].unique()) for table in tables) == 300 > len(tables) > 5
    assert tables[0]["position"].null_count == len(tables[0])
    with pytest.raises(InputError, match=r"not adjacent.*Sort the file"):
        list(typed_batches(save(rows.sample(frac=1, random_state=0)), dataset, []))
    with pytest.raises(InputError, match=r"no column 'request_id', which says which rows"):
        typed_frame(rows.drop(columns="request_id"), dataset, [])


def test_a_slate_past_the_limit_is_refused(flat, save, ingested, monkeypatch):
    monkeypatch.setattr(slates, "MAX_SLATE", 12)
    with pytest.raises(InputError, match=r"'request_id': 'r\d+' is on more than 12 rows"):
        ingested(save(flat), **FLAT)


def test_a_log_of_clicked_slates_only_is_pointed_out(flat, save, ingested):
    clicked = flat[flat.groupby("request_id")["clicked"].transform("any")]
    for rows, warned in ((flat, False), (clicked, True)):
        assert ("Every slate" in str(ingested(save(rows), **FLAT)[1]["warnings"])) == warned


@pytest.mark.parametrize("name", ["log.parquet", "log.jsonl", "log.csv", "pipes.csv"])
def test_lists_give_the_same_log_as_their_flat_form(views, flat, save, ingested, name):
    if name == "pipes.csv":
        views = views.assign(
            items=views["items"].str.join("|"), clicked=views["clicked"].str.join("|")
        )
    proposed = propose(save(views, name)).dataset
    assert proposed.meaning == propose(save(flat, "flat.csv")).dataset.meaning
    assert (proposed.shown, proposed.slate, proposed.position) == (
        "items",
        "request_id",
        "position",
    )
    assert ingested(proposed)[0] == ingested(save(flat, "flat.csv"), **FLAT)[0]


def test_either_form_is_scored_from_any_container(views, flat):
    dataset = Dataset(files=["x"], **LISTED)
    expected = labelled_frame(flat, Dataset(files=["x"], **FLAT), [])
    for frame in (views, flat):
        for rows in (frame, frame.to_dict("records"), pa.Table.from_pandas(frame)):
            assert labelled_frame(rows, dataset, []) == expected
            scored = typed_frame(rows, dataset, [])
            assert scored == expected.drop_columns(LABEL).select(scored.column_names)
    unnamed = typed_frame(views.drop(columns="request_id"), dataset, [])
    assert len(unnamed[SLATE].unique()) == 300


def test_text_as_polars_holds_it_is_read(views):
    table, dataset = pa.Table.from_pandas(views), Dataset(files=["x"], **LISTED)
    kinds = {"user": pa.string_view(), "items": pa.large_list(pa.string_view())}
    viewed = table.cast(pa.schema((f.name, kinds.get(f.name, f.type)) for f in table.schema))
    assert labelled_frame(viewed, dataset, []) == labelled_frame(table, dataset, [])


def test_inspect_counts_items_and_a_stray_click_is_refused(views, flat, save, inspected, ingested):
    found = inspected(save(views, "log.parquet"), "--shown", "items", "--label", "clicked")
    assert (found["rows"], found["clicks"], found["slates"]) == (
        len(flat),
        flat["clicked"].sum(),
        300,
    )
    stray = views.assign(
        clicked=[["zz"] if k == 7 else row for k, row in enumerate(views["clicked"])]
    )
    with pytest.raises(InputError, match=r"row 8, column 'clicked': 'zz' was clicked but is not"):
        ingested(save(stray), **LISTED)


def test_a_request_id_is_proposed_as_the_slate_and_a_session_is_not(flat, save):
    dataset = propose(save(flat)).dataset
    assert (dataset.slate, dataset.columns["request_id"]) == ("request_id", "ignore")
    assert not any("request_id" in entity for entity in dataset.entities)
    assert propose(save(flat), slate="none").dataset.slate is None
    sessions = flat.assign(time=flat["time"] + 50 * flat["position"])
    assert propose(save(sessions)).dataset.slate is None
