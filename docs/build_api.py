"""Writes api.md from the numpydoc docstrings of the public names: `python docs/build_api.py`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import leafclick

PAGE = Path(__file__).with_name("api.md")
HEAD = """# Python API

Every name here is imported from `leafclick`, except `Model`, which `load_model` returns. Nothing
else is public. `python docs/build_api.py` builds this page from the docstrings, whose examples the
tests run. In `Model`'s examples, `rows` are a day of labelled rows that follow `model`.
"""
MODEL_MEMBERS = [
    "predict_proba",
    "explain",
    "update",
    "update_side_table",
    "save",
    "features",
    "as_of",
]
SECTION = re.compile(r"^(\w[\w ]+)\n-{3,}\n", re.MULTILINE)


def page() -> str:
    names = {name: getattr(leafclick, name) for name in leafclick.__all__}
    names = {
        "load_model": leafclick.load_model,
        "Model": inspect.getmodule(leafclick.load_model).Model,
    } | names
    contents = ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
    blocks = (block for name, thing in names.items() for block in _entry(name, thing))
    return "\n\n".join([HEAD.strip(), contents, *blocks]) + "\n"


def _entry(name: str, thing: object) -> Iterator[str]:
    yield f"## {name}"
    if name != "Model":
        yield f"`{name}{_signature(thing)}`"
    yield from _docstring(thing)
    if inspect.isclass(thing):
        for member in MODEL_MEMBERS if name == "Model" else _members(thing):
            value = getattr(thing, member)
            yield f"### `{name}.{member}{_signature(value) if callable(value) else ''}`"
            yield from _docstring(value)


def _members(kind: type) -> list[str]:
    """Our own documented members. The rest behave as scikit-learn's do."""
    return [
        name
        for name, value in inspect.getmembers(kind)
        if not name.startswith("_")
        and getattr(getattr(value, "fget", value), "__module__", "").startswith("leafclick")
        and value.__doc__
    ]


def _signature(thing: object) -> str:
    parameters = inspect.signature(thing).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def _docstring(thing: object) -> Iterator[str]:
    summary, *sections = SECTION.split(inspect.cleandoc(thing.__doc__))
    yield from _prose(summary)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title in ("Examples", "Notes", "References"):
            yield from _prose(body)
        else:
            yield f"**{title}**"
            yield "\n".join(map(_item, re.split(r"\n(?=\S)", body.strip())))


def _prose(text: str) -> Iterator[str]:
    for paragraph in filter(None, text.strip().split("\n\n")):
        yield f"```pycon\n{paragraph}\n```" if paragraph.startswith(">>>") else paragraph


def _item(text: str) -> str:
    head, _, description = text.partition("\n")
    name, _, kind = head.partition(" : ")
    label = f"`{name}` ({kind})" if kind else f"*{name}*"
    line = ": ".join(filter(None, [label, " ".join(description.split())]))
    return textwrap.fill(f"- {line}", 105, subsequent_indent="  ", break_on_hyphens=False)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
