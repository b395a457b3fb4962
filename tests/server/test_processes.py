"""Starting, following a folder, losing a worker, and stopping."""

import contextlib
import json
import shutil
import socket
import threading
import time
from collections import Counter
from http.client import HTTPException

import psutil
import pytest
from projects import leafclick, run
from servers import LEAFCLICK, serving, wait_until

from leafclick import load_model
from leafclick.serving.server import HUNG

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


class Client(threading.Thread):
    """Posts one request over and over on one connection, and on a new one if that breaks."""

    def __init__(self, server, rows, stop):
        super().__init__()
        self.connection, self.body, self.stop = server.connect(), json.dumps({"rows": rows}), stop
        self.answers, self.broken_from = Counter(), []

    def run(self):
        while not self.stop.wait(0.01):
            try:
                self.connection.request("POST", "/score", self.body)
                self.port = self.connection.sock.getsockname()[1]
                reply = self.connection.getresponse()
                self.answers[reply.status, reply.read()] += 1
            except (OSError, HTTPException):
                self.broken_from.append(self.port)
                self.connection.close()
        self.connection.close()


@contextlib.contextmanager
def steady_load(server, rows):
    stop = threading.Event()
    clients = [Client(server, rows, stop) for _ in range(4)]
    for client in clients:
        client.start()
    try:
        yield clients
    finally:
        stop.set()
        for client in clients:
            client.join()


def workers(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def mapped_states(process):
    return {mapping.path for mapping in process.memory_maps() if ".states" in mapping.path}


def damage(file):
    """Versions share their files, so this gives it a content of its own."""
    content = file.read_bytes()
    file.unlink()
    file.write_bytes(content[:-1])
    return content


def test_no_request_fails_through_versions_a_damaged_one_and_a_killed_worker(news, tmp_path):
    live, rows, expected = tmp_path / "live", news.rows(20), {}
    leafclick("deploy", news.folder, live)

    def in_service():
        name = (live / "latest").readlink().name
        expected[name] = load_model(live).predict_proba(rows)[:, 1].tolist()
        wait_until(lambda: server.metric("model_version", version=name) == 2)
        return name

    def update(hour):
        news.hour(hour).to_parquet(tmp_path / "rows.parquet")
        leafclick("update", live, tmp_path / "rows.parquet", "--accept")

    with serving(live, "--workers", 2) as server, steady_load(server, rows) as clients:
        in_service()
        others = {
            5: ["update", live, "--undo"],
            10: ["deploy", news.folder, live],
            11: ["deploy", "--rollback", live],
        }
        for change in range(1, 21):
            leafclick(*others[change]) if change in others else update(change)
            good = in_service()

        shutil.copytree(live / good, live / "v000022")
        damage(live / "v000022/history.json")
        (live / "next").symlink_to("v000022")
        (live / "next").replace(live / "latest")
        wait_until(lambda: server.metric("failed_loads_total"))
        assert not any(client.broken_from for client in clients)

        victim = max(workers(server), key=lambda worker: len(worker.net_connections()))
        its_clients = {one.raddr.port for one in victim.net_connections() if one.raddr}
        victim.suspend()
        time.sleep(1)  # so that it dies while the supervisor is waiting for it to answer
        victim.kill()
        wait_until(lambda: not victim.is_running(), seconds=HUNG / 2)
        wait_until(lambda: server.metric("model_version", version=good) == 2)  # with the new one
        first, second = map(mapped_states, workers(server))
        assert first & second and not any("(deleted)" in path for path in first | second)

        (live / "next").symlink_to(good)
        (live / "next").replace(live / "latest")
        update(21)
        in_service()
        clients[0].stop.set()
        for client in clients:
            client.join()
        answers = sum((client.answers for client in clients), Counter())
        broken = [port for client in clients for port in client.broken_from]
        assert broken and set(broken) <= its_clients
        counted = server.metric("request_seconds_count", route="/score")
        assert abs(counted - answers.total()) <= len(broken)  # the dead worker's are included
        assert server.log.count("history.json is missing or damaged") == 1
        assert server.metric("failed_loads_total") == 1

    assert len(expected) == 22 and len(set(map(tuple, expected.values()))) > 15
    assert {status for status, _ in answers} == {200}
    bodies = [json.loads(body) for _, body in answers]
    assert all(body["p_click"] == expected[body["version"]] for body in bodies)
    assert len(bodies) > 15


def test_a_model_folder_is_shared_followed_and_safe_to_overwrite(news, tmp_path):
    folder, rows = shutil.copytree(news.folder, tmp_path / "model"), news.rows(20)
    (updated := news.model.update(news.hour(1))).save(tmp_path / "updated")

    def scores():
        return server.post("/score", {"rows": rows}).json["p_click"]

    with serving(folder, "--workers", 2) as server:
        first = server.get("/ready").json["version"]
        wait_until(lambda: server.metric("model_version") == 2)
        one, other = map(mapped_states, workers(server))
        assert one == other != set()

        for file in folder.glob("*.states"):  # as `cp` begins
            file.write_bytes(b"")
        shutil.copy(tmp_path / "updated/model.json", folder)
        wait_until(lambda: server.metric("failed_loads_total"))
        assert scores() == news.model.predict_proba(rows)[:, 1].tolist()

        shutil.copytree(tmp_path / "updated", folder, dirs_exist_ok=True)
        wait_until(lambda: not server.metric("model_version", version=first))
        assert scores() == updated.predict_proba(rows)[:, 1].tolist()

        orphans = workers(server)
        server.process.kill()
        wait_until(lambda: all(map(has_ended, orphans)))


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_token_guards_all_but_the_probe_and_the_page_and_stopping_logs_everything(news, tmp_path):
    leafclick("deploy", news.folder, live := tmp_path / "live")
    right = {"Authorization": "Bearer open sesame", "Host": "ranker.example"}
    with serving(live, "--log", env={"LEAFCLICK_TOKEN": "open sesame\n"}) as server:
        for wrong in ("", "Bearer", "Bearer open", "Basic open sesame", "Bearer \xe9"):
            headers = {"Authorization": wrong} if wrong else {}
            for path in ("/score", "/rank", "/click"):
                assert server.post(path, news.to_rank(5), headers).status == 401
            assert server.get("/metrics", headers).status == 401
        assert server.get("/metrics", right).status == 200
        assert server.get("/docs").status == 200
        assert server.get("/openapi.json").json["paths"]["/click"]["post"]["security"]

        ids = [server.post("/rank", news.to_rank(5), right).json["request_id"] for _ in range(20)]
        assert server.stop() == 0
        assert [path.name for path in server.folder.iterdir()] == ["log"]
        assert "sesame" not in server.log
    lines = (live / "served/events.jsonl").read_text().splitlines()
    assert [json.loads(line)["request_id"] for line in lines] == ids


def test_a_server_that_cannot_start_says_why_in_one_message(news, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        faults = {
            "Choose another --port": [news.folder, "--port", taken.getsockname()[1]],
            "is not a leafclick model": [tmp_path, "--port", 0, "--workers", 2],
            "is not a deployment": [news.folder, "--port", 0, "--log"],
        }
        for message, arguments in faults.items():
            done = run(tmp_path, *LEAFCLICK, "serve", *arguments, check=False)
            assert done.returncode == 1
            assert done.stderr.count(message) == 1 and "Traceback" not in done.stderr
