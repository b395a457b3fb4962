"""A preset, pointed at the user's copy of its files."""

import glob
from pathlib import Path
from typing import Any

from leafclick.logs.datasets.dataset import Dataset, load_preset
from leafclick.logs.datasets.files import log_files
from leafclick.logs.datasets.rows import load_side_tables
from leafclick.logs.inference.hints import COLUMN_KEYS, Hints, Proposal
from leafclick.logs.io.batch import file_batches
from leafclick.logs.io.folders import expand
from leafclick.schema import InputError, parse


def from_preset(path: Path, name: str, hints: Hints) -> Proposal:
    if hints.sides:
        raise InputError("A preset finds its side tables beside the log, so leave out --side.")
    preset = load_preset(name)
    files = [_locate(path, pattern) for pattern in preset.files[:1]] or [str(path)]
    folder = expand(Path(files[0]), path)[0].parent
    beside = {side: _beside(folder, Path(side.file).name) for side in preset.side_tables}
    settings = preset.model_dump() | _overrides(preset, hints)
    settings |= {"files": files, "simulate": None, "download": None, "obtain": None}
    settings["side_tables"] = [
        side.model_dump() | {"file": file} for side, file in beside.items() if file
    ]
    dataset = parse(Dataset, settings, f"The preset {name}")
    absent = [Path(side.file).name for side, file in beside.items() if file is None]
    warnings = [f"{file} is not in {folder}, so its columns are left out." for file in absent]
    return Proposal(_with_columns_at_hand(dataset) if absent else dataset, warnings)


def _locate(path: Path, pattern: str) -> str:
    """In a folder, the preset's own file names, however much of their path is there."""
    parts = Path(pattern).parts if path.is_dir() else ()
    tails = (Path(glob.escape(str(path)), *parts[at:]) for at in range(len(parts)))
    return str(next((tail for tail in tails if expand(tail, path)), path))


def _beside(folder: Path, name: str) -> str | None:
    return next(
        (str(folder / file) for file in (name, f"{name}.gz") if (folder / file).exists()), None
    )


def _overrides(preset: Dataset, hints: Hints) -> dict[str, Any]:
    read = preset.read.model_dump() | hints.stated("encoding", "decimal", "quoting")
    column = preset.time.model_dump() if preset.time else {}
    column |= _given(
        column=hints.time, format=hints.time_format, zone=hints.zone, time_of_day=hints.time_of_day
    )
    time = column if "column" in column and hints.time != "none" else None
    keys = hints.given("label", "lag", "negative_rate", "segments", "row_id", *COLUMN_KEYS)
    return {"read": read, "time": time, **keys}


def _given(**settings: str | None) -> dict[str, str]:
    return {key: value for key, value in settings.items() if value is not None}


def _with_columns_at_hand(dataset: Dataset) -> Dataset:
    first = next(file_batches(log_files(dataset)[0], dataset.read))
    joined = {name for store in load_side_tables(dataset) for name in store.columns}
    named = [*dataset.columns, *dataset.features]
    keys = {None, *(side.key for side in dataset.side_tables)}
    kept = {name for name in named if first.has(name) or name in joined}
    update = {
        "columns": {name: role for name, role in dataset.columns.items() if name in kept},
        "missing_in": {name: words for name, words in dataset.missing_in.items() if name in kept},
        "timestamps": {name: how for name, how in dataset.timestamps.items() if name in kept},
        "matches": [m for m in dataset.matches if kept.issuperset(m[:2]) and m.key in keys],
        "entities": tuple(entity for entity in dataset.entities if kept.issuperset(entity)),
    }
    return parse(Dataset, dataset.model_dump() | update, first.source)
