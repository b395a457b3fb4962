"""A dataset's raw files as one typed Parquet log in time order.

A task for each part of the files parses, types and counts its rows. One more joins the parts.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.compute import THREADS, Pool, run_all
from leafclick.logs.datasets import row_ids
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.files import log_files
from leafclick.logs.datasets.scan import Scan
from leafclick.logs.datasets.slates import SlateCounts
from leafclick.logs.datasets.spool import Spool, Typed
from leafclick.logs.datasets.summary import Sample, summarize
from leafclick.logs.io.layout import batch_rows
from leafclick.logs.io.parts import Part, cut_into_parts
from leafclick.logs.io.sort import sorted_file
from leafclick.schema import SLATE, TIME, InputError
from leafclick.storage import atomic, partial_folder

log = logging.getLogger(__name__)


def ingest(dataset: Dataset, target: Path, pool: Pool = THREADS) -> dict[str, Any]:
    """Write the typed log at `target`, its distinct texts and vectors beside it, and return a
    summary of it."""
    files = log_files(dataset)
    with atomic(target.resolve()) as draft, partial_folder(draft.parent) as folder:
        spool = Spool.create(folder, dataset)
        scan, typed = _read(spool, files, pool)
        scan.check()
        [duplicates] = run_all(pool, "duplicates", partial(spool.count_duplicates, typed))
        if dataset.scored_roles:
            merge_values = partial(spool.merge_values, typed, target.resolve().parent)
            run_all(pool, "distinct texts and vectors", merge_values)
        if _needs_sorting(scan):
            log.info("Sorting the rows by time")
        [summary] = run_all(pool, "writing", partial(_join, spool, scan, typed, draft))
    return summary | {"duplicates": duplicates}


def _read(spool: Spool, files: Sequence[Path], pool: Pool) -> tuple[Scan, list[Typed]]:
    """A part knows neither its first line's number nor whether it ends inside a quoted value. So
    after any fault one task reads the files in order, and names the first fault if there is one."""
    with suppress(InputError):
        if len(parts := list(cut_into_parts(files, spool.dataset.read))) > 1:
            return _read_parts(spool, files, parts, pool)
    return _read_parts(spool, files, [Part(files)], pool)


def _read_parts(
    spool: Spool, files: Sequence[Path], parts: Sequence[Part], pool: Pool
) -> tuple[Scan, list[Typed]]:
    typed = pool.map(spool.write, [(part, 0) for part in parts], "reading")
    # A slate with no id is named after its row's number in the whole log, known only now.
    starts = [0, *accumulate(part.scan.reader.kept for part in typed)]
    again = [k for k, part in enumerate(typed) if part.names_slates and starts[k]]
    renamed = pool.map(spool.write, [(parts[k], starts[k]) for k in again], "naming the slates")
    for k, part in zip(again, renamed, strict=True):
        typed[k] = part
    scan = Scan(spool.dataset, Part(files))
    for part in typed:
        scan.extend(part.scan)
    return scan, typed


def _needs_sorting(scan: Scan) -> bool:
    return bool(scan.dataset.slate) or not scan.in_order


def _join(spool: Spool, scan: Scan, typed: Sequence[Typed], path: Path) -> dict[str, Any]:
    sample, slates = Sample(), SlateCounts(scan.dataset)
    tables, warnings = spool.read(typed), []
    if scan.dataset.row_id:
        is_last = row_ids.last_versions(spool.read(typed))
        tables = row_ids.only(tables, is_last)
        if replaced := int((~is_last).sum()):
            warnings.append(
                f"{replaced:,} of the {len(is_last):,} rows counted here are left out, since a "
                "later row has the same row_id. Check that it names one impression."
            )
    tables = sample.observe(tables)
    if _needs_sorting(scan):
        _write(tables, unsorted := spool.folder / "unsorted.parquet")
        group = SLATE if scan.dataset.slate else None
        tables = sorted_file(unsorted, pq.read_schema(unsorted), TIME, group)
        tables = slates.observe(tables) if group else tables
    _write(tables, path)
    summary = summarize(scan, sample, slates)
    return summary | {"warnings": summary["warnings"] + warnings}


def _write(tables: Iterator[pa.Table], path: Path) -> None:
    """Row groups have a fixed size, so the bytes do not depend on how the rows were batched."""
    if (waiting := next(tables, None)) is None:
        return
    schema, size = waiting.schema, 2 * batch_rows(waiting.num_columns)
    texts = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(path, schema, use_dictionary=texts, write_statistics=[TIME]) as writer:
        for table in chain(tables, [None]):
            waiting = waiting if table is None else pa.concat_tables([waiting, table])
            while len(waiting) >= (1 if table is None else size):
                writer.write_table(waiting[:size].combine_chunks())
                waiting = waiting[size:]
