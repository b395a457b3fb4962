"""However rows are cut, delayed, repeated or revised, the model is that of one sorted update."""

import warnings
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from projects import leafclick

from leafclick import load_model
from leafclick.features.replay import Replay
from leafclick.logs.datasets import arrivals
from leafclick.logs.datasets.rows import labelled_frame
from leafclick.model.updates.recent import RecentRows

LISTED = ("pages", "pages without ids")
HOUR, YEAR = pd.Timedelta(hours=1), pd.Timedelta(days=365)


def as_pages(rows, with_ids):
    """The list form: a row for each slate."""
    pages = rows.groupby("slate_id", sort=False).agg(
        **{name: (name, "first") for name in ("time", "user_id", "session_id", "device")},
        **{name: (name, lambda items: list(map(str, items))) for name in ("article_id", "topic")},
    )
    clicked = rows[rows["click"] == 1].groupby("slate_id")["article_id"].agg(list)
    pages["click"] = [list(map(str, clicked.get(slate, []))) for slate in pages.index]
    return pages.reset_index(drop=not with_ids)


def disorderly(rows, rng):
    """Files of rows that are up to five hours late, in any order. Some overlap or come twice."""
    delays = rng.choice([0, 0.1, 5], len(rows), p=[0.6, 0.3, 0.1]) * rng.random(len(rows))
    rows = rows.iloc[np.argsort((rows["time"] + delays * HOUR).to_numpy(), kind="stable")]
    cuts = [0, *np.sort(rng.integers(0, len(rows), rng.integers(1, 12))), len(rows)]
    files = []
    for start, stop in pairwise(cuts):
        overlap = rng.integers(0, len(rows) // 10) * (rng.random() < 0.4)
        files.append(rows[max(start - overlap, 0) : stop].sample(frac=1, random_state=rng))
        if rng.random() < 0.2:
            files.append(files[rng.integers(len(files))])
    return files


def replayed(model, rows):
    """The model after these rows, by a plain replay that knows nothing of late rows."""
    replay = Replay(model.featurizer, lambda times: times * 0)
    replay.transform(model.featurizer.keyed(labelled_frame(rows, model.dataset, ())))
    return replace(model, featurizer=replay.finish())


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize(
    "form", ["flat", *(pytest.param(form, marks=pytest.mark.slow) for form in LISTED)]
)
@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 10**6))
def test_any_cutting_into_files_gives_the_single_updates_scores(site, saved, tmp_path, form, seed):
    rng, model, rows = np.random.default_rng(seed), load_model(saved), site.hours(0, 30)
    expected = site.scores(replayed(model, rows))
    if form != "flat":
        model = replace(model, dataset=model.dataset.model_copy(update={"shown": "article_id"}))
        rows = as_pages(rows, with_ids=form == "pages")
    np.testing.assert_allclose(site.scores(model.update(rows)), expected, rtol=0, atol=1e-9)
    for file in disorderly(rows, rng):
        model = model.update(file, skip_seen=True)
        if rng.random() < 0.3:
            model.save(tmp_path / "model")
            model = load_model(tmp_path / "model")
    np.testing.assert_allclose(site.scores(model), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("in_memory", [10**6, 200])
def test_several_files_at_once_may_overlap_and_span_any_time(
    site, saved, model, write, tmp_path, monkeypatch, in_memory
):
    monkeypatch.setattr(arrivals, "IN_MEMORY", in_memory)
    monkeypatch.setattr("leafclick.logs.datasets.slates.TABLE_ROWS", in_memory)
    rows = site.hours(0, 48)
    parts = [write(rows[k::4], f"parts/{k}.csv") for k in range(4)]
    (tmp_path / "parts/empty.csv").touch()
    again, expected = write(rows[500:900]), site.scores(model.update(rows))
    for files in (parts, [tmp_path / "parts"], [again, tmp_path / "parts", "--skip-seen"]):
        leafclick("update", saved, *files, "-o", tmp_path / "out")
        np.testing.assert_array_equal(site.scores(tmp_path / "out"), expected)
    with pytest.raises(ValueError, match="another file of this update has too"):
        leafclick("update", saved, *parts, again, "-o", tmp_path / "out")


@pytest.mark.slow
def test_a_row_that_missed_the_training_log_can_still_come(site):
    late = site.hours(-3, 0)[::7]
    model = load_model(site.train(site.hours(-999, 0).drop(late.index)))
    empty = model.featurizer.history.empty(model.featurizer.schema, model.featurizer.history.config)
    whole = replayed(
        replace(model, featurizer=model.featurizer.with_history(empty)), site.hours(-999, 1)
    )
    with pytest.warns(UserWarning, match=f"Left out {len(site.hours(-4, 0)) - len(late)} .* seen"):
        updated = model.update(site.hours(-4, 1), skip_seen=True)
    np.testing.assert_allclose(site.scores(updated), site.scores(whole), rtol=0, atol=1e-9)


def test_seen_and_too_late_rows_are_told_apart(site, model):
    rows, missed = site.hours(0, 12), site.hours(1, 2)
    updated = model.update(rows.drop(missed.index))
    with pytest.raises(ValueError, match=f"{len(missed)} rows that came too late") as refusal:
        updated.update(missed)
    assert "has seen" not in str(refusal.value)
    with pytest.warns(UserWarning) as warned:
        updated.update(pd.concat([missed, rows[-9:], site.hours(12, 13)]), skip_seen=True)
    late, seen = (str(warning.message) for warning in warned)
    assert late.startswith(f"Left out {len(missed)} of") and "seen" not in late
    assert seen.startswith("Left out 9 of") and "which the model has seen" in seen


def test_equal_rows_count_within_a_file_and_not_across_files(site, model):
    row = site.hours(0, 1)[:1].assign(slate_id=None)
    twice, thrice = (pd.concat([row] * count) for count in (2, 3))
    with pytest.warns(UserWarning, match="Left out 2 of 3"):
        updated = model.update(twice).update(thrice, skip_seen=True)
    np.testing.assert_array_equal(site.scores(updated), site.scores(model.update(thrice)))
    assert not np.array_equal(site.scores(updated), site.scores(model.update(twice)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["flat", "pages"])
@pytest.mark.slow
def test_a_late_click_replaces_its_row_and_the_old_version_cannot_come_back(
    site, saved_with_ids, form
):
    model, rows = load_model(saved_with_ids), site.hours(0, 5)
    late = rows[rows["click"] == 1][::3]
    early = rows.assign(click=rows["click"].mask(rows.index.isin(late.index), 0))
    expected = site.scores(model.update(rows))
    if form == "pages":
        changes = {"shown": "article_id", "row_id": ("slate_id",)}
        model = replace(model, dataset=model.dataset.model_copy(update=changes))
        pages = as_pages(rows, True)
        early, late = as_pages(early, True), pages[pages["slate_id"].isin(late["slate_id"])]
    revised = model.update(early).update(late)
    np.testing.assert_array_equal(site.scores(revised), expected)
    with pytest.warns(UserWarning, match="has seen"):
        np.testing.assert_array_equal(site.scores(revised.update(early, skip_seen=True)), expected)


def daily_report(model, row_id):
    dataset = model.dataset.model_copy(update={"impressions": "shown", "row_id": row_id})
    return replace(model, dataset=dataset, recent=None)


def test_a_count_that_is_sent_again_replaces_the_first_or_is_warned_of(site, model):
    first = site.hours(0, 1)[:1].assign(shown=1000, click=80)
    second = first.assign(shown=1010)

    def impressions(updated):
        probe = second.assign(time=updated.as_of + HOUR)
        column = [f.name for f in model.featurizer.features].index("user_id: impressions")
        return (updated.features(probe) - model.features(probe))[0, column]

    with_ids = daily_report(model, ("time", "user_id", "article_id"))
    assert impressions(with_ids.update(first).update(second)) == 1010
    with pytest.warns(UserWarning, match="another label or count.*row_id"):
        assert impressions(daily_report(model, ()).update(first).update(second)) == 2010


@pytest.mark.slow
def test_the_training_log_keeps_the_last_version_of_a_row(site, saved_with_ids, caplog):
    log = site.hours(-999, 0)
    first_versions = log[log["click"] == 1].assign(click=0)
    folder = site.train(pd.concat([first_versions, log]), row_id=["slate_id", "article_id"])
    assert "a later row has the same row_id" in caplog.text
    rates = (load_model(model).featurizer.history.click_rate for model in (folder, saved_with_ids))
    assert len(set(rates)) == 1


@pytest.mark.parametrize(
    ("count", "ahead"), [(1, 8 * HOUR), (1, 168 * HOUR), (23, YEAR), (120, YEAR), (400, 90 * YEAR)]
)
def test_rows_far_ahead_are_named_and_move_nothing(site, model, count, ahead):
    rows, following = site.hours(0, 3), site.hours(3, 7)
    strays = rows.sample(count, replace=True, random_state=0).assign(slate_id=None)
    strays["time"] = rows["time"].max() + ahead
    with pytest.warns(UserWarning, match=f"Found {count} rows? dated far ahead"):
        updated = model.update(pd.concat([strays, rows]))
    assert updated.as_of == rows["time"].max()
    with warnings.catch_warnings(action="error"):
        updated = updated.update(following)
    np.testing.assert_array_equal(site.scores(updated), site.scores(model.update(site.hours(0, 7))))


def test_only_so_many_strays_can_wait(site, model, monkeypatch):
    monkeypatch.setattr("leafclick.model.updates.update.MOST_WAITING", 50)
    rows = site.hours(0, 3)
    with pytest.raises(ValueError, match="holds back at most 50"):
        model.update(rows.assign(time=rows["time"] + 90 * YEAR))


def test_a_stray_is_learnt_when_the_log_reaches_it(site, model, tmp_path):
    early = site.hours(12, 13)[:1]
    with pytest.warns(UserWarning, match="far ahead"):
        model.update(pd.concat([site.hours(0, 3), early])).save(tmp_path / "model")
    expected = site.scores(model.update(site.hours(0, 14)))
    for rest in (site.hours(3, 14), site.hours(3, 14).drop(early.index)):
        np.testing.assert_array_equal(
            site.scores(load_model(tmp_path / "model").update(rest)), expected
        )


def test_a_whole_update_ahead_names_the_gap_unless_it_is_a_few_rows_far_off(site, model):
    with pytest.warns(
        UserWarning, match=f"gap: .* from {model.as_of:%F}.* to {site.start + 48 * HOUR:%F}"
    ):
        assert model.update(site.hours(48, 50)).as_of == site.hours(48, 50)["time"].max()
    rows = site.hours(0, 3).assign(time=lambda rows: rows["time"] + YEAR)
    with pytest.warns(UserWarning, match="far ahead"):
        waiting = model.update(rows[:1])
    assert waiting.as_of == model.as_of
    with pytest.warns(UserWarning, match="gap"):
        np.testing.assert_array_equal(
            site.scores(waiting.update(rows[1:])), site.scores(model.update(rows))
        )


@pytest.mark.filterwarnings("error")
def test_a_log_that_is_dated_by_day_has_no_strays_and_no_gaps(site, model):
    rows = site.later.assign(time=site.later["time"].dt.floor("D"))
    first, second, third = (day for _, day in rows.groupby("time"))
    updated = model.update(first[100:]).update(pd.concat([first[:100], second[:40]])).update(third)
    assert updated.as_of == third["time"].max()


def test_rows_at_the_last_time_of_a_model_that_kept_none_are_told_by_their_values(site, model):
    rows = site.hours(0, 2).assign(slate_id=None)
    known = replayed(model, rows[:3])
    known = replace(known, recent=None)
    assert (
        RecentRows.none_kept(known.featurizer.history).has_edge and rows["time"][:5].nunique() == 1
    )
    with pytest.raises(ValueError, match="has seen"):
        known.update(rows[:4])
    late_tie = known.update(rows[4:]).update(rows[3:4])
    tie_first = known.update(rows[4:][rows["time"][4:] == known.as_of]).update(rows[3:4])
    in_order = tie_first.update(rows[rows["time"] > known.as_of])
    np.testing.assert_array_equal(site.scores(late_tie), site.scores(in_order))
    assert (
        late_tie.featurizer.history.click_rate == model.update(rows).featurizer.history.click_rate
    )


@pytest.mark.parametrize("fault", ["no clicks", "only clicks", "one dead hour"])
def test_a_broken_click_feed_is_refused_by_the_command_and_warned_of_in_memory(
    site, saved, model, write, tmp_path, fault
):
    rows = site.hours(0, 24)
    if fault == "one dead hour":
        crowd = pd.concat([site.hours(8, 9)] * 12).assign(slate_id=None, click=0)
        rows = pd.concat([rows, crowd])
    else:
        rows = rows[:900].assign(click=int(fault == "only clicks"))
    looks = "flooded" if fault == "only clicks" else "stalled"
    with pytest.raises(ValueError, match=f"where the model expects .* {looks}.*--accept"):
        leafclick("update", saved, write(rows), "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    leafclick("update", saved, write(rows), "-o", tmp_path / "out", "--accept")
    with pytest.warns(UserWarning, match=looks):
        np.testing.assert_array_equal(
            site.scores(tmp_path / "out"), site.scores(model.update(rows))
        )


def test_dead_part_files_that_are_too_small_to_judge_alone_are_refused_together(
    site, saved, write, tmp_path
):
    rows = site.hours(0, 24)[:600].assign(click=0)
    parts = [write(rows[k::6]) for k in range(6)]
    leafclick("update", saved, parts[0], "-o", tmp_path / "out")
    with pytest.raises(ValueError, match="The update has 0 clicks"):
        leafclick("update", saved, *parts, "-o", tmp_path / "out")


@pytest.mark.filterwarnings("error")
def test_clicks_that_come_late_by_themselves_are_no_flood(site, model):
    rows = site.hours(0, 5)
    late = rows[rows["click"] == 1][::2]
    assert len(late) > 10
    model.update(rows.drop(late.index)).update(late)


def test_a_stale_model_warns_once(site, model):
    with warnings.catch_warnings(action="error"):
        model.predict_proba(site.hours(0, 10))
    with pytest.warns(UserWarning, match="stale") as warned:
        for _ in range(2):
            model.predict_proba(site.hours(30, 40))
    assert len(warned) == 1
