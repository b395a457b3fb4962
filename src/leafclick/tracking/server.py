"""MLflow's user interface, on loopback."""

import os
import subprocess
import sys
from collections.abc import Sequence
from typing import NoReturn

from leafclick.tracking import announce
from leafclick.tracking.store import Store


def serve(store: Store, port: int, links: Sequence[str]) -> NoReturn:
    """Become the server. One worker and no job runner need a fifth of the default's memory."""
    address = ["--host", "127.0.0.1", "--port", str(port)]
    command = ["-m", "mlflow", "server", "--backend-store-uri", store.uri, "--workers", "1"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    quiet = ["--uvicorn-opts", "--log-level warning"]
    server = [str(os.getpid()), str(port)]
    subprocess.Popen([sys.executable, "-I", announce.__file__, *server, *links])
    os.dup2(2, 1)  # MLflow's own messages go to standard error, so the link is alone on the output
    os.execve(sys.executable, [sys.executable, *command, *address, *quiet], environment)
