"""Show how a log is read."""

import json
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from leafclick.commands.terminal import printable


def show(found: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(found, indent=1))
        return
    console = Console(markup=False, emoji=False, highlight=False)
    for heading, fact in _facts(found).items():
        console.print(Text.assemble((f"{heading:<9}", "bold"), printable(fact)), soft_wrap=True)
    console.print(_columns(found["columns"]))
    for warning in found["warnings"]:
        console.print(Text.assemble(("warning: ", "yellow"), printable(warning)), soft_wrap=True)


def _facts(found: dict[str, Any]) -> dict[str, str]:
    files = f" in {found['files']} files" if found["files"] > 1 else ""
    empty = f" (and {found['empty_rows']:,} empty ones, left out)" if found["empty_rows"] else ""
    weighted = found["impressions"] != found["rows"]
    impressions = f", for {found['impressions']:,.0f} impressions" if weighted else ""
    slates = {"Slates": f"{found['slates']:,}, by {found['slate']}"} if found["slate"] else {}
    matches = ", ".join(f"{match[0]} in {match[1]}" for match in found["matches"])
    return {
        "Rows": f"{found['rows']:,}{files}{empty}{impressions}",
        **slates,
        "Clicks": f"{found['clicks']:,.0f} ({found['click_rate']:.2%}), from {found['label']}",
        "Time": _span(found),
        "User": found["user"] or "none",
        "Item": found["item"] or "none",
        "History": ", ".join(" x ".join(entity) for entity in found["entities"]) or "none",
        **({"Matches": matches} if matches else {}),
        "Lag": found["lag"],
    }


def _span(found: dict[str, Any]) -> str:
    if (time := found["time"]) is None:
        return "none: row order"
    first, last = found["by_day"][0]["day"], found["by_day"][-1]["day"]
    span = f"{first} to {last}, {found['days']} days" if first != last else first
    return f"{span} ({time['zone']}), from {time['column']} as {time['format']}"


def _columns(columns: dict[str, dict[str, Any]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Column", overflow="fold")
    table.add_column("Role", no_wrap=True)
    table.add_column("Distinct", justify="right", no_wrap=True)
    table.add_column("Missing", justify="right", no_wrap=True)
    table.add_column("Why" if any(column["reason"] for column in columns.values()) else "")
    for name, column in columns.items():
        cells = [name, column["role"], f"{column['distinct']:,}", f"{column['missing']:,}"]
        reason = (column["reason"] or "").split(", so ")[0]
        style = "dim" if column["role"] == "ignore" else None
        table.add_row(*(Text(printable(cell)) for cell in [*cells, reason]), style=style)
    return table
