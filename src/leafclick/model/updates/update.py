"""One update of a model's history, from rows in any order.

A model keeps its last rows (`recent.py`). Arriving rows are merged into them (`merge.py`), the
history is rewound to the earliest time at which that changed anything, and the rows from there on
are learnt again. So the result is that of one sorted update, however the rows were cut or delayed.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.compute import Progress
from leafclick.features import ties
from leafclick.features.featurizer import Featurizer
from leafclick.features.keyed import KeyedRows
from leafclick.logs.datasets.arrivals import EXPORT, Arrivals
from leafclick.model.predictor import Predictor
from leafclick.model.updates import timeline
from leafclick.model.updates.guard import ClickCheck
from leafclick.model.updates.identity import with_distinct_slates
from leafclick.model.updates.merge import KEPT, merge
from leafclick.model.updates.recent import REPLACED, STATUS, RecentRows
from leafclick.model.updates.sides import SideReport
from leafclick.model.updates.tally import Tally, when
from leafclick.schema import SECOND, TIME, Array, InputError

MOST_WAITING = 100_000  # strays


@dataclass(frozen=True)
class UpdateReport:
    learnt: int = 0  # rows that were new or revised, the strays among them
    revised: int = 0
    first_row: int = 0  # the time of the first row that arrived and was not too late
    last_row: int = 0  # the time of the last row that arrived
    warnings: Sequence[str] = ()
    alarms: Sequence[str] = ()  # the guard's
    sides: Sequence[SideReport] = ()  # of the side files that came with the rows


class Update:
    """Call `run` once. `featurizer` and `recent` are then those of the updated model.

    `joined` are the features from side tables.
    `served` says that the rows come from this deployment's own server, and so are all new.
    """

    def __init__(
        self,
        featurizer: Featurizer,
        recent: RecentRows | None,
        predictor: Predictor,
        arrivals: Arrivals,
        has_weights: bool,
        joined: Collection[str],
        served: bool,
    ) -> None:
        self.featurizer = featurizer
        self.recent = recent or RecentRows.none_kept(featurizer.history)
        self._predictor, self._arrivals, self._has_weights = predictor, arrivals, has_weights
        self._tally, self._learnt, self._served = Tally(arrivals.names), 0, served
        self._joined = joined
        self._alarms: list[str] = []

    def run(self, skip_seen: bool) -> UpdateReport:
        history, since = self.featurizer.history, self.recent.since
        if history.schema.timezone is None:
            self._append()
            return UpdateReport(self._learnt, alarms=self._alarms)

        times = self._arrivals.times[self._arrivals.times >= since]
        kept = self.recent.rows[TIME].to_numpy() if self.recent.rows else times[:0]
        waiting = kept[kept > history.latest]
        first_stray = timeline.first_stray(
            times, waiting, history.latest, history.lateness, self._served
        )
        progress = Progress("parts learnt", "so far")
        for table in self._arrivals.tables:
            self._take(table, first_stray)
            if not skip_seen:
                self._tally.refuse_what_is_left_out(since)
            progress()

        warnings = self._tally.warnings(len(self._arrivals.times), since)
        gap = timeline.missing_period(times[times < first_stray], history.as_of, history.lateness)
        if gap:
            warnings.append(
                f"There is a gap: the model has no rows from {when(gap[0])} to {when(gap[1])}, and "
                "it is now too late for some of them. If they exist, go back to the model as it "
                "was (update --undo), and pass them first."
            )
        revised = self._tally.counts.get("revised")
        return UpdateReport(
            self._learnt,
            revised=revised.rows if revised else 0,
            first_row=int(times[0]) if len(times) else since,
            last_row=int(times.max(initial=since)),
            warnings=warnings,
            alarms=self._alarms,
        )

    def _append(self) -> None:
        """With no timestamps, nothing tells a late or a repeated row. Each follows the last."""
        start = self.featurizer.history.as_of
        for table in self._arrivals.tables:
            rows = self.featurizer.keyed(with_distinct_slates(table))
            rows = replace(rows, times=rows.times + start)
            self._check_clicks(rows, table[EXPORT].to_numpy())
            self._learn(rows, earliest_cutoff=None)
            self._learnt += len(rows)
        self.featurizer = self.featurizer.advanced_to(start + self._learnt * SECOND)
        self.recent = RecentRows(since=self.featurizer.history.as_of)

    def _take(self, table: pa.Table, first_stray: int) -> None:
        times, exports = table[TIME].to_numpy(), table[EXPORT].to_numpy()
        too_late = int(np.searchsorted(times, self.recent.since))
        self._tally.add("too late", times[:too_late], exports[:too_late])
        start = too_late
        if self.recent.has_edge:
            start = int(np.searchsorted(times, self.recent.since, "right"))
            if start > too_late:
                self._take_at_the_edge(table[too_late:start])
        if start < len(table):
            self._take_among_recent(table[start:], first_stray)

    def _take_among_recent(self, table: pa.Table, first_stray: int) -> None:
        history, times = self.featurizer.history, table[TIME].to_numpy()
        merged = merge(
            self.recent.rows, table, history.latest, self._tally, self._joined, self._served
        )
        is_current = merged.rows[STATUS].to_numpy() != REPLACED
        current, exports = merged.rows.filter(is_current), merged.exports[is_current]
        rows = self.featurizer.keyed(with_distinct_slates(current))
        # The log has now come as far as its last row that is no stray. Later rows wait.
        reached = int(times[times < first_stray].max(initial=history.latest))
        is_due, is_fresh = rows.times <= reached, exports != KEPT
        self._tally.add("stray", rows.times[is_fresh & ~is_due], exports[is_fresh & ~is_due])
        self._learnt += int(is_fresh.sum())
        if (waiting := int((~is_due).sum())) > MOST_WAITING and (is_fresh & ~is_due).any():
            raise InputError(
                f"{waiting:,} rows are dated {when(rows.times[~is_due][0])} or later, far ahead of "
                f"the others or of the clock, and a model holds back at most {MOST_WAITING:,}. "
                "Check their times, and the zone and format of the dataset's time column."
            )
        self._check_clicks(rows[is_due], exports[is_due])

        latest = int(rows.times[is_due].max(initial=history.latest))
        kept = merged.all_rows
        self._relearn(kept, int(merged.changed.min(initial=history.latest + 1)), latest)
        self.recent = self.recent.moved_to(latest - history.lateness, kept)

    def _relearn(self, kept: pa.Table, start: int, latest: int) -> None:
        """Rewind to `start`, and learn the kept rows from then up to `latest`."""
        history, times = self.featurizer.history, kept[TIME].to_numpy()
        if start > latest:
            return
        table = kept[np.searchsorted(times, start) : np.searchsorted(times, latest, "right")]
        table = table.filter(pc.not_equal(table[STATUS], REPLACED))
        self.featurizer = self.featurizer.with_history(history.rewound(start))
        since = max(self.recent.since, latest - history.lateness)
        rows = self.featurizer.keyed(with_distinct_slates(table))
        self._learn(rows, earliest_cutoff=min(since, latest) - history.lag)
        as_of = max(history.as_of, self.featurizer.history.as_of)
        self.featurizer = self.featurizer.advanced_to(as_of)

    def _take_at_the_edge(self, table: pa.Table) -> None:
        """Rows at `RecentRows.edge` are learnt after those that the history has at that time."""
        recent, history = self.recent, self.featurizer.history
        self.featurizer = self.featurizer.with_history(history.rewound(recent.since + 1))
        for number in np.unique(table[EXPORT].to_numpy()):
            rows = self.featurizer.keyed(table.filter(pc.equal(table[EXPORT], number)))
            fingerprints, exports = rows.fingerprints(), np.full(len(rows), number)
            is_seen = np.isin(ties.numbered(fingerprints), ties.numbered(self.recent.edge))
            is_seen &= not self._served
            self._tally.add("seen", rows.times[is_seen], exports[is_seen])
            self._check_clicks(rows[~is_seen], exports[~is_seen])
            self._learn(rows[~is_seen], earliest_cutoff=recent.since - history.lag)
            self._learnt += int((~is_seen).sum())
            edge = np.append(self.recent.edge, fingerprints[~is_seen])
            self.recent = replace(self.recent, edge=edge)
        if recent.rows:
            self._relearn(recent.rows, recent.since + 1, history.latest)

    def _learn(self, rows: KeyedRows, earliest_cutoff: int | None) -> None:
        order = self.featurizer.history.learning_order(rows)
        self.featurizer = self.featurizer.including(rows[order], earliest_cutoff)

    def _check_clicks(self, rows: KeyedRows, exports: Array) -> None:
        featurizer = self.featurizer

        def predict(rows: KeyedRows) -> Array:
            return self._predictor.probabilities(featurizer.as_served(rows))

        check = ClickCheck(rows, featurizer.history.click_rate, predict, self._has_weights)
        timed = featurizer.schema.timezone is not None
        self._alarms += check.alarms(exports, self._arrivals.names, timed)
