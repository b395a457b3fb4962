"""A side table's rows in force at each time, against pandas and against a dictionary."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leafclick.features.fast_path import FastPath
from leafclick.logs.datasets.dataset import Dataset, SideTable
from leafclick.logs.datasets.rows import load_side_tables, typed_frame
from leafclick.logs.datasets.sides import store
from leafclick.logs.datasets.sides.coverage import coverage
from leafclick.logs.datasets.sides.reading import table_for
from leafclick.logs.io.batch import Batch
from leafclick.schema import InputError

KEYS = st.sampled_from(["a", "ab", "b", "é", "z", "10", "9"])
VERSIONS = st.dictionaries(st.tuples(KEYS, st.integers(0, 5)), st.integers(0, 99), max_size=9)


@settings(max_examples=60)
@given(st.lists(VERSIONS, min_size=1, max_size=5), st.sampled_from([0, 1, 8]))
def test_tiers_give_the_last_version_that_was_sent_for_a_time(updates, growth):
    def tier(versions):
        rows = sorted((key, time, value) for (key, time), value in versions.items())
        types = {store.KEY: pa.string(), store.VALID_FROM: pa.int64(), "value": pa.int64()}
        return pa.table([[row[k] for row in rows] for k in range(3)], pa.schema(types))

    table, sent = store.SideStore.of(tier(updates[0])), dict(updates[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "SMALL", 0)
        patch.setattr(store, "GROWTH", growth)
        for versions in updates[1:]:
            table, sent = table.including(tier(versions)), sent | versions
    wanted = [(key, time) for key in ("a", "ab", "aa", "é", "9", None) for time in range(-1, 7)]
    keys, times = zip(*wanted, strict=True)
    rows, places = table.distinct_rows(table.find(pa.array(keys), np.array(times)), ["value"])
    in_force = [max((v for v in sent if v[0] == k and v[1] <= t), default=None) for k, t in wanted]
    assert rows["value"].take(places).to_pylist() == [sent.get(version) for version in in_force]
    assert table.whole() == tier(sent)


@pytest.fixture
def prices(save):
    """A log of ads that are no feature, and their prices, which change."""
    rng, start = np.random.default_rng(0), pd.Timestamp("2026-03-01")

    def rows(count):
        times = start + pd.to_timedelta(np.sort(rng.integers(0, 99, count)), "h")
        return pd.DataFrame({"t": times, "ad": rng.integers(0, 30, count)})

    log = rows(900).assign(y=np.arange(900) % 2)
    changes = rows(200).drop_duplicates().assign(price=lambda rows: rng.random(len(rows)))
    shuffled = changes.rename(columns={"t": "since"}).sample(frac=1, random_state=0)
    side = {"file": save(shuffled, "prices.csv"), "key": "ad", "valid_from": "since"}
    time = {"column": "t", "zone": "Asia/Tokyo"}
    keys = {"label": "y", "time": time, "columns": {"price": "numeric"}, "side_tables": [side]}
    return Dataset(files=[save(log)], **keys), log, pd.merge_asof(log, changes, on="t", by="ad")


def test_training_and_both_paths_join_as_merge_asof_does(prices, ingested):
    dataset, log, expected = prices
    typed, summary = ingested(dataset)
    sides = load_side_tables(dataset)
    fast = FastPath(dataset, sides, 0).keyed(log, now=0).numbers[:, 0]
    for found in (typed["price"], typed_frame(log, dataset, sides)["price"], fast):
        np.testing.assert_allclose(np.array(found), expected["price"], rtol=1e-12)
    assert list(summary["unmatched"].values()) == [expected["price"].isna().sum()]


def test_valid_from_needs_a_time_on_every_row_and_in_the_log(prices, save):
    dataset, *_ = prices
    save({"ad": [1, 1], "since": ["2026-01-01", None], "price": [1, 2]}, "prices.csv")
    with pytest.raises(InputError, match="row 2, column 'since'"):
        load_side_tables(dataset)
    save({"ad": [1, 1], "since": ["2026-01-01"] * 2, "price": [1, 2]}, "prices.csv")
    with pytest.raises(InputError, match="more than one row with the same 'since'"):
        load_side_tables(dataset)
    with pytest.raises(ValueError, match="valid_from needs the log to have a time column"):
        Dataset(**dataset.model_dump() | {"time": None})


def test_each_file_of_a_folder_changes_the_table_as_an_update_would(save, tmp_path):
    save({"ad": [1, 2], "price": [1, 2], "topic": ["a", "b"]}, "ads/day_2.csv")
    save({"ad": [2, 3], "price": [5, 6]}, "ads/day_10.parquet")
    columns = {"price": "numeric", "topic": "categorical"}
    side = {"file": tmp_path / "ads", "key": "ad"}
    dataset = Dataset(files="x", label="y", columns=columns, side_tables=[side])
    typed = typed_frame([{"ad": ad} for ad in (1, 2, 3)], dataset, load_side_tables(dataset))
    assert typed.to_pydict() == {"price": [1, 5, 6], "topic": ["a", "b", None]}


def test_rows_belong_to_the_table_whose_key_and_columns_they_have(save):
    files = {
        "ads.csv": ("ad", "topic"),
        "stats.csv": ("ad", "views"),
        "shops.csv": ("shop", "town"),
    }
    sides = [{"file": save({k: [1], c: [1]}, name), "key": k} for name, (k, c) in files.items()]
    columns = dict.fromkeys(["topic", "views", "town"], "categorical")
    dataset = Dataset(files="x", label="y", columns=columns, side_tables=sides)

    def table(*names, source="new.csv"):
        rows = Batch(pa.table({name: [1] for name in names}), source)
        return table_for(rows, dataset, load_side_tables(dataset))

    assert [table("ad", "shop", "topic"), table("ad", "views"), table("shop", "town")] == [0, 1, 2]
    assert table("ad", "topic", "views", source="today/stats.csv") == 1
    with pytest.raises(InputError, match=r"fits several side tables: ads.csv .*; stats.csv"):
        table("ad", "topic", "views")


def test_a_frozen_table_misses_the_keys_and_the_changes_that_came_after_training(
    prices, ingested, save, tmp_path
):
    dataset, log, expected = prices
    ingested(dataset)
    changes, last = pd.read_csv(tmp_path / "prices.csv", parse_dates=["since"]), slice(90, 900)
    known = changes[changes["since"] <= log["t"][89]].sort_values("since")
    now, then = expected["price"][last], log["ad"][last].map(known.groupby("ad")["price"].last())
    found = coverage(dataset, tmp_path / ".typed/log.parquet", last)["prices.csv"]
    assert found.unmatched == now.isna().sum() > 0
    assert found.missed_if_frozen == (now.notna() & then.isna()).sum() > 0
    assert found.outdated_if_frozen == (abs(now - then) > 1e-12).sum() > 0

    side = SideTable(file=save({"ad": range(1, 30), "price": 1}, "undated.csv"), key="ad")
    undated = dataset.model_copy(update={"side_tables": (side,)})
    found = coverage(undated, tmp_path / ".typed/log.parquet", slice(20, 900))["undated.csv"]
    is_new = ~log["ad"][20:].isin([0, *log["ad"][:20]])
    assert (found.missed_if_frozen, found.outdated_if_frozen) == (is_new.sum(), None)


def test_a_side_files_key_time_and_roles_are_proposed(save, inspected):
    rng, start = np.random.default_rng(0), 1_767_225_600
    log = {"time_ms": 1000 * (start + 60 * np.arange(3000)), "click": rng.random(3000) < 0.2}
    log |= {"user_id": rng.integers(0, 50, 3000), "ad_id": rng.integers(0, 40, 3000)}
    ads = {"id": range(50), "tags": [f"t{n % 3}|t{n % 4}" for n in range(50)]}
    ads["views"] = rng.geometric(0.01, 50)
    prices = {"ad_id": [*range(40)] * 2, "price": rng.random(80), "valid_to": "2030-01-01"}
    prices["updated"] = np.repeat([start + 6000, start + 90_000], 40)  # in seconds, unlike the log
    prices["updated"][40:] += 600 * np.arange(40)
    files = ["--side", save(ads, "ads.csv"), "--side", save(prices, "prices.csv")]
    found = inspected(save(log), *files)
    tables = [(t["key"], t["own_key"], t["valid_from"]) for t in found["side_tables"]]
    assert tables == [("ad_id", "id", None), ("ad_id", None, "updated")]
    columns = found["columns"]
    assert (columns["tags"]["role"], columns["price"]["role"]) == ("multi", "numeric")
    assert columns["price"]["missing"] == 100
    assert not {"views", "valid_to", "updated"} & set(columns)
    with pytest.raises(InputError, match="no column to join to the log by"):
        inspected(save(log), "--side", save({"colour": ["red"]}, "colours.csv"))
