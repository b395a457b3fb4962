"""Opening MLflow's user interface on the project's runs."""

import logging
import socket

from leafclick import config
from leafclick.schema import InputError
from leafclick.storage import project_root
from leafclick.tracking.announce import print_links
from leafclick.tracking.server import serve
from leafclick.tracking.store import open_store
from leafclick.tracking.views import links

log = logging.getLogger(__name__)


def show(port: int) -> None:
    config.load(outdated_ok=True)
    with open_store(project_root()) as store:
        pass
    if store.uri.startswith(("http://", "https://")):  # a server that has its own interface
        print_links(*_lines(links(store, store.uri)))
        return
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise InputError(f"Port {port} is in use. Choose another with --port.") from None
    log.info("Starting MLflow. The links follow as soon as it answers; Ctrl-C stops it.")
    serve(store, port, _lines(links(store, f"http://127.0.0.1:{port}")))


def _lines(views: dict[str, str]) -> list[str]:
    (_, first), *others = views.items()
    return [first, *(f"{name}: {link}" for name, link in others)]
