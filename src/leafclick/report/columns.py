"""Which of the log's columns move the score most, and in which direction."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from leafclick.features.slates import SIZE
from leafclick.report.blocks import Block, Bullets, Details, Figure, Paragraph, Section, Table
from leafclick.report.calibration import worst_error
from leafclick.report.column_figures import pattern_figure, ranking_figure, shown_groups
from leafclick.report.results import Results
from leafclick.report.wording import clearly_above, code, listed, percent

Column = dict[str, Any]  # an `Influence`, as the package stage wrote it
LEADERS = 3  # columns that get a sentence and a picture; as many again get them on request
NAMED = 3  # categories, at each end
SLIGHT = 0.05  # of the first column's influence; less has no direction worth stating
FEW_ROWS = 300  # with fewer, a pattern may be missed
STEADY = 0.75  # of the whole spread: the least change from the first range to the last, in a trend


def section(results: Results) -> Section:
    title, ranked = "What drives clicks", results.columns["ranked"]
    used = [column for column in ranked if column["share"] > 0]
    if not used:
        return Section("columns", title, [Paragraph("No column moves the score.", "answer")])
    leaders = _leaders(used, results)
    names = listed([f"the pair {_name(c)}" if _is_pair(c, results) else _name(c) for c in leaders])
    answer = f"The columns that matter most are {names}, in that order."
    blocks: list[Block] = [
        Paragraph(answer if leaders[1:] else f"Only {names} moves the score.", "answer"),
        Bullets([f"{_name(c)}: {direction(c, results)}" for c in leaders]),
        Paragraph(
            "These click rates are what the model predicts, with the other columns as they usually "
            f"are; its average prediction is {percent(results.columns['mean_prediction'])}. They "
            "describe the model, not causes: changing a column need not change the clicks."
        ),
    ]
    if not clearly_above(results.gain_over("constant")):
        doubt = "The model is not clearly better than a constant guess, so all this may be noise."
        blocks.append(Paragraph(doubt, "warning"))
    elif (error := worst_error(results)) and error.beyond_chance:
        caution = f"The model {error.in_words}, so go by the directions here and not by the rates."
        blocks.append(Paragraph(caution, "warning"))
    svg = ranking_figure(used, results.source)
    blocks += [
        Paragraph(_method(results), "aside"),
        Figure("columns", f"The log's columns by influence, led by {names}", svg),
        *_pictures(used, range(len(leaders)), results),
    ]
    rows = [[_name(c), percent(c["share"]), direction(c, results)] for c in ranked]
    rest: list[Block] = [Table(["Column", "Share of the influence", "Direction"], rows)]
    rest += _pictures(used, range(len(leaders), 2 * LEADERS), results)
    return Section("columns", title, blocks, more=[Details("Every column", rest, "columns.csv")])


def _leaders(used: list[Column], results: Results) -> list[Column]:
    """A pair keeps its rank, but does not take the place of one of the log's own columns."""
    leaders = used[:LEADERS]
    for column in used[LEADERS : 2 * LEADERS]:
        singles = sum(not _is_pair(leader, results) for leader in leaders)
        if singles < LEADERS and not _is_slight(column, results):
            leaders.append(column)
    return leaders


def table(results: Results) -> pd.DataFrame:
    """`columns.csv`."""
    ranked = results.columns["ranked"]
    found = pd.DataFrame(ranked, columns=["column", "influence", "share"])
    found.insert(0, "rank", range(1, len(ranked) + 1))
    return found.assign(direction=[direction(column, results) for column in ranked])


def direction(column: Column, results: Results) -> str:
    """A sentence or two with click rates and, for a text, the words that matter."""
    sentences = [_by_pattern(column, results)]
    if not _is_slight(column, results):
        for effect, words in column["words"].items():
            quoted = listed([f"“{word}”" for word in words])
            sentences.append(f"Words that go with {effect} clicks: {quoted}.")
    return " ".join(sentences)


def _by_pattern(column: Column, results: Results) -> str:
    name, pattern, time = column["column"], column["pattern"], results.declared["time"]
    if _is_slight(column, results):
        pairs = [
            other["column"]
            for other in results.columns["ranked"]
            if name in other["column"].split(" & ") and not _is_slight(other, results)
        ]
        return f"It makes little or no difference{', except in ' if pairs else ''}{listed(pairs)}."
    if not pattern and results.columns["rows"] < FEW_ROWS:
        return "There are too few test rows to tell its direction."
    if not pattern and time and name == time["column"]:
        return "The click rate of the whole log moves over time, and the scores follow it."
    if not pattern:
        return "It has no one direction: what it does depends on the rest of the row."
    ranges = [group for group in pattern["groups"] if group["is_range"]]
    if len(ranges) < 2:
        is_own_value = pattern["measure"] in ("", name)
        clicks = "Clicks" if is_own_value else f"By {pattern['measure']}, clicks"
        return f"{clicks} are {_extremes(shown_groups(pattern))}."
    rates = [group["rate"] for group in ranges]
    if abs(rates[-1] - rates[0]) < STEADY * (max(rates) - min(rates)):
        ranges.sort(key=lambda group: -group["rate"])
        text = f"By {pattern['measure']}, clicks are {_extremes([ranges[0], ranges[-1]])}."
    else:
        text = _trend(column, ranges[0], ranges[-1], results)
    if not (last := pattern["groups"][-1])["is_range"]:
        where = "With no history" if pattern["kind"] == "past_clicks" else "With no value"
        text += f" {where}, the rate is {percent(last['rate'])}."
    return text


def _name(column: Column) -> str:
    """A slate's id itself tells the model nothing."""
    is_size = column["pattern"] and column["pattern"]["measure"] == SIZE.name
    return code(column["column"]) + (" (the slate's size)" if is_size else "")


def _is_pair(column: Column, results: Results) -> bool:
    return " & " in column["column"] and column["column"] not in results.declared["columns"]


def _is_slight(column: Column, results: Results) -> bool:
    return bool(column["influence"] <= SLIGHT * results.columns["ranked"][0]["influence"])


def _trend(column: Column, first: Column, last: Column, results: Results) -> str:
    name, pattern = column["column"], column["pattern"]
    rises, start, end = last["rate"] > first["rate"], percent(first["rate"]), percent(last["rate"])
    if pattern["kind"] == "number":
        return (
            f"Clicks {'rise' if rises else 'fall'} as {pattern['measure']} goes up: from {start} "
            f"where it is {first['label']}, to {end} where it is {last['label']}."
        )
    get_more = f"get {'more' if rises else 'fewer'} clicks"
    if pattern["kind"] == "likeness":
        return (
            f"Values like those that were clicked before {get_more}: from {start} for the least "
            f"alike, to {end} for the most."
        )
    who, do = "Values", get_more
    if name == results.declared["user"]:
        who, do = "Users", f"click {'more' if rises else 'less'}"
    elif name == results.declared["item"]:
        who = "Items"
    elif _is_pair(column, results):
        who = f"Pairs of {name.replace(' & ', ' and ')}"
    return (
        f"{who} with a higher past click rate {do}: from {start} for those with the lowest past "
        f"rates, to {end} for the highest."
    )


def _extremes(groups: Sequence[Column]) -> str:
    """`groups` are in order, from the highest rate."""
    named = [f"“{group['label']}” ({percent(group['rate'])})" for group in groups]
    count = min(NAMED, len(named) // 2)
    highest, lowest = named[:count], named[::-1][:count]
    return f"likeliest for {listed(highest)}, and least likely for {listed(lowest)}"


def _pictures(columns: Sequence[Column], ranks: range, results: Results) -> list[Figure]:
    return [
        Figure(
            f"columns_{rank + 1}",
            f"Click rate by {column['column']}",
            pattern_figure(column, results.columns["mean_prediction"], results.source),
        )
        for rank, column in enumerate(columns)
        if rank in ranks and column["pattern"] and not _is_slight(column, results)
    ]


def _method(results: Results) -> str:
    return (
        "A column's influence is how far it moves a prediction, up or down, on average over "
        f"{results.columns['rows']:,} test rows. Its history counts toward it. A pair, “a & b”, "
        "is what two columns add together beyond what each does alone, and columns that go "
        "together share the credit. In the figure of a column, a bar and the number to its right "
        "are the predicted click rate. A dot is the rate observed on the same rows, which their "
        "other columns move too. "
        f"{code('leafclick explain MODEL FILE')} explains single rows."
    )
