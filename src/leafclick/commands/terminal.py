"""Tables for the terminal, in which users' text stays text."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

log = logging.getLogger(__name__)


@contextmanager
def warnings_logged() -> Iterator[None]:
    """Show each distinct Python warning of the block as one line, without its source."""
    with warnings.catch_warnings(record=True) as warned:
        yield
    for message in dict.fromkeys(str(warning.message) for warning in warned):
        log.warning("warning: %s", message)


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for k, name in enumerate(header):
        table.add_column(Text(name), justify="right" if k else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:  # in a pipe or a log, a row stays on one line
        console.width = 1000
    console.print(table)
