"""The online loop, played through in event time on the test rows.

The pipeline's hybrid meets them as two streams. At each of some `moments` the joiner releases what
it can, the trainer learns from that, and its model answers the impressions until the next moment.
So no prediction rests on a click that the loop would not have had by then.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.evaluation.bootstrap import Bootstrap, EvaluationConfig
from leafclick.features.featurizer import Featurizer
from leafclick.features.history import History
from leafclick.logs.simulator import click_delays
from leafclick.model.predictor import Predictor
from leafclick.schema import HOUR, LABEL, SECOND, TIME, Array, NotEnoughData
from leafclick.stream.guard import Notice
from leafclick.stream.joiner import Counts, Joiner, Joining
from leafclick.stream.trainer import Learning, Trainer
from leafclick.studies.findings import Findings
from leafclick.studies.lab import Lab
from leafclick.studies.plan import FEWEST_CLICKS

MEDIAN_DELAY = 20  # seconds from impression to click, on a log that does not record it


class Release(NamedTuple):
    """What the joiner had to show at one moment."""

    moment: int
    rows: pa.Table
    counts: Counts
    held: int


class Run(NamedTuple):
    p: Array  # for each impression from the first moment to the last
    notices: list[Notice]
    rejected: int


@dataclass(frozen=True)
class Rehearsal:
    featurizer: Featurizer
    predictor: Predictor
    rows: pa.Table  # typed, with their true labels
    clicks: pa.Table  # events, in time order

    @classmethod
    def of(cls, lab: Lab, findings: Findings, span: int) -> Self:
        """The first `span` of the test rows, or as much of it as the row budget allows."""
        start, stop = _bounds(lab, span, findings)
        rows = pa.concat_tables(_read(lab.ingested / "log.parquet", start, stop)).combine_chunks()
        clicked = np.flatnonzero(rows[LABEL])
        delays = np.rint(SECOND * _delays(lab, start, stop, findings)[clicked]).astype(np.int64)
        clicks = _events(clicked, rows[TIME].to_numpy()[clicked] + delays).sort_by("time")
        return cls(_featurizer(lab), lab.predictor("hybrid"), rows, clicks)

    @property
    def times(self) -> Array:
        return self.rows[TIME].to_numpy()

    def losing_clicks(self, start: int, stop: int) -> Self:
        times = self.clicks["time"].to_numpy()
        return replace(self, clicks=self.clicks.filter((times < start) | (times >= stop)))

    def join(self, window: str, moments: Array) -> list[Release]:
        joiner, releases = Joiner(Joining(window=window)), []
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

    def train(self, releases: list[Release], settings: Learning) -> Run:
        trainer, p, notices = Trainer(self.featurizer, self.predictor, settings), [], []
        upcoming = _cut(self.rows, TIME, np.array([release.moment for release in releases]))[1:-1]
        for release, impressions in zip(releases, upcoming, strict=False):
            notices += trainer.observe(release.rows, release.counts)
            p.append(trainer.predict(impressions) if len(impressions) else np.empty(0))
        return Run(np.concatenate(p), notices, trainer.tally.rejected)

    def bootstrap(self, lab: Lab, moments: Array) -> Bootstrap:
        """Resamples of the impressions that a run answers."""
        rows = slice(*lab.full.split.test_start + np.searchsorted(self.times, moments[[0, -1]]))
        labels, users = lab.full.labels[rows], lab.full.users[rows]
        if (clicks := int(labels.sum())) < FEWEST_CLICKS:
            raise NotEnoughData(
                f"The rows to measure on hold {clicks} clicks, and the loop needs {FEWEST_CLICKS}."
            )
        resamples = lab.settings.section("evaluation", EvaluationConfig).resamples
        return Bootstrap(labels, users, lab.full.background_ctr, resamples, lab.settings["seed"])


def _bounds(lab: Lab, span: int, findings: Findings) -> tuple[int, int]:
    if lab.full.schema.timezone is None:
        raise NotEnoughData("The log has no clock, so it cannot be played as two streams.")
    times, start = lab.full.times, lab.full.split.test_start
    wanted = int(np.searchsorted(times, times[start] + span))
    stop = min(wanted, start + lab.settings["study"]["max_rows"])
    if stop < wanted:
        findings.notes.append(f"The row budget applies: the loop meets {stop - start:,} rows.")
    if times[stop - 1] - times[start] <= HOUR:
        raise NotEnoughData("The test rows span an hour or less: too short to play as streams.")
    return start, stop


def _delays(lab: Lab, start: int, stop: int, findings: Findings) -> Array:
    if (truth := lab.ingested / "truth.parquet").exists():
        return pa.concat_tables(_read(truth, start, stop))["click_delay"].to_numpy()
    findings.notes.append(
        "The log has no click times, so the delays are simulated: "
        f"log-normal, with a median of {MEDIAN_DELAY} seconds."
    )
    return click_delays(stop - start, MEDIAN_DELAY, np.random.default_rng(lab.settings["seed"]))


def _featurizer(lab: Lab) -> Featurizer:
    """The pipeline's, with counters that have seen no test row."""
    saved, start = Featurizer.load(lab.featurizer), lab.full.split.test_start
    if saved.history.as_of <= lab.full.times[start]:
        return saved
    history = History.empty(saved.schema, saved.history.windows, saved.history.smoothing)
    for rows in _read(lab.ingested / "log.parquet", 0, start):
        history = history.including(rows)
    return replace(saved, history=history.advanced_to(int(lab.full.times[start])))


def _read(path: Path, start: int, stop: int) -> Iterator[pa.Table]:
    for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(1 << 18):
        if start < len(batch):
            yield pa.table(batch[max(start, 0) : stop])
        start, stop = start - len(batch), stop - len(batch)
        if stop <= 0:
            return


def _events(rows: Array, times: Array) -> pa.Table:
    """A row's number is its request id."""
    return pa.table({"request_id": pa.array(rows).cast(pa.string()), "time": times})


def _cut(rows: pa.Table, column: str, moments: Array) -> list[pa.Table]:
    """The rows before each moment and since the one before it, then the rest."""
    edges = [0, *np.searchsorted(rows[column].to_numpy(), moments), len(rows)]
    return [rows[start:stop] for start, stop in pairwise(edges)]
