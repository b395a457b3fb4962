"""What the routes take and return, and how a body is read."""

import re
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field, InstanceOf, ValidationError, WithJsonSchema
from pydantic_core import ErrorDetails, from_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from leafclick.serving.limits import MAX_BYTES, MAX_ROWS

# The model checks the values of a row. Pydantic would only copy them.
Row = Annotated[InstanceOf[dict], WithJsonSchema({"type": "object"})]
Rows = Annotated[list[Row], Field(min_length=1, max_length=MAX_ROWS, fail_fast=True)]
Version = Annotated[str, Field(description="The version of the model that answered.")]


class Body(BaseModel, strict=True, extra="forbid"):
    """A misspelt field is refused, since it would otherwise be taken for an absent one."""


class ScoreRequest(Body):
    rows: Rows = Field(description="Raw rows, as in the log, with all the rows of each slate.")


class Scores(Body):
    p_click: list[float] = Field(description="One for each row, or for each item that it lists.")
    version: Version


class RankRequest(Body):
    context: Row = Field({}, description="What the candidates share. The time defaults to now.")
    candidates: Rows = Field(description="The columns of each item that could be shown.")
    top: int | None = Field(None, ge=1, description="How many will be shown. By default, all.")


class RankedItem(Body):
    index: int = Field(description="Which candidate this is, counted from 0.")
    p_click: float = Field(description="Its probability in this slate, at this position.")


class Ranking(Body):
    request_id: str = Field(description="What to send to /click.")
    version: Version
    items: list[RankedItem] = Field(description="The slate to show, best first.")


class ClickRequest(Body):
    request_id: str = Field(description="As /rank returned it.")
    index: int = Field(ge=0, description="The `index` of the item, as /rank returned it.")
    time: str | float | None = Field(None, description="When it was clicked. By default, now.")


class ClickReceipt(Body):
    outcome: Literal["accepted", "unknown_request", "not_shown"] = Field(
        description="Only an accepted click is learnt."
    )


class Readiness(Body):
    version: Version


class Error(Body):
    error: str = Field(description="What is wrong, and in which field.")


Parsed = TypeVar("Parsed", bound=Body)


async def read_body(request: Request) -> bytes:
    """A body that is too long is refused by its stated length, or as soon as it proves to be."""
    _limit_bytes(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            _limit_bytes(len(body))
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return bytes(body)


def _limit_bytes(length: int) -> None:
    if length > MAX_BYTES:
        raise HTTPException(413, f"The body is over {MAX_BYTES:,} bytes. Send fewer rows at once.")


def parse_body(kind: type[Parsed], body: bytes) -> Parsed:
    """Whatever its content type, a body is JSON. This parser keeps every digit of a long id."""
    body = body.removeprefix(b"\xef\xbb\xbf")  # the byte order mark that Windows tools write
    try:
        values = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(400, _not_json(body, str(error))) from None
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        fault = error.errors(include_url=False, include_input=False)[0]
        raise HTTPException(413 if fault["type"] == "too_long" else 400, _describe(fault)) from None


def _not_json(body: bytes, fault: str) -> str:
    """The parser gives a line and a column, from which we find the field.

    >>> _not_json(b'{"rows": [{"bid": NaN}]}', "expected value at line 1 column 19")
    "The body is not JSON: expected value at line 1 column 19, in or after 'bid'. Write null for a \
missing value."
    """
    message = f"The body is not JSON: {fault}"
    if place := re.search(r"line (\d+) column (\d+)", fault):
        rest = body.split(b"\n", int(place[1]) - 1)[-1]
        offset = len(body) - len(rest) + int(place[2]) - 1
        if (key_end := body.rfind(b'":', 0, offset)) > 0:
            key = body[:key_end].rpartition(b'"')[2]
            message += f", in or after {_quoted(key.decode(errors='replace'))}"
        if body.startswith(b"NaN", offset):
            message += ". Write null for a missing value"
    return f"{message}."


def _describe(fault: ErrorDetails) -> str:
    name, *inside = fault["loc"] or ["The body"]
    field = f"{name}[{inside[0]}]" if inside and isinstance(inside[0], int) else str(name)
    match fault["type"]:
        case "extra_forbidden":
            return f"{_quoted(field)} is not a field of this route. /docs lists them."
        case "too_long":
            return f"{field}: there are over {MAX_ROWS:,}, the limit. Send fewer at once."
        case "too_short":
            return f"{field}: the list is empty. Send at least one."
        case "is_instance_of" | "model_type":
            return f"{field}: should be a JSON object."
        case _:
            return f"{field}: {fault['msg'].removeprefix('Input ').lower()}."


def _quoted(key: str) -> str:
    return repr(key[:60])
