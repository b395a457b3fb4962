"""A featurizer as files, and the history of format 1 converted to today's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from leafclick.features import counters
from leafclick.features.featurizer import Featurizer
from leafclick.features.history import WHOLE_LOG, History, HistoryConfig
from leafclick.features.keys import salted
from leafclick.features.store import Segment, StateStore
from leafclick.features.vocabulary import Vocabulary
from leafclick.schema import Array, Schema
from leafclick.storage import chunks, read_arrays, read_json, write_json

PIECE = 1 << 17  # keys


def save_featurizer(featurizer: Featurizer, folder: Path, pieces: Path | None = None) -> None:
    """With `pieces`, the stores are those that `save_pieces` wrote there, and are never loaded."""
    history = featurizer.history
    settings = {
        "schema": history.schema.model_dump(mode="json"),
        "config": history.config.model_dump(mode="json"),
        "top_position": featurizer.top_position,
    }
    write_json(folder / "history.json", settings)
    write_json(folder / "vocabularies.json", [vars(v) for v in featurizer.vocabularies])
    with ZipFile(folder / "history.npz", "w") as archive:
        for name, array in history_arrays(history).items():
            files = sorted(pieces.glob(f"{name}-*.npy")) if pieces else []
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if files:
                    _join(array, files, member, is_sizes=name.endswith("starts"))
                else:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def save_pieces(segment: Segment, store: str, partition: int, folder: Path) -> None:
    """One partition of a store. Its keys must be above those of the partitions before it."""
    folder.mkdir(exist_ok=True)
    for keys in chunks(len(segment.keys), PIECE):
        starts = segment.starts[keys.start : keys.stop + 1]
        piece = segment.keys[keys], np.diff(starts), segment.states[starts[0] : starts[-1]]
        for part, values in zip(Segment._fields, piece, strict=True):
            np.save(folder / f"{store}_{part}-{partition:06}-{keys.start:012}.npy", values)


def _join(empty: Array, files: Sequence[Path], target: IO[bytes], is_sizes: bool) -> None:
    """Write the files' arrays after that of an empty store. Sizes are added up, into starts."""
    rows = len(empty) + sum(len(np.load(file, mmap_mode="r")) for file in files)
    header = np.lib.format.header_data_from_array_1_0(empty) | {"shape": (rows, *empty.shape[1:])}
    np.lib.format.write_array_header_1_0(target, header)
    target.write(empty.tobytes())
    total = 0
    for values in (np.load(file, mmap_mode="r") for file in files):
        if is_sizes:
            values = total + np.cumsum(values)
            total = values[-1]
        target.write(values.data)


def load_featurizer(folder: Path) -> Featurizer:
    settings = read_json(folder / "history.json")
    schema = Schema(**settings["schema"])
    vocabularies = [Vocabulary(**values) for values in read_json(folder / "vocabularies.json")]
    if "config" not in settings:
        return Featurizer(vocabularies, _load_format_1(folder, schema, settings))
    history = History.empty(schema, HistoryConfig(**settings["config"]))
    history = with_arrays(history, read_arrays(folder / "history.npz"))
    return Featurizer(vocabularies, history, settings["top_position"])


def history_arrays(history: History) -> dict[str, Array]:
    """All that a history has learnt."""
    arrays = {"times": np.array([history.as_of, history.latest]), "latest": history.latest_rows}
    for name, segment in history.segments().items():
        arrays |= {f"{name}_{part}": values for part, values in segment._asdict().items()}
    return arrays


def with_arrays(history: History, arrays: Mapping[str, Array]) -> History:
    stores = {
        name: StateStore.of(Segment(*(arrays[f"{name}_{part}"] for part in Segment._fields)))
        for name in history.stores
    }
    as_of, latest = arrays["times"].tolist()
    return replace(history, stores=stores, as_of=as_of, latest=latest, latest_rows=arrays["latest"])


def _load_format_1(folder: Path, schema: Schema, settings: dict[str, Any]) -> History:
    config = HistoryConfig(
        windows=settings["windows"], smoothing=settings["smoothing"], sliding=True
    )
    files = (read_arrays(folder / f"counters{k}.npz") for k in range(len(schema.entities) + 1))
    tables = [(file["keys"], file["times"], np.diff(file["totals"], axis=0)) for file in files]
    return with_format_1_counters(History.empty(schema, config), tables, settings["as_of"])


def with_format_1_counters(
    history: History, tables: Sequence[tuple[Array, Array, Array]], as_of: int
) -> History:
    """Format 1 has a table for each entity and then one for the whole log. Each holds keys, times
    and (impressions, clicks), sorted by key and then by time."""
    *entities, (whole_keys, *whole) = tables
    stores = {"totals": _store(np.full(len(whole_keys), WHOLE_LOG), *whole)}
    if entities:
        keys, times, counts = map(np.concatenate, zip(*entities, strict=True))
        field = np.repeat(np.arange(len(entities)), [len(table[0]) for table in entities])
        keys = salted(np.tile(keys[:, None], len(entities)))[np.arange(len(keys)), field]
        order = np.argsort(keys, kind="stable")
        stores["counters"] = _store(keys[order], times[order], counts[order])
    return replace(history, stores=history.stores | stores, as_of=as_of, latest=as_of)


def _store(keys: Array, times: Array, counts: Array) -> StateStore:
    distinct, starts, sizes = np.unique(keys, return_index=True, return_counts=True)
    running = np.cumsum(counts, axis=0)
    states = np.zeros((len(keys), counters.DECAYED))
    states[:, counters.LAST_SEEN] = times
    earlier_keys = np.repeat((running - counts)[starts], sizes, axis=0)
    states[:, [counters.IMPRESSIONS, counters.CLICKS]] = running - earlier_keys
    return StateStore.of(Segment(distinct, np.append(starts, len(keys)), states))
