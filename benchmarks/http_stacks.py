"""What each HTTP stack and JSON parser adds to a request of 50 rows, in CPU time.

This chose the stack of `leafclick serve`. It installs the candidates in a temporary environment.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.http_client import Server, running

PACKAGES = "starlette fastapi falcon uvicorn uvloop httptools granian orjson msgspec"
ROUNDS, REQUESTS = 5, 1000
ROW = {"time": "2026-01-01T10:00:00", "user_id": "u1", "device": "phone", "slate_id": "s1"}
BODY = json.dumps({"rows": [ROW | {"item_id": f"a{k}", "price": k / 8} for k in range(50)]})
APPS = """
import falcon.asgi, fastapi, pydantic, starlette.applications, starlette.responses

ANSWER = b'{"p_click": []}'

async def score(request: fastapi.Request):
    await request.body()
    return starlette.responses.Response(ANSWER, media_type="application/json")

class Score:
    async def on_post(self, request, response):
        await request.stream.read()
        response.data = ANSWER

(on_starlette := starlette.applications.Starlette()).add_route("/score", score, ["POST"])
(on_fastapi := fastapi.FastAPI()).post("/score")(score)
(on_falcon := falcon.asgi.App()).add_route("/score", Score())
"""
UVICORN = "uvicorn --no-access-log --no-proxy-headers --log-level error"
STACKS = {
    "Starlette on uvicorn, with uvloop and httptools": f"{UVICORN} apps:on_starlette",
    "FastAPI on the same": f"{UVICORN} apps:on_fastapi",
    "Falcon on the same": f"{UVICORN} apps:on_falcon",
    "Starlette on plain uvicorn": f"{UVICORN} --loop asyncio --http h11 apps:on_starlette",
    "Starlette on Granian": "granian --interface asgi --no-log apps:on_starlette",
}
PARSERS = """
import json, sys, time, timeit, msgspec, orjson, pydantic_core

body, long_id = sys.argv[1].encode(), 10**20 + 1
parsers = json.loads, pydantic_core.from_json, orjson.loads, msgspec.json.decode
for name, parse in zip(["json", "pydantic", "orjson", "msgspec"], parsers):
    seconds = min(timeit.repeat(lambda: parse(body), timer=time.process_time, number=500)) / 500
    keeps = "yes" if parse(str(long_id).encode()) == long_id else "no"
    print(f"| {name} | {seconds * 1e6:.0f} µs | {keeps} |")
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, uv = Path(name), [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
        install = ["pip", "install", "--no-compile-bytecode", "--python", folder]
        subprocess.run([*uv, *install, *PACKAGES.split()], check=True)
        (folder / "apps.py").write_text(APPS)
        commands = [[folder / "bin/python", "-m", *line.split()] for line in STACKS.values()]
        servers = [stack.enter_context(running(command, folder)) for command in commands]
        rounds = [[_cpu_per_request(server) for server in servers] for _ in range(ROUNDS)]
        print("| Stack | CPU for a request |\n|---|--:|")
        for title, seconds in zip(STACKS, zip(*rounds, strict=True), strict=True):
            print(f"| {title} | {median(seconds) * 1e6:.0f} µs |")
        print("\n| Parser | CPU for the body | Keeps a 21-digit id |\n|---|--:|---|", flush=True)
        subprocess.run([folder / "bin/python", "-c", PARSERS, BODY], check=True)


def _cpu_per_request(server: Server) -> float:
    server.connection.close()  # it may have been idle for too long
    before = server.cpu_seconds()
    for _ in range(REQUESTS):
        server.post("/score", BODY.encode())
    return (server.cpu_seconds() - before) / REQUESTS
