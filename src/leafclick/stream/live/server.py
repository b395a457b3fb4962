"""A throwaway Redis server on loopback, for the demonstration and the benchmarks."""

import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from leafclick.schema import InputError


@contextmanager
def local_server() -> Iterator[str]:
    """Yield the address of a server that asks for a password and saves nothing."""
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if program is None:
        raise InputError("Neither redis-server nor valkey-server is on PATH. Install one of them.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, password = probe.getsockname()[1], secrets.token_hex()
    with tempfile.TemporaryDirectory(prefix="leafclick-") as folder:
        settings = Path(folder) / "server.conf"
        settings.write_text(f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\n')
        command = [program, str(settings)]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                _await_start(server, program)
                yield f"redis://:{password}@127.0.0.1:{port}"
            finally:
                server.kill()


def _await_start(server: "subprocess.Popen[str]", program: str) -> None:
    line = ""
    for line in server.stdout or ():
        if "Ready to accept" in line:
            return
    raise InputError(f"{program} did not start. It said: {line.strip()}")
