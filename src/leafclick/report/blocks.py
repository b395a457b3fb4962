"""The parts that a report is made of, and their rendering as one page and as Markdown."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from leafclick.report.wording import IN_CODE, words


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: Literal["plain", "decision", "heading", "answer", "aside", "warning"] = "plain"
    link: str | None = None  # the id of the study with the evidence


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Command:
    text: str


@dataclass(frozen=True)
class Table:
    """On a narrow screen each row becomes a card, headed by its first cell."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Figure:
    name: str
    alt: str
    svg: str
    wide: bool = False  # whether it takes the page's whole width


@dataclass(frozen=True)
class Verdict:
    word: str
    claim: str
    detail: str
    link: str | None = None  # the id of the section with its figure
    label: str = ""  # in place of `word`, where that alone would mislead


@dataclass(frozen=True)
class Definitions:
    terms: Sequence[tuple[str, str]]  # each one's name and meaning


@dataclass(frozen=True)
class Details:
    """Closed until the reader opens it."""

    summary: str
    blocks: Sequence["Block"]
    file: str | None = None  # holds the same; the Markdown report links to it instead


Block = Paragraph | Bullets | Command | Table | Figure | Verdict | Definitions | Details


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    blocks: Sequence[Block]
    figures: Sequence[Figure] = ()  # beside the blocks, where there is room
    more: Sequence[Details] = ()
    is_study: bool = False  # the page then shows its answer, and the rest on request
    in_contents: bool = True  # a section that the text links to may stay out of the list at the top

    @property
    def answer_length(self) -> int:
        """A study's answer is its first block, with the definitions that follow it."""
        return 2 if self.blocks[1:] and isinstance(self.blocks[1], Definitions) else 1


def figures_in(parts: Sequence[Block | Section]) -> Iterator[Figure]:
    for part in parts:
        if isinstance(part, Figure):
            yield part
        elif isinstance(part, Details):
            yield from figures_in(part.blocks)
        elif isinstance(part, Section):
            yield from figures_in([*part.blocks, *part.figures, *part.more])


def documents(title: str, opening: Sequence[Block], sections: Sequence[Section]) -> dict[str, str]:
    """The page and the Markdown report, by file name."""
    templates = {
        "index.html": _templates(autoescape=True, finalize=_html),
        "README.md": _templates(finalize=_markdown),
    }
    context = {"title": title, "opening": opening, "sections": sections}
    return {name: t.get_template(f"{name}.j2").render(context) for name, t in templates.items()}


def _templates(**escaping: Any) -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **escaping,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    templates.filters["words"] = words
    return templates


def _html(value: object) -> Markup:
    return Markup(IN_CODE.sub(r"<code>\1</code>", str(escape(value))))


def _markdown(value: object) -> str:
    r"""Keep text from being read as markup.

    >>> print(_markdown("<b>|a_b _c_ \x02d_\x03 \x02<i>\x03"))
    &lt;b>\|a_b \_c\_ `d_` &lt;i>
    """
    if isinstance(value, Markup):
        return str(value)
    parts = IN_CODE.split(re.sub(r"\s", " ", str(value)))
    return "".join(
        f"`{part}`" if k % 2 and not re.search("[`|<]", part) else _literal(part)
        for k, part in enumerate(parts)
    )


def _literal(text: str) -> str:
    text = re.sub(r"&(?=[\w#]+;)", "&amp;", text).replace("<", "&lt;")
    return re.sub(r"[\\`*|\[\]~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
