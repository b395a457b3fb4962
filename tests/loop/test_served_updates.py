"""From the ranker's log through `leafclick update FOLDER`, against `model.update` of the rows."""

import json
import logging
import resource
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from projects import leafclick

from leafclick import load_model
from leafclick.deployment.operations import deploy
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.ingest import ingest
from leafclick.logs.datasets.rows import labelled_frame
from leafclick.schema import LABEL, WEIGHT, InputError
from leafclick.serving import rows as served_rows
from leafclick.serving.events import ClickEvent, EventQueue, encode
from leafclick.serving.file_sink import FileSink
from leafclick.serving.ranking import Ranker
from leafclick.stream.example import fit

pytestmark = pytest.mark.filterwarnings("ignore:The model is stale", "ignore:Some rows are older")


@pytest.fixture(autouse=True)
def _messages(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("leafclick"), "propagate", True)
    caplog.set_level(logging.INFO, "leafclick")


@contextmanager
def worker(live):
    events = EventQueue(FileSink(live))
    try:
        yield Ranker(load_model(live), events=events, version="v1")
    finally:
        events.close()


def serve(live, pages, every=2):
    """Rank the pages on one worker, and click some on another. Returns the rows as a log."""
    log = []
    with worker(live) as ranking, worker(live) as clicking:
        for number, (context, candidates) in enumerate(pages):
            slate = ranking.rank(context, candidates, top=3)
            for slot, index in enumerate(slate.indices):
                if clicked := bool(every) and number % every == 0 and slot == number % 3:
                    clicking.click(slate.request_id, index)
                placed = {"slate_id": slate.request_id, "position": slot + 1, "click": int(clicked)}
                log.append(context | candidates[index] | placed)
    return log


def assert_learnt(live, model, log):
    """`log` is what the deployment has learnt since `model`, no more and no less."""
    learnt, expected = load_model(live), model.update(log) if log else model
    later = expected.as_of + pd.Timedelta("2h") if expected.as_of else None
    probes = [row | {"time": later} for row in log or [dict.fromkeys(model.dataset.inputs)]]
    assert learnt.as_of == expected.as_of
    np.testing.assert_array_equal(learnt.features(probes), expected.features(probes))


def kept(live, folder="rows"):
    files = sorted(live.glob(f"served/{folder}/*.parquet"))
    return pd.concat(map(pd.read_parquet, files)) if files else pd.DataFrame()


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


def test_fields_that_the_model_does_not_read_are_kept_up_to_a_limit(
    live, pages, monkeypatch, caplog
):
    monkeypatch.setattr(served_rows, "MOST_EXTRAS", 1)
    (context, candidates), spelled = pages[0], {"User ID": 5, "Page": {"tab": 1}, "click": 1}
    context = {name: value for name, value in context.items() if name != "user_id"} | spelled
    serve(
        live, [(context, candidates), (pages[1][0] | {"page": 2, "rare": 3}, candidates)], every=0
    )
    leafclick("update", live)
    row = kept(live).iloc[0]
    assert (row["user_id"], row["page"], row["click"]) == ("5", '{"tab": "1"}', 0)
    assert "rare" not in row and "such as 'rare'" in caplog.text


def test_of_two_spellings_the_one_that_was_scored_is_learnt(live, pages):
    context, candidates = pages[0]
    serve(live, [(context, [one | {"Device": [["unread"]]} for one in candidates])])
    leafclick("update", live)
    assert set(kept(live)["device"]) == {context["device"]}


FLAT = {"slate": None, "position": None}
LAYOUTS = {
    "no time": {"time": None, "lag": "0s"},
    "no slates, by the day": FLAT | {"time": {"column": "time", "format": "%Y-%m-%d"}},
    "slates with no positions": {"position": None},
    "list form": {"shown": "article_id"},
    "row ids": {"row_id": ["impression"]},
    "weights and a baseline": {"weight": "w", "baseline": "p", "segments": ["country"]},
    "counts": {"impressions": "w"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_learnt_and_mixes_with_its_log(layout, news, pages, tmp_path):
    model, day = news
    declared = model.dataset.model_dump() | LAYOUTS[layout] | {"simulate": None, "files": ["log"]}
    declared["columns"].pop("position")
    dataset = Dataset(**declared)
    day = day.assign(
        impression=day.index, w=1, p=0.1, country="nz", time=day["time"] - pd.Timedelta("1D")
    )
    model = fit(dataset, day, seed=0)
    deploy(model, live := tmp_path / "live")
    if "day" in layout:  # equal rows then come in two updates
        pages = [
            (context | {"time": context["time"][:10]}, rest) for context, rest in pages[:10] * 2
        ]
    log = []
    for part in (pages[:10], pages[10:20]):
        log += serve(live, part)
        leafclick("update", live)
    log = [row | {"impression": f"i{k}", "w": 1} for k, row in enumerate(log)]
    assert_learnt(live, model, log)
    deploy(model, live)
    if dataset.time:  # and so it catches up
        assert_learnt(live, model, log)

    if dataset.shown:
        day["click"] = day["article_id"].where(day["click"] == 1).astype("Int64")
    day.to_csv(tmp_path / "log.csv", index=False)
    files = (str(tmp_path / "log.csv"), str(live / "served/rows"))
    ingest(dataset.model_copy(update={"files": files}), tmp_path / "typed.parquet")
    typed = pd.read_parquet(tmp_path / "typed.parquet")[len(day) :]
    expected = labelled_frame(log, dataset, ()).to_pandas()
    compared = [name for name in (LABEL, WEIGHT, *dataset.features) if name in expected]
    assert sorted(typed[compared].to_numpy().tolist()) == sorted(
        expected[compared].to_numpy().tolist()
    )


def test_the_rows_of_a_sampled_log_are_sampled_alike(news, pages, tmp_path):
    model, day = news
    dataset = model.dataset.model_copy(update={"negative_rate": 0.5})
    sampled = fit(dataset, day.assign(time=day["time"] - pd.Timedelta("1D")), seed=0)
    deploy(sampled, live := tmp_path / "live")
    log = pd.DataFrame(serve(live, pages))
    leafclick("update", live, "--accept")
    counts = kept(live)["click"].value_counts()
    assert counts[1] == log["click"].sum()
    assert counts[0] / (log["click"] == 0).sum() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("time", [{"column": "at"}, {"column": "on", "time_of_day": "at"}])
def test_update_takes_the_output_of_join(model, news, tmp_path, time):
    column = model.dataset.time.model_copy(update=time | {"zone": "Asia/Tokyo"})
    renamed = replace(model, dataset=model.dataset.model_copy(update={"time": column}))
    deploy(renamed, live := tmp_path / "live")
    log = news[1][:200].rename_axis("request_id").reset_index()
    log.drop(columns="click").to_csv(shown := tmp_path / "shown.csv", index=False)
    log.loc[log["click"] == 1, ["request_id", "time"]].to_csv(tmp_path / "clicks.csv", index=False)
    leafclick("join", shown, tmp_path / "clicks.csv", "-o", tmp_path / "joined.parquet")
    leafclick("update", live, tmp_path / "joined.parquet")
    deploy(replace(load_model(live), dataset=model.dataset), tmp_path / "back")
    assert_learnt(tmp_path / "back", model, log.to_dict("records"))
