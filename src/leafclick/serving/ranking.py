"""The ranker: it orders a request's *candidates*, and scores the best as the *slate* to show.

A probability depends on an item's position and on the rest of its slate. So the scores that order
the candidates are never returned: they describe a page that no one will see.
"""

import math
from collections.abc import Mapping, Sequence
from time import time_ns
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from leafclick.logs.io.batch import shown
from leafclick.logs.io.options import TimeColumn
from leafclick.logs.io.times import microseconds_utc, time_cells
from leafclick.logs.io.values import BadValue
from leafclick.model.model import Model
from leafclick.model.updates.tally import when
from leafclick.schema import DAY, Array, InputError
from leafclick.serving.cells import CellWriter, field
from leafclick.serving.events import ClickEvent, EventQueue, ShownItem, SlateEvent
from leafclick.serving.exploration import ThompsonSampler
from leafclick.serving.request_id import RequestId

Row = Mapping[str, Any]
ClickOutcome = Literal["accepted", "unknown_request", "not_shown"]

OLDEST = 20 * 365 * DAY  # behind the model. An older time is in the wrong unit, such as seconds
MOST_REORDERINGS = 2  # where a model favours a lower position, two items would swap without end


class Slate(NamedTuple):
    request_id: str
    indices: list[int]  # among the candidates, in the order in which to show them
    p_click: list[float]


class Ranker:
    """Threads can share one. `explore` scales the draws of Thompson sampling; 0 is greedy."""

    def __init__(
        self,
        model: Model,
        explore: float = 0.0,
        events: EventQueue | None = None,
        version: str = "",
        rng: np.random.Generator | None = None,
    ) -> None:
        if not 0 <= explore < math.inf:
            raise InputError(f"--explore {explore:g} is not a scale. Give 0 or more, like 0.25.")
        self._model, self._dataset, self._cells = model, model.dataset, CellWriter(model.dataset)
        self._explore, self._events, self._version = explore, events, version
        history, rng = model.featurizer.history, rng or np.random.default_rng()
        self._sampler = ThompsonSampler(history, rng) if explore else None

    def rank(self, context: Row, candidates: Sequence[Row], top: int | None = None) -> Slate:
        """The best `top` of one or more candidates, which are logged as shown. A candidate's own
        values win over the context's."""
        time = received = _now()
        has_own_time = self._has_own_time(context, candidates[0])
        if self._dataset.time and not has_own_time:
            context = {**context, **time_cells(self._dataset.time, received)}

        scores, earliest = self._scores(context, candidates)
        indices = np.argsort(-scores, kind="stable")[:top].tolist()
        if self._dataset.time and has_own_time:
            self._refuse_a_wrong_unit(earliest, self._dataset.time.column)
            time = earliest
        request_id = str(RequestId.new(time, received, indices))
        # A key that only the other candidates have is still a column, with missing values here.
        shared = {**dict.fromkeys(set().union(*candidates)), **context}
        slate_id = self._slate_cell(context, request_id)
        slate = self._best_first(shared, {i: {**candidates[i], **slate_id} for i in indices})
        if self._events:
            cells, *own = self._cells.written([context, *(item.cells for item in slate)], shared)
            logged = [item._replace(cells=text) for item, text in zip(slate, own, strict=True)]
            self._events.put(SlateEvent(request_id, time, received, self._version, cells, logged))
        return Slate(request_id, [item.candidate for item in slate], [i.p_click for i in slate])

    def click(self, request_id: str, index: int, time: str | float | None = None) -> ClickOutcome:
        """Log a click on the candidate with this index. With no time of its own, it comes as long
        after its impression as this call comes after that request."""
        received, stated = _now(), None if time is None else self._read_time(time)
        request = RequestId.parse(request_id)
        if request is None:
            return "unknown_request"
        if not request.shows(index):
            return "not_shown"
        clicked = request.time + received - request.received if stated is None else stated
        if self._events:
            self._events.put(ClickEvent(request_id, index, clicked, received))
        return "accepted"

    def _scores(self, context: Row, candidates: Sequence[Row]) -> tuple[Array, int]:
        """What orders the candidates: their log-odds as one slate, each as if it were first. Also
        the earliest of their times."""
        model, first = self._model, self._slate_cell(context, "all") | self._position_cell(slot=0)
        rows = model.keyed([{**context, **candidate, **first} for candidate in candidates])
        if len(rows) != len(candidates):
            raise InputError(f"candidates: each must have one item in {self._dataset.shown!r}.")
        scores = model.predictor.log_odds(model.matrix(rows))
        if self._sampler:
            scores = scores + self._explore * self._sampler.deviations(rows)
        return scores, int(rows.times.min())

    def _best_first(self, shared: Row, chosen: Mapping[int, Row]) -> list[ShownItem]:
        """The slate of the chosen candidates. Among themselves they may compare otherwise than
        among all, so an item that outscores the one above it moves up, unless we are exploring."""
        slate = self._placed(shared, chosen, list(chosen))
        for _ in range(0 if self._sampler else MOST_REORDERINGS):
            by_score = sorted(slate, key=lambda item: -item.p_click)
            if by_score == slate or not self._dataset.position:  # then no score would change
                return by_score
            slate = self._placed(shared, chosen, [item.candidate for item in by_score])
        return slate

    def _placed(self, shared: Row, chosen: Mapping[int, Row], order: list[int]) -> list[ShownItem]:
        items = [{**chosen[index], **self._position_cell(slot)} for slot, index in enumerate(order)]
        p_click = self._model.predict_proba([{**shared, **item} for item in items])[:, 1]
        return list(map(ShownItem, order, p_click.tolist(), items))

    def _slate_cell(self, context: Row, slate_id: str) -> dict[str, Any]:
        """Empty if the log tells its slates apart by the time, or by a feature like the session."""
        dataset, name = self._dataset, self._dataset.slate
        if name is None or (dataset.time and name == dataset.time.column):
            return {}
        is_feature = dataset.columns.get(name, "ignore") != "ignore"
        return {} if is_feature and field(context, name) is not None else {name: slate_id}

    def _position_cell(self, slot: int) -> dict[str, Any]:
        """Positions count from where the log's did."""
        if self._dataset.position is None:
            return {}
        position = self._model.featurizer.top_position + slot
        return {self._dataset.position: int(position) if position % 1 == 0 else position}

    def _has_own_time(self, *rows: Row) -> bool:
        time = self._dataset.time
        return time is not None and any(field(row, time.column) is not None for row in rows)

    def _refuse_a_wrong_unit(self, time: int, field_name: str) -> None:
        """As when seconds are read as milliseconds."""
        column = self._dataset.time
        if column and time < self._model.featurizer.history.as_of - OLDEST:
            raise InputError(
                f"{field_name!r} reads as {when(time)}, decades before the model's log. "
                f"Write it in the log's format, {column.format}, or leave it out."
            )

    def _read_time(self, written: str | float) -> int:
        """A click's time."""
        column = self._dataset.time
        if column is None or column.time_of_day:
            column = TimeColumn(column="time", zone=column.zone if column else "UTC")
        try:
            time = microseconds_utc(pa.array([str(written)]), column)[0].as_py()
        except (BadValue, UnicodeError):
            raise InputError(
                f"time: {shown(written)} is not a time. Write it as ISO 8601, or as the log does."
            ) from None
        self._refuse_a_wrong_unit(time, "time")
        return time


def _now() -> int:
    return time_ns() // 1000
