"""The anomaly guard (He et al., section 4): disconnects the trainer from a broken click stream.

It runs Page's CUSUM test on observed against expected clicks. Evidence is counted in clicks, not
in hours, so the same constants serve low and high traffic. The expectation is scaled by the
*level*, the recent ratio of the two, so only an abrupt change is a fault.
"""

from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from leafclick.jit import njit
from leafclick.model.updates.guard import FAULTY, PER_CLICK, PER_EXPECTED, TO_TRIP
from leafclick.schema import HOUR, SECOND, Array
from leafclick.stream.clock import NEVER, EventClock
from leafclick.stream.packing import pack_state, unpack_state

VERSION = 1

_STALL, _FLOOD = 0, 1  # the two mild tests; a test's number modulo 2 is its direction

_TO_RECOVER = 9.0  # a log-likelihood ratio, as TO_TRIP is
_SHORTEST = 60 * SECOND  # a briefer fault or recovery is ignored, however many rows it spans
_REMIND_EVERY = 6 * HOUR
_LEVEL_SPAN = 12 * HOUR  # the level follows this much time, and no fewer than _LEVEL_CLICKS
_LEVEL_CLICKS = 500.0
_PRIOR_CLICKS = 100.0

# A run is the rows since a test's evidence was last zero. It keeps the level it began with.
_TOTALS = [("observed", "f8"), ("expected", "f8")]
_RUN = np.dtype(
    [("evidence", "f8"), ("row", "i8"), ("time", "i8"), ("level", "f8"), *_TOTALS], align=True
)
_STATE = np.dtype(
    [("rows", "i8"), ("time", "i8"), ("fault", "i8"), ("announced", "i8"), *_TOTALS], align=True
)
_NO_FAULT = -1
_OUTAGE, _RECOVERY = 0, 1  # the two runs in use while disconnected
_NOTHING, _TRIPPED, _STILL_OUT, _RECOVERED = range(4)


@dataclass(frozen=True)
class Alert:
    """A change of connection, or a reminder that the trainer is still disconnected."""

    time: int
    connected: bool
    reason: str


@dataclass(frozen=True)
class Decision:
    """Of the rows that had no decision yet, the oldest are trusted and the next are rejected."""

    examined: int  # how many of the rows just given were looked at
    trusted: int
    rejected: int = 0
    alert: Alert | None = None


class Guard:
    """Decides on every row once, in order: train on it, or leave it out.

    A fault shows only some rows after it began, so the decision on a row may come with a later
    batch. A trainer that queues its rows and learns from the trusted ones never sees the damage.

    >>> guard, minutes = Guard(), np.arange(1000) * 60 * SECOND
    >>> decision = guard.observe(minutes, np.zeros(1000), np.full(1000, 0.1))
    >>> guard.connected, decision.trusted, decision.rejected == decision.examined
    (False, 0, True)
    """

    def __init__(self) -> None:
        self.reason: str | None = None  # why the trainer is disconnected
        self._clock = EventClock()
        self._decided = 0
        self._state = np.zeros(1, _STATE)
        self._runs = np.zeros(len(FAULTY), _RUN)
        self._state["time"] = NEVER
        self._connect()

    @property
    def connected(self) -> bool:
        return bool(self._state["fault"][0] == _NO_FAULT)

    @property
    def outage_ratio(self) -> float:
        """While disconnected: observed over expected clicks since the fault began."""
        outage = self._runs[_OUTAGE]
        return float((outage["observed"] + 1) / (outage["expected"] + 1))

    def observe(self, time: Array, label: Array, predicted: Array) -> Decision:
        """Examine rows in the order given. `predicted` is the model's probability of `label`.

        It stops after a row that brings an alert: the caller may predict the rest differently.
        """
        label, predicted = np.array(label, np.float64), np.array(predicted, np.float64)
        if not (len(time) == len(label) == len(predicted) and np.isfinite(predicted).all()):
            raise ValueError("The guard needs a time, a label and a finite prediction per row.")
        time, clock = np.asarray(time, np.int64), replace(self._clock)
        now = clock.advance(time)
        examined, event = _watch(self._state, self._runs, now, label, predicted)
        if examined == len(time):
            self._clock = clock
        else:
            self._clock.advance(time[:examined])
        alert = None if event == _NOTHING else self._announce(event, int(now[examined - 1]))
        return Decision(examined, *self._decide(event), alert)

    def _decide(self, event: int) -> tuple[int, int]:
        if self.connected and event != _RECOVERED:
            return self._decide_until(self._runs["row"].min()), 0
        trusted = self._decide_until(self._runs[_OUTAGE]["row"]) if event == _TRIPPED else 0
        return trusted, self._decide_until(self._state["rows"][0])

    def _decide_until(self, until: np.int64) -> int:
        count, self._decided = int(until) - self._decided, int(until)
        return count

    def finish(self) -> Decision:
        """Decide on the last rows of a stream: no fault was found in them."""
        self._runs["row"] = self._state["rows"][0]
        return Decision(0, self._decide_until(self._state["rows"][0]))

    def accept(self) -> None:
        """Reconnect. The caller multiplies its predictions by `outage_ratio` from here on."""
        if not self.connected:
            self._connect()

    def _connect(self) -> None:
        self._state[["observed", "expected"]] = _PRIOR_CLICKS, _PRIOR_CLICKS
        self._state["fault"], self.reason = _NO_FAULT, None
        self._runs[:] = 0.0, self._state["rows"][0], self._state["time"][0], 1.0, 0.0, 0.0

    def _announce(self, event: int, time: int) -> Alert:
        if event == _RECOVERED:
            self.reason = None
            return Alert(time, True, "the click stream has recovered")
        outage = self._runs[_OUTAGE]
        self.reason = (
            f"the click stream {'still ' if event == _STILL_OUT else ''}looks "
            f"{'stalled' if self._state['fault'][0] == _STALL else 'flooded'}: "
            f"{outage['observed']:,.0f} clicks since {_when(int(outage['time']))}, "
            f"where {outage['expected'] * outage['level']:,.0f} were expected"
        )
        return Alert(time, False, self.reason)

    def save(self) -> bytes:
        values = {"reason": self.reason, "clock": asdict(self._clock), "ruled": self._decided}
        arrays = {"state": self._state.tolist(), "runs": self._runs.tolist()}
        return pack_state(VERSION, {**values, **arrays})

    @classmethod
    def restore(cls, saved: bytes) -> Self:
        values = unpack_state(saved, VERSION, "The guard's saved state")
        guard = cls()
        guard.reason, guard._decided = values["reason"], values["ruled"]
        guard._clock = EventClock(**values["clock"])
        guard._state[:] = [tuple(state) for state in values["state"]]
        guard._runs[:] = [tuple(run) for run in values["runs"]]
        return guard


def _when(time: int) -> str:
    return "the start" if time == NEVER else f"{np.datetime64(time // SECOND, 's')}Z"


@njit(cache=True, nogil=True)
def _watch(
    states: Array, runs: Array, now: Array, label: Array, predicted: Array
) -> tuple[int, int]:
    """Go through the rows up to the first event. Returns the next row, and it."""
    state = states[0]
    for row in range(len(now)):
        if state["time"] == NEVER:  # the clock needs a few rows to start
            state["time"] = now[row]
            for run in runs:
                run["time"] = now[row]
        elapsed, state["time"] = now[row] - state["time"], now[row]
        state["rows"] += 1
        if state["fault"] == _NO_FAULT:
            _follow_level(state, elapsed, label[row], predicted[row])
            event = _look_for_fault(state, runs, label[row], predicted[row])
        else:
            event = _look_for_recovery(state, runs, label[row], predicted[row])
        if event != _NOTHING:
            state["announced"] = now[row]
            return row + 1, event
    return len(now), _NOTHING


@njit(cache=True, nogil=True)
def _follow_level(state: np.void, elapsed: int, label: float, predicted: float) -> None:
    kept = min(1.0, max(1 - elapsed / _LEVEL_SPAN, _LEVEL_CLICKS / state["expected"]))
    state["observed"] = kept * state["observed"] + label
    state["expected"] = kept * state["expected"] + predicted


@njit(cache=True, nogil=True)
def _look_for_fault(state: np.void, runs: Array, label: float, predicted: float) -> int:
    for test, run in enumerate(runs):
        _extend(run, state, _evidence(test, label, predicted * run["level"]), label, predicted)
        if _is_proven(run, state, TO_TRIP):
            state["fault"] = test % 2
            state["observed"] = run["level"] * state["expected"]  # unlearn the faulty rows
            runs[_OUTAGE] = run
            _restart(runs[_RECOVERY], state)
            return _TRIPPED
    return _NOTHING


@njit(cache=True, nogil=True)
def _look_for_recovery(state: np.void, runs: Array, label: float, predicted: float) -> int:
    outage, recovery = runs[_OUTAGE], runs[_RECOVERY]
    outage["observed"] += label
    outage["expected"] += predicted
    against = -_evidence(state["fault"], label, predicted * outage["level"])
    _extend(recovery, state, against, label, predicted)
    if _is_proven(recovery, state, _TO_RECOVER):
        state["fault"] = _NO_FAULT
        for run in runs:
            _restart(run, state)
        return _RECOVERED
    return _STILL_OUT if state["time"] >= state["announced"] + _REMIND_EVERY else _NOTHING


@njit(cache=True, nogil=True)
def _evidence(test: int, label: float, expected: float) -> float:
    """The Poisson log-likelihood ratio of one row, faulty over healthy."""
    return label * PER_CLICK[test] - expected * PER_EXPECTED[test]


@njit(cache=True, nogil=True)
def _extend(run: np.void, state: np.void, evidence: float, label: float, predicted: float) -> None:
    run["evidence"] += evidence
    run["observed"] += label
    run["expected"] += predicted
    if run["evidence"] <= 0:
        _restart(run, state)


@njit(cache=True, nogil=True)
def _restart(run: np.void, state: np.void) -> None:
    run["evidence"] = run["observed"] = run["expected"] = 0.0
    run["row"], run["time"] = state["rows"], state["time"]
    run["level"] = state["observed"] / state["expected"]


@njit(cache=True, nogil=True)
def _is_proven(run: np.void, state: np.void, threshold: float) -> bool:
    return run["evidence"] > threshold and state["time"] >= run["time"] + _SHORTEST
