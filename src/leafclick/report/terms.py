"""Defining each term of glossary.yaml right after its first appearance on a page."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import yaml

from leafclick.report.blocks import (
    Block,
    Bullets,
    Definitions,
    Details,
    Figure,
    Paragraph,
    Section,
    Table,
    Verdict,
)
from leafclick.report.wording import IN_CODE


class Term(NamedTuple):
    name: str
    written: str
    means: str

    def search(self, text: str) -> re.Match[str] | None:
        return re.search(rf"(?<!\w)(?:{self.written})(?!\w)", text, re.IGNORECASE)


GLOSSARY = yaml.safe_load(Path(__file__).with_name("glossary.yaml").read_bytes())
TERMS = [Term(name, **entry) for name, entry in GLOSSARY.items()]


def with_definitions(sections: Sequence[Section]) -> list[Section]:
    """The sections, with each term defined where a reader first meets it.

    Part of a page is closed until the reader opens it. A definition in there may go unread, so it
    does not count for the rest of the page.
    """
    known: set[Term] = set()
    defined = []
    for section in sections:
        shown = section.blocks[:1] if section.is_study else section.blocks
        blocks = _define(shown, known, heading=section.title)
        known_if_opened = set(known)
        blocks += _define(section.blocks[len(shown) :], known_if_opened)
        if in_figures := _new_terms(" ".join(f.alt for f in section.figures), known_if_opened):
            blocks.append(Definitions(in_figures))
        more = [_define_inside(details, known_if_opened) for details in section.more]
        defined.append(replace(section, blocks=blocks, more=more))
    return defined


def _define(blocks: Sequence[Block], known: set[Term], heading: str = "") -> list[Block]:
    """A heading's terms wait for the first block, so that the answer stays next to the question."""
    defined: list[Block] = []
    for block in blocks:
        defined.append(_define_inside(block, known) if isinstance(block, Details) else block)
        if terms := _new_terms(" ".join([heading, *_texts(block)]), known):
            defined.append(Definitions(terms))
    return defined


def _define_inside(details: Details, known: set[Term]) -> Details:
    return replace(details, blocks=_define(details.blocks, set(known)))


def _new_terms(text: str, known: set[Term]) -> list[tuple[str, str]]:
    """In the order of the text, then those that their definitions use. They join `known`."""
    prose = IN_CODE.sub("", text)
    places = {term: match.start() for term in TERMS if (match := term.search(prose))}
    new = sorted((term for term in places if term not in known), key=places.__getitem__)
    if not new:
        return []
    known.update(new)
    definitions = [(term.name, term.means) for term in new]
    return definitions + _new_terms(" ".join(term.means for term in new), known)


def _texts(block: Block) -> Iterator[str]:
    match block:
        case Paragraph():
            yield block.text
        case Bullets():
            yield from block.items
        case Table():
            yield from block.header
            yield from (cell for row in block.rows for cell in row)
        case Figure():
            yield block.alt
        case Verdict():
            yield from (block.claim, block.detail)
        case Details():
            yield block.summary
