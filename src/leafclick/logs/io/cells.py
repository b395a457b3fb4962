"""Single Python values as categories and numbers, for the fast path.

These read only values whose meaning is plain, and then exactly as `values.py` reads a column. They
raise `Unusual` for any other value, a wrong one included, and leave it to that general path.
"""

import math
import re
from collections.abc import Sequence
from typing import Any
from unicodedata import is_normalized

from leafclick.logs.io import lists
from leafclick.logs.io.frames import EXACT, plain_value
from leafclick.logs.io.values import BOOLEANS, NOT_A_NUMBER, numbers_among

MOST_ITEMS = 1000  # in a list. The general path is quicker with more.
# Text to change, refuse or warn of: 0E-9, a list, a record, 7.0, a rounded id, a space at an end.
_ODD_TEXT = re.compile(r"^(0E-|[ \[{])|^-?\d+[.,]0+$|E\+\d\d$| $")
_PLAIN_NUMBER = re.compile(r"-?\d{1,18}(\.\d+)?([eE][-+]?\d\d?)?", re.ASCII)


class Unusual(Exception):
    """This value needs the general path."""


def category(cell: Any, missing: Sequence[str] = ()) -> str | None:
    if type(cell) is int and abs(cell) <= EXACT:
        cell = str(cell)
    elif type(cell) is not str:
        cell = plain_value(cell)
        if cell is None:
            return None
        if isinstance(cell, float) and cell.is_integer() and abs(cell) <= EXACT:
            cell = int(cell)
        if not isinstance(cell, str | int):
            raise Unusual
        cell = str(cell)
    if cell in BOOLEANS:
        if any(word in BOOLEANS or word in ("0", "1") for word in missing):
            raise Unusual
        return BOOLEANS[cell]
    if not cell or cell in missing:
        return None
    if cell.isascii() and cell.isalnum():
        return cell
    if cell.isprintable() and is_normalized("NFC", cell) and not _ODD_TEXT.search(cell):
        return cell
    raise Unusual


def number(cell: Any, missing: tuple[str, ...], decimal: str) -> float:
    """NaN if it is missing."""
    if type(cell) is float and not missing and abs(cell) <= EXACT:
        return cell
    cell = plain_value(cell)
    if isinstance(cell, bool | str) and str(cell) in BOOLEANS:
        cell = category(cell, missing)
    if cell is None:
        return math.nan
    if isinstance(cell, str):
        if decimal != ".":  # text among floats would make the general path look for this mark
            raise Unusual
        if cell in NOT_A_NUMBER or cell in missing:
            return math.nan
        if not _PLAIN_NUMBER.fullmatch(cell):
            raise Unusual
    elif not isinstance(cell, int | float) or (decimal != "." and abs(cell) > EXACT):
        raise Unusual
    if math.isinf(found := float(cell)):
        raise Unusual
    return math.nan if missing and found in numbers_among(missing) else found


def items(cell: Any, separators: str, most: int = MOST_ITEMS) -> Sequence[Any]:
    """The items of a list, or of text that is written as one."""
    cell = cell if type(cell) is list else plain_value(cell)
    if cell is None:
        return []
    if isinstance(cell, str) and cell.isprintable():
        cell = lists.split_cell(cell.strip(), separators)
    elif isinstance(cell, int):
        cell = [cell]
    if not isinstance(cell, list) or len(cell) > most:
        raise Unusual
    return cell
