"""`leafclick join`: label a file of impressions from a file of clicks."""

from dataclasses import asdict
from pathlib import Path

from leafclick.commands.events import event_file
from leafclick.logs.inference.hints import Hints
from leafclick.schema import InputError, parse
from leafclick.storage import atomic
from leafclick.stream.files import join_files
from leafclick.stream.joiner import Counts, JoinerConfig


def join(
    impressions: Path, clicks: Path, window: str, out: Path, hints: Hints | None = None
) -> None:
    settings = parse(JoinerConfig, {"window": window}, "leafclick join")
    if out.suffix != ".parquet":
        raise InputError(f"The output is Parquet. Give {out} a name that ends in .parquet.")
    if out.resolve() in (impressions.resolve(), clicks.resolve()):
        raise InputError(f"{out} is one of the inputs. Choose another name for the output.")
    shown, clicked = (event_file(path, hints or Hints()) for path in (impressions, clicks))
    with atomic(out) as draft:
        counts = join_files(shown, clicked, settings, draft)
    print_counts(counts)
    print(f"Wrote {out}")


def print_counts(counts: Counts) -> None:
    for name, count in asdict(counts).items():
        print(f"{name.replace('_', ' '):<22}{count:>12,}")
    coverage = "no clicks" if counts.coverage is None else f"{counts.coverage:.2%}"
    print(f"{'click coverage':<22}{coverage:>12}")
    if counts.orphan_clicks and not counts.joined_clicks:
        print("No click was joined. Check that both sides use the same request ids and clock.")
