"""From the ranker's log through `leafclick update FOLDER`, against `model.update` of the rows."""

import json
import resource
from pathlib import Path

import pandas as pd
import pytest
from projects import leafclick
from rankers import assert_learnt, kept, serve, worker

from leafclick import load_model
from leafclick.deployment.operations import deploy
from leafclick.schema import InputError
from leafclick.serving.events import ClickEvent, encode
from leafclick.serving.file_sink import FileSink
from leafclick.serving.ranking import Ranker

pytestmark = pytest.mark.filterwarnings("ignore:The model is stale", "ignore:Some rows are older")


def test_updates_learn_exactly_the_rows_served_and_a_rerun_adds_nothing(model, live, pages):
    log = []
    for part in (pages[:40], pages[40:90]):
        log += serve(live, part)
        leafclick("update", live)
    leafclick("update", live)
    assert_learnt(live, model, log)
    assert (live / "latest").readlink().name == "v000003"
    expected = pd.DataFrame(log).astype(str)
    assert kept(live)[list(expected)].astype(str).to_dict("records") == expected.to_dict("records")


def test_clicks_that_should_teach_nothing_are_counted(model, live, pages, caplog):
    context, candidates = pages[0]
    with worker(live) as ranker:
        slate = ranker.rank(context, candidates, top=3)
        first, second, third = slate.indices
        for index, delay in [(first, "9m"), (first, "9m"), (second, "11m"), (third, "-1h")]:
            time = pd.Timestamp(context["time"]) + pd.Timedelta(delay)
            ranker.click(slate.request_id, index, time.isoformat())
        lost = Ranker(model).rank(context, candidates, top=1)
        ranker.click(lost.request_id, lost.indices[0])
    leafclick("update", live)
    assert kept(live)["click"].tolist() == [1, 0, 0]
    assert (
        "ignored 4 clicks: 1 repeated; 1 more than 10m after the impression; 2 whose" in caplog.text
    )


def test_open_windows_wait_while_a_server_runs_and_a_few_present_rows_move_an_old_model(
    model, live, pages, caplog
):
    running = FileSink(live)
    with worker(live) as ranker:
        slate = ranker.rank(pages[0][0] | {"time": None}, pages[0][1], top=3)
    leafclick("update", live)
    assert load_model(live).as_of == model.as_of and "Left 3 impressions" in caplog.text
    with worker(live) as ranker:
        ranker.click(slate.request_id, slate.indices[2])
    leafclick("update", live)
    running.close()
    leafclick("update", live)
    assert kept(live)["click"].tolist() == [0, 0, 1]
    assert pd.Timestamp.now("UTC") - load_model(live).as_of < pd.Timedelta("10m")


def test_the_clock_closes_the_windows_of_a_running_server(model, live, pages):
    running = FileSink(live)
    log = serve(live, pages[:10])
    leafclick("update", live)
    assert_learnt(live, model, log)
    serve(live, [(pages[0][0] | {"time": None}, pages[0][1])])
    leafclick("update", live, "--wait", "0s")
    assert len(kept(live)) == 33
    running.close()


def test_a_click_waits_for_an_impression_that_another_worker_has_still_to_write(live, pages):
    running = FileSink(live)
    serve(live, pages[:1])
    file = live / "served/events.jsonl"
    lines = sorted(file.read_bytes().splitlines(keepends=True))  # the click, then the slate
    for line in lines:
        file.write_bytes(line)
        leafclick("update", live)
    running.close()
    assert kept(live)["click"].tolist() == [1, 0, 0]


def test_a_torn_line_and_a_full_disk_lose_nothing_else(model, live, pages, caplog):
    log = serve(live, pages[:5])
    file = live / "served/events.jsonl"
    file.write_bytes(file.read_bytes() + b'{"format": 1, "event": "sla')
    before, limits = file.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    sink = FileSink(live)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 100, limits[1]))
    try:
        with pytest.raises(OSError, match=r"events\.jsonl"):
            sink.write([encode(ClickEvent("r", 0, 0, 0))] * 5)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        sink.close()
    assert file.read_bytes() == before
    log += serve(live, pages[5:10])
    leafclick("update", live)
    assert_learnt(live, model, log)
    assert "skipped 1 damaged line" in caplog.text


def test_events_of_a_later_format_are_refused_and_kept(live, pages):
    serve(live, pages[:1], every=0)
    file = live / "served/events.jsonl"
    file.write_text(line := json.dumps(json.loads(file.read_text()) | {"format": 2}))
    with pytest.raises(InputError, match="format version 2"):
        leafclick("update", live)
    assert [file.read_text() for file in live.glob("served/joining/*")] == [line]


class Killed(BaseException):
    pass


def test_an_update_that_is_killed_at_any_rename_learns_each_row_once(
    model, pages, tmp_path, monkeypatch
):
    real = Path.rename
    for step in range(1, 99):
        deploy(model, live := tmp_path / str(step))
        log, left = serve(live, pages[:6]), [step]

        def rename(source, target, left=left):
            left[0] -= 1
            if left[0] == 0:
                raise Killed
            return real(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", rename)
            try:
                leafclick("update", live)
                break
            except Killed:
                pass
        log += serve(live, pages[6:12])
        leafclick("update", live)
        assert_learnt(live, model, log)
        assert len(kept(live)) == len(log)
    assert step > 5


@pytest.mark.filterwarnings("ignore:There is a gap", "ignore:The frame has")
def test_refused_rows_hold_up_no_later_update_and_can_be_accepted(model, live, pages):
    serve(live, pages[:120], every=0)
    with pytest.raises(InputError, match=r"stalled.*--accept.*set aside"):
        leafclick("update", live)
    log = serve(live, pages[120:130])
    leafclick("update", live)
    log += serve(live, pages[130:], every=0)
    with pytest.raises(InputError, match="stalled"):
        leafclick("update", live)
    leafclick("update", live, "--accept")
    assert_learnt(live, model, log)
    assert (len(kept(live)), len(kept(live, "set-aside"))) == (len(log), 360)


def test_undo_takes_the_rows_out_of_the_model_and_out_of_the_log(model, live, pages):
    log = serve(live, pages[:10])
    leafclick("update", live)
    serve(live, pages[10:15])
    leafclick("update", live)
    leafclick("update", live, "--undo")
    leafclick("update", live, "--accept")
    assert_learnt(live, model, log)
    assert (len(kept(live)), len(kept(live, "set-aside"))) == (30, 15)
