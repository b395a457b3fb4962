"""What `/rank` and `/click` do, with no HTTP."""

import threading
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafclick.features.history import History
from leafclick.logs.io.batch import Batch
from leafclick.logs.io.options import Reading, TimeColumn
from leafclick.logs.io.times import time_cells
from leafclick.schema import DAY, HOUR, SECOND, InputError
from leafclick.serving import events, ranking
from leafclick.serving.events import ClickEvent, EventQueue
from leafclick.serving.exploration import ThompsonSampler
from leafclick.serving.ranking import Ranker


def test_the_probabilities_are_those_of_the_slate_at_its_positions(model, pages):
    for context, candidates in pages[:30]:
        slate = Ranker(model).rank(context | {"slate_id": "mine", "position": 9}, candidates, top=3)
        together = [context | one | {"slate_id": "s"} for one in candidates]
        best = np.argsort(-model.predict_proba(together)[:, 1], kind="stable")[:3]
        assert sorted(slate.indices) == sorted(best)
        shown = [together[index] | {"position": k + 1} for k, index in enumerate(slate.indices)]
        assert slate.p_click == model.predict_proba(shown)[:, 1].tolist()


def test_an_item_that_outscores_the_one_above_it_moves_up(model, pages, monkeypatch):
    def out_of_order():
        slates = (Ranker(model).rank(*page, top=3) for page in pages[:60])
        return sum(slate.p_click != sorted(slate.p_click, reverse=True) for slate in slates)

    left = out_of_order()  # this small model favours a lower position for some items
    monkeypatch.setattr(ranking, "MOST_REORDERINGS", 0)
    assert left < out_of_order()


def test_positions_count_from_where_the_log_did(model, pages):
    from_zero = replace(model, featurizer=replace(model.featurizer, top_position=0.0))
    logged = []
    queue = type("Recorder", (), {"put": staticmethod(logged.append)})()
    Ranker(from_zero, events=queue).rank(*pages[0], top=3)
    assert [item.cells["position"] for item in logged[0].items] == ["0", "1", "2"]


def test_top_may_be_left_out_and_a_key_may_be_on_few_candidates(model, pages):
    context, candidates = pages[0]
    assert sorted(Ranker(model).rank(context, candidates).indices) == list(range(len(candidates)))
    sparse = [{"article_id": 1, "topic": 1}, {"article_id": 2}]
    firsts = [Ranker(model, explore=100).rank(context, sparse, 1).indices for _ in range(40)]
    assert [0] in firsts and [1] in firsts


@pytest.mark.parametrize(
    ("changes", "named"),
    [({"time": "noon"}, "time"), ({"time": "1970-01-20"}, "decades"), ({"device": [1]}, "device")],
)
@pytest.mark.filterwarnings("ignore:Some rows are older")
def test_a_bad_value_is_named(model, pages, changes, named):
    with pytest.raises(InputError, match=named):
        Ranker(model).rank(pages[0][0] | changes, pages[0][1])


@pytest.mark.parametrize(
    ("declared", "precision"),
    [
        ({}, 1),
        ({"zone": "America/New_York"}, 1),
        ({"format": "milliseconds", "zone": "Asia/Shanghai"}, 1000),
        ({"format": "days"}, DAY),
        ({"format": "%y%m%d%H", "zone": "Asia/Tokyo"}, HOUR),
        ({"format": "%d/%m/%Y %H:%M:%S %z", "zone": "Europe/Berlin"}, SECOND),
        ({"format": "%Y-%m-%d %H:%M:%S %Z", "zone": "Asia/Kolkata"}, SECOND),
        ({"time_of_day": "at", "zone": "Asia/Tokyo"}, SECOND),
        ({"time_of_day": "at", "format": "%d.%m.%Y", "zone": "Pacific/Honolulu"}, SECOND),
        ({"time_of_day": "at", "format": "seconds", "zone": "Asia/Tokyo"}, SECOND),
    ],
)
@given(moment=st.integers(1_600_000_000 * SECOND, 2_100_000_000 * SECOND))
def test_the_time_that_the_server_supplies_reads_back_in_any_format(declared, precision, moment):
    column = TimeColumn(column="t", **declared)
    batch = Batch(pa.Table.from_pylist([time_cells(column, moment)]), "")
    assert batch.times(column, Reading())[0].as_py() == moment // precision * precision


def test_any_worker_tells_a_click_that_cannot_be_real(model, pages):
    slate, other = Ranker(model).rank(*pages[0], top=2), Ranker(model)
    hidden = min(set(range(5)) - set(slate.indices))
    assert other.click(slate.request_id, slate.indices[1]) == "accepted"
    assert other.click(slate.request_id, hidden) == "not_shown"
    for unknown in ("", "r1", "1_2_3_4_5", "7" + slate.request_id[1:], "\ud800"):
        assert other.click(unknown, slate.indices[0]) == "unknown_request"
    for wrong in ("soon", 1e30, "", float("nan"), "\ud800"):
        with pytest.raises(InputError, match="time: "):
            other.click(slate.request_id, slate.indices[0], wrong)


def test_a_click_in_seconds_on_a_log_in_milliseconds_is_refused(model, pages):
    column = model.dataset.time.model_copy(update={"format": "milliseconds"})
    ranker = Ranker(replace(model, dataset=model.dataset.model_copy(update={"time": column})))
    slate, seconds = ranker.rank(*pages[0], top=1), pd.Timestamp(pages[0][0]["time"]).timestamp()
    assert ranker.click(slate.request_id, slate.indices[0], 1000 * seconds) == "accepted"
    with pytest.raises(InputError, match=r"'time' reads as 1970.*milliseconds"):
        ranker.click(slate.request_id, slate.indices[0], seconds)


def test_the_draws_have_the_posteriors_variance_and_a_shared_key_shares_its_draw(model, pages):
    context, candidates = pages[0]
    new = candidates[0] | {"article_id": "new"}
    rows = [context | one | {"slate_id": "s"} for one in (candidates[0], candidates[0], new)]
    sampler = ThompsonSampler(model.featurizer.history, np.random.default_rng(0))
    draws = np.array([sampler.deviations(model.keyed(rows)) for _ in range(2000)])
    features = pd.DataFrame(
        model.features(rows), columns=[f.name for f in model.featurizer.features]
    )
    np.testing.assert_allclose(draws.var(axis=0), features["entity effects: variance"], rtol=0.1)
    assert (draws[:, 0] == draws[:, 1]).all()
    assert 0 < np.corrcoef(draws[:, 0], draws[:, 2])[0, 1] < 1


def test_exploring_changes_the_slate_but_not_its_probabilities(model, pages):
    context, candidates = pages[0]
    ranker = Ranker(model, explore=3, rng=np.random.default_rng(0))
    slates = [ranker.rank(context, candidates, top=2) for _ in range(20)]
    assert len({slate.indices[0] for slate in slates}) > 1
    for slate in slates:
        placed = [{"slate_id": "s", "position": position} for position in (1, 2)]
        shown = [context | candidates[i] | p for i, p in zip(slate.indices, placed, strict=True)]
        assert slate.p_click == model.predict_proba(shown)[:, 1].tolist()


def test_exploring_needs_the_effects(model):
    history = model.featurizer.history
    without = History.empty(history.schema, history.config.model_copy(update={"variances": ()}))
    with pytest.raises(InputError, match=r"features\.effects"):
        Ranker(replace(model, featurizer=model.featurizer.with_history(without)), explore=1)


class FaultySink:
    def __init__(self):
        self.lines, self.is_full, self.may_return = [], False, threading.Event()

    def write(self, lines):
        self.may_return.wait()
        if self.is_full:
            raise OSError(28, "No space left on device")
        self.lines += lines

    def close(self):
        pass


def test_a_sink_that_hangs_or_fails_holds_up_no_one_and_every_lost_event_is_counted(monkeypatch):
    click = ClickEvent("r", 0, 0, 0)
    monkeypatch.setattr(events, "MOST_QUEUED", 10 * len(events.encode(click)))
    monkeypatch.setattr(events, "RETRY_PAUSES", (0.01,))
    sink, dropped = FaultySink(), {"queue_full": 0, "write_failed": 0}
    queue = EventQueue(sink, lambda reason, n: dropped.update({reason: dropped[reason] + n}))
    for _ in range(25):
        queue.put(click)
    assert dropped == {"queue_full": 15, "write_failed": 0}
    sink.is_full = True
    sink.may_return.set()
    deadline = time.monotonic() + 30
    while queue._bytes and time.monotonic() < deadline:
        time.sleep(0.01)
    sink.is_full = False
    queue.put(click)
    queue.close()
    assert dropped == {"queue_full": 15, "write_failed": 10} and len(sink.lines) == 1
