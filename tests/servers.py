"""`leafclick serve` in a process of its own, on loopback, and a client for it."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

LEAFCLICK = [sys.executable, "-c", "from leafclick.cli import main; main()"]


class Reply(NamedTuple):
    status: int
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Server:
    def __init__(self, process, folder):
        self.process, self.folder, self.port = process, folder, None

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def request(self, method, path, body=None, headers=None):
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            return Reply(reply.status, reply.read().decode())

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body, headers=None):
        """`body` is sent as JSON, unless it is bytes."""
        sent = body if isinstance(body, bytes) else json.dumps(body)
        return self.request("POST", path, sent, headers)

    def metric(self, name, **labels):
        """The sum of the series with these labels."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        named = [sample for sample in samples if sample.name == f"leafclick_{name}"]
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())

    def stop(self):
        """As a service manager does. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(120)

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        if found := re.search(r"http://127.0.0.1:(\d+)", self.log):
            self.port = int(found[1])
            with contextlib.suppress(ConnectionRefusedError):
                return self.get("/ready").status == 200
        return False


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)


@contextlib.contextmanager
def serving(folder, *flags, env=None, command=LEAFCLICK):
    """A server that is ready. Its log and its temporary files are in `server.folder`."""
    with tempfile.TemporaryDirectory() as name, Path(name, "log").open("w") as log:
        arguments = [*command, "serve", folder, "--port", 0, *flags]
        environment = os.environ | {"TMPDIR": name, "LEAFCLICK_TOKEN": ""} | (env or {})
        options = {"env": environment, "stderr": log, "start_new_session": True}
        with subprocess.Popen(list(map(str, arguments)), **options) as process:
            try:
                server = Server(process, Path(name))
                wait_until(server._is_ready)
                yield server
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
