"""Text files, plain or compressed."""

import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from leafclick.schema import InputError

SUFFIXES = (".gz", ".zst", ".bz2", ".xz")
_BLOCK = 1 << 16


class _XzStreams(io.RawIOBase):
    """Python's own reader stops without an error at padding, or at a damaged later stream."""

    def __init__(self, path: Path) -> None:
        self._file, self._stream = path.open("rb"), lzma.LZMADecompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._stream.eof:
                packed = self._stream.unused_data.lstrip(b"\0")
                while not packed and (block := self._file.read(_BLOCK)):
                    packed = block.lstrip(b"\0")
                if not packed:
                    return 0
                self._stream = lzma.LZMADecompressor(lzma.FORMAT_XZ)
            elif self._stream.needs_input and not (packed := self._file.read(_BLOCK)):
                raise EOFError
            if unpacked := self._stream.decompress(packed, len(buffer)):
                buffer[: len(unpacked)] = unpacked
                return len(unpacked)

    def close(self) -> None:
        self._file.close()
        super().close()


# A pattern for a file's first four bytes, and how to open it. zstd may start with a frame to skip.
_FORMATS: dict[str, tuple[bytes, Callable[[Path], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "zstd": (rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", lambda p: pa.input_stream(p, "zstd")),
    "bzip2": (rb"BZh[1-9]", lambda path: pa.input_stream(path, "bz2")),
    "xz": (rb"\xfd7zX", lambda path: io.BufferedReader(_XzStreams(path))),
}


def magic(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    with path.open("rb") as file:
        return file.read(4)


def compression(path: Path) -> str | None:
    first = magic(path)
    return next((name for name, (start, _) in _FORMATS.items() if re.match(start, first)), None)


def is_empty(path: Path) -> bool:
    """As Spark leaves the part of a task that had no rows."""
    if path.stat().st_size > 100 or magic(path) == b"PAR1":
        return False
    with open_text(path, "latin-1") as file:
        return not file.read(1000).strip("\n \xef\xbb\xbf")


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name == "utf-8"


@contextmanager
def open_text(
    path: Path, encoding: str, span: range | None = None, newline: str | None = None
) -> Iterator[TextIO]:
    """The text of a file or of a span of its bytes, with no byte-order mark."""
    kind = compression(path)
    damage = (EOFError, OSError, zlib.error, lzma.LZMAError) if kind else ()
    try:
        stream = _FORMATS[kind][1](path) if kind else path.open("rb")
        if span:
            with stream as whole:
                whole.seek(span.start)
                stream = io.BytesIO(whole.read(len(span)))
        has_mark = is_utf8(encoding) and not (span and span.start)
        with io.TextIOWrapper(
            stream, "utf-8-sig" if has_mark else encoding, newline=newline
        ) as file:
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
