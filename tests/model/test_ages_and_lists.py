"""A model with an age, a match and a list in an entity, by every way in which rows reach it."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from projects import leafclick

from leafclick import load_model
from leafclick.logs.datasets.rows import labelled_frame
from leafclick.schema import TIME
from leafclick.stream.joiner import Counts
from leafclick.stream.live.messages import compose
from leafclick.stream.live.typed import RowParser
from leafclick.stream.trainer import Trainer, TrainerConfig

same = np.testing.assert_array_equal
pytestmark = pytest.mark.filterwarnings("ignore:The model is stale", "ignore:There is a gap")


@pytest.fixture
def model(news):
    project, _, articles = news
    return load_model(project / "artifacts/model").update_side_table(articles)


@pytest.fixture
def later(news):
    return news[1]


def feature(model, rows, name):
    return model.features(rows)[:, [f.name for f in model.featurizer.features].index(name)]


def test_the_features_are_what_the_raw_rows_say(model, later, news):
    rows = later.merge(news[2], how="left")
    hours = (rows["time"] - rows["published"]) / pd.Timedelta("1h")
    np.testing.assert_allclose(feature(model, later, "published: age in hours"), hours, rtol=1e-6)
    is_read = [item in read for item, read in rows[["article_id", "read_before"]].to_numpy()]
    assert any(is_read)
    same(feature(model, later, "article_id in read_before"), is_read)


def test_new_articles_by_the_side_table_score_as_rows_that_carry_them(model, later, news):
    frozen = load_model(news[0] / "artifacts/model")
    same(model.features(later), frozen.features(later.merge(news[2], how="left")))


def test_a_small_request_scores_as_a_table_does(model, later):
    rows = later[later["slate_id"].isin(later["slate_id"].unique()[:8])]
    dicts = json.loads(rows.to_json(orient="records", date_format="iso"))
    for request in (rows, dicts):
        assert model._fast_path.keyed(request, 0) is not None
        same(model.features(request), model.features(pa.Table.from_pandas(rows)))


def test_many_updates_equal_one_and_move_the_taste_for_tags(model, later, tmp_path):
    stepwise = model
    for _, rows in later.groupby(later["time"].dt.floor("12h")):
        stepwise.update(rows).save(tmp_path / "model")
        stepwise = load_model(tmp_path / "model")
    rows = later.assign(time=later["time"].max() + pd.Timedelta("10m"))
    same(stepwise.features(rows), model.update(later).features(rows))
    clicks = [feature(one, rows, "user_id & tags: clicks").sum() for one in (model, stepwise)]
    assert clicks[1] > clicks[0] > 0


def test_the_live_trainer_reads_messages_as_an_update_reads_rows(model, later):
    expected = labelled_frame(later, model.dataset, model.side_tables)
    events = pa.Table.from_pandas(later.drop(columns=["click", "time"]), preserve_index=False)
    fields = [dict(zip(m[::2], m[1::2], strict=True)) for m in compose(events)]
    rows = pa.Table.from_pylist([{k.decode(): v.decode() for k, v in f.items()} for f in fields])
    rows = rows.append_column("time", expected[TIME]).append_column("label", expected["@label"])
    broken = rows[:1].set_column(rows.column_names.index("read_before"), "read_before", [["[[1]]"]])
    found, [(reason, _)] = RowParser(model).read(pa.concat_tables([rows, broken]))
    assert found.select(expected.column_names).equals(expected) and "not a list" in reason


def test_the_live_trainer_keeps_the_history_that_an_update_does(model, later):
    trainer = Trainer(model.featurizer, model.predictor, TrainerConfig())
    typed = labelled_frame(later, model.dataset, model.side_tables)
    # It learns rows that share a time as they come, and an update in an order of its own.
    order = model.featurizer.history.learning_order(model.featurizer.keyed(typed))
    trainer.observe(typed.take(order), Counts())
    trainer.finish()
    live, updated = trainer.snapshot()[0], model.update(later).featurizer
    rows = later.assign(time=later["time"].max() + pd.Timedelta("10m"))
    keyed = updated.keyed(labelled_frame(rows, model.dataset, model.side_tables))
    same(live.as_served(keyed), updated.as_served(keyed))


def test_a_csv_file_is_scored_and_evaluated(model, later, tmp_path):
    model.save(tmp_path / "model")
    later.to_csv(file := tmp_path / "later.csv", index=False)
    leafclick("predict", tmp_path / "model", file, "-o", tmp_path / "scores.csv")
    scores = pd.read_csv(tmp_path / "scores.csv")["p_click"]
    np.testing.assert_allclose(scores, model.predict_proba(later)[:, 1], rtol=1e-5)
    assert "NE" in leafclick("evaluate", tmp_path / "model", file)


def test_an_explanation_names_the_logs_columns(model, later):
    parts = model.explain(later)
    assert {"published", "article_id & read_before", "user_id & tags"} <= set(parts)
    p = model.predict_proba(later)[:, 1]
    np.testing.assert_allclose(parts.sum(axis=1), np.log(p / (1 - p)), atol=1e-4)
