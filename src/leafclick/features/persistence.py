"""A featurizer as files: its settings, its vocabularies, and a packed file for each tier."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from leafclick.features.component import Component, HistoryConfig
from leafclick.features.featurizer import Featurizer
from leafclick.features.history import History
from leafclick.features.packed import PackedTable, pack
from leafclick.features.states import StateTable
from leafclick.features.store import GROWTH, StateStore, Tier
from leafclick.features.vocabulary import Vocabulary
from leafclick.legacy import histories
from leafclick.schema import Array, Schema
from leafclick.storage import read_bytes, read_json, share, write_json

SETTINGS, VOCABULARIES, LATEST_ROWS = "history.json", "vocabularies.json.zst", "latest_rows.bin"
TIMES = ("latest", "as_of", "earliest_cutoff")


def save_featurizer(featurizer: Featurizer, folder: Path) -> None:
    save_history(featurizer, folder)
    text = json.dumps([vars(v) for v in featurizer.vocabularies], ensure_ascii=False)
    with pa.output_stream(folder / VOCABULARIES) as file:
        file.write(text.encode())


def save_history(featurizer: Featurizer, folder: Path, sharing: bool = False) -> None:
    """Each store becomes one file, the same however its rows were batched.

    With `sharing`, a store's large tiers that are files already stay as they are, and are linked
    into the folder. What is written then follows what was learnt since, not the history's size.
    """
    history, tiers = featurizer.history, {}
    folder.mkdir(parents=True, exist_ok=True)
    for component in history.components:
        store = history.stores[component.name]
        shared = _shareable(store) if sharing else []
        for number, file in enumerate(shared):
            share(file, _tier_file(folder, component, number))
        tiers[component.name] = [_number_or_null(t.until) for t in store.tiers[: len(shared)]]
        if len(shared) < len(store.tiers):
            rest = StateStore(store.width, store.tiers[len(shared) :])
            with _tier_file(folder, component, len(shared)).open("wb") as out:
                out.writelines(words.data for words in _packed(rest, history, component))
            tiers[component.name].append(None)
    (folder / LATEST_ROWS).write_bytes(np.sort(history.latest_rows).tobytes())
    settings = {
        "schema": history.schema.model_dump(mode="json"),
        "config": history.config.model_dump(mode="json"),
        "top_position": featurizer.top_position,
        **{name: int(getattr(history, name)) for name in TIMES},
        "tiers": tiers,  # the `until` of each
    }
    write_json(folder / SETTINGS, settings)


def is_history_file(name: str) -> bool:
    """Whether `save_history` writes this file."""
    return name in (SETTINGS, LATEST_ROWS) or name.endswith(".states")


def _shareable(store: StateStore) -> list[Path]:
    """The files of the lowest tiers, as far as each is much larger than all those above it."""
    files = []
    for number, (table, _) in enumerate(store.tiers):
        above = sum(tier.table.size for tier in store.tiers[number + 1 :])
        if not isinstance(table, PackedTable) or table.size <= GROWTH * above:
            break
        if table.file is None or not table.file.exists():
            break
        files.append(table.file)
    return files


def _packed(store: StateStore, history: History, component: Component) -> Iterator[Array]:
    if len(store.tiers) == 1:
        table, until = store.tiers[0]
        if isinstance(table, PackedTable) and until == np.inf:
            return iter([table.words])
    earliest_end = history.traffic.last_row_before(history.earliest_cutoff)
    parts = store.parts(component.limits(earliest_end))
    return pack((_trimmed(part, component, earliest_end) for part in parts), store.width)


def _trimmed(table: StateTable, component: Component, earliest_end: float) -> StateTable:
    """Zero the values that no feature will read, so that they take no room. A state that another
    has followed before `earliest_end` is never again the last one of its key."""
    is_followed = np.append(table.states[1:, 0] < earliest_end, False)[: table.size]
    is_followed[table.starts[1:] - 1] = False
    table.states[is_followed, component.look_back_width :] = 0
    return table


def _number_or_null(until: float) -> int | None:
    return None if until == np.inf else int(until)


def _tier_file(folder: Path, component: Component, number: int) -> Path:
    return folder / f"{component.name}.{number}.states"


def load_featurizer(folder: Path, mapped: bool = False) -> Featurizer:
    """`mapped` is for a folder whose files never change. They are then not read but mapped into
    memory, where processes share them."""
    settings = read_json(folder / SETTINGS)
    if "tiers" not in settings:
        return histories.load_featurizer(folder, settings)
    empty = History.empty(Schema(**settings["schema"]), HistoryConfig(**settings["config"]))
    stores = {}
    for component in empty.components:
        tiers = []
        for number, until in enumerate(settings["tiers"][component.name]):
            file = _tier_file(folder, component, number)
            words = np.frombuffer(read_bytes(file, mapped), np.uint64)
            table = PackedTable(words, file if mapped else None)
            tiers.append(Tier(table) if until is None else Tier(table, float(until)))
        stores[component.name] = StateStore(component.state_width, tuple(tiers))
    latest_rows = np.fromfile(folder / LATEST_ROWS, np.uint64)
    times = {name: settings[name] for name in TIMES}
    history = replace(empty, stores=stores, latest_rows=latest_rows, **times)
    with pa.input_stream(folder / VOCABULARIES) as stream:
        vocabularies = [Vocabulary(**values) for values in json.loads(stream.read())]
    return Featurizer(vocabularies, history, settings["top_position"])


def history_arrays(history: History) -> dict[str, Array]:
    """All that a history has learnt, for a checkpoint."""
    arrays = {
        "times": np.array([getattr(history, name) for name in TIMES]),
        "latest_rows": np.sort(history.latest_rows),
    }
    for component in history.components:
        runs = _packed(history.stores[component.name], history, component)
        arrays[component.name] = np.concatenate(list(runs))
    return arrays


def with_arrays(history: History, arrays: Mapping[str, Array]) -> History:
    """A history of the same settings that has learnt what `history_arrays` gave."""
    stores = {}
    for name, store in history.stores.items():
        words = np.frombuffer(arrays[name].tobytes(), np.uint64)
        stores[name] = StateStore(store.width, (Tier(PackedTable(words)),))
    times: dict[str, Any] = dict(zip(TIMES, arrays["times"].tolist(), strict=True))
    return replace(history, stores=stores, latest_rows=arrays["latest_rows"], **times)
