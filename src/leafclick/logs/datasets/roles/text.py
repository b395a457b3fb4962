"""A column of free text, such as titles, queries or ad copy."""

import unicodedata
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.datasets.roles.scored import ScoredRole
from leafclick.logs.io import values
from leafclick.logs.io.batch import Batch
from leafclick.logs.io.cells import Unusual
from leafclick.schema import Array, Role

MAX_CHARACTERS = 10_000
ENCODING = "utf-32-le"  # in which a kernel finds each character at a fixed place
_PLAIN_QUOTES = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}


class FreeText(ScoredRole):
    """A score for its words. As the item, or in an entity, the whole text is a category too."""

    @cached_property
    def is_category(self) -> bool:
        return self.name in (self.dataset.item, *chain.from_iterable(self.dataset.entities))

    def features(self) -> dict[str, Role]:
        category: dict[str, Role] = {self.name: "categorical"} if self.is_category else {}
        return category | super().features()

    def read(self, batch: Batch) -> pa.Array:
        texts = values.without(batch.read(self.name, values.text), ("", *self.missing))
        fault = f"is over {MAX_CHARACTERS:,} characters long, the limit for text. Keep its start"
        batch.refuse(self.name, pc.greater(pc.utf8_length(texts), MAX_CHARACTERS), fault)
        return texts

    def as_bytes(self, column: pa.Array) -> tuple[list[bytes], Array]:
        distinct = column.dictionary_encode()
        texts = [spaced(text).encode(ENCODING) for text in distinct.dictionary.to_pylist()]
        has_words = np.array([*map(bool, texts), False])
        places = np.where(has_words, np.cumsum(has_words) - 1, -1)
        return list(filter(None, texts)), places[distinct.indices.fill_null(-1).to_numpy()]

    def to_features(self, column: pa.Array) -> list[pa.Array]:
        scores = super().to_features(column)
        if not self.is_category:
            return scores
        distinct = column.dictionary_encode()
        texts = [spaced(text) or None for text in distinct.dictionary.to_pylist()]
        return [pa.array(texts, pa.string()).take(distinct.indices), *scores]

    def read_cell(self, cell: Any) -> list[str | float | None]:
        if cell is None or cell != cell or cell in self.missing:  # NaN is pandas' missing text
            cell = ""
        if type(cell) is not str or len(cell) > MAX_CHARACTERS:
            raise Unusual
        if cell.strip() in self.missing and cell:
            raise Unusual
        text = spaced(cell)
        score = self.score_one(text.encode(ENCODING))
        return [text or None, score] if self.is_category else [score]


def spaced(text: str) -> str:
    """The text in one spelling and one case, with a single space between its words.

    A punctuation mark or a symbol is a word. So is each character of Chinese, Japanese or Korean,
    whose pairs of words are then the usual character bigrams. A saved model depends on these rules.

    >>> spaced("  It\u2019s \uff21 STRAßE?!"), spaced("東京の天気")
    ("it ' s a strasse ? !", '東 京 の 天 気')
    """
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(folded.translate(_SPACING).split())


class _Spacing(dict[int, str]):
    """A table for `str.translate`, which is filled as characters are met."""

    def __missing__(self, code: int) -> str:
        character = _PLAIN_QUOTES.get(chr(code), chr(code))
        category = unicodedata.category(character)
        if category == "Cf":  # invisible, like a soft hyphen
            character = ""
        elif category == "Cc":
            character = " "
        elif category[0] in "PS" or unicodedata.east_asian_width(character) == "W":
            character = f" {character} "
        self[code] = character
        return character


_SPACING = _Spacing()
