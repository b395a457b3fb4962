"""Starting an HTTP server on loopback, posting to it, and reading the CPU time that it has used."""

import http.client
import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

_JSON = {"Content-Type": "application/json"}


class Server:
    """One connection, which is kept open, as a web site's pool of connections is."""

    def __init__(self, pid: int, port: int) -> None:
        self.process = psutil.Process(pid)
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def get(self, route: str) -> str:
        self.connection.request("GET", route)
        return _answer(self.connection).decode()

    def post(self, route: str, body: bytes) -> bytes:
        self.connection.request("POST", route, body, _JSON)
        return _answer(self.connection)

    def post_all(self, route: str, bodies: Sequence[bytes], connections: int) -> None:
        """Keep the server busy: each connection sends its next request as soon as it can."""

        def post_some(first: int) -> None:
            with closing(http.client.HTTPConnection("127.0.0.1", self.connection.port)) as own:
                for body in bodies[first::connections]:
                    own.request("POST", route, body, _JSON)
                    _answer(own)

        with ThreadPoolExecutor(connections) as pool:
            list(pool.map(post_some, range(connections)))

    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self) -> float:
        """Of every thread and child, from Linux's clocks: `cpu_times` counts in steps of 10 ms."""
        return sum(time.clock_gettime(_cpu_clock(process.pid)) for process in self.processes())


def _answer(connection: http.client.HTTPConnection) -> bytes:
    reply = connection.getresponse()
    answer = reply.read()
    assert reply.status == 200, answer
    return answer


def _cpu_clock(pid: int) -> int:
    """What C's `clock_getcpuclockid` gives on Linux."""
    return (~pid << 3) | 2


@contextmanager
def running(command: Sequence[object], folder: Path, **environment: str) -> Iterator[Server]:
    """Start a server that takes `--port`, and wait until it accepts a connection."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with subprocess.Popen(
        [*map(str, command), "--port", str(port)],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
    ) as process:
        server = Server(process.pid, port)
        try:
            while server.connection.sock is None:
                assert process.poll() is None, f"{command[0]} has stopped"
                time.sleep(0.1)
                with suppress(ConnectionRefusedError):
                    server.connection.connect()
            yield server
        finally:
            server.connection.close()
            members = server.processes() if process.poll() is None else []
            for member in members:
                with suppress(psutil.NoSuchProcess):
                    member.terminate()
            psutil.wait_procs(members, timeout=10)
