"""Files that appear whole or not at all, and arrays that may be larger than memory."""

import hashlib
import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from leafclick import compute
from leafclick.schema import Array

if TYPE_CHECKING:
    import pandas as pd


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or a folder at, and rename it to `target` on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as folder:
        draft = Path(folder) / "new" / target.name
        draft.parent.mkdir()
        yield draft
        if draft.is_dir() and target.is_dir():
            shutil.move(target, Path(folder) / "old")
        draft.replace(target)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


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


def read_arrays(path: Path) -> dict[str, Array]:
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def project_root() -> Path:
    """The user's project, even from inside the temporary copy that a DVC experiment runs in."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def scratch(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An empty array: in memory when it is small beside the memory setting, on disk otherwise."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= compute.memory() // 16:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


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
