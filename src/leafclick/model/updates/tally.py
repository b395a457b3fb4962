"""Counts of the rows that an update did not simply learn, and the messages that name them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np

from leafclick.schema import SECOND, Array, InputError

Fate = Literal[
    "seen",  # a repeat of a row that the model has learnt
    "twice",  # a repeat of a row in another export of the same update
    "too late",
    "revised",
    "same id",  # a repeat within one export, which its row_id shows
    "lookalike",  # it has no row_id, and differs from a kept row only in its outcome
    "stray",
]
LEFT_OUT: tuple[Fate, ...] = ("seen", "twice", "too late")


@dataclass
class RowCount:
    rows: int
    earliest: int
    export: str  # the one that the earliest came in


class Tally:
    def __init__(self, exports: Sequence[str]) -> None:
        self._exports = exports
        self.counts: dict[Fate, RowCount] = {}

    def add(self, kind: Fate, times: Array, exports: Array) -> None:
        """RowCount rows at these times, from these exports. Calls come in time order."""
        if len(times):
            first = times.argmin()
            found = RowCount(0, int(times[first]), self._exports[exports[first]])
            self.counts.setdefault(kind, found).rows += len(times)

    def refuse_what_is_left_out(self, since: int) -> None:
        """`since` is the earliest time that the model could take."""
        found = [kind for kind in LEFT_OUT if kind in self.counts]
        if found:
            faults = " ".join(
                f"{count.export} has {rows(count.rows)} {_why(kind, since)}, the first from "
                f"{when(count.earliest)}."
                for kind, count in ((kind, self.counts[kind]) for kind in found)
            )
            raise InputError(f"{faults} Leave those out, or pass skip_seen=True (--skip-seen).")

    def warnings(self, total: int, since: int) -> list[str]:
        found = []
        for kind, count in self.counts.items():
            first = f"The first is from {when(count.earliest)}, in {count.export}."
            if kind in LEFT_OUT:
                why = _why(kind, since).replace("that", "which", 1)
                found.append(f"Left out {count.rows:,} of {total:,} rows, {why}. {first}")
            elif kind == "same id":
                found.append(
                    f"Left out {rows(count.rows)} with the row_id and the values of another row "
                    f"in the same export. {first}"
                )
            elif kind == "lookalike":
                found.append(
                    f"Found {rows(count.rows)} with the time and the values of an earlier row, but "
                    f"another label or count. {first} Both versions now count. If they are "
                    "revisions, undo this update, and declare a row_id in the dataset file."
                )
            elif kind == "stray":
                found.append(
                    f"Found {rows(count.rows)} dated far ahead of the others, or later than the "
                    f"clock. {first} Such a row waits, and moves nothing, until the log reaches it."
                )
        return found


def _why(kind: Fate, since: int) -> str:
    if kind == "seen":
        return "that the model has seen"
    if kind == "twice":
        return "that another file of this update has too"
    return f"that came too late: the model takes none from before {when(since)} (serving.lateness)"


def rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def as_datetime(time: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(time))


def when(time: int) -> str:
    """
    >>> when(86_400_500_000)
    '1970-01-02 00:00:00 UTC'
    """
    # `datetime` ends at the year 9999, and a stray may not.
    return f"{np.datetime64(int(time) // SECOND, 's')} UTC".replace("T", " ", 1)
