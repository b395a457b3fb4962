"""Text files, plain or compressed."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from leafclick.schema import InputError

SUFFIXES = (".gz", ".zst", ".bz2", ".xz")
_FORMATS: dict[str, tuple[tuple[bytes, ...], Callable[[Path], Any]]] = {
    "gzip": ((b"\x1f\x8b",), gzip.open),
    "zstd": ((b"\x28\xb5\x2f\xfd",), lambda path: pa.input_stream(path, "zstd")),
    "bzip2": (tuple(b"BZh%d" % level for level in range(1, 10)), bz2.open),
    "xz": ((b"\xfd7zX",), lzma.open),
}


def magic(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    with path.open("rb") as file:
        return file.read(4)


def compression(path: Path) -> str | None:
    first = magic(path)
    return next((name for name, (starts, _) in _FORMATS.items() if first.startswith(starts)), None)


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name == "utf-8"


@contextmanager
def open_text(path: Path, encoding: str, span: range | None = None) -> Iterator[TextIO]:
    """The text of a file or of a span of its bytes, with no byte-order mark and LF line ends."""
    kind = compression(path)
    damage = (EOFError, OSError, zlib.error, lzma.LZMAError) if kind else ()
    try:
        stream = _FORMATS[kind][1](path) if kind else path.open("rb")
        if span:
            with stream as whole:
                whole.seek(span.start)
                stream = io.BytesIO(whole.read(len(span)))
        has_mark = is_utf8(encoding) and not (span and span.start)
        with io.TextIOWrapper(stream, "utf-8-sig" if has_mark else encoding) as file:
            yield file
    except UnicodeError:
        raise wrong_encoding(path, encoding) from None
    except damage:
        raise cut_archive(path) from None


def wrong_encoding(where: Path | str, encoding: str) -> InputError:
    return InputError(
        f"{where} is not {encoding} text. Save it as UTF-8, or name its encoding, such as cp1252 "
        "or utf-16 (the flag --encoding; read.encoding in a dataset file)."
    )


def cut_archive(path: Path) -> InputError:
    return InputError(
        f"{path} is a {compression(path)} file that is cut short or damaged. Copy it again."
    )
