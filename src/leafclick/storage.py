"""Files that appear whole or not at all, and arrays that may be larger than memory."""

import ctypes
import errno
import hashlib
import json
import math
import mmap
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from leafclick import compute
from leafclick.schema import Array, InputError

if TYPE_CHECKING:
    import pandas as pd

_LARGEST_PAGE = 1 << 21  # that the page cache uses, as a large folio
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PARSING = threading.Lock()  # Python 3.11 may fail if two threads parse `.npy` headers at once


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or a folder at, and rename it to `target` on success.

    Whenever the process is killed, `target` is the old one or the new one, whole.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    with naming_failures(target), partial_folder(target.parent) as folder:
        draft = folder / target.name
        yield draft
        if not (draft.is_dir() and target.is_dir()):
            draft.replace(target)
        elif not _exchange(draft, target):
            # NFS and macOS take two renames. After a kill between them, `recover` undoes the first.
            (old := folder.with_name("old")).mkdir()
            target.rename(old / target.name)
            draft.rename(target)


@contextmanager
def partial_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder in `parent`. If this process is killed, the next one deletes it."""
    from filelock import FileLock  # slow to import, and scoring may not need it

    recover(parent)
    partial = Path(tempfile.mkdtemp(dir=parent, prefix=".partial-"))
    try:
        with FileLock(partial / "lock"):  # the system releases it when the process ends
            (partial / "new").mkdir()
            yield partial / "new"
    finally:
        _discard(partial)


def recover(parent: Path) -> None:
    """Undo the unfinished writes of killed processes in this folder. Live ones are left alone."""
    from filelock import FileLock  # slow to import, and scoring may not need it

    for partial in parent.glob(".partial-????????"):
        with suppress(OSError):  # it is locked, gone already, or another user's
            names = {path.name for path in partial.iterdir()}
            starting = "new" not in names and time.time() - partial.stat().st_mtime < 60
            if names <= {"lock", "new", "old"} and not starting:
                with FileLock(partial / "lock", timeout=0):
                    _discard(partial)


def being_replaced(target: Path) -> Path | None:
    """Where a folder is, if `atomic` has moved it aside and the new one is not yet in its place."""
    for partial in target.parent.glob(".partial-????????"):
        with suppress(OSError):  # it is another user's
            if (partial / "old" / target.name).is_dir():
                return partial / "old" / target.name
    return None


def _discard(partial: Path) -> None:
    for old in partial.glob("old/*"):
        target = partial.with_name(old.name)
        if (partial / "new" / old.name).exists() and not target.exists():
            old.rename(target)
    shutil.rmtree(partial, ignore_errors=True)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two paths in one step. Says whether the system and the file system could."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    here, exchange = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
    return rename is not None and rename(here, bytes(one), here, bytes(other), exchange) == 0


@contextmanager
def naming_failures(target: Path) -> Iterator[None]:
    """Name `target` in a failed write. The system's error has no name, or that of a draft."""
    try:
        yield
    except OSError as error:
        named = str(error.filename or "")
        if error.errno and (".partial-" in named or (not named and error.errno in _NO_ROOM)):
            raise OSError(error.errno, os.strerror(error.errno), str(target)) from error
        raise


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def with_nulls(value: Any) -> Any:
    """JSON has no NaN or infinity, which measurements on a few clicks give.

    >>> with_nulls({"calibration": (0.7, math.nan, math.inf)})
    {'calibration': [0.7, None, None]}
    """
    if isinstance(value, dict):
        return {key: with_nulls(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_nulls(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_table(path: Path, table: "pd.DataFrame") -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if risky else cell

    text = table.map(inert).to_csv(index=False, float_format="%.8g", lineterminator="\n")
    write_text(path, text)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def code_digest() -> str:
    """A digest of leafclick's own files, wherever it is installed."""
    patterns = "**/*.py", "**/*.j2"
    files = sorted(path for pattern in patterns for path in Path(__file__).parent.glob(pattern))
    return hashlib.sha256(" ".join(map(digest, files)).encode()).hexdigest()


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def read_versioned(path: Path, kind: str, newest: int, remedy: str) -> dict[str, Any]:
    """A JSON object that states its `format`. A damaged or a newer one is refused."""
    try:
        values = read_json(path)
        is_newer = values["format"] > newest
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. {remedy}") from None
    if is_newer:
        raise InputError(
            f"{path.parent} has {kind} format {values['format']}, and this leafclick reads formats "
            f"up to {newest}. Upgrade leafclick."
        )
    return values


def read_bytes(path: Path, mapped: bool = False) -> memoryview:
    """A file's content, read-only. If `mapped`, pages are read on use and processes share them,
    and the file must then never change. It may be deleted."""
    if not mapped or not path.stat().st_size:
        return memoryview(path.read_bytes())
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def share(source: Path, target: Path) -> None:
    """Give a file that never changes a second name, or copy it if the file system cannot."""
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_arrays(path: Path) -> dict[str, Array]:
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def project_root() -> Path:
    """The user's project, even from inside the temporary copy that a DVC experiment runs in."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def scratch(shape: tuple[int, ...], dtype: DTypeLike, share: float = 1 / 16) -> Array:
    """An empty array: in memory up to this share of the memory setting, on disk otherwise."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= share * compute.memory():
        return np.empty(shape, dtype)
    with naming_failures(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as file:
        array = np.memmap(file, dtype, "w+", shape=shape)
        reserve(file)
    return np.asarray(array)


def create_array(
    path: Path, shape: tuple[int, ...], dtype: DTypeLike, order: Literal["C", "F"] = "C"
) -> np.memmap:
    """A new `.npy` file, mapped into memory for writing."""
    array = np.lib.format.open_memmap(path, "w+", dtype, shape, fortran_order=order == "F")
    with path.open("r+b") as file:
        reserve(file)
    return array


def write_rows(path: Path, start: int, rows: Array) -> None:
    """Fill a range of a `.npy` file, while other machines may be filling the ranges beside it.

    Linux's NFS client may extend a write to a whole page, and so undo a neighbour's. It never
    extends a synchronous one, so the pages at the two ends are written that way.
    """
    with _PARSING:
        array = np.load(path, mmap_mode="r")
    data = np.ascontiguousarray(rows, array.dtype).reshape(-1).view(np.uint8)
    offset = array.offset + start * array.strides[0]
    own_start = min(-offset % _LARGEST_PAGE, len(data))
    own_stop = max(len(data) - (offset + len(data)) % _LARGEST_PAGE, own_start)
    synchronous = getattr(os, "O_DSYNC", 0)
    _write_at(path, offset, data[:own_start], synchronous)
    _write_at(path, offset + own_start, data[own_start:own_stop], 0)
    _write_at(path, offset + own_stop, data[own_stop:], synchronous)


def _write_at(path: Path, offset: int, data: Array, flags: int) -> None:
    with open(path, "r+b", opener=lambda name, usual: os.open(name, usual | flags)) as file:
        file.seek(offset)
        file.write(data.data)


def reserve(file: IO[bytes]) -> None:
    """Claim the disk space now: a write to a memory map on a full disk kills the process."""
    if hasattr(os, "posix_fallocate"):
        try:
            os.posix_fallocate(file.fileno(), 0, os.fstat(file.fileno()).st_size)
        except OSError as error:
            if error.errno in _NO_ROOM:  # the others say that the file system cannot reserve
                raise


def take(matrix: Array, rows: slice | Array) -> Array:
    """Those rows of a matrix that may be on disk. Only they are read."""
    if isinstance(rows, slice):
        return matrix[rows]
    out = scratch((len(rows), matrix.shape[1]), matrix.dtype)
    for part in chunks(len(rows)):
        out[part] = matrix[rows[part]]
    return out


def chunks(rows: int, size: int = 1 << 16) -> list[slice]:
    """Cut `rows` into consecutive slices.

    >>> chunks(5, 3)
    [slice(0, 3, None), slice(3, 5, None)]
    """
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
