"""Prints the links to MLflow once its server answers, since until then they show an error.

This runs as a process of its own, because the one that starts it becomes the server.
"""

import os
import signal
import sys
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException


def answers(port: int) -> bool:
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=1)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False


def print_links(first: str, *others: str) -> None:
    """The first is alone on standard output, for a script to open."""
    print(first, flush=True)
    for line in others:
        print(line, file=sys.stderr)


def main(server: int, port: int, links: list[str]) -> None:
    while os.getppid() == server:  # a server that fails to start gets no links
        if answers(port):
            print_links(*links)
            return
        time.sleep(0.2)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
