"""`leafclick demo`: a simulated news site whose pages come from `serve`, and feed `update`."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from http.client import HTTPConnection
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from leafclick.commands.project import refuse_existing
from leafclick.commands.terminal import print_table
from leafclick.logs.simulators.news import HOUR_MS, NewsSite, Visit
from leafclick.model.saved import LATEST
from leafclick.schema import InputError
from leafclick.stream.example import news_example

log = logging.getLogger(__name__)

TRAINING_DAYS, ROWS_A_DAY = 3, 30_000
SLOTS, CANDIDATES = 5, 50


class Hour(NamedTuple):
    version: str
    visits: int
    clicks: int
    # The expected clicks, by the simulator's true probabilities:
    ranked: float
    front_page: float  # had the site shown its own choice


def demo(folder: Path, hours: int) -> None:
    refuse_existing(folder)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no process is left behind
    log.info("Fitting a model on %d days of a simulated news site.", TRAINING_DAYS)
    days = TRAINING_DAYS + 1
    model, site = news_example(TRAINING_DAYS, days=days, rows=days * ROWS_A_DAY)
    model.save(folder / "model")
    live, served = folder / "live", []
    _finish(_start("deploy", folder / "model", live))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with _start("serve", live, "--port", port, "--log") as server:
        try:
            by_hour = groupby(site.visits(TRAINING_DAYS), lambda visit: visit.ms // HOUR_MS)
            for _, visits in islice(by_hour, hours):
                _await_version((live / LATEST).readlink().name, port, server)
                served.append(_browse(site, visits, port))
                _finish(_start("update", live))
        finally:
            server.terminate()
    _summarize(served, live)


def _browse(site: NewsSite, visits: Iterable[Visit], port: int) -> Hour:
    """Be the site: ask for each visitor's page, and report the clicks on it."""
    version, count, clicks, ranked, front_page = "", 0, 0, 0.0, 0.0
    for visit in visits:
        articles = site.candidates(visit)[-CANDIDATES:]
        candidates = [{"article_id": int(a), "topic": int(site.topic[a])} for a in articles]
        request = {"context": site.context(visit), "candidates": candidates, "top": SLOTS}
        slate = _call(port, "/rank", request)
        indices = [item["index"] for item in slate["items"]]
        version, count = slate["version"], count + 1
        ranked += site.click_probabilities(visit, articles[indices]).sum()
        front_page += site.click_probabilities(visit, site.front_page(visit)[:SLOTS]).sum()
        for index, is_clicked in zip(indices, site.show(visit, articles[indices]), strict=True):
            if is_clicked:
                _call(port, "/click", {"request_id": slate["request_id"], "index": index})
                clicks += 1
    log.info("%s visitors called /rank, and made %s calls to /click.", f"{count:,}", f"{clicks:,}")
    return Hour(version, count, clicks, ranked, front_page)


def _summarize(served: list[Hour], live: Path) -> None:
    header = ["Served by", "Visits", "Clicks", "Expected", "Expected of the site's own pages"]
    rows = [
        [version, f"{visits:,}", f"{clicks:,}", f"{ranked:.0f}", f"{front_page:.0f}"]
        for version, visits, clicks, ranked, front_page in served
    ]
    print_table(header, rows)
    print("Each line is an hour. Expected clicks are by the simulator's true probabilities.")
    print(f"The rows that were served and learnt are in {live / 'served/rows'}.")


def _start(*arguments: object) -> subprocess.Popen[bytes]:
    words = list(map(str, arguments))
    log.info("$ leafclick %s", " ".join(words))
    command = [sys.executable, "-c", "from leafclick.cli import main; main()", *words]
    return subprocess.Popen(command, env=os.environ | {"LEAFCLICK_TOKEN": ""})


def _finish(process: subprocess.Popen[bytes]) -> None:
    if process.wait():
        raise InputError("That command failed, so the demonstration stops.")


def _await_version(version: str, port: int, server: subprocess.Popen[bytes]) -> None:
    while server.poll() is None:
        with suppress(ConnectionRefusedError):
            if _call(port, "/ready")["version"] == version:
                return
        time.sleep(0.05)
    raise InputError("The server has stopped, so the demonstration does too.")


def _call(port: int, route: str, body: object = None) -> Any:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        if body is None:
            connection.request("GET", route)
        else:
            headers = {"Content-Type": "application/json"}
            connection.request("POST", route, json.dumps(body, default=str), headers)
        return json.load(connection.getresponse())
