"""Commands that put a model behind HTTP."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from leafclick.cli.loop import Name
from leafclick.cli.model import Model

app = typer.Typer()


@app.command()
def serve(
    folder: Annotated[Path, Argument(help="A deployment, or a model folder.")],
    host: Annotated[
        str, Option(help="The address. Any but loopback needs a secret in LEAFCLICK_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    workers: Annotated[int, Option(min=1, help="Processes, which each use one core.")] = 1,
    log: Annotated[
        bool,
        Option("--log", help="Write what is shown and clicked into the deployment, for `update`."),
    ] = False,
    redis: Annotated[
        str | None, Option(help="Send it to the live loop instead, at this redis:// address.")
    ] = None,
    name: Name = "leafclick",
    explore: Annotated[
        float, Option(min=0, help="Rank by Thompson sampling, with draws of this scale. 0 is off.")
    ] = 0.0,
) -> None:
    """Score and rank over HTTP, with each new version of FOLDER as it appears.

    \b
    POST /score    {"rows": [...]}
    POST /rank     {"context": {...}, "candidates": [{...}], "top": 4}
    POST /click    {"request_id": "...", "index": 0}
    GET  /ready    200 once it can score at full speed
    GET  /metrics  Prometheus text
    GET  /docs     the OpenAPI page, from /openapi.json
    """
    from leafclick.commands.serve import serve
    from leafclick.serving.settings import TOKEN_VARIABLE, Settings

    token = os.fsencode(os.environ.get(TOKEN_VARIABLE, "")).strip()
    serve(Settings(folder, log, redis, name, explore, token), host, port, workers)


@app.command("compile")
def compile_kernels(model: Model) -> None:
    """Compile and cache the kernels that serving this model needs, as when building an image."""
    from leafclick.commands.serve import compile_kernels

    compile_kernels(model)
