"""Adding rows to a model's side tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from leafclick.logs.datasets.arrivals import is_empty
from leafclick.logs.datasets.dataset import Dataset, SideTable
from leafclick.logs.datasets.sides.changes import find_changes
from leafclick.logs.datasets.sides.reading import side_batches, typed_rows
from leafclick.logs.datasets.sides.store import SideStore
from leafclick.logs.io.batch import Batch
from leafclick.logs.io.folders import find_files
from leafclick.logs.io.frames import Frame, frame_batch
from leafclick.logs.requests.sides import packed_store, with_packed_rows


@dataclass(frozen=True)
class SideReport:
    """What the rows of one file did to a table. Those that it had already are not counted."""

    source: str
    table: SideTable
    added: int
    differing: int  # from the table's row with their key and time
    absent: Sequence[str]  # the columns that the file lacks, if a row had no earlier values to keep

    @property
    def warnings(self) -> list[str]:
        if not self.absent:
            return []
        return [
            f"{self.source} has no column {', '.join(map(repr, self.absent))}, so the keys that it "
            f"adds to {self.table.name} have missing values there."
        ]


def with_rows(
    store: SideStore, side: SideTable, dataset: Dataset, rows: Batch, only_new: bool
) -> tuple[SideStore, SideReport]:
    """With `only_new`, a key keeps the values that it has, unless `valid_from` dates the others."""
    given = typed_rows([rows], side, dataset, store.columns)
    changed, is_new, is_unmatched = find_changes(store, given)
    needed = [name for name in store.columns if name in dataset.features and is_unmatched.any()]
    absent = [name for name in needed if name not in given.column_names]
    report = SideReport(rows.source, side, int(is_new.sum()), int((~is_new).sum()), absent)
    if only_new and not side.valid_from:
        changed = changed.filter(is_new)
    return packed_store(store, dataset).including(with_packed_rows(changed, dataset)), report


def read_side_files(paths: Sequence[Path], dataset: Dataset) -> list[Batch]:
    """The rows of each file that has any. A path may be a folder or a glob."""
    files = [file for path in paths for file in find_files(path) if not is_empty(file, dataset)]
    return list(filter(len, (_whole(list(side_batches(file, dataset))) for file in files)))


def _whole(batches: Sequence[Batch]) -> Batch:
    first = batches[0]
    table = pa.concat_tables([batch.table for batch in batches], promote_options="default")
    whole = Batch(table, first.source, 0, None, 0, first.is_json, first.is_csv, first.partitions)
    return whole.without_empty_rows()


def read_side_frame(frame: Frame, dataset: Dataset, stores: Sequence[SideStore]) -> Batch:
    sides = dataset.side_tables
    keys = [name for side in sides for name in (side.key, side.own_key, side.valid_from) if name]
    columns = [name for store in stores for name in store.columns]
    may_list = [name for name in columns if dataset.role(name).holds_lists]
    return frame_batch(frame, [*keys, *columns], may_list).without_empty_rows()
