"""One shard of the live joiner: two input streams, one output stream, one checkpoint."""

import logging
import time
from dataclasses import dataclass, field

import pyarrow as pa

from leafclick.schema import SECOND, InputError, microseconds
from leafclick.stream.joiner import Counts, Joiner, JoinerConfig
from leafclick.stream.live import joined, messages
from leafclick.stream.live.broker import POLL, Broker, Command
from leafclick.stream.live.checkpoint import Checkpoint
from leafclick.stream.packing import pack_state, unpack_state

log = logging.getLogger(__name__)

VERSION = 1
_BATCH = 10_000
_MAX_UNCOMMITTED = 250_000  # rows
_LOG_EVERY = 10.0  # seconds


@dataclass
class _Progress:
    """What is saved beside the joiner."""

    last_read: dict[str, str] = field(default_factory=dict)  # entry ids, by stream
    dead_letters: int = 0


def run_shard(
    broker: Broker, shard: int, shards: int, settings: JoinerConfig, patience: str
) -> tuple[Counts, int]:
    """Join until both streams end. Returns the counts and the number of dead letters.

    `patience` is how long, on the wall clock, the click stream may stand still before the
    impressions go on without it.
    """
    if not 0 <= shard < shards:
        raise InputError(f"--shard {shard} does not exist. Shards run from 0 to {shards - 1}.")
    seconds = microseconds(patience) / SECOND
    return broker.retrying(lambda: _Shard(broker, shard, shards, settings, seconds).run())


class _Shard:
    """Lives as long as one connection, and starts from the last commit."""

    def __init__(
        self, broker: Broker, shard: int, shards: int, settings: JoinerConfig, patience: float
    ) -> None:
        self.broker, self.shard, self.shards, self.patience = broker, shard, shards, patience
        broker.shards(propose=shards)
        # Wrong settings are refused before a running process is displaced.
        _resume(Checkpoint.peek(broker, "joiner", shard), settings)
        self.checkpoint = Checkpoint(broker, "joiner", shard)
        self.joiner, self.progress = _resume(self.checkpoint.saved, settings)
        self.rows: list[pa.Table] = []
        self.commands: list[Command] = []
        self.changed = self.stalled = False
        self.silent_since: float | None = None
        self.next_commit = self.next_log = 0.0

    def run(self) -> tuple[Counts, int]:
        log.info("Shard %d of %d is reading from %s.", self.shard, self.shards, self.broker.where)
        while not self.joiner.finished:
            busy = self._step()
            self.changed |= busy
            full = sum(map(len, self.rows)) >= _MAX_UNCOMMITTED
            if self.joiner.finished or full or (self.changed and self._commit_is_due()):
                self._commit()
            elif not busy:
                self.checkpoint.confirm()
                time.sleep(POLL)
        return self.joiner.counts, self.progress.dead_letters

    def _step(self) -> bool:
        """Read the stream that is behind; the other waits in the broker. Says if anything moved."""
        joiner, entries = self.joiner, 0
        wanted = self.stalled or not joiner.needs_clicks
        if wanted and joiner.room > 0 and not joiner.impressions.ended:
            entries += self._read_impressions()
        if (joiner.needs_clicks or joiner.impressions.ended) and not joiner.clicks.ended:
            entries += self._read_clicks()
        if len(rows := joiner.release()):
            self.rows.append(rows)
        return entries + len(rows) > 0

    def _read_impressions(self) -> int:
        stream = self.broker.key("impressions", self.shard)
        parsed, entries = self._read(stream, min(_BATCH, self.joiner.room))
        reason = f"more than {self.joiner.settings.disorder} behind the other impressions"
        for message in self.joiner.add_impressions(parsed.events)["fields"].to_pylist():
            self._reject(stream, reason, message)
        if parsed.ended:
            self.joiner.end_impressions()
        return entries

    def _read_clicks(self) -> int:
        before = self.joiner.clicks.clock.now
        parsed, entries = self._read(self.broker.key("clicks", self.shard), _BATCH)
        self.joiner.add_clicks(parsed.events)
        if parsed.ended:
            self.joiner.end_clicks()
        self._watch_silence(entries < _BATCH and self.joiner.clicks.clock.now == before)
        return entries

    def _watch_silence(self, silent: bool) -> None:
        """Only a click stream that has been read to its end can be silent: a backlog never is."""
        if not silent:
            self.silent_since, self.stalled = None, False
            return
        self.silent_since = self.silent_since or time.monotonic()
        overtime = time.monotonic() - self.silent_since - self.patience
        if overtime < 0:
            return
        if not self.stalled:
            log.info("Shard %d: no new clicks; impressions go on without them.", self.shard)
        self.stalled = True
        # A full joiner can read no later impression to learn that the windows have passed.
        outlived = self.joiner.room <= 0 and overtime * SECOND >= self.joiner.window
        self.joiner.presume_no_clicks(whole_window=outlived)

    def _read(self, stream: str, count: int) -> tuple[messages.Parsed, int]:
        entries = self.broker.read(stream, "(" + self.progress.last_read.get(stream, "0-0"), count)
        parsed = messages.parse(entries, self.shard, self.shards)
        if consumed := len(parsed.events) + len(parsed.rejects) + parsed.ended:
            self.progress.last_read[stream] = entries[consumed - 1][0].decode()
        for reason, message in parsed.rejects:
            self._reject(stream, reason, message)
        return parsed, consumed

    def _reject(self, stream: str, reason: str, message: messages.Message) -> None:
        self.commands.append(messages.dead_letter(self.broker, stream, reason, message))
        self.progress.dead_letters += 1

    def _commit_is_due(self) -> bool:
        return time.monotonic() >= self.next_commit

    def _commit(self) -> None:
        """Publish the rows, trim the inputs and save the state, all or nothing."""
        began, counts = time.monotonic(), self.joiner.counts
        stream = self.broker.key("joined", self.shard)
        self.commands += joined.publishing(stream, self.rows, counts, self.joiner.finished)
        for source, entry in self.progress.last_read.items():
            self.commands.append(("XTRIM", source, "MINID", _successor(entry)))
        state = pack_state(VERSION, vars(self.progress), joiner=self.joiner.save())
        self.checkpoint.commit(state, self.commands)
        self.rows, self.commands, self.changed = [], [], False
        now = time.monotonic()
        self.next_commit = now + max(0.5, 4 * (now - began))  # a large state is saved less often
        if now >= self.next_log:
            self._log(counts)
            self.next_log = now + _LOG_EVERY

    def _log(self, counts: Counts) -> None:
        coverage = "unknown" if counts.coverage is None else f"{counts.coverage:.1%}"
        log.info(
            "Shard %d: %d rows joined, %d held, click coverage %s, %d dead letters",
            *(self.shard, counts.rows, self.joiner.held, coverage, self.progress.dead_letters),
        )


def _successor(entry: str) -> str:
    milliseconds, sequence = entry.split("-")
    return f"{milliseconds}-{int(sequence) + 1}"


def _resume(saved: bytes | None, settings: JoinerConfig) -> tuple[Joiner, _Progress]:
    if saved is None:
        return Joiner(settings), _Progress()
    state = unpack_state(saved, VERSION, "The shard's saved state")
    joiner = Joiner.restore(state.pop("joiner"))
    for option in ("window", "disorder"):
        then, now = getattr(joiner.settings, option), getattr(settings, option)
        if microseconds(then) != microseconds(now):
            raise InputError(
                f"This shard was started with --{option} {then}, not {now}. "
                "Use that value, or start another loop with --name."
            )
    joiner.settings = settings
    return joiner, _Progress(**state)
