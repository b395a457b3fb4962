"""Columns of raw values as categories, numbers and labels.

This defines what a value means. `cells.py` reads the plainest values again, for the fast path.
"""

import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

NO_TEXT = pa.nulls(1, pa.string())[0]  # pa.scalar would import pandas
NOT_A_NUMBER = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "<NA>", "\\N")
FLAG_SPELLINGS = (("0", "1"), ("f", "t"), ("false", "true"), ("n", "y"), ("no", "yes"))
FLAGS = {word: str(meaning) for pair in FLAG_SPELLINGS for meaning, word in enumerate(pair)}
ROUNDED_ID = r"^\d([.,]\d{1,5})?E\+(1[1-9]|[23]\d)$"  # as a spreadsheet writes a long number
NOT_PLAIN = "is a list or a record. Give a list the role multi, and name a field like device.os"
TIME_AS_NUMBER = (
    "is a time, not a number. Give the column the role timestamp, to use its age at the impression"
)
_DATE = r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/]\d\d?[-/]\d{2,4})"
_NO_NUMBER = pa.nulls(1, pa.float64())[0]
BOOLEANS = {"true": "1", "True": "1", "TRUE": "1", "false": "0", "False": "0", "FALSE": "0"}
_LABELS = {"1": 1, "0": 0, "-1": -1, "+1": 1, "yes": 1, "no": 0, "t": 1, "f": 0, "y": 1, "n": 0}


class BadValue(Exception):
    """The value at `index` cannot be read. The caller knows the file and the column."""

    def __init__(self, index: int, fault: str, unlike: int | None = None) -> None:
        self.index, self.fault = index, fault
        self.unlike = unlike  # a good value to show beside it


def refuse(wrong: pa.Array, fault: str) -> None:
    if wrong.true_count:
        raise BadValue(pc.index(wrong, True).as_py(), fault)


def convert(values: pa.Array, how: Callable[[pa.Array], pa.Array], fault: str) -> pa.Array:
    """Apply a conversion. Arrow does not say where one fails, so find that by halving."""
    with suppress(pa.ArrowInvalid):
        return how(values)
    low, high = 0, len(values)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            how(values[low:middle])
            low = middle
        except pa.ArrowInvalid:
            high = middle
    raise BadValue(low, fault)


def plain(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, without Arrow's special encodings."""
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if isinstance(values.type, pa.JsonType):
        values = values.storage
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def without_views(table: pa.Table) -> pa.Table:
    """Text in Arrow's view layout, which Polars writes and most kernels lack, as plain text."""

    def plain_field(field: pa.Field) -> pa.Field:
        kind = field.type
        if pa.types.is_struct(kind):
            return field.with_type(pa.struct(map(plain_field, kind)))
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            return field.with_type(pa.list_(plain_field(kind.value_field)))
        if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
            return field.with_type(pa.dictionary(kind.index_type, pa.string()))
        return field.with_type(pa.string()) if kind == pa.string_view() else field

    has_views = any("string_view" in str(kind) for kind in table.schema.types)
    return table.cast(pa.schema(map(plain_field, table.schema))) if has_views else table


def is_number(values: pa.Array) -> bool:
    return pa.types.is_integer(values.type) or pa.types.is_floating(values.type)


def text(values: pa.Array) -> pa.Array:
    """Values of any type as text, without surrounding spaces."""
    if pa.types.is_floating(values.type):
        return _float_text(values)
    if isinstance(values.type, pa.UuidType):
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    if pa.types.is_nested(values.type):
        refuse(values.is_valid(), NOT_PLAIN)
        return pa.nulls(len(values), pa.string())
    texts = convert(values, lambda part: part.cast(pa.string()), "is not UTF-8 text. Decode it")
    return pc.utf8_trim_whitespace(texts)


def _float_text(values: pa.Array) -> pa.Array:
    """Whole numbers are written in full, where Arrow would write 1e+10."""
    wide = values.cast(pa.float64())
    whole = pc.and_(pc.equal(wide, pc.floor(wide)), pc.less(pc.abs(wide), pa.scalar(2.0**63)))
    digits = wide.cast(pa.int64(), safe=False).cast(pa.string())
    return pc.if_else(pc.is_nan(wide), NO_TEXT, pc.if_else(whole, digits, values.cast(pa.string())))


@cache
def _array(texts: tuple[str, ...]) -> pa.Array:
    return pa.array(texts, pa.string())


def without(texts: pa.Array, spellings: Sequence[str]) -> pa.Array:
    missing = pc.is_in(texts, _array(tuple(spellings)))
    return pc.if_else(missing, NO_TEXT, texts) if missing.true_count else texts


def respelled(texts: pa.Array) -> pa.Array:
    """One spelling for a DECIMAL zero, printed like 0E-9, and for a space of any width."""
    if pc.starts_with(texts, "0E-").true_count:
        texts = pc.replace_substring_regex(texts, r"^0E-\d+$", "0")
    if pc.string_is_ascii(texts).false_count:
        visible = pc.replace_substring_regex(texts, "[\u200b\u2060\ufeff]", "")
        texts = pc.utf8_trim_whitespace(pc.replace_substring_regex(visible, r"\p{Zs}", " "))
    return texts


def categories(
    values: pa.Array,
    missing: Sequence[str] = (),
    decimal: str = ".",
    respell: Callable[[pa.Array], pa.Array] = respelled,
) -> pa.Array:
    """One text for a value, however it was stored. Ids that look like numbers stay as written.

    >>> categories(pa.array(["1.0", "true", " 1", "007", "1e2", "1.10", ""])).to_pylist()
    ['1', '1', '1', '007', '1e2', '1.10', None]
    """
    if pa.types.is_integer(values.type):
        return without(values.cast(pa.string()), missing)
    if pa.types.is_floating(values.type):
        wide = pc.abs(values.cast(pa.float64()))
        fault = "is a float too large to keep an id's digits. Load the column as text"
        refuse(pc.greater(wide, pa.scalar(2.0**53)), fault)
        return without(text(values), missing)
    texts = written = without(text(values), ("", *missing))
    if any(pc.match_substring(texts, f"{mark}0").true_count for mark in {".", decimal}):
        whole = rf"^(-?(?:0|[1-9][0-9]*))[.{decimal}]0+$"
        texts = pc.replace_substring_regex(texts, whole, r"\1")
    texts = respell(texts)
    if pc.string_is_ascii(texts).false_count:
        texts = _composed(texts)
    if texts is not written:
        texts = without(texts, ("", *missing))
    boolean = pc.index_in(texts, _array(tuple(BOOLEANS)))
    if boolean.null_count < len(boolean):
        texts = pc.coalesce(_array(tuple(BOOLEANS.values())).take(boolean), texts)
    return texts


def flags(categories: pa.Array) -> pa.Array:
    """Categories that mean yes or no as 1 and 0, however they are spelled."""
    known = pc.index_in(pc.utf8_lower(categories), _array(tuple(FLAGS)))
    return pc.coalesce(_array(tuple(FLAGS.values())).take(known), categories)


def _composed(texts: pa.Array) -> pa.Array:
    """An accented letter as one character, however it was typed."""
    distinct = texts.dictionary_encode()
    composed = [unicodedata.normalize("NFC", text) for text in distinct.dictionary.to_pylist()]
    return pa.array(composed, pa.string()).take(distinct.indices)


def numbers(
    values: pa.Array, missing: Sequence[str] = (), decimal: str = ".", thousands: str | None = None
) -> pa.Array:
    """Finite float64 values, with null for a missing one.

    >>> numbers(pa.array(["-1,5", "NA", "-999,0"]), missing=["-999"], decimal=",").to_pylist()
    [-1.5, None, None]
    """
    if pa.types.is_temporal(values.type):
        refuse(values.is_valid(), TIME_AS_NUMBER)
    if is_number(values) or pa.types.is_boolean(values.type):
        found = values.cast(pa.float64(), safe=False)
    else:
        marks = (".", None) if pa.types.is_decimal(values.type) else (decimal, thousands)
        found = _parse_numbers(without(text(values), (*NOT_A_NUMBER, *missing)), *marks)
    if missing:
        placeholders = pa.array(numbers_among(tuple(missing)), pa.float64())
        is_missing = pc.is_in(pc.add(found, 0.0), placeholders)  # the sum makes -0.0 equal 0.0
        found = pc.if_else(is_missing, _NO_NUMBER, found)
    if pc.is_finite(found).false_count:
        refuse(pc.is_inf(found), "is infinite. List it under missing_in to read it as missing")
        found = pc.if_else(pc.is_nan(found), _NO_NUMBER, found)
    return found


def _parse_numbers(texts: pa.Array, decimal: str, thousands: str | None) -> pa.Array:
    fault = (
        f"is not a number with the decimal mark {decimal!r}. In the dataset file, set "
        "read.decimal or read.thousands, list the value under missing_in, or make the column "
        "categorical"
    )
    if thousands:
        digits = pc.replace_substring_regex(texts, _mark(thousands), "")
        texts = pc.if_else(
            pc.match_substring_regex(texts, grouped(decimal, thousands)), digits, texts
        )
    if decimal == ",":
        refuse(pc.match_substring(texts, "."), fault)
        texts = pc.replace_substring(texts, ",", ".")
    with suppress(pa.ArrowInvalid):
        return texts.cast(pa.float64())
    refuse(pc.match_substring_regex(texts, _DATE), TIME_AS_NUMBER)
    return convert(categories(texts), lambda part: part.cast(pa.float64()), fault)


def grouped(decimal: str, thousands: str) -> str:
    """The pattern of a number with its digits in threes, such as 1,234.5."""
    return rf"^[-+]?[1-9]\d?\d?({_mark(thousands)}\d\d\d)+([{decimal}]\d+)?$"


def _mark(thousands: str) -> str:
    return "[ \u00a0\u202f]" if thousands == " " else f"[{thousands}]"


@cache
def numbers_among(spellings: tuple[str, ...]) -> list[float]:
    found = []
    for spelling in spellings:
        with suppress(ValueError):
            found.append(float(spelling))
    return found


def labels(values: pa.Array, decimal: str = ".") -> pa.Array:
    """1 for a click, and 0 or -1 for none, as written: a log must not hold both of those."""
    known = pc.index_in(pc.utf8_lower(categories(values, (), decimal)), _array(tuple(_LABELS)))
    fault = "is not a label. Use 0 and 1, -1 and 1, or false and true, on every row"
    refuse(known.is_null(), fault)
    return pa.array(_LABELS.values(), pa.int8()).take(known)
