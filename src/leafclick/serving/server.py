"""The socket, and the processes that answer on it.

The supervisor of several workers imports neither the model nor Prometheus's client.
"""

import logging
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from leafclick.schema import InputError
from leafclick.serving.notices import is_first_report, log_to_stderr
from leafclick.serving.protocol import Protocol
from leafclick.serving.settings import TOKEN_VARIABLE, Settings
from leafclick.storage import partial_folder

log = logging.getLogger(__name__)
# In seconds:
KEEP_ALIVE = 75  # longer than load balancers keep an idle connection, so that they close it first
SHUTDOWN = 4  # for requests to finish. With the events' own wait, within Docker's ten seconds
HUNG = 60  # of silence from a worker, after which it is replaced


class Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        """uvicorn keeps both ends of the pipe on which it pings a worker. If the worker died
        during a ping, that would wait until `HUNG`, instead of ending with the pipe."""
        for worker in self.processes:
            worker.child_conn.close()
        super().keep_subprocess_alive()


def run(settings: Settings, host: str, port: int, workers: int) -> None:
    """Serve until SIGTERM or Ctrl-C. Connections are refused until a worker has warmed up."""
    log_to_stderr()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the folder below is deleted
    with (
        _bound_socket(host, port, has_token=bool(settings.token)) as listener,
        partial_folder(Path(tempfile.gettempdir())) as shared,
    ):
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(shared)
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        log.info("Warming up, to serve at %s", url)
        if workers == 1:
            app = _start_worker(settings, shared)
            uvicorn.Server(_config(lambda: app, workers)).run([listener])
            return
        config = _config(partial(_start_child, settings, shared), workers)
        (supervisor := Supervisor(config, [listener])).run()
        if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
            sys.exit(1)


def _bound_socket(host: str, port: int, has_token: bool) -> socket.socket:
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError(f"--host {host!r} is not an address. Give one like 127.0.0.1.") from None
    family, kind, protocol, _, address = min(addresses)  # IPv4, if the name has both
    if not (has_token or ip_address(address[0]).is_loopback):
        raise InputError(
            f"Other machines can reach {host}, and /click changes the model. Put a long random "
            f"secret in {TOKEN_VARIABLE}, for clients to send as `Authorization: Bearer SECRET`."
        )
    listener = socket.socket(family, kind, protocol)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        fault = f"Cannot listen on {host}, port {port}: {error.strerror}"
        raise InputError(f"{fault}. Choose another --port or --host.") from None
    return listener


def _config(make_app: Callable[[], Starlette], workers: int) -> uvicorn.Config:
    return uvicorn.Config(
        make_app,
        factory=True,
        workers=workers,
        loop="uvloop",
        http=Protocol,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE,
        timeout_graceful_shutdown=SHUTDOWN,
        timeout_worker_healthcheck=HUNG,
    )


def _start_worker(settings: Settings, shared: Path) -> Starlette:
    from leafclick.serving.worker import start_worker  # once PROMETHEUS_MULTIPROC_DIR is set

    return start_worker(settings, shared)


def _start_child(settings: Settings, shared: Path) -> Starlette:
    """In a new process. If it cannot start, the supervisor stops instead of trying for ever."""
    log_to_stderr()
    try:
        return _start_worker(settings, shared)
    except (InputError, OSError) as error:
        if is_first_report(shared, str(error)):
            log.error("error: %s", error)
    except Exception:
        log.exception("error: a worker could not start.")
    os._exit(STARTUP_FAILURE)  # at once, or it might be killed as hung, and lose this status
