"""Which column marks the rows that were shown together, and which holds their positions."""

import numpy as np

from leafclick.logs.datasets.slates import MAX_SLATE
from leafclick.logs.inference.column import Column
from leafclick.schema import SECOND, Array

_SLATE = (
    r"((ad|bid|rec|feed)_?)?(request|req|impression|imp|page_?view|pv|view|slate|search|srch|query|"
    r"auction|list|display)(_?(id|key|uuid))?|qid"
)
_TEST = r"((ab|split|clickability)_?)?(test|experiment|exp)_(id|key)"
_PERSON = r"user|uid|visitor|cookie|member|customer|device|client|session"
_POSITION = r"((ad|item|slot|display|list|slate)_)?(position|pos)"
_POSITION_IN_SLATE = r"((item|result|display)_)?(rank|slot)(_(index|idx))?"
_FEWEST_SLATES = 10
_NEARLY_ALL = 0.95


def guess_slate(head: list[Column], times: Array | None) -> str | None:
    """The id that a few rows share and that never comes back. `head` holds consecutive rows."""
    found = [column for column in head if _is_slate(column, times)]
    best = max(found, key=lambda c: (c.is_named(_SLATE), len(c.distinct)), default=None)
    return best.name if best else None


def guess_test(head: list[Column], times: Array | None) -> str | None:
    """In a log of counts, the id of A/B tests. The arms of one compete as a slate's rows do."""
    for column in head if times is not None else ():
        if column.is_named(_TEST) and _is_slate(column, times, is_test=True):
            return column.name
    return None


def guess_page_view_id(columns: list[Column]) -> str | None:
    """The id of the rows of a log that has one row for each slate."""
    return next(
        (c.name for c in columns if c.is_named(_SLATE) and len(c.distinct) == len(c.texts)), None
    )


def _is_slate(column: Column, times: Array | None, is_test: bool = False) -> bool:
    named = column.is_named(_SLATE)
    if not (named or (column.mentions("id|key|uuid") and not column.mentions(_PERSON))):
        return False
    slates, sizes = len(column.distinct), column.counts
    if slates < _FEWEST_SLATES or sizes.mean() < 1.5 or sizes.max() > MAX_SLATE:
        return False
    known = column.texts.is_valid().to_numpy(zero_copy_only=False)
    codes = column.texts.drop_null().dictionary_encode().indices.to_numpy()
    adjacent = slates >= _NEARLY_ALL * (np.count_nonzero(np.diff(codes)) + 1)
    is_coarse = times is None or len(np.unique(times)) < slates / 4  # to tell slates apart
    if times is None or (is_coarse and not is_test):
        return bool(named and adjacent)
    first = times[known][np.unique(codes, return_index=True)[1]]
    near = np.abs(times[known] - first[codes]) <= (60 * SECOND if named else 0)
    return bool(near.mean() >= _NEARLY_ALL and (named or is_test or adjacent))


def guess_position(columns: list[Column], has_slates: bool) -> str | None:
    for pattern in (_POSITION, _POSITION_IN_SLATE) if has_slates else (_POSITION,):
        for column in columns:
            small = column.share(r"^\d{1,4}(\.0+)?$") == 1 and len(column.stated) > 1
            if column.is_named(pattern) and small:
                return column.name
    return None
