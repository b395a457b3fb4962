"""The routes' handlers: HTTP in, one call to the model or the ranker, and HTTP out."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Lifespan

from leafclick.schema import InputError
from leafclick.serving import bodies, openapi, routes
from leafclick.serving.access import check_access
from leafclick.serving.bodies import parse_body, read_body
from leafclick.serving.current import Current
from leafclick.serving.limits import Size, checked_size
from leafclick.serving.metrics import Measured, Metrics

Handler = Callable[[Request], Awaitable[Response]]
Result = TypeVar("Result")


class Handlers:
    def __init__(self, current: Current, metrics: Metrics) -> None:
        self._current, self._metrics = current, metrics
        self._large_requests = ThreadPoolExecutor(1)  # one at a time, which bounds their memory

    async def score(self, request: Request) -> Response:
        body, served = await read_body(request), self._current.served
        rows = parse_body(bodies.ScoreRequest, body).rows
        size = checked_size("rows", rows, {}, len(body), served.model.dataset)
        p_click = (await self._run(size, served.model.predict_proba, rows))[:, 1]
        self._metrics.count_missing_keys(served.model)
        return _json({"p_click": p_click.tolist(), "version": served.version.name})

    async def rank(self, request: Request) -> Response:
        body, served = await read_body(request), self._current.served
        asked = parse_body(bodies.RankRequest, body)
        context, candidates = asked.context, asked.candidates
        size = checked_size("candidates", candidates, context, len(body), served.model.dataset)
        slate = await self._run(size, served.ranker.rank, context, candidates, asked.top)
        self._metrics.count_missing_keys(served.model)
        pairs = zip(slate.indices, slate.p_click, strict=True)
        items = [{"index": index, "p_click": p} for index, p in pairs]
        version = served.version.name
        return _json({"request_id": slate.request_id, "version": version, "items": items})

    async def click(self, request: Request) -> Response:
        click = parse_body(bodies.ClickRequest, await read_body(request))
        outcome = self._current.served.ranker.click(click.request_id, click.index, click.time)
        self._metrics.clicks.labels(outcome).inc()
        return _json({"outcome": outcome})

    async def ready(self, _: Request) -> Response:
        """A worker accepts no connection until it has warmed up, so any answer is a yes."""
        return _json({"version": self._current.served.version.name})

    async def metrics(self, _: Request) -> Response:
        return Response(self._metrics.text(), media_type=CONTENT_TYPE_LATEST)

    async def _run(self, size: Size, work: Callable[..., Result], *arguments: Any) -> Result:
        """Handing a small request to a thread would cost about as much as scoring it. A large one
        is handed over, so that it holds up neither the small ones nor /ready."""
        if size.is_small:
            return work(*arguments)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._large_requests, work, *arguments)


def make_app(current: Current, metrics: Metrics, token: bytes, lifespan: Lifespan) -> Starlette:
    app = Starlette(
        middleware=[Middleware(Measured, metrics)],
        exception_handlers={HTTPException: _refusal, InputError: _refusal},
        lifespan=lifespan,
    )
    handlers = Handlers(current, metrics)
    for route in routes.ROUTES:
        handler = getattr(handlers, route.path.removeprefix("/"))
        guarded = handler if route.is_public else _guarded(handler, token)
        app.add_route(route.path, guarded, [route.method])
    api = openapi.document(has_token=bool(token))
    app.add_route("/openapi.json", _constant(_json(api)))
    app.add_route("/docs", _constant(HTMLResponse(openapi.page(api))))
    app.add_route("/", _constant(RedirectResponse("docs")))
    return app


def _guarded(handler: Handler, token: bytes) -> Handler:
    async def guarded(request: Request) -> Response:
        check_access(request.headers, token)
        return await handler(request)

    return guarded


def _constant(response: Response) -> Handler:
    async def handler(_: Request) -> Response:
        return response

    return handler


async def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code, error.headers)
    return _json({"error": str(error).replace("The frame", "The request")}, 400)


def _json(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(to_json(value), status, headers, "application/json")
