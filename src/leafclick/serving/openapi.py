"""The OpenAPI document, and a page that shows it with no script and no network."""

from collections.abc import Iterable, Iterator
from html import escape
from importlib.metadata import version
from typing import Any

from pydantic.json_schema import models_json_schema

from leafclick.serving import bodies
from leafclick.serving.limits import MAX_BYTES, MAX_ROWS
from leafclick.serving.routes import ROUTES, Route
from leafclick.serving.settings import TOKEN_VARIABLE

Json = dict[str, Any]
_SCHEMAS = "#/components/schemas/"
_STYLE = """body { font: 16px/1.5 system-ui; max-width: 56em; margin: 2em auto; padding: 0 1em }
:root { color-scheme: light dark } h2 { margin-top: 2em } table { border-collapse: collapse }
td { padding: .2em 1em .2em 0; border-top: 1px solid #8884; vertical-align: top }"""


def document(has_token: bool) -> Json:
    kinds: list[type[bodies.Body]] = [bodies.Error]
    kinds += [kind for route in ROUTES for kind in (route.takes, route.returns) if kind]
    _, schemas = models_json_schema(
        [(kind, "validation") for kind in kinds], ref_template=_SCHEMAS + "{model}"
    )
    token = {"type": "http", "scheme": "bearer", "description": f"The server's {TOKEN_VARIABLE}."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "leafclick serve", "version": version("leafclick")},
        "paths": {r.path: {r.method.lower(): _operation(r, has_token)} for r in ROUTES},
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"token": token}},
    }


def _operation(route: Route, has_token: bool) -> Json:
    operation: Json = {"operationId": route.path[1:], "summary": route.summary}
    errors = {}
    if route.takes:
        operation["requestBody"] = {"required": True, "content": _content(route.takes)}
        errors["400"] = "A field is wrong, or the model cannot read a value."
        errors["413"] = f"Over {MAX_BYTES:,} bytes, or {MAX_ROWS:,} rows or candidates."
    if has_token and not route.is_public:
        operation["security"] = [{"token": []}]
        errors["401"] = "The header `Authorization: Bearer TOKEN` is absent or wrong."
    elif not route.is_public:
        errors["403"] = "The request came from a web page, or its Host is not loopback."
    responses = {"200": {"description": "The answer.", "content": _content(route.returns)}}
    for status, description in sorted(errors.items()):
        responses[status] = {"description": description, "content": _content(bodies.Error)}
    return operation | {"responses": responses}


def _content(kind: type[bodies.Body] | None) -> Json:
    if kind is None:
        return {"text/plain": {"schema": {"type": "string"}}}
    return {"application/json": {"schema": {"$ref": _SCHEMAS + kind.__name__}}}


def page(api: Json) -> str:
    schemas, title = api["components"]["schemas"], api["info"]["title"]
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
        f'<h1>{title}</h1><p>Generate a client from <a href="openapi.json">openapi.json</a>.',
    ]
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            parts.append(f"<h2>{method.upper()} {path}</h2><p>{escape(operation['summary'])}")
            responses = operation["responses"]
            messages = {"Takes": operation.get("requestBody"), "Returns": responses["200"]}
            for heading, message in messages.items():
                if message and (content := message["content"].get("application/json")):
                    parts.append(_table(heading, _fields(content["schema"], schemas)))
            if errors := [(s, r["description"]) for s, r in responses.items() if s != "200"]:
                parts.append(_table("Refuses, with a message in <code>error</code>", errors))
    return "\n".join(parts)


def _fields(reference: Json, schemas: Json, prefix: str = "") -> Iterator[tuple[str, ...]]:
    """The name, type and description of each field, and of those inside it."""
    schema = schemas[reference["$ref"].removeprefix(_SCHEMAS)]
    for name, field in schema["properties"].items():
        optional = "" if name in schema["required"] else ", optional"
        yield prefix + name, _type_name(field) + optional, field["description"]
        if "$ref" in field.get("items", {}):
            yield from _fields(field["items"], schemas, f"{name}[].")


def _type_name(field: Json) -> str:
    if "enum" in field:
        return " or ".join(f'"{value}"' for value in field["enum"])
    if "anyOf" in field:
        return " or ".join(_type_name(one) for one in field["anyOf"] if one["type"] != "null")
    if "items" in field:
        return f"list of {_type_name(field['items'])}s"
    return field.get("type", "object")


def _table(heading: str, rows: Iterable[tuple[str, ...]]) -> str:
    lines = [f"<h3>{heading}</h3><table>"]
    for name, *others in rows:
        cells = "".join(f"<td>{escape(cell)}" for cell in others)
        lines.append(f"<tr><td><code>{name}</code>{cells}")
    return "\n".join([*lines, "</table>"])
