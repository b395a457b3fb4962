"""A model with queries in its rows, and with titles and vectors in a side table."""

import contextlib
import json
import pickle
import sys

import lightgbm as lgb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from projects import configure, contents, leafclick, read, run, run_stages, run_until

from leafclick import load_model
from leafclick.deployment import journal
from leafclick.logs.datasets.rows import labelled_frame
from leafclick.schema import InputError
from leafclick.stream.live.typed import RowParser

pytestmark = pytest.mark.filterwarnings("ignore:The model is stale")
DAYS, DAILY_ITEMS, DAILY_ROWS = 11, 60, 1200
COLUMNS = {"item": "categorical", "query": "text", "title": "text", "embedding": "vector"}


def simulate():
    """Each day has only new items. The last day is held back, and so are its items."""
    rng, count = np.random.default_rng(0), DAYS * DAILY_ITEMS
    words = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 5)) for _ in range(20)])
    drawn, vectors = rng.integers(0, 20, (count, 3)), rng.normal(size=(count, 16)).astype("f4")
    titles = list(map(" ".join, words[drawn]))
    items = pd.DataFrame({"item": range(count), "title": titles, "embedding": list(vectors)})
    row = np.arange(DAYS * DAILY_ROWS)
    item = row // DAILY_ROWS * DAILY_ITEMS + rng.integers(0, DAILY_ITEMS, len(row))
    query = rng.integers(0, 20, (len(row) // 4, 2))[row // 4]
    effects = pd.DataFrame(rng.normal(0, 0.5, (2, 20)).T, words, ["title", "query"])
    log_odds = effects["title"].to_numpy()[drawn].sum(axis=1)[item] + 0.7 * vectors[item, 0]
    log_odds += effects["query"].to_numpy()[query].sum(axis=1)
    log = {
        "time": pd.Timestamp("2025-03-01") + pd.to_timedelta(row // 4 * 288, "s"),
        "page": row // 4,
        "item": item,
        "query": list(map(" ".join, words[query])),
        "click": rng.random(len(row)) < 1 / (1 + np.exp(1 - log_odds)),
    }
    return pd.DataFrame(log), items, log_odds[-DAILY_ROWS:], effects


LOG, ITEMS, TRUTH, WORD_EFFECTS = simulate()
LATER, NEW_ITEMS = LOG[-DAILY_ROWS:], ITEMS[-DAILY_ITEMS:]


def configured(folder, params=None, items=ITEMS, columns=COLUMNS):
    quick = {"dataset": "shop", "trees.tuning": [], "serving.refresh": "1d", "compute.cores": 1}
    configure(folder, quick | (params or {}))
    LOG[:-DAILY_ROWS].to_parquet(folder / "log.parquet")
    items[:-DAILY_ITEMS].to_parquet(folder / "items.parquet")
    dataset = {
        "files": [str(folder / "log.parquet")],
        "side_tables": [{"file": str(folder / "items.parquet"), "key": "item"}],
        "label": "click",
        "time": {"column": "time"},
        "slate": "page",
        "columns": columns,
        "entities": ["item", "query"],
    }
    (folder / "conf/datasets/shop.yaml").write_text(json.dumps(dataset))
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return run_until(configured(tmp_path_factory.mktemp("shop")), "evaluate")


@pytest.fixture(scope="module")
def model(folder):
    return load_model(folder / "artifacts/model").update_side_table(NEW_ITEMS)


def test_new_items_are_known_by_their_titles_and_vectors(model):
    p = model.predict_proba(LATER)[:, 1]
    assert np.corrcoef(np.log(p / (1 - p)), TRUTH)[0, 1] > 0.85


def test_every_way_to_pass_the_values_gives_the_same_scores(model, folder, tmp_path):
    rows = LATER[:40]
    carried = rows.merge(NEW_ITEMS)
    as_json = carried.assign(embedding=[json.dumps(v.tolist()) for v in carried["embedding"]])
    expected = model.predict_proba(pa.Table.from_pandas(rows))
    without_them = load_model(folder / "artifacts/model")
    for scorer, request in [(model, rows), (without_them, carried)]:
        assert scorer._fast_path.keyed(request.to_dict("records"), now=0) is not None
        np.testing.assert_array_equal(scorer.predict_proba(request.to_dict("records")), expected)
    for request in (pa.Table.from_pandas(carried), as_json):
        np.testing.assert_array_equal(without_them.predict_proba(request), expected)
    model.save(tmp_path / "copy")
    for copy in (load_model(tmp_path / "copy"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(rows), expected)


def test_the_backtest_model_gives_the_reports_result_from_raw_rows(folder, tmp_path):
    LOG[read(folder / "reports/split.json")["test_start"] : -DAILY_ROWS].to_csv(tmp_path / "t.csv")
    found = leafclick("evaluate", folder / "artifacts/backtest", tmp_path / "t.csv", "--json")
    reported = read(folder / "reports/metrics.json")["models"]["best"]["log_loss"]
    assert json.loads(found)["log_loss"] == pytest.approx(reported, abs=1e-5)


def test_no_forest_predicts_less_for_a_higher_score(folder, model, tmp_path):
    forest = lgb.Booster(model_file=folder / "artifacts/measured/trees/forest.txt")
    features = model.features(LATER)
    higher = features + 0.2 * np.array([f.rising for f in model.featurizer.features], np.float32)
    change = forest.predict(higher) - forest.predict(features)
    assert change.min() >= 0 and change.max() > 0


def test_the_exported_hybrid_reads_the_scores(folder, tmp_path):
    leafclick("export", folder / "artifacts/hybrid", tmp_path / "model.txt")
    hybrid, rows = load_model(folder / "artifacts/hybrid"), LATER.merge(NEW_ITEMS)
    exported = lgb.Booster(model_file=tmp_path / "model.txt").predict(hybrid.features(rows))
    np.testing.assert_allclose(exported, hybrid.predict_proba(rows)[:, 1], atol=1e-12)


def test_an_update_knows_the_logs_last_rows_for_repeats_and_keeps_the_scorers(model):
    with pytest.raises(InputError, match="seen"):
        model.update(LOG[-DAILY_ROWS - 40 : -DAILY_ROWS])
    tomorrow = LATER.assign(time=LATER["time"] + pd.Timedelta(days=1))
    before, after = (m.features(tomorrow) for m in (model, model.update(LATER)))
    is_score = [feature.rising for feature in model.featurizer.features]
    np.testing.assert_array_equal(after[:, is_score], before[:, is_score])
    assert (after != before).any()


def test_live_rows_get_the_same_scores_and_a_later_model_knows_them(folder, model, tmp_path):
    rows, earlier = LOG[-DAILY_ROWS - 40 : -DAILY_ROWS], load_model(folder / "artifacts/backtest")
    fields = rows.merge(ITEMS)
    fields["embedding"] = [json.dumps(vector.tolist()) for vector in fields["embedding"]]
    joined = fields.astype(str).assign(
        time=fields["time"].astype("datetime64[us]").astype(int), label=fields["click"].astype("i1")
    )
    typed, refusals = RowParser(earlier).read(pa.Table.from_pandas(joined))
    scores = list(earlier.featurizer.schema.scored)
    from_a_file = labelled_frame(rows, earlier.dataset, earlier.side_tables)
    assert not refusals and typed.select(scores) == from_a_file.select(scores)
    journal.write_typed(typed, tmp_path)
    _, report = model.learn(journal.read_exports(tmp_path, model), skip_seen=True)
    assert report.learnt == 0


def test_scoring_needs_only_the_small_install(folder):
    row = {"time": "2025-03-11", "page": 1, "item": 1, "query": "a b", "embedding": [0.5] * 16}
    code = f"""if True:
        import sys, leafclick
        class Absent:
            def find_spec(self, name, *_):
                if name in ("duckdb", "lightgbm", "pandas", "scipy", "sklearn"):
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, Absent())
        model, row = leafclick.load_model("artifacts/model"), {row}
        print(model.update([row | dict(click=1)]).predict_proba([row])[0, 1])"""
    assert 0 < float(run(folder, sys.executable, "-c", code).stdout) < 1


def test_the_report_names_the_words_that_were_planted(folder):
    run_stages(folder, "first_report")
    page = (folder / "reports/models.html").read_text()
    ranked = {
        column["column"]: column for column in read(folder / "artifacts/columns.json")["ranked"]
    }
    assert not ranked["embedding"]["words"]
    for name, planted in WORD_EFFECTS.items():
        more, fewer = (ranked[name]["words"][side] for side in ("more", "fewer"))
        assert planted[more].min() > planted.mean() > planted[fewer].max()
        assert planted.idxmax() in more and planted.idxmin() in fewer
        assert f"Words that go with more clicks: “{more[0]}”" in page


@pytest.mark.slow
def test_retraining_on_the_same_log_gives_the_same_model(folder, tmp_path):
    with contextlib.chdir(folder):
        leafclick("retrain", "-o", tmp_path / "again")
    assert contents(tmp_path / "again") == contents(folder / "artifacts/model")


@pytest.mark.slow
def test_folds_and_studies_replay_the_scores(tmp_path):
    folder = run_until(configured(tmp_path, {"evaluation.folds": 2}), "refit")
    run_stages(folder, "folds", "evaluate", "train_references", "study refresh")
    metrics = read(folder / "reports/metrics.json")
    assert metrics["folds"]["1"]["models"]["best"]["ne"] < 0.9
    assert metrics["never_refreshed"]["ne"] < 0.9
    assert (
        pd.read_csv(folder / "reports/studies/refresh.csv").query("metric == 'ne'")["value"].max()
        < 0.9
    )


@pytest.mark.slow
def test_shuffled_titles_and_random_vectors_cost_nothing(tmp_path):
    rng = np.random.default_rng(1)
    noise = {
        name: ITEMS[name].to_numpy()[rng.permutation(len(ITEMS))] for name in ITEMS.columns[1:]
    }
    without = COLUMNS | {"title": "ignore", "embedding": "ignore"}
    best = []
    for name, columns in {"noise": COLUMNS, "none": without}.items():
        folder = configured(tmp_path / name, items=ITEMS.assign(**noise), columns=columns)
        best.append(read(run_until(folder, "evaluate") / "reports/metrics.json")["models"]["best"])
    assert best[0]["ne"] == pytest.approx(best[1]["ne"], rel=1e-6)
