"""`leafclick stream`: the processes of the live loop."""

from functools import partial
from pathlib import Path

from leafclick.commands.events import event_file, project_dataset
from leafclick.commands.join import print_counts
from leafclick.logs.inference.hints import Hints
from leafclick.schema import InputError, parse
from leafclick.stream import files
from leafclick.stream.joiner import JoinerConfig
from leafclick.stream.live.broker import Broker
from leafclick.stream.live.replay import replay as replay_events
from leafclick.stream.live.shard import run_shard


def replay(
    log: Path,
    clicks: Path | None,
    label: str | None,
    shards: int,
    speed: float | None,
    broker: Broker,
    hints: Hints | None = None,
) -> None:
    if (clicks is None) == (label is None):
        raise InputError("Give either a second file, of clicks, or the log's column with --label.")
    if speed is not None and not 0 < speed < float("inf"):
        raise InputError(f"--speed {speed:g} is not a speed. Give a positive number, like 3600.")
    hints = hints or Hints()
    if clicks is not None:
        shown = partial(files.read_impressions, event_file(log, hints))
        clicked = partial(files.read_clicks, event_file(clicks, hints))
    else:
        file = event_file(log, hints, project_dataset())
        shown = partial(files.log_impressions, file, str(label))
        clicked = partial(files.log_clicks, file, str(label))
    sources = {
        "impressions": lambda: files.in_time_order(shown()),
        "clicks": lambda: files.in_time_order(clicked()),
    }
    name = " and ".join(_describe(path) for path in (log, clicks) if path)
    written = replay_events(broker, sources, name, shards, speed)
    print(
        f"{written.get('impressions', 0):,} impressions and {written.get('clicks', 0):,} clicks "
        f"are in the loop {broker.name!r} at {broker.where}."
    )


def _describe(path: Path) -> str:
    return f"{path.name} ({path.stat().st_size:,} bytes)"


def joiner(shard: int, shards: int, joining: dict, patience: str, broker: Broker) -> None:
    settings = parse(JoinerConfig, joining, "leafclick stream joiner")
    counts, dead_letters = run_shard(broker, shard, shards, settings, patience)
    print_counts(counts)
    print_dead_letters(dead_letters, broker)


def print_dead_letters(count: int, broker: Broker) -> None:
    if count:
        print(f"{count:,} messages were set aside. See XRANGE {broker.key('dead')} - +")
