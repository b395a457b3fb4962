"""Whether a column holds free text or vectors."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.logs.inference.column import Column
from leafclick.logs.io import lists, vectors
from leafclick.logs.io.values import BadValue

_TEXT = (
    r"titles?|headlines?|heading|subject|quer(y|ies)|q|search_?(terms?|phrase|text)|keywords?|"
    r"description|desc|text|copy|caption|teaser|summary|abstract|snippet|body|message"
)
_VECTOR = r"emb|embed|embeddings?|vec|vectors?|latent|factors"
_WORD = r"\pL[\pL\pM]*"
_SEVERAL_WORDS = rf"{_WORD}\PL* \PL*{_WORD}"
_SENTENCE = rf"((^| )\PL?{_WORD}([^ \pN]\S*)?( \S+)*?){{4}}( |$)"  # four words, which are not ids
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_USER_AGENT = r"\w/\d.*\(.*\)"
_FEWEST_TEXTS = 20  # fewer do as well as categories
_FEWEST_UNNAMED_DIMENSIONS = 8
_LOOKED_AT = 1000  # distinct values


def is_text(column: Column) -> bool:
    """A name such as `title` needs only phrases. Any other needs sentences, since a city or a
    phone's model also has several words."""
    if len(column.stated) < _FEWEST_TEXTS:
        return False
    some = Column(column.name, column.stated[:_LOOKED_AT])
    if some.share(_USER_AGENT) > 0.5:
        return False
    if column.mentions(_TEXT) and not column.is_named(r".*_(id|key|hash|type|code)"):
        return some.share(f"{_SEVERAL_WORDS}|{_UNSPACED}{{2}}") > 0.2
    return some.share(rf"{_SENTENCE}|({_UNSPACED}\PL?){{10}}") > 0.5


def vector_length(column: Column) -> int | None:
    """The usual length, if the column holds vectors. Under a name such as `embedding`, any lists of
    numbers do; otherwise they must be long, of one length, and of fractions."""
    some = Column(column.name, column.stated[:_LOOKED_AT])
    if some.share(r"^[\[{(]?\s*\"?[-+]?[\d.]+([eE][-+]?\d+)?\"?[\s,;|]+\"?[-+\d.]") < 0.5:
        return None
    try:
        cells = vectors.split(some.texts)
    except BadValue:
        return None
    sizes = lists.lengths(cells)
    usual = int(np.bincount(sizes[sizes > 0]).argmax())
    items = cells.flatten()
    if _share(items, r"^[-+]?[\d.]+([eE][-+]?\d+)?$") < 0.9:
        return None
    if column.mentions(_VECTOR) and (usual > 2 or some.share(lists.BRACKETED) > 0.5):
        return usual
    is_regular = usual >= _FEWEST_UNNAMED_DIMENSIONS and (sizes[sizes > 0] == usual).mean() > 0.9
    return usual if is_regular and _share(items, r"\.\d*[1-9]") > 0.3 else None


def _share(texts: pa.Array, pattern: str) -> float:
    found = pc.match_substring_regex(texts.drop_null(), pattern)
    return found.true_count / max(len(found), 1)
