from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from projects import contents

from leafclick import load_model
from leafclick.commands.model import predict
from leafclick.deployment.operations import publish
from leafclick.features.history import History
from leafclick.features.refresh import schedule
from leafclick.features.replay import Replay
from leafclick.features.totals import WHOLE_LOG
from leafclick.linear.online import SGD
from leafclick.schema import HOUR, LABEL, SECOND, TIME, InputError
from leafclick.storage import chunks
from leafclick.stream.example import example, labelled
from leafclick.stream.history import COUNTED, GuardedHistory
from leafclick.stream.joiner import Counts
from leafclick.stream.packing import pack_state
from leafclick.stream.trainer import Trainer, TrainerConfig

SGD_AND_BOPR = [TrainerConfig(learner="sgd"), TrainerConfig(learner="bopr")]
PLAIN = TrainerConfig()


@pytest.fixture
def model(world):
    return world[0]


@pytest.fixture
def rows(world):
    return labelled(world[1], world[0].dataset)


def begin(model, settings=PLAIN):
    return Trainer(model.featurizer, model.predictor, settings)


def feed(trainer, rows, size=10**9):
    parts = chunks(len(rows), size)
    return [alert for part in parts for alert in trainer.observe(rows[part], Counts())]


def keeping_clicks(rows, kept):
    labels = pa.array(rows[LABEL].to_numpy() * kept, "int8")
    return rows.drop_columns(LABEL).append_column(LABEL, labels)


def with_outage(rows):
    hour = (rows[TIME].to_numpy() - rows[TIME][0].as_py()) // HOUR
    return keeping_clicks(rows, (hour < 14) | (hour >= 18))


def counted(trainer):
    """Impressions and clicks, over the whole history."""
    totals = trainer.snapshot()[0].history.stores["totals"]
    return totals.before(np.full((1, 1), WHOLE_LOG), np.array([np.inf]))[0, 0, 0, 1:3]


def weights(trainer):
    return trainer.snapshot()[1].weights["leaves"]


@pytest.mark.parametrize("size", [777, 10**9])
def test_it_learns_what_sgd_learns_from_the_pipelines_features(model, rows, size):
    trainer, predictor = begin(model), model.predictor
    assert feed(trainer, rows, size) == []
    trainer.finish()
    replay = Replay(model.featurizer.advanced_to(0), schedule("0s", model.featurizer.history.lag))
    codes = predictor.encoder.encode(replay.transform(model.featurizer.keyed(rows)))
    offline = SGD(
        predictor.forest.widths, "per_coordinate", 0.3 / codes.shape[1], offset=predictor.intercept
    )
    offline.state[:, 0] = predictor.weights["leaves"]
    p = offline.learn(codes, rows[LABEL].to_numpy())
    assert np.array_equal(weights(trainer), offline.state[:, 0])
    calibration = trainer.progressive.metrics(0.1)["calibration"]
    assert calibration == pytest.approx(p.sum() / rows[LABEL].to_numpy().sum())


@pytest.mark.parametrize("settings", SGD_AND_BOPR)
def test_saving_and_restoring_after_every_batch_changes_nothing(model, rows, settings):
    steady, restarted, broken = begin(model, settings), begin(model, settings), with_outage(rows)
    alerts = []
    for k, part in enumerate(chunks(10_000, 700), 1):
        counts = Counts(joined_clicks=60 * k, late_clicks=k * k // 2)
        alerts += (said := steady.observe(broken[part], counts))
        assert restarted.observe(broken[part], counts) == said
        restarted = Trainer.restore(restarted.save(), model.featurizer, model.predictor, settings)
    assert [alert.connected for alert in alerts] == [False, True]
    assert (restarted.progressive, restarted.coverage) == (steady.progressive, steady.coverage)
    assert np.array_equal(restarted.predict(rows[-999:]), steady.predict(rows[-999:]))


def test_rejected_rows_reach_neither_the_layer_nor_the_counters(model, rows):
    guarded, broken = begin(model), with_outage(rows)
    seen = 0
    while guarded.guard.connected:
        feed(guarded, broken[seen : (seen := seen + 100)])
    before = guarded.progressive.trained
    feed(guarded, broken[seen:], 1000)
    guarded.finish()
    after = before + guarded.progressive.rejected
    lost = np.flatnonzero(rows[LABEL].to_numpy() != broken[LABEL].to_numpy())
    assert np.mean((before <= lost) & (lost < after)) > 0.98

    spared = begin(model, TrainerConfig(guarded=False))
    feed(spared, pa.concat_tables([broken[:before], broken[after:]]))
    assert np.array_equal(guarded.predict(rows[-999:]), spared.predict(rows[-999:]))


@pytest.mark.slow
def test_twenty_healthy_simulated_weeks_raise_no_alarm():
    model, days = example(training_days=7, days=147, rows=147 * 2000, click_rate=0.3)
    trainer, rows = begin(model), labelled(pd.concat(days), model.dataset)
    assert feed(trainer, rows, 10_000) == []
    trainer.finish()
    assert trainer.progressive.trained == 140 * 2000


@pytest.mark.parametrize("learner", ["sgd", "bopr"])
def test_the_coverage_correction_restores_the_click_rate(model, rows, learner):
    past, future = rows[:-1000], rows[-1000:]
    thinned = keeping_clicks(past, np.random.default_rng(0).random(len(past)) < 0.6)

    def expected_clicks(rows, counts, correction):
        settings = TrainerConfig(learner=learner, coverage_correction=correction, guarded=False)
        trainer = begin(model, settings)
        trainer.observe(rows, counts)
        return trainer.predict(future).sum()

    whole, counts = (
        expected_clicks(past, Counts(), True),
        Counts(joined_clicks=600, late_clicks=400),
    )
    assert expected_clicks(thinned, counts, True) / whole == pytest.approx(1, abs=0.1)
    assert expected_clicks(thinned, counts, False) / whole == pytest.approx(0.6, abs=0.1)


def test_the_backlog_of_a_stalled_stream_does_not_lower_the_coverage(model, rows):
    trainer = begin(model)
    trainer.observe(rows[:2000], Counts(joined_clicks=199))
    trainer.observe(keeping_clicks(rows[2000:4000], 0), Counts(joined_clicks=199, late_clicks=100))
    trainer.observe(rows[4000:6000], Counts(joined_clicks=400, late_clicks=200))
    trainer.observe(rows[6000:8000], Counts(joined_clicks=590, late_clicks=210))
    assert trainer.guard.connected
    assert trainer.coverage.share == 390 / 400


@pytest.mark.parametrize("settings", SGD_AND_BOPR)
def test_a_lasting_change_is_learnt_once_it_is_accepted(model, rows, settings):
    trainer = begin(model, settings)
    rare = keeping_clicks(rows, np.random.default_rng(0).random(len(rows)) < 0.3)
    assert not feed(trainer, rare[:5000], 1000)[-1].connected
    trainer.accept()
    assert feed(trainer, rare[5000:], 1000) == []
    assert trainer.progressive.metrics(0.1)["calibration"] == pytest.approx(1, abs=0.25)


def test_new_trees_take_over_the_counters_and_the_rows_that_wait(model, rows):
    old = begin(model)
    feed(old, rows[:9000])
    assert old.progressive.trained < 9000
    newer, _ = example(training_days=3, days=4, rows=40_000, click_rate=0.1)
    new = Trainer.restore(old.save(), newer.featurizer, newer.predictor, PLAIN)
    assert np.array_equal(weights(new), newer.predictor.weights["leaves"])
    feed(new, rows[9000:])
    new.finish()
    assert (
        new.snapshot()[1].forest.text == newer.predictor.forest.text != model.predictor.forest.text
    )
    assert new.progressive.trained == len(rows)
    added = counted(new) - counted(begin(model))
    assert added.tolist() == [len(rows), rows[LABEL].to_numpy().sum()]


@pytest.mark.parametrize("settings", SGD_AND_BOPR)
def test_a_published_model_answers_as_the_trainer_does(world, model, rows, settings, tmp_path):
    trainer, later = begin(model, settings), world[1][15_000:]
    feed(trainer, rows[:15_000])
    featurizer, predictor = trainer.snapshot()
    publish(replace(model, featurizer=featurizer, predictor=predictor), tmp_path)
    expected = trainer.predict(rows[15_000:])
    assert load_model(tmp_path / "latest").predict_proba(later)[:, 1] == pytest.approx(expected)
    assert model.predict_proba(later)[:, 1] != pytest.approx(expected)
    later.to_parquet(tmp_path / "later.parquet")
    predict(tmp_path / "latest", tmp_path / "later.parquet", tmp_path / "p.csv")
    assert pd.read_csv(tmp_path / "p.csv")["p_click"].to_numpy() == pytest.approx(expected)


def test_bopr_starts_from_about_what_the_logistic_model_says(model, rows):
    logistic, probit = (begin(model, how).predict(rows[:2000]) for how in SGD_AND_BOPR)
    assert np.median(np.abs(probit / logistic - 1)) < 0.03


def test_five_versions_are_kept_and_a_killed_publication_is_swept_up(model, tmp_path):
    for _ in range(5):
        fifth = publish(model, tmp_path)
    before = contents(fifth)
    (tmp_path / ".drafts/v000006").mkdir(parents=True)
    publish(replace(model, predictor=replace(model.predictor, intercept=0.5)), tmp_path)
    names = sorted(path.name for path in tmp_path.iterdir() if path.name != ".lock")
    assert names == ["latest", *(f"v00000{n}" for n in range(2, 7))]
    assert load_model(tmp_path / "latest").predictor.intercept == 0.5
    assert contents(fifth) == before


def test_counters_follow_no_stray_time_and_count_rows_if_the_log_had_no_clock(model, rows):
    history, times = model.featurizer.history, rows[TIME].to_numpy()[:50].copy()
    times[20] = 10**17
    rows = rows[:50].drop_columns(TIME).append_column(TIME, pa.array(times))
    stamps = GuardedHistory(model.featurizer).stamped(rows)[COUNTED].to_numpy()
    assert np.array_equal(stamps, np.r_[times[:20], times[19], times[21:]])

    clockless = history.schema.model_copy(update={"timezone": None})
    blank = replace(model.featurizer, history=History.empty(clockless, history.config))
    counters = GuardedHistory(blank.advanced_to(7 * SECOND))
    stamps = [counters.stamped(rows[:2])[COUNTED].to_pylist() for _ in range(2)]
    assert stamps == [[8 * SECOND, 9 * SECOND], [10 * SECOND, 11 * SECOND]]


def test_what_cannot_be_continued_is_refused(model):
    featurizer, predictor, saved = model.featurizer, model.predictor, begin(model).save()
    with pytest.raises(InputError, match="no trees"):
        Trainer(featurizer, replace(predictor, forest=None), PLAIN)
    with pytest.raises(InputError, match="--learner bopr"):
        Trainer(*begin(model, TrainerConfig(learner="bopr")).snapshot(), PLAIN)
    config = featurizer.history.config.model_copy(update={"windows": ("2h", "1d")})
    other = replace(featurizer, history=History.empty(featurizer.schema, config))
    with pytest.raises(InputError, match="history windows differ"):
        Trainer.restore(saved, other, predictor, PLAIN)
    with pytest.raises(InputError, match="format version 4"):
        Trainer.restore(pack_state(4, {}), featurizer, predictor, PLAIN)
