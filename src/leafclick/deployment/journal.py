"""The rows of each update, kept so that another model can learn them too.

Rows from files are kept as they were read, with all their columns, since a retrained model may
type them differently. The live trainer has only typed rows to give.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.features.ties import numbered
from leafclick.logs.datasets.arrivals import Export, RawExport, with_column
from leafclick.logs.datasets.rows import labelled_batches
from leafclick.logs.datasets.sides.join import key_columns
from leafclick.logs.io.batch import Batch
from leafclick.model.model import Model
from leafclick.model.updates.identity import impression_hashes
from leafclick.schema import LABEL, ROW_ID, SLATE, TIME, WEIGHT, InputError
from leafclick.storage import digest

TYPED = "typed.arrow"
ABOUT_A_BATCH = ("source", "is_json", "is_csv", "partitions")


def recording(exports: Sequence[RawExport], folder: Path) -> list[RawExport]:
    """The same exports. As their batches are read, each is written in the folder."""

    def recorded(number: int, export: RawExport) -> Iterator[Batch]:
        for k, batch in enumerate(export.batches):
            write_batch(batch, folder / f"{number:06d}-{k:06d}.arrow")
            yield batch

    return [export._replace(batches=recorded(k, export)) for k, export in enumerate(exports)]


def write_typed(rows: pa.Table, folder: Path) -> None:
    _write(rows, folder / TYPED)


def rows_digest(folder: Path) -> str:
    """The same for the same rows, whatever their files were called."""
    digests = " ".join(map(digest, sorted(folder.glob("*.arrow"))))
    return hashlib.sha256(digests.encode()).hexdigest()


def read_exports(folder: Path, model: Model) -> list[Export]:
    """The exports of one entry, typed for this model."""
    if (folder / TYPED).exists():
        rows = _with_known_scores(_retyped(_read(folder / TYPED), model), model)
        return [Export(str(folder), [rows])]
    exports = []
    for _, files in groupby(sorted(folder.glob("*.arrow")), lambda file: file.name.split("-")[0]):
        batches = map(read_batch, list(files))
        exports.append(
            Export(str(folder), labelled_batches(batches, model.dataset, model.side_tables))
        )
    return exports


def write_batch(batch: Batch, file: Path) -> None:
    about = {name: getattr(batch, name) for name in ABOUT_A_BATCH}
    _write(batch.table, file)
    file.with_suffix(".json").write_text(json.dumps(about), encoding="utf-8")


def read_batch(file: Path) -> Batch:
    about = json.loads(file.with_suffix(".json").read_text(encoding="utf-8"))
    return Batch(_read(file), **about)


def _retyped(rows: pa.Table, model: Model) -> pa.Table:
    """The live trainer's rows, with the columns that this model's labelled rows have."""
    schema = model.featurizer.schema
    names = [TIME, *schema.roles, *([SLATE] if schema.slate else [])]
    if absent := [name for name in names if name not in rows.column_names]:
        raise InputError(
            f"The rows that the live trainer has kept lack {absent[0]!r}, so this model cannot "
            "catch up on them. Deploy it to a new folder."
        )
    columns = {LABEL: rows[LABEL].cast("float64" if model.dataset.impressions else "int8")}
    if schema.weighted:
        columns[WEIGHT] = pa.repeat(1.0, len(rows))
    if model.dataset.row_id:
        columns[ROW_ID] = pa.nulls(len(rows), pa.string())
    for name in set(key_columns(model.dataset).values()) - set(names):
        columns[name] = pa.nulls(len(rows), pa.string())
    return pa.table(columns | {name: rows[name] for name in names})


def _with_known_scores(rows: pa.Table, model: Model) -> pa.Table:
    """The live trainer's texts and vectors were scored by an earlier model. A row that this model
    has learnt from its own log takes the scores that it has there, and so is known for a repeat."""
    scores, kept = model.featurizer.schema.scored, model.recent and model.recent.rows
    if not scores or not kept:
        return rows
    without = {SLATE, *scores, *model.joined_features}
    ours, theirs = (pa.array(numbered(impression_hashes(t, without))) for t in (rows, kept))
    places = pc.index_in(ours, theirs)
    for name in scores:
        rows = with_column(rows, name, pc.coalesce(kept[name].take(places), rows[name]))
    return rows


def _write(table: pa.Table, file: Path) -> None:
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with file.open("wb") as out, pa.ipc.new_stream(out, table.schema, options=options) as writer:
        writer.write_table(table)


def _read(file: Path) -> pa.Table:
    return pa.ipc.open_stream(file.read_bytes()).read_all()
