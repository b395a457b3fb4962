"""Opening MLflow's user interface on the project's runs."""

import socket

from leafclick import config
from leafclick.schema import InputError
from leafclick.storage import project_root
from leafclick.tracking.server import runs_link, serve
from leafclick.tracking.store import open_store


def show(port: int) -> None:
    config.load(outdated_ok=True)
    with open_store(project_root()) as store:
        pass
    if store.uri.startswith(("http://", "https://")):  # a server that has its own interface
        print(runs_link(store, store.uri))
        return
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise InputError(f"Port {port} is in use. Choose another with --port.") from None
    print(runs_link(store, f"http://127.0.0.1:{port}"), flush=True)
    serve(store, port)
