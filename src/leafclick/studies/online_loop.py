"""The online loop, played through in event time on the test rows.

The pipeline's hybrid meets them as two streams. At each of some `moments` the joiner releases what
it can, the trainer learns from that, and its model answers the impressions until the next moment.
So no prediction rests on a click that the loop would not have had by then.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.features.featurizer import Featurizer
from leafclick.features.persistence import load_featurizer
from leafclick.logs.datasets.ingested import read_log
from leafclick.logs.simulator import click_delays
from leafclick.model.predictor import Predictor
from leafclick.schema import HOUR, LABEL, SECOND, TIME, Array, NotEnoughData
from leafclick.stream.guard import Alert
from leafclick.stream.joiner import Counts, Joiner, JoinerConfig
from leafclick.stream.trainer import Trainer, TrainerConfig
from leafclick.studies.findings import Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.study import FEWEST_CLICKS

MEDIAN_DELAY = 20  # seconds from impression to click, on a log that does not record it
SIMULATED_DELAYS = (
    "The log has no click times, so the delays are simulated: "
    f"log-normal, with a median of {MEDIAN_DELAY} seconds."
)


class Release(NamedTuple):
    """What the joiner had to show at one moment."""

    moment: int
    rows: pa.Table
    counts: Counts
    held: int


class LoopResult(NamedTuple):
    p: Array  # for each impression from the first moment to the last
    alerts: list[Alert]
    rejected: int


@dataclass(frozen=True)
class LoopSimulation:
    featurizer: Featurizer
    predictor: Predictor
    rows: pa.Table  # typed, with their true labels
    clicks: pa.Table  # events, in time order

    @classmethod
    def of(cls, inputs: StudyInputs, findings: Findings, span: int) -> Self:
        """The first `span` of the test rows, or as much of it as the row budget allows."""
        start, stop = _bounds(inputs, span, findings)
        rows = pa.concat_tables(read_log(inputs.log, slice(start, stop))).combine_chunks()
        clicked = np.flatnonzero(rows[LABEL])
        delays = np.rint(SECOND * _delays(inputs, start, stop, findings)[clicked]).astype(np.int64)
        clicks = _events(clicked, rows[TIME].to_numpy()[clicked] + delays).sort_by("time")
        return cls(load_featurizer(inputs.featurizer), inputs.measured["hybrid"], rows, clicks)

    @property
    def times(self) -> Array:
        return self.rows[TIME].to_numpy()

    def losing_clicks(self, start: int, stop: int) -> Self:
        times = self.clicks["time"].to_numpy()
        return replace(self, clicks=self.clicks.filter((times < start) | (times >= stop)))

    def join(self, window: str, moments: Array) -> list[Release]:
        joiner, releases = Joiner(JoinerConfig(window=window)), []
        impressions = _events(np.arange(len(self.rows)), self.times)
        streams = (_cut(events, "time", moments)[:-1] for events in (impressions, self.clicks))
        for moment, shown, clicked in zip(moments, *streams, strict=True):
            joiner.add_impressions(shown)
            joiner.add_clicks(clicked)
            joiner.presume_no_clicks()  # every click up to this moment has been delivered
            joined = joiner.release()
            rows = self.rows.take(joined["request_id"].cast(pa.int64())).drop_columns(LABEL)
            rows = rows.append_column(LABEL, joined["label"])
            releases.append(Release(moment, rows, joiner.counts, joiner.held))
        return releases

    def train(self, releases: list[Release], settings: TrainerConfig) -> LoopResult:
        trainer, p, alerts = Trainer(self.featurizer, self.predictor, settings), [], []
        upcoming = _cut(self.rows, TIME, np.array([release.moment for release in releases]))[1:-1]
        for release, impressions in zip(releases, upcoming, strict=False):
            alerts += trainer.observe(release.rows, release.counts)
            p.append(trainer.predict(impressions) if len(impressions) else np.empty(0))
        return LoopResult(np.concatenate(p), alerts, trainer.progressive.rejected)

    def bootstrap(self, inputs: StudyInputs, moments: Array) -> Bootstrap:
        """Resamples of the impressions that a run answers."""
        rows = slice(*inputs.data.split.test_start + np.searchsorted(self.times, moments[[0, -1]]))
        answered = inputs.data.rows[rows]
        if (clicks := np.count_nonzero(answered.labels)) < FEWEST_CLICKS:
            raise NotEnoughData(
                f"The rows to measure on hold {clicks} clicks, and the loop needs {FEWEST_CLICKS}."
            )
        return inputs.data.bootstrap(inputs.params.evaluation, inputs.params.seed, answered)


def _bounds(inputs: StudyInputs, span: int, findings: Findings) -> tuple[int, int]:
    if inputs.data.schema.timezone is None:
        raise NotEnoughData("The log has no timestamps, so it cannot be played as two streams.")
    if inputs.data.schema.weighted:
        raise NotEnoughData("The log's rows have weights, so they are not single events.")
    times, start = inputs.data.times, inputs.data.split.test_start
    wanted = int(np.searchsorted(times, times[start] + span))
    stop = min(wanted, start + inputs.params.study.max_rows)
    if stop < wanted:
        findings.notes.append(f"The row budget applies: the loop meets {stop - start:,} rows.")
    if times[stop - 1] - times[start] <= HOUR:
        raise NotEnoughData("The test rows span an hour or less: too short to play as streams.")
    return start, stop


def _delays(inputs: StudyInputs, start: int, stop: int, findings: Findings) -> Array:
    truth = inputs.ingested / "truth.parquet"
    if truth.exists() and "click_delay" in pq.read_schema(truth).names:
        return pa.concat_tables(read_log(truth, slice(start, stop)))["click_delay"].to_numpy()
    findings.notes.append(SIMULATED_DELAYS)
    return click_delays(stop - start, MEDIAN_DELAY, np.random.default_rng(inputs.params.seed))


def _events(rows: Array, times: Array) -> pa.Table:
    """A row's number is its request id."""
    return pa.table({"request_id": pa.array(rows).cast(pa.string()), "time": times})


def _cut(rows: pa.Table, column: str, moments: Array) -> list[pa.Table]:
    """The rows before each moment and since the one before it, then the rest."""
    edges = [0, *np.searchsorted(rows[column].to_numpy(), moments), len(rows)]
    return [rows[start:stop] for start, stop in pairwise(edges)]
