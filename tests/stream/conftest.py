import socket
import subprocess
import sys
import time

import pandas as pd
import pytest

from leafclick.stream.example import example


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(0.02)


class Server:
    """A redis-server on loopback that writes every commit to disk, and asks for a password."""

    password = "sesame-0451"

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder, self.address = folder, f"redis://:{self.password}@127.0.0.1:{self.port}"
        self.start()

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} --requirepass {self.password}"
        options += " --appendonly yes --appendfsync always"
        self.process = subprocess.Popen(
            ["redis-server", *options.split()], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        wait_until(self._answers)

    def _answers(self):
        import redis

        try:
            with redis.Redis.from_url(self.address, retry=None) as client:
                return client.ping()
        except redis.ConnectionError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(name="wait_until")
def wait_until_fixture():
    return wait_until


@pytest.fixture(scope="session")
def world():
    """A model, and the two simulated days that follow it. No two rows share a time."""
    model, days = example(training_days=2, days=4, rows=40_000, click_rate=0.1)
    return model, pd.concat(days).drop_duplicates("time", ignore_index=True)


@pytest.fixture
def server(redis_installed, tmp_path):
    server = Server(tmp_path)
    yield server
    server.kill()


@pytest.fixture
def broker(server):
    from leafclick.stream.live.broker import Broker

    return Broker(server.address)


@pytest.fixture
def launch(server, tmp_path):
    """Start `leafclick stream ...` against the server. What still runs at the end is killed."""
    started = []

    def launch(*arguments):
        command = [sys.executable, "-c", "from leafclick.cli import main; main()", "stream"]
        command += [*map(str, arguments), "--redis", server.address]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, **pipes))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()
