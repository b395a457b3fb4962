"""Side tables as state: a model that is sent new items, against one whose rows carry them."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import contents, leafclick

from leafclick import load_model
from leafclick.deployment import catch_up, record, side_rows
from leafclick.deployment.operations import publish
from leafclick.logs.datasets.sides import store
from leafclick.model import side_files
from leafclick.schema import HOUR, InputError

same = np.testing.assert_array_equal
pytestmark = pytest.mark.filterwarnings("ignore:The model is stale", "ignore:About .* side table")
COLUMNS = dict.fromkeys(["user_id", "session_id", "device", "article_id", "topic"], "categorical")
COLUMNS |= {"price": "numeric", "tags": "multi", "title": "text", "published": "timestamp"}
ITEM = ["topic", "price", "tags", "title", "published"]


class Shop:
    """The site's log without its topics, and a table of its articles. Clicked ones cost more."""

    def __init__(self, site, folder):
        self.site, self.folder = site, folder
        items = site.log.groupby("article_id", as_index=False).agg(
            topic=("topic", "first"), price=("click", "mean"), since=("time", "min")
        )
        tags = [f"t{n % 3}|t{n % 5}" for n in range(len(items))]
        items = items.assign(price=items["price"].round(2), tags=tags, published=items["since"])
        self.items = items.assign(title=np.where(items["price"] > 0.1, "big news", "small print"))
        is_old = self.items["since"] < site.start
        self.old, self.new = self.items[is_old], self.items[~is_old]

    def hours(self, start, stop):
        return self.site.hours(start, stop).drop(columns="topic")

    def carrying(self, rows, items=None):
        items = self.items if items is None else items
        return rows.merge(items[["article_id", *ITEM]], how="left", on="article_id")

    def train(self, items, until=0, declared=None, **table):
        file = self.folder / str(len(list(self.folder.iterdir()))) / "items.csv"
        file.parent.mkdir()
        items.rename(columns={"article_id": table.get("own_key", "article_id")}).to_csv(file)
        tables = [{"file": str(file), "key": "article_id", **table}]
        declared = {"columns": COLUMNS, "side_tables": tables, **(declared or {})}
        return self.site.train(self.hours(-999, until), **declared)

    def features(self, model, items=None):
        """Of rows with every article, just after the model's last. They carry these `items`."""
        model = model if hasattr(model, "as_of") else load_model(model)
        rows = self.hours(-999, 999).drop_duplicates("article_id")
        rows = rows.assign(time=model.as_of + pd.Timedelta("10m"))
        return model.features(rows if items is None else self.carrying(rows, items))


@pytest.fixture(scope="module")
def shop(site, tmp_path_factory):
    return Shop(site, tmp_path_factory.mktemp("items"))


@pytest.fixture(scope="module")
def frozen(shop):
    return shop.train(shop.old, own_key="id")


@pytest.fixture(scope="module")
def dated(shop):
    return shop.train(shop.old, valid_from="since")


@pytest.fixture
def live(frozen, tmp_path):
    leafclick("deploy", frozen, tmp_path / "live")
    return tmp_path / "live"


def test_a_model_that_is_sent_its_new_items_scores_as_one_whose_rows_carry_them(shop, live, write):
    other = load_model(shop.site.train(shop.carrying(shop.hours(-999, 0)), columns=COLUMNS))
    for hour in range(0, 72, 12):
        rows = shop.hours(hour, hour + 12)
        new = shop.new[shop.new["since"].between(*rows["time"].agg(["min", "max"]))]
        leafclick("update", live, "--side", write(new))
        for request in (rows[:50], pa.table(rows)):  # the fast path and the general one
            expected = other.predict_proba(shop.carrying(rows)[: len(request)])
            same(load_model(live).predict_proba(request), expected)
        leafclick("update", live, write(rows), "--accept")
        other = other.update(shop.carrying(rows))


def test_the_labelled_rows_of_an_update_see_its_side_rows(shop, frozen, live, write, tmp_path):
    rows, flags = shop.hours(0, 9), ["--side", write(shop.new, "new.csv")]
    expected = shop.features(load_model(frozen).update_side_table(shop.new).update(rows))
    leafclick("update", live, write(rows), *flags)
    leafclick("update", frozen, write(rows), *flags, "-o", tmp_path / "out")
    same(shop.features(live), expected)
    same(shop.features(tmp_path / "out"), expected)
    assert not np.array_equal(
        shop.features(load_model(frozen).update(rows).update_side_table(shop.new)), expected, True
    )


def test_a_column_that_is_left_out_keeps_its_values_and_an_empty_cell_clears_one(shop, frozen):
    model, changed = load_model(frozen), shop.old.copy()
    changed.loc[changed.index[:3], "price"] = [7, np.nan, 9]
    updated = model.update_side_table(changed[["article_id", "price"]][:3])
    same(shop.features(updated), shop.features(without_items(model), changed))
    with pytest.warns(UserWarning, match="no column 'topic', 'tags'"):
        model.update_side_table([{"id": "new", "price": 1}])
    assert model.update_side_table([]) is model


def test_a_dated_table_warns_of_a_misnamed_column_only_for_new_keys(shop, dated):
    model, misnamed = load_model(dated), shop.items.rename(columns={"title": "headline"})
    with warnings.catch_warnings(action="error"):
        model.update_side_table(misnamed.loc[shop.old.index].assign(since=shop.site.start))
    with pytest.warns(UserWarning, match="no column 'title', so the keys that it adds"):
        model.update_side_table(misnamed)


def without_items(model):
    [table] = model.side_tables
    return replace(model, side_tables=[store.SideStore.of(table.whole()[:0])])


@pytest.mark.parametrize("name", ["excel.csv", "tabs.tsv.gz", "lines.jsonl", "typed.parquet"])
def test_a_side_file_may_be_saved_in_any_way(shop, frozen, live, tmp_path, name):
    rows, file = pd.concat([shop.new, shop.new[:2]]), tmp_path / name
    listed = rows.assign(tags=rows["tags"].str.split("|"))
    if name == "excel.csv":
        rows = rows.rename(columns={"article_id": "ID ", "price": "Price"})
        rows.to_csv(file, sep=";", encoding="utf-8-sig", lineterminator="\r\n", index=False)
        file.write_bytes(file.read_bytes() + b";;;;;;\r\n")
    elif name == "tabs.tsv.gz":
        rows.to_csv(file, sep="\t")
    elif name == "lines.jsonl":
        listed.to_json(file, orient="records", lines=True, date_format="iso")
    else:
        listed.to_parquet(file)
    (tmp_path / "empty.csv").touch()
    leafclick("update", live, "--side", file, "--side", tmp_path / "empty.csv")
    same(shop.features(live), shop.features(frozen, shop.items))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"sku": [1], "price": [2]}, "fits no side table.*items.csv has the key 'id'"),
        ({"id": [1], "colour": ["red"]}, "fits no side table"),
        ({"id": [1, 1], "price": [2, 3]}, "the key '1' is on more than one row"),
        ({"id": [1, None], "price": [2, 3]}, "row 2, column 'id'.* is not a key"),
        ({"id": [1, 2], "price": [2, "dear"]}, "row 2, column 'price'"),
    ],
)
def test_a_wrong_side_file_is_named_and_changes_nothing(shop, live, write, rows, message):
    before, files = contents(live), ["--side", write(shop.new), "--side", write(pd.DataFrame(rows))]
    with pytest.raises(InputError, match=message):
        leafclick("update", live, write(shop.hours(0, 1)), *files)
    assert contents(live) == before


def test_a_tables_text_is_scored_when_it_is_sent_and_never_again(shop, frozen):
    model, texts = load_model(frozen), []
    scorer = model.dataset.scorer("title: text score")
    counting = {"title: text score": lambda values: texts.extend(values) or scorer(values)}
    model = replace(model, dataset=model.dataset.with_scorers(counting))
    model, rows = model.update_side_table(shop.new), shop.hours(0, 9)
    assert len(texts) == shop.new["title"].nunique()
    texts.clear()
    for request in (rows[:50], pa.table(rows)):
        model.predict_proba(request)
    model.update(rows)
    assert not texts


def test_scoring_warns_of_many_missing_keys_and_counts_them(shop, frozen):
    ids = [*shop.old["article_id"][:19], *shop.new["article_id"][:31]]
    rows = shop.hours(0, 9)[:50].assign(article_id=ids)
    model = load_model(frozen)
    for request in (rows, pa.table(rows)):
        with pytest.warns(UserWarning, match="About 60% .* 'article_id' .* side table items.csv"):
            model.predict_proba(request)
        assert model.missing_keys.take() == {"items.csv": 31}
    with pytest.warns(UserWarning, match="items.csv"):
        for row in rows[20:30].to_dict("records"):
            model.predict_proba([row])
    with warnings.catch_warnings(action="error"):
        model.predict_proba(rows[:22])
        model.predict_proba(shop.carrying(rows).assign(price=None))
        model.update_side_table(shop.new).predict_proba(rows)


def test_a_row_that_comes_again_after_its_item_changed_is_a_repeat(shop, frozen):
    model = load_model(frozen).update(shop.hours(0, 2))
    model = model.update_side_table(shop.items.assign(price=5, topic="other"))
    with pytest.warns(UserWarning, match="seen"):
        again = model.update(shop.hours(-1, 2), skip_seen=True)
    same(shop.features(again), shop.features(model))


def test_a_row_with_an_id_is_revised_by_a_value_of_its_own_and_not_by_the_tables(shop):
    ids = {"row_id": ["slate_id", "article_id"]}
    model = load_model(shop.train(shop.items, declared=ids))
    first = shop.hours(0, 2).assign(topic=None, price=1)
    second = first.assign(topic=np.where(first["position"] == 1, "sport", None))
    revised = model.update(first).update(second[second["position"] == 1])
    same(shop.features(revised), shop.features(model.update(second)))
    assert not np.array_equal(shop.features(revised), shop.features(model.update(first)), True)

    revised = revised.update_side_table(shop.items.assign(topic="other", title="other"))
    for again in (shop.hours(-1, 0), first, second):
        with pytest.warns(UserWarning, match=f"seen.*{len(again):,}|{len(again):,}.*seen"):
            same(shop.features(revised.update(again, skip_seen=True)), shop.features(revised))


def test_a_late_row_and_the_rows_that_it_rewinds_keep_the_values_of_their_time(shop, dated):
    moved = shop.items.assign(topic="other", since=shop.site.start + pd.Timedelta("3h"))
    model = load_model(dated).update_side_table(shop.new)
    late = model.update(shop.hours(1, 3)).update_side_table(moved).update(shop.hours(3, 5))
    in_order = model.update_side_table(moved).update(shop.hours(0, 5))
    same(shop.features(late.update(shop.hours(0, 1))), shop.features(in_order))


@settings(max_examples=15)
@given(minute=st.integers(1, 300), seed=st.integers(0, 99))
def test_later_values_change_no_earlier_score(shop, dated, minute, seed):
    rows, cut = shop.hours(0, 6), shop.site.start + pd.Timedelta(minutes=minute)
    rng, model = np.random.default_rng(seed), load_model(dated).update_side_table(shop.new)
    delays = pd.to_timedelta(rng.integers(0, 9, len(shop.items)), "m")
    changed = model.update_side_table(shop.items.assign(price=rng.random() + 2, since=cut + delays))
    for request in (rows, pa.table(rows)):
        is_earlier = (rows["time"] < cut).to_numpy()
        before, after = model.features(request), changed.features(request)
        same(before[is_earlier], after[is_earlier])
        assert not np.array_equal(before, after, equal_nan=True)


@settings(max_examples=25)
@given(seed=st.integers(0, 999))
def test_a_slates_scores_depend_on_no_other_slate(shop, frozen, seed):
    rng, model = np.random.default_rng(seed), load_model(frozen)
    rows = shop.hours(0, 9)
    rows = rows[rows["slate_id"].isin(rng.choice(rows["slate_id"].unique(), 4))].to_dict("records")
    slates = {row["slate_id"]: [] for row in rows}
    for row in rows:
        own = {"price": rng.random(), "topic": "sport", "tags": ["t1"]}
        carries = row["slate_id"] != rows[0]["slate_id"]
        row |= {name: value for name, value in own.items() if carries and rng.random() < 0.3}
        slates[row["slate_id"]].append(row)
    rows = [row for slate in slates.values() for row in slate]
    alone = np.vstack([model.features(slate) for slate in slates.values()])
    for request in (rows, pd.DataFrame(rows), pa.table(pd.DataFrame(rows))):
        same(model.features(request), alone)


def test_undo_takes_side_rows_back_for_later_models_too(shop, frozen, live, write):
    leafclick("update", live, "--side", write(shop.items.assign(price=3)))
    leafclick("update", live, "--undo")
    same(shop.features(live), shop.features(frozen))
    leafclick("deploy", frozen, live)
    same(shop.features(live), shop.features(frozen))


@pytest.mark.slow
def test_deploy_and_rollback_catch_up_with_side_rows_that_are_older_than_the_journal(
    shop, frozen, live, write, monkeypatch
):
    for module in (record, side_rows):
        monkeypatch.setattr(module, "KEPT_FOR", 2 * HOUR)
    monkeypatch.setattr(side_rows, "MOST_OLD", 2)
    rng, items = np.random.default_rng(0), shop.old.set_index("article_id")
    for hour in range(14):
        new = shop.new[hour::14]
        prices = items.sample(30, random_state=hour)[["price"]].assign(price=rng.integers(0, 9, 30))
        items = pd.concat([items, new.set_index("article_id")])
        items.update(prices)
        sides = ["--side", write(new), "--side", write(prices.reset_index())]
        leafclick("update", live, write(shop.hours(hour, hour + 1)), *sides)
    kept = record.VersionRecord.read(live / "latest").side_rows
    assert kept[0].is_merged and len(kept) < 7
    assert len(list(live.glob(f"kept/sides-{kept[0].number:06d}/*.arrow"))) <= 6
    items = items.reset_index()

    leafclick("deploy", shop.train(shop.old, until=14), live)
    served = load_model(live)
    same(shop.features(served), shop.features(without_items(served), items))
    leafclick("update", live, "--side", write(items := items.assign(topic="other")))
    leafclick("deploy", "--rollback", live)
    served = load_model(live)
    same(shop.features(served), shop.features(without_items(served), items))


def test_models_to_compare_get_later_keys_but_no_later_values(shop, frozen, live, write):
    leafclick("update", live, write(shop.hours(0, 2)))
    later = write(shop.items.assign(price=np.where(shop.items.index.isin(shop.old.index), 9, 1)))
    leafclick("update", live, write(shop.hours(2, 5)), "--side", later)
    start = (shop.site.start + pd.Timedelta("2h")).value // 1000
    expected = (
        load_model(frozen).update(shop.hours(0, 2)).update_side_table(shop.new.assign(price=1))
    )
    for model in catch_up.as_of(live, start, load_model(frozen)):
        same(shop.features(model), shop.features(expected))

    rows, honest = shop.hours(0, 30), pd.concat([shop.old, shop.new.assign(price=1)])
    with_side = leafclick("evaluate", frozen, write(rows), "--side", later, "--json")
    carried = leafclick("evaluate", frozen, write(shop.carrying(rows, honest)), "--json")
    assert json.loads(with_side)["log_loss"] == json.loads(carried)["log_loss"]


def test_predict_takes_side_rows_for_one_run(shop, frozen, write, tmp_path):
    rows, scores = shop.hours(0, 9), tmp_path / "p.csv"
    leafclick("predict", frozen, write(rows), "-o", scores, "--side", write(shop.new))
    expected = load_model(frozen).predict_proba(shop.carrying(rows))[:, 1]
    np.testing.assert_allclose(pd.read_csv(scores)["p_click"], expected)


def test_the_live_trainers_next_version_keeps_a_side_update_and_its_undoing(
    shop, frozen, live, write
):
    model = load_model(frozen)
    follower = side_rows.SideFollower(model, live)
    publish(model, live, follower=follower)
    leafclick("update", live, "--side", write(shop.new))
    leafclick("update", live, "--side", write(shop.items.assign(price=3)))
    follower.follow()
    leafclick("update", live, "--undo")
    publish(model, live, follower=follower)
    same(shop.features(live), shop.features(frozen, shop.items))


def test_versions_share_a_large_table_and_notice_a_write_to_it(shop, live, write, monkeypatch):
    monkeypatch.setattr(side_files, "LARGE", 10_000)
    many = pd.DataFrame({"id": np.arange(10_000) + 10**6, "topic": "a", "price": 1})
    leafclick("update", live, "--side", write(many))
    leafclick("update", live, "--side", write(shop.new))
    leafclick("update", live, write(shop.hours(0, 1)))
    first, *_, last = sorted(live.glob("v*"))[-3:]
    assert (first / "side0.0.arrow").samefile(last / "side0.0.arrow")
    with (last / "side0.0.arrow").open("r+b") as file:
        file.seek(5000)
        file.write(b"damage")
    with pytest.raises(InputError, match=r"side0\.0\.arrow is missing or damaged"):
        load_model(live)


@pytest.mark.parametrize("large", [0, side_files.LARGE])
def test_deploying_again_leaves_a_damaged_table_behind(shop, frozen, live, monkeypatch, large):
    monkeypatch.setattr(side_files, "LARGE", large)
    with (live / "latest/side0.0.arrow").open("r+b") as file:
        file.seek(2000)
        file.write(b"damage")
    leafclick("deploy", frozen, live)
    assert (live / "latest/side0.0.arrow").read_bytes() != (
        live / "v000001/side0.0.arrow"
    ).read_bytes()
    same(shop.features(live), shop.features(frozen))
