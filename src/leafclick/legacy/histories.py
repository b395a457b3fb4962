"""The histories in saved models and trainer checkpoints of formats 1 and 2, read as today's."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from leafclick.features import counters
from leafclick.features.component import HistoryConfig
from leafclick.features.featurizer import Featurizer
from leafclick.features.history import History
from leafclick.features.keys import salted
from leafclick.features.states import StateTable
from leafclick.features.store import StateStore, Tier
from leafclick.features.totals import WHOLE_LOG
from leafclick.features.vocabulary import Vocabulary
from leafclick.schema import Array, Schema
from leafclick.storage import read_arrays, read_json


class CountRows(NamedTuple):
    """How format 1 held one entity, or the whole log: rows sorted by key and then by time."""

    keys: Array
    times: Array
    counts: Array  # the impressions and the clicks of that key at that time


def load_featurizer(folder: Path, settings: dict[str, Any]) -> Featurizer:
    """`settings` is the content of the folder's `history.json`."""
    schema = Schema(**settings["schema"])
    vocabularies = [Vocabulary(**values) for values in read_json(folder / "vocabularies.json")]
    if "config" in settings:
        empty = History.empty(schema, HistoryConfig(**settings["config"]))
        history = _with_format_2(empty, read_arrays(folder / "history.npz"))
        return Featurizer(vocabularies, history, settings["top_position"])
    config = HistoryConfig(
        windows=settings["windows"], smoothing=settings["smoothing"], sliding=True
    )
    files = (read_arrays(folder / f"counters{k}.npz") for k in range(len(schema.entities) + 1))
    tables = [CountRows(f["keys"], f["times"], np.diff(f["totals"], axis=0)) for f in files]
    history = _with_format_1(History.empty(schema, config), tables, settings["as_of"])
    return Featurizer(vocabularies, history)


def from_checkpoint(history: History, state: Mapping[str, Any]) -> History:
    """A history of the same settings that has learnt what a trainer's unpacked `state` holds."""

    def table(name: str) -> pa.Table:
        return pa.ipc.open_stream(state[name]).read_all()

    if "history.arrow" in state:
        packed = table("history.arrow")["npz"][0].as_py()
        return _with_format_2(history, np.load(io.BytesIO(packed)))
    tables = []
    for k in range(len(history.schema.entities) + 1):
        keys, times, impressions, clicks = map(np.asarray, table(f"counters{k}.arrow").columns)
        tables.append(CountRows(keys, times, np.column_stack([impressions, clicks])))
    return _with_format_1(history, tables, state["counters"]["as_of"])


def counting(text: str) -> dict[str, Any]:
    """The settings of a checkpoint's history. They were a list, which format 2 made longer."""
    saved = json.loads(text)
    schema, windows = saved[:2]
    half_lives, has_effects = saved[2:] or ([], False)
    components = ["totals"]
    if schema["entities"]:
        components.append("counters")
    if has_effects:
        components.append("effects")
    return {
        "schema": schema,
        "windows": windows,
        "half_lives": half_lives,
        "components": components,
        "rounded": False,
    }


def _with_format_2(history: History, arrays: Mapping[str, Array]) -> History:
    """Format 2 has the arrays of one `StateTable` for each store."""
    stores = {
        name: _store(StateTable._make(arrays[f"{name}_{part}"] for part in StateTable._fields))
        for name in history.stores
    }
    as_of, latest = arrays["times"].tolist()
    return replace(
        history,
        stores=stores,
        as_of=as_of,
        latest=latest,
        earliest_cutoff=latest - history.lag,
        latest_rows=arrays["latest"],
    )


def _with_format_1(history: History, tables: Sequence[CountRows], as_of: int) -> History:
    """Format 1 has a table for each entity, and then one for the whole log."""
    *entities, whole_log = tables
    whole_log = whole_log._replace(keys=np.full(len(whole_log.keys), WHOLE_LOG))
    stores = {"totals": _store(_running_totals(whole_log))}
    if entities:
        keys, times, counts = map(np.concatenate, zip(*entities, strict=True))
        field = np.repeat(np.arange(len(entities)), [len(table.keys) for table in entities])
        keys = salted(np.tile(keys[:, None], len(entities)))[np.arange(len(keys)), field]
        order = np.argsort(keys, kind="stable")
        together = CountRows(keys[order], times[order], counts[order])
        stores["counters"] = _store(_running_totals(together))
    return replace(
        history,
        stores=history.stores | stores,
        as_of=as_of,
        latest=as_of,
        earliest_cutoff=as_of - history.lag,
    )


def _running_totals(rows: CountRows) -> StateTable:
    distinct, starts, sizes = np.unique(rows.keys, return_index=True, return_counts=True)
    running = np.cumsum(rows.counts, axis=0)
    of_earlier_keys = np.repeat((running - rows.counts)[starts], sizes, axis=0)
    states = np.zeros((len(rows.keys), counters.DECAYED))
    states[:, counters.LAST_SEEN] = rows.times
    states[:, [counters.IMPRESSIONS, counters.CLICKS]] = running - of_earlier_keys
    return StateTable(distinct, np.append(starts, len(rows.keys)), states)


def _store(table: StateTable) -> StateStore:
    return StateStore(table.states.shape[1], (Tier(table),))
