"""A model's side tables as files: Arrow's own format, and a file for each tier."""

import re
from collections.abc import Mapping, Sequence
from itertools import count, takewhile
from pathlib import Path

import pyarrow as pa

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.sides.store import SideStore, Tier
from leafclick.logs.requests.sides import packed_store
from leafclick.schema import InputError
from leafclick.storage import read_bytes, share

LARGE = 16 << 20  # bytes. A larger tier is not compressed, so that it is used where it lies.


def is_side_file(name: str) -> bool:
    return re.fullmatch(r"side\d+\.(\d+\.arrow|parquet)", name) is not None


def is_untouched(file: Path, manifest: Path) -> bool:
    """Whether this is a large tier that nothing has written to since its digest was taken. Taking
    that again would read all of it, at each load of each version."""
    status = file.stat()
    is_large_tier = is_side_file(file.name) and status.st_size > LARGE
    return is_large_tier and status.st_mtime_ns < manifest.stat().st_mtime_ns


def save(
    stores: Sequence[SideStore], dataset: Dataset, folder: Path, earlier: Mapping[str, Path]
) -> dict[str, str]:
    """`earlier` has files that never change, by their digests. A tier among them is linked and not
    written. Returns the digest of each linked file."""
    linked = {}
    for table, store in enumerate(stores):
        for number, tier in enumerate(packed_store(store, dataset).tiers):
            file = folder / _name(table, number)
            if tier.digest and tier.digest in earlier:
                share(earlier[tier.digest], file)
                linked[file.name] = tier.digest
            else:
                _write(tier.rows, file)
    return linked


def load(
    folder: Path, dataset: Dataset, digests: Mapping[str, str], mapped: bool
) -> list[SideStore]:
    """`mapped` is for a folder whose files never change. Processes then share the large tiers."""
    stores = []
    for table in range(len(dataset.side_tables)):
        names = takewhile(digests.__contains__, (_name(table, number) for number in count()))
        if tiers := tuple(Tier(_read(folder / name, mapped), digests[name]) for name in names):
            stores.append(SideStore(tiers))
        else:
            stores.append(_of_an_earlier_release(folder / f"side{table}.parquet"))
    return stores


def _name(table: int, tier: int) -> str:
    return f"side{table}.{tier}.arrow"


def _write(rows: pa.Table, file: Path) -> None:
    compression = None if rows.nbytes > LARGE else "zstd"
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with file.open("wb") as out, pa.ipc.new_file(out, rows.schema, options=options) as writer:
        writer.write_table(rows)


def _read(file: Path, mapped: bool) -> pa.Table:
    try:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        return pa.ipc.open_file(pa.py_buffer(read_bytes(file, mapped)), options=options).read_all()
    except pa.ArrowInvalid:
        raise InputError(f"{file} is damaged. Copy the model again.") from None


def _of_an_earlier_release(file: Path) -> SideStore:
    import pyarrow.parquet as pq  # slow to import, and scoring may not need it

    with pq.ParquetFile(file) as parquet:  # `read_table` would import pandas
        return SideStore.of(parquet.read())
