"""Tables and saved state as bytes: Arrow's stream format, and a versioned zip file."""

import io
import json
import zipfile
from typing import Any

import pyarrow as pa

from leafclick.schema import InputError


def pack_table(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def unpack_table(packed: bytes) -> pa.Table:
    return pa.ipc.open_stream(packed).read_all()


def pack_state(version: int, values: dict[str, Any], **parts: bytes) -> bytes:
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w") as archive:
        archive.writestr("state.json", json.dumps({"version": version, **values}))
        for name, part in parts.items():
            archive.writestr(name, part)
    return sink.getvalue()


def unpack_state(packed: bytes, version: int, what: str) -> dict[str, Any]:
    """The values and the parts given to `pack_state`, by name."""
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        values = json.loads(archive.read("state.json"))
        check_version(values.pop("version"), version, what)
        names = set(archive.namelist()) - {"state.json"}
        return values | {name: archive.read(name) for name in names}


def check_version(found: int, known: int, what: str) -> None:
    if not 1 <= found <= known:
        raise InputError(
            f"{what} has format version {found}, and this leafclick reads versions up to {known}. "
            "Use the release that wrote it."
        )
