"""`deploy`, `update FOLDER`, `--undo` and `--rollback`, against runs that nothing disturbed."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from projects import ROOT, contents, leafclick, run

from leafclick import load_model, storage
from leafclick.deployment import catch_up, record, versions
from leafclick.deployment.operations import publish
from leafclick.logs.datasets.rows import labelled_frame
from leafclick.schema import DAY, InputError

same = np.testing.assert_array_equal


@pytest.fixture
def live(saved, tmp_path):
    leafclick("deploy", saved, tmp_path / "live")
    return tmp_path / "live"


@pytest.fixture(scope="module")
def retrained(site):
    return site.train(site.hours(-999, 10), {"features.windows": ["2h"]})


def test_hourly_updates_share_their_large_files_and_equal_one_update(site, model, live, write):
    (live / "NOTES.txt").write_text("mine")
    for hour in range(14):
        leafclick("update", live, write(site.hours(hour, hour + 1)))
    same(site.scores(live), site.scores(model.update(site.hours(0, 14))))
    *_, before, last = sorted(live.glob("v*"))
    assert len(list(live.glob("v*"))) == 5 and (live / "NOTES.txt").read_text() == "mine"
    for name in ("counters.0.states", "effects.0.states", "weights.npz"):
        assert (before / name).samefile(last / name)
    load_model(live).save(live.with_name("copy"))
    model.update(site.hours(0, 14)).save(live.with_name("once"))
    assert contents(live.with_name("copy")) == contents(live.with_name("once"))


def test_a_refused_or_empty_update_adds_no_version(site, live, write):
    leafclick("update", live, file := write(site.hours(0, 2)))
    before = contents(live)
    for files in ([file], [write(site.hours(2, 9).assign(click=0))]):
        with pytest.raises(InputError):
            leafclick("update", live, *files)
    leafclick("update", live, file, write(site.hours(0, 0)), "--skip-seen")
    assert contents(live) == before


def test_undo_takes_back_the_rows_so_that_neither_a_repeat_nor_a_catch_up_meets_them(
    site, saved, model, live, write
):
    leafclick("update", live, write(site.hours(0, 2)))
    leafclick("update", live, write(site.hours(2, 9).assign(click=0)), "--accept")
    ahead = site.hours(9, 12).assign(time=lambda rows: rows["time"] + pd.Timedelta(days=365))
    leafclick("update", live, write(ahead))
    for _ in range(2):
        leafclick("update", live, "--undo")
    same(site.scores(live), site.scores(model.update(site.hours(0, 2))))
    leafclick("update", live, write(site.hours(2, 9)))
    leafclick("deploy", saved, live)
    same(site.scores(live), site.scores(model.update(site.hours(0, 9))))
    with pytest.raises(InputError, match="no update to undo"):
        leafclick("update", live, "--undo")


def test_four_updates_can_be_undone(site, model, live, write):
    for hour in range(0, 14, 2):
        leafclick("update", live, write(site.hours(hour, hour + 2)))
    for _ in range(4):
        leafclick("update", live, "--undo")
    same(site.scores(live), site.scores(model.update(site.hours(0, 6))))
    with pytest.raises(InputError, match="no more than 4"):
        leafclick("update", live, "--undo")


@pytest.mark.slow
def test_a_retrained_model_and_then_the_restored_one_catch_up(
    site, model, retrained, live, write, caplog
):
    late = site.hours(15, 16)
    for start in range(0, 20, 4):
        leafclick(
            "update", live, write(site.hours(start, start + 4).drop(late.index, errors="ignore"))
        )
    leafclick("deploy", retrained, live)
    leafclick("update", live, write(late), write(site.hours(20, 30)))
    same(site.scores(live), site.scores(load_model(retrained).update(site.hours(10, 30))))
    leafclick("deploy", "--rollback", live)
    same(site.scores(live), site.scores(model.update(site.hours(0, 30))))
    assert "missing" not in caplog.text
    with pytest.raises(InputError, match="no earlier model"):
        leafclick("deploy", "--rollback", live)


@pytest.mark.parametrize("exported", ["first", "revised"])
@pytest.mark.slow
def test_a_catch_up_ends_with_each_rows_last_version(
    site, saved_with_ids, tmp_path, write, exported
):
    rows, live = site.hours(0, 5), tmp_path / "live"
    late = rows[rows["click"] == 1][::3]
    first = rows.assign(click=rows["click"].mask(rows.index.isin(late.index), 0))
    leafclick("deploy", saved_with_ids, live)
    for file in (first, late, pd.concat([first, site.hours(5, 6)])):
        leafclick("update", live, write(file), "--skip-seen")
    expected = site.scores(live)
    load_model(saved_with_ids).update(first if exported == "first" else rows).save(tmp_path / "new")
    leafclick("deploy", tmp_path / "new", live)
    same(site.scores(live), expected)


@pytest.mark.slow
def test_a_period_that_the_deployment_never_had_is_named(site, retrained, live, write, caplog):
    leafclick("update", live, write(site.hours(0, 3)))
    leafclick("deploy", retrained, live)
    leafclick("deploy", "--rollback", live)
    start, stop = (site.hours(0, hour)["time"].max() for hour in (3, 10))
    assert f"missing the period from {start:%F %T} UTC to {stop:%F %T} UTC" in caplog.text


@pytest.mark.slow
def test_rows_and_models_are_kept_for_a_time_and_no_longer(
    site, saved, live, write, monkeypatch, caplog
):
    monkeypatch.setattr(record, "KEPT_FOR", DAY // 2)
    monkeypatch.setattr("leafclick.deployment.operations.KEEP_A_MODEL_EVERY", DAY // 4)
    for start in range(0, 72, 3):
        leafclick("update", live, write(site.hours(start, start + 3)))
    assert len(list(live.glob("kept/rows-*"))) <= 10 and len(list(live.glob("kept/model-*"))) <= 4
    leafclick("deploy", saved, live)
    assert re.search(f"missing the period from {load_model(saved).as_of:%F %T}", caplog.text)


@pytest.mark.parametrize("hour", [12, 24])
@pytest.mark.slow
def test_both_models_can_be_set_to_know_the_rows_before_a_moment(
    site, model, retrained, live, write, hour
):
    for start in range(0, 20, 5):
        leafclick("update", live, write(site.hours(start, start + 5)))
    moment = (site.start + pd.Timedelta(hours=hour)).value // 1000
    champion, challenger = catch_up.as_of(live, moment, load_model(retrained))
    known = min(hour, 20)
    same(site.scores(champion), site.scores(model.update(site.hours(0, known))))
    same(site.scores(challenger), site.scores(load_model(retrained).update(site.hours(10, known))))


def test_the_trainers_versions_and_rows_are_those_of_any_deployment(
    site, saved, model, live, write
):
    rows = site.hours(0, 4)
    trained = replace(model.update(rows), recent=None)
    publish(trained, live, labelled_frame(rows, model.dataset, ()), model.featurizer.history.latest)
    leafclick("update", live, write(site.hours(4, 6)))
    expected = site.scores(model.update(site.hours(0, 6)))
    same(site.scores(live), expected)
    leafclick("deploy", saved, live)
    same(site.scores(live), expected)


@pytest.mark.parametrize("step", range(4))
def test_a_change_that_stops_at_any_step_is_whole_or_absent(
    site, model, live, write, monkeypatch, step
):
    """Each of these syncs stands between two steps that are visible on the disk."""
    file, calls, sync = write(site.hours(0, 2)), [], versions.sync

    def failing(path):
        calls.append(".drafts" not in path.parts or not calls)
        if sum(calls) > step:
            raise KeyboardInterrupt
        sync(path)

    with monkeypatch.context() as patch:
        patch.setattr(versions, "sync", failing)
        with pytest.raises((KeyboardInterrupt, SystemExit, AssertionError)):
            leafclick("update", live, file)
    updated = model.update(site.hours(0, 2))
    same(site.scores(live), site.scores(updated if step == 3 else model))
    leafclick("update", live, file, "--skip-seen")
    same(site.scores(live), site.scores(updated))


def test_a_version_is_on_disk_before_it_is_the_latest(site, live, write, monkeypatch):
    synced = {}
    monkeypatch.setattr(
        versions, "sync", lambda path: synced.update({path.name: (live / "latest").readlink().name})
    )
    leafclick("update", live, write(site.hours(0, 2)))
    assert {synced[path.name] for path in (live / "latest").iterdir()} == {"v000001"}


@pytest.mark.slow
def test_a_log_without_timestamps_refuses_an_update_that_comes_again(site, tmp_path, write):
    saved, live = site.train(site.hours(-999, 0), time=None), tmp_path / "live"
    leafclick("deploy", saved, live)
    leafclick("update", live, write(site.hours(0, 2)))
    with pytest.raises(InputError, match="has seen"):
        leafclick("update", live, write(site.hours(0, 2)))
    leafclick("deploy", saved, live)
    leafclick("update", live, write(site.hours(2, 4)), write(site.hours(4, 5)))
    leafclick("deploy", "--rollback", live)
    expected = load_model(saved).update(site.hours(0, 5))
    same(load_model(live).predict_proba(site.later), expected.predict_proba(site.later))


def test_misuse_and_a_newer_format_are_named(saved, model, live, write, site):
    file = write(site.hours(0, 1))
    for arguments, message in [
        (["update", saved, file], "is a model, not a deployment"),
        (["update", saved, "--undo"], "is not a deployment"),
        (["deploy", saved, saved], "needs a folder of its own"),
        (["update", saved, file, "-o", live / "latest"], "belongs to a deployment"),
    ]:
        with pytest.raises(InputError, match=message):
            leafclick(*arguments)
    leafclick("update", live / "latest", file, "-o", live / "latest")
    assert (live / "latest").readlink().name == "v000002"
    (live / "latest/deployment.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match=r"deployment format 2.*Upgrade"):
        leafclick("update", live, "--undo")


def test_an_update_in_place_keeps_the_users_files_and_the_mode(site, saved, tmp_path, write):
    folder = shutil.copytree(saved, tmp_path / "model")
    (folder / "NOTES.txt").write_text("mine")
    (folder / "plots").mkdir()
    (folder / "plots/a.svg").write_text("too")
    folder.chmod(0o750)
    leafclick("update", folder, write(site.hours(0, 2)), "-o", folder)
    assert (folder / "NOTES.txt").read_text() + (folder / "plots/a.svg").read_text() == "minetoo"
    assert folder.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("code", [16, 18])  # a mount point's, and an overlay's lower layer's
def test_where_folders_cannot_be_renamed_a_deployment_works_and_is_pointed_to(
    site, saved, model, tmp_path, write, monkeypatch, code
):
    folder, live = shutil.copytree(saved, tmp_path / "model"), tmp_path / "live"
    leafclick("deploy", saved, live)
    fixed, rename = {folder, live, live / "v000001"}, Path.rename

    def refusing(path, target):
        if path in fixed:
            raise OSError(code, os.strerror(code), str(path))
        return rename(path, target)

    monkeypatch.setattr(storage, "_exchange", lambda *_: False)
    monkeypatch.setattr(Path, "rename", refusing)
    with pytest.raises(InputError, match="leafclick deploy"):
        leafclick("update", folder, write(site.hours(0, 1)), "-o", folder)
    for hour in range(0, 12, 2):
        leafclick("update", live, write(site.hours(hour, hour + 2)))
    assert not (live / "v000001").exists() and load_model(folder).as_of == model.as_of


def test_a_load_between_two_renames_gets_one_model_or_the_other(
    site, saved, model, tmp_path, monkeypatch
):
    folder, loaded, rename = shutil.copytree(saved, tmp_path / "model"), [], Path.rename

    def loading(path, target):
        rename(path, target)
        loaded.append(load_model(folder).as_of)

    updated = model.update(site.hours(0, 1))
    monkeypatch.setattr(storage, "_exchange", lambda *_: False)
    monkeypatch.setattr(Path, "rename", loading)
    updated.save(folder)
    assert loaded == [model.as_of, updated.as_of]


@pytest.mark.slow
def test_the_manuals_hourly_job_copes_with_disorderly_files(site, model, live, tmp_path, write):
    manual = (ROOT / "docs/operations.md").read_text()
    (tmp_path / "refresh.sh").write_text(re.search(r"```sh\n(#!/bin/sh.*?)```", manual, re.S)[1])
    cron = re.search(r"(?m)^(?:[\d*]+ ){5}(.*)", manual)[1].replace("/srv/clicks", str(tmp_path))
    first, dead = site.hours(0, 4), site.hours(4, 9)
    stray = first[:1].assign(time=first["time"].max() + pd.Timedelta(days=7), slate_id=None)
    write(first[::2], "incoming/00 part 0.csv")
    write(pd.concat([first[1::2], first[:50:2], stray]), "incoming/00 part 1.csv")
    (tmp_path / "incoming/03.csv").touch()
    write(dead.assign(click=0), "incoming/04.csv")
    write(site.hours(9, 10), "incoming/09.csv")
    assert run(tmp_path, "sh", "-c", cron, check=False).returncode == 1
    write(dead, "incoming/04 corrected.csv")
    for _ in range(2):  # the second run finds nothing to do
        run(tmp_path, "sh", "-c", cron)
    same(site.scores(live), site.scores(model.update(site.hours(0, 10))))
    assert [path.name for path in tmp_path.glob("refused/*")] == ["04.csv"]
    said = (tmp_path / "refresh.log").read_text()
    assert "Left out 25 of" in said and "far ahead" in said and "stalled" in said
