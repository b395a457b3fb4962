"""Which marks a text file writes numbers with."""

import pyarrow.compute as pc

from leafclick.logs.inference.column import Column
from leafclick.logs.io.values import grouped
from leafclick.schema import InputError

_GROUPINGS = {".": ",' ", ",": ".' "}  # for each decimal mark, the marks of thousands


def guess_decimal(columns: list[Column], delimiter: str, source: str) -> str:
    """The decimal mark that the numbers show. 1,234 alone could be either, and is refused."""
    votes, unsure = {".": 0, ",": 0}, []
    for column in columns:
        fits = [mark for mark in votes if column.share(_number(mark)) == 1]
        if len(fits) == 1 and not (fits == [","] and _is_list(column, delimiter)):
            votes[fits[0]] += 1
        elif len(fits) == 2 and column.share("[.,]" if delimiter == ";" else ","):
            unsure.append(column)
    if unsure and not any(votes.values()):
        marked = pc.match_substring_regex(unsure[0].stated, "[.,]")
        raise InputError(
            f"{source}, column {unsure[0].name!r}: in {unsure[0].stated.filter(marked)[0]} the "
            "mark may stand for decimals or for thousands. Name the decimal mark with "
            "--decimal . or --decimal ,"
        )
    return max(votes, key=lambda mark: votes[mark])


def _number(decimal: str) -> str:
    plain = rf"^[-+]?\d*[{decimal}]?\d+([eE][-+]?\d+)?$"
    return "|".join([plain, *(grouped(decimal, mark) for mark in _GROUPINGS[decimal])])


def _is_list(column: Column, delimiter: str) -> bool:
    """Between commas, an occasional "39,68" is two tags more often than it is a number."""
    with_comma = pc.match_substring(column.texts, ",")
    return delimiter == "," and with_comma.true_count < with_comma.false_count


def guess_thousands(columns: list[Column], decimal: str) -> str | None:
    numeric = [column for column in columns if column.share(_number(decimal)) == 1]
    for mark in _GROUPINGS[decimal]:
        if any(column.share(grouped(decimal, mark)) for column in numeric):
            return mark
    return None
