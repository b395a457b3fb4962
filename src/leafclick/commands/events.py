"""How `join` and `stream replay` read a file: by their flags, or else by the project's dataset."""

from dataclasses import replace
from pathlib import Path

from leafclick import config
from leafclick.logs.datasets.dataset import Dataset, load_dataset
from leafclick.logs.inference.column import Column
from leafclick.logs.inference.hints import Hints
from leafclick.logs.inference.sample import sample_text
from leafclick.logs.inference.time import guess_time_column
from leafclick.logs.io.batch import file_batches
from leafclick.logs.io.options import Reading, TimeColumn
from leafclick.schema import InputError, parse
from leafclick.stream.files import EventFile


def project_dataset() -> Dataset | None:
    """The dataset of the project in the working directory, if there is one."""
    if not (Path("params.yaml").is_file() and Path("conf/datasets").is_dir()):
        return None
    return load_dataset(config.load(outdated_ok=True).values["dataset"])


def event_file(path: Path, hints: Hints, dataset: Dataset | None = None) -> EventFile:
    """The time is in the first that the file has of --time, the dataset's column and `time`.
    Failing those, it is guessed as by `init`."""
    if path.is_file() and path.stat().st_size == 0:
        return EventFile(path)
    reading = (dataset.read if dataset else Reading()).model_dump()
    file = EventFile(
        path,
        parse(Reading, reading | hints.stated("encoding", "decimal", "quoting"), str(path), "read"),
    )
    rows = next(file_batches(path, file.reading))
    if hints.time and rows.has(hints.time):
        time = _guessed_time(file, hints)
    elif dataset and dataset.time and (dataset.time.from_path or rows.has(dataset.time.column)):
        time = dataset.time
    else:
        time = file.time if rows.has("time") else _guessed_time(file, hints)
    flags = hints.given("zone") | {"format": hints.time_format or time.format}
    if hints.time_of_day and rows.has(hints.time_of_day):
        flags["time_of_day"] = hints.time_of_day
    return replace(file, time=parse(TimeColumn, time.model_dump() | flags, str(path), "time"))


def _guessed_time(file: EventFile, hints: Hints) -> TimeColumn:
    rows = sample_text([file.path], file.reading, str(file.path)).rows
    time = guess_time_column([Column(name, rows.raw(name)) for name in rows.names], hints, rows)
    if time is None:
        raise InputError(f"{file.path} has no column 'time'. Name the one with times, with --time.")
    return time
