"""Making a YAML file hold new values while its layout and comments stay as the user wrote them.

A round trip through a YAML library re-indents the file and attaches comments to the wrong keys.
So each entry is copied as text: from the user's file if it has the right value, else from the
new release's.
"""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

_COMMENT = re.compile(r"(?:^|(?<=\s))#.*")


@dataclass(frozen=True)
class _Entry:
    """One key of a block mapping. Its text has no indentation of its own."""

    value: Any
    above: str  # the comments and blank lines before it
    text: str
    children: Mapping[Any, "_Entry"] = field(default_factory=dict)
    indent: int = 2  # of the children
    head: str = ""  # the text before the children


def rewrite(values: dict, user: str, new: str, base: str) -> str | None:
    """The user's text, changed to hold `values`; None if its layout does not allow that."""
    (mine, tail), (theirs, _) = _parse(user), _parse(new)
    if not mine:
        return None
    text = _render(values, mine, theirs, set(_COMMENT.findall(base + new))) + tail
    try:
        return text if yaml.safe_load(text) == values else None
    except yaml.YAMLError:  # an alias has lost its anchor
        return None


def _parse(text: str) -> tuple[dict[Any, _Entry], str]:
    """The top-level entries, and the comments after the last one."""
    lines = [f"{line}\n" for line in text.splitlines()]
    end = _before_comments(lines, len(lines), 0)
    entries = _entries(lines, yaml.compose(text), yaml.safe_load(text), 0, end)
    return entries, "".join(lines[end:])


def _entries(lines: list[str], node: Any, values: Any, start: int, end: int) -> dict[Any, _Entry]:
    if not isinstance(node, yaml.MappingNode) or node.flow_style or node.start_mark.line < start:
        return {}  # the last case is an alias of an earlier mapping
    if len(node.value) != len(values):  # repeated or merged keys
        return {}
    firsts = [key.start_mark.line for key, _ in node.value]
    stops = [_before_comments(lines, first, start) for first in firsts[1:]] + [end]
    entries = {}
    for (key, child), name, first, stop in zip(node.value, values, firsts, stops, strict=True):
        column = key.start_mark.column
        entries[name] = _Entry(
            values[name],
            above=_dedent(lines[start:first], column),
            text=_dedent(lines[first:stop], column),
            children=_entries(lines, child, values[name], first + 1, stop),
            indent=child.value[0][0].start_mark.column - column if _has_keys(child) else 2,
            head=_dedent([lines[first]], column),
        )
        start = stop
    return entries


def _has_keys(node: yaml.Node) -> bool:
    return isinstance(node, yaml.MappingNode) and bool(node.value)


def _before_comments(lines: list[str], end: int, start: int) -> int:
    while end > start and lines[end - 1].strip()[:1] in ("", "#"):
        end -= 1
    return end


def _dedent(lines: list[str], columns: int) -> str:
    return "".join(re.sub(rf"^ {{0,{columns}}}", "", line) for line in lines)


def _render(
    values: dict, mine: Mapping[Any, _Entry], theirs: Mapping[Any, _Entry], stock: set[str]
) -> str:
    """`stock` are the comments that came with leafclick, and so may go with their entry."""
    removed = (entry for name, entry in mine.items() if name not in values)
    kept = (
        _render_entry(name, value, mine.get(name), theirs.get(name), stock)
        for name, value in values.items()
    )
    orphans = "".join(_own_comments(entry.above + entry.text, stock) for entry in removed)
    return "".join(kept) + orphans


def _render_entry(
    name: Any, value: Any, mine: _Entry | None, theirs: _Entry | None, stock: set[str]
) -> str:
    model = mine or theirs
    if model is None:  # the new file has it within braces, where it has no text of its own
        return yaml.safe_dump({name: value}, sort_keys=False, allow_unicode=True)
    if model.value == value:
        return model.above + model.text
    if model.children and value and isinstance(value, dict):
        body = _render(
            value, mine.children if mine else {}, theirs.children if theirs else {}, stock
        )
        return model.above + model.head + textwrap.indent(body, " " * model.indent)
    above = model.above + _own_comments(model.text, stock)
    if theirs and theirs.value == value:
        return above + theirs.text
    text = yaml.safe_dump({name: value}, sort_keys=False, allow_unicode=True)
    hint = _COMMENT.search((theirs or model).head)
    return above + (text.replace("\n", f"  {hint[0]}\n", 1) if hint and hint[0] in stock else text)


def _own_comments(text: str, stock: set[str]) -> str:
    return "".join(f"{comment}\n" for comment in _COMMENT.findall(text) if comment not in stock)
