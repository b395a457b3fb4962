"""The live trainer: every shard's joined rows in, one checkpoint, and models out.

The joined streams are the trainer's write-ahead log. It commits only as often as it publishes,
because its counters are large, and after a crash it reads the rows since then again.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from leafclick.deployment.operations import publish
from leafclick.deployment.side_rows import SideFollower
from leafclick.model.model import Model
from leafclick.stream.clock import NEVER
from leafclick.stream.live.broker import Broker, Command
from leafclick.stream.live.checkpoint import Checkpoint
from leafclick.stream.live.joined import JoinedRows, Position
from leafclick.stream.live.typed import RowParser
from leafclick.stream.packing import pack_state, unpack_state
from leafclick.stream.trainer import BATCH, Trainer, TrainerConfig

log = logging.getLogger(__name__)
Report = Callable[[int, dict[str, float]], None]  # takes the rows so far, and metrics

VERSION = 1
_MAX_UNCOMMITTED = 2_000_000  # rows


@dataclass(frozen=True)
class TrainerJob:
    model: Model
    settings: TrainerConfig
    folder: Path  # of the published models
    every: float  # seconds between commits, on the wall clock
    report: Report


@dataclass
class _Progress:
    """What is saved beside the trainer."""

    positions: list[Position] = field(default_factory=list)
    dead_letters: int = 0
    disconnected: str | None = None  # the guard's reason


def run_trainer(broker: Broker, job: TrainerJob) -> tuple[Trainer, int]:
    """Train until every shard has ended. Returns the trainer and the number of dead letters."""
    return broker.retrying(lambda: _Session(broker, job).run())


def request_acceptance(broker: Broker) -> str | None:
    """Ask a disconnected trainer to take the present click rate as real. Returns the guard's
    reason, or None if the trainer is not disconnected."""

    def request() -> str | None:
        saved = Checkpoint.peek(broker, "trainer")
        reason = saved and unpack_state(saved, VERSION, "The trainer's saved state")["disconnected"]
        if reason:
            broker.send([("SET", broker.key("accept"), 1)])
        return reason

    return broker.retrying(request)


class _Session:
    """Lives as long as one connection, and starts from the last commit."""

    def __init__(self, broker: Broker, job: TrainerJob) -> None:
        self.broker, self.job, self.parser = broker, job, RowParser(job.model)
        # An unsuitable model is refused before a running process is displaced.
        _resume(Checkpoint.peek(broker, "trainer"), job)
        self.checkpoint = Checkpoint(broker, "trainer")
        self.trainer, self.progress = _resume(self.checkpoint.saved, job)
        self.commands: list[Command] = []
        self.sides = SideFollower(job.model, job.folder)
        self.reported, self.uncommitted, self.version = self.trainer.progressive, 0, ""
        self.next_commit = time.monotonic() + job.every
        self.published_until = NEVER  # the time of the last row in the last version
        self.trainer.keep_learnt()

    def run(self) -> tuple[Trainer, int]:
        self._log_start()
        self._publish()
        reader = JoinedRows(self.broker, self.progress.positions)
        while not reader.finished:
            alerted = self._learn(reader)
            accepted = self._accept_if_asked()
            if (alerted or accepted or self._commit_is_due()) and not reader.finished:
                self._commit(reader, accepted)
            self.checkpoint.confirm()
        self.trainer.finish()
        self._commit(reader)
        return self.trainer, self.progress.dead_letters

    def _log_start(self) -> None:
        log.info("The trainer is reading from %s.", self.broker.where)
        if self.checkpoint.saved:
            layer = "its own" if self.trainer.continues_layer else "the new model's"
            log.info("It continues after %d rows, with %s weights.", self.reported.trained, layer)
        if self.trainer.guard.reason:
            log.warning("The trainer is disconnected: %s.", self.trainer.guard.reason)

    def _learn(self, reader: JoinedRows) -> bool:
        """Learn from the rows that are ready. Returns whether the guard raised an alert."""
        tables: list[pa.Table] = []
        while sum(map(len, tables)) < BATCH // 2 and len(joined := reader.read(self.parser.needs)):
            self.parser.side_tables = self.sides.follow().side_tables
            rows, refusals = self.parser.read(joined)
            tables.append(rows)
            self.uncommitted += len(joined)
            for reason, refused in refusals:
                self.commands += reader.dead_letters(refused, reason)
                self.progress.dead_letters += len(refused)
        alerts = self.trainer.observe(pa.concat_tables(tables), reader.counts) if tables else []
        for alert in alerts:
            state = "connected" if alert.connected else "disconnected"
            log.warning("The trainer is %s: %s.", state, alert.reason)
        return bool(alerts)

    def _accept_if_asked(self) -> bool:
        known = self.progress.disconnected and not self.trainer.guard.connected
        if not (known and self.broker.client.exists(self.broker.key("accept"))):
            return False
        ratio = self.trainer.guard.outage_ratio
        self.trainer.accept()
        log.warning("The trainer is connected: %.3g times the expected clicks is accepted.", ratio)
        return True

    def _commit_is_due(self) -> bool:
        waited = self.uncommitted > 0 and time.monotonic() >= self.next_commit
        return waited or self.uncommitted >= _MAX_UNCOMMITTED

    def _commit(self, reader: JoinedRows, accepted: bool = False) -> None:
        """Save the state, the positions and the dead letters, all or nothing. Then publish."""
        began, guard = time.monotonic(), self.trainer.guard
        if guard.connected or not self.progress.disconnected:  # a request is for one outage
            self.commands.append(("DEL", self.broker.key("accept")))
        self.progress.positions, self.progress.disconnected = reader.positions, guard.reason
        state = pack_state(VERSION, vars(self.progress), trainer=self.trainer.save())
        self.checkpoint.commit(state, self.commands)
        self.commands, self.uncommitted = [], 0
        reader.trim(self.progress.positions)
        if accepted or self.trainer.progressive.trained > self.reported.trained:
            self._publish()
        self._report()
        now = time.monotonic()
        self.next_commit = now + max(self.job.every, 4 * (now - began))

    def _publish(self) -> None:
        featurizer, predictor = self.trainer.snapshot()
        model = replace(self.job.model, featurizer=featurizer, predictor=predictor, recent=None)
        learnt = self.trainer.take_learnt()
        self.version = publish(
            model, self.job.folder, learnt, self.published_until, self.sides
        ).name
        self.published_until = featurizer.history.latest

    def _report(self) -> None:
        trainer, progressive = self.trainer, self.trainer.progressive
        recent = (progressive - self.reported).metrics(trainer.background_ctr)
        recent["coverage"] = trainer.coverage.share
        shown = ", ".join(f"{name} {value:.3f}" for name, value in recent.items())
        log.info("Trainer: %s after %s rows; %s", self.version, f"{progressive.trained:,}", shown)
        totals = {
            "connected": float(trainer.guard.connected),
            "rows_trained": progressive.trained,
            "rows_rejected": progressive.rejected,
            "dead_letters": self.progress.dead_letters,
        }
        self.job.report(progressive.trained + progressive.rejected, recent | totals)
        self.reported = progressive


def _resume(saved: bytes | None, job: TrainerJob) -> tuple[Trainer, _Progress]:
    start = job.model.featurizer, job.model.predictor, job.settings
    if saved is None:
        return Trainer(*start), _Progress()
    state = unpack_state(saved, VERSION, "The trainer's saved state")
    return Trainer.restore(state.pop("trainer"), *start), _Progress(**state)
