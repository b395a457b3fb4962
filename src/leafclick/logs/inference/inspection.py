"""A whole log read as proposed, with exact counts for each column."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from leafclick.engine import connect
from leafclick.logs.datasets.columns import read_columns
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.scan import Scan
from leafclick.logs.datasets.sides.reading import load_side_tables
from leafclick.logs.datasets.sides.store import SideStore
from leafclick.logs.datasets.summary import read_through
from leafclick.logs.inference.hints import Hints
from leafclick.logs.inference.propose import untried
from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch
from leafclick.logs.io.layout import match
from leafclick.schema import LABEL, TIME

_COUNTS = ("rows", "impressions", "clicks", "click_rate", "slates", "files", "empty_rows")
_KEYS = {
    "label",
    "time",
    "entities",
    "timestamps",
    "user",
    "item",
    "lag",
    "slate",
    "position",
    "baseline",
    "segments",
    "side_tables",
}
_SHAPE = {"shown", "impressions", "weight", "negative_rate", "row_id"}


def inspect(path: Path, preset: str | None, hints: Hints) -> dict[str, Any]:
    proposal = untried(path, preset, hints)
    dataset = proposal.dataset
    scan, side_tables = Scan(dataset), load_side_tables(dataset)
    with connect() as database:
        counter = _ValueCounter(database)

        def counted() -> Iterator[pa.Table]:
            for raw, table in scan.read(side_tables):
                counter.add(_every_column(raw, table, dataset, side_tables))
                yield table

        summary = read_through(scan, counted())
        counts = counter.counts()
    roles = {**dataset.columns, dataset.label: "label"}
    if dataset.time:
        roles = dict.fromkeys(dataset.time.columns, "time") | roles
    return {
        **{key: summary[key] for key in _COUNTS},
        "days": len(summary["by_day"]),
        "by_day": summary["by_day"],
        **dataset.model_dump(mode="json", include=_KEYS),
        "matches": [list(filter(None, match)) for match in dataset.matches],
        # `impressions` is their number, so the columns that set the shape have a key of their own.
        "shape": dataset.model_dump(mode="json", include=_SHAPE),
        "columns": {
            name: {"role": roles.get(name, "ignore"), **count, "reason": proposal.reasons.get(name)}
            for name, count in counts.items()
        },
        "warnings": proposal.warnings + summary["warnings"],
    }


def _every_column(
    raw: Batch, table: pa.Table, dataset: Dataset, side_tables: Sequence[SideStore]
) -> dict[str, pa.Array]:
    """The file's columns in its own order, typed where they are used; then the joined ones."""
    used = {dataset.label: table[LABEL]}
    if dataset.time:
        used[dataset.time.column] = table[TIME]
    used |= {name: table[name] for name in dataset.features if name in table.column_names}
    used |= {role.name: table[role.score] for role in dataset.scored_roles}  # fingerprints
    names = raw.flat_names()
    declared = {match(name, names): name for name in [*dataset.columns, *used]}
    columns = {declared.get(name, name): _raw(raw, name) for name in names}
    columns |= {name: values.plain(column) for name, column in used.items()}
    joined = [name for name in dataset.features if name not in columns]
    found, _ = read_columns(raw, joined, dataset, side_tables, values.plain(table[TIME]))
    for name in joined:
        columns[name] = found[name] if dataset.role(name).holds_lists else values.plain(found[name])
    return columns


def _raw(batch: Batch, name: str) -> pa.Array:
    """A list that a slate's items share is not copied for each."""
    shared = batch.shared_lists(name)
    return batch.raw(name) if shared is None else shared


class _ValueCounter:
    """Distinct and missing values by column. Distinct values spill to disk as 64-bit hashes."""

    def __init__(self, database: DuckDBPyConnection) -> None:
        self._database = database
        self._rows = 0
        self._present: dict[str, int] = {}
        database.execute("CREATE TABLE seen (place INTEGER, value UBIGINT)")

    def add(self, columns: dict[str, pa.Array]) -> None:
        parts = []
        for name, column in columns.items():
            self._present[name] = self._present.get(name, 0) + len(column) - column.null_count
            distinct, place = _distinct(column), list(self._present).index(name)
            parts.append(pa.table({"place": pa.repeat(place, len(distinct)), "value": distinct}))
        self._rows += len(column)
        seen = self._database.from_arrow(pa.concat_tables(parts))
        seen.project("place, hash(value)").insert_into("seen")

    def counts(self) -> dict[str, dict[str, int]]:
        query = "SELECT place, count(*) FROM (SELECT DISTINCT * FROM seen) GROUP BY place"
        distinct = dict(self._database.sql(query).fetchall())
        return {
            name: {"distinct": distinct.get(place, 0), "missing": self._rows - present}
            for place, (name, present) in enumerate(self._present.items())
        }


def _distinct(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary.take(column.indices.unique())
    try:
        return column.drop_null().unique().cast(pa.string())
    except pa.ArrowException:  # lists, records and bytes
        return pa.array({str(value) for value in column.drop_null().to_pylist()}, pa.string())
