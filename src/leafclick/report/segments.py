"""The parts of the test rows where `best` does badly."""

from typing import Any

import pandas as pd

from leafclick.evaluation.segments import DAY
from leafclick.report.blocks import Block, Bullets, Details, Paragraph, Section, Table
from leafclick.report.results import Results
from leafclick.report.wording import better_or_worse, bounds, code, listed, percent, with_interval

FEWEST_CLICKS = 30  # in a segment, for the report to draw a conclusion from it
NAMED = 3


def losses_in_words(results: Results) -> str:
    """Empty if `best` loses nowhere."""
    places = list(dict.fromkeys(_place(row) for row in _losses(results)))
    if not places:
        return ""
    rest = [f"{len(places) - NAMED} more segments"] if len(places) > NAMED else []
    return f"Another model beats {code('best')} on {listed(places[:NAMED] + rest)}."


def breakdown(results: Results) -> Section:
    title, table = "Where it is weak", results.segments
    hint = f"Name columns under {code('segments')} in the dataset's file to break results down."
    if table.empty:
        return Section("segments", title, [Paragraph(hint)])
    answer = f"No other model clearly beats {code('best')} in any segment."
    if _judged(results, "gain_of_best").empty:
        answer = "No segment has enough clicks to judge."
    facts = [
        f"On {_place(row)}, {code('best')} is {better_or_worse(bounds(row), code(row['model']))}."
        for row in _losses(results)[: 2 * NAMED]
    ] + [
        f"On {_place(row)}, its calibration is {with_interval(bounds(row), '.3f')}."
        for row in _miscalibrated(results)[:NAMED]
    ]
    caveat = (
        f"Segments with under {FEWEST_CLICKS} clicks are not judged. Among many segments, about "
        "one comparison in 20 stands out by chance. New users and items are those in no training "
        "or validation row."
    )
    if not results.declared["segments"]:
        caveat += f" {hint}"
    blocks: list[Block] = [Paragraph(losses_in_words(results) or answer, "answer")]
    blocks += [*([Bullets(facts)] if facts else []), Paragraph(caveat, "aside")]
    more = Details("NE and calibration by segment", [_table(table)], "segments.csv")
    return Section("segments", title, blocks, more=[more])


def _judged(results: Results, metric: str) -> pd.DataFrame:
    table = results.segments
    enough = table[(table["metric"] == "clicks") & (table["estimate"] >= FEWEST_CLICKS)]
    rows = table[(table["metric"] == metric) & (table["low"] < table["high"])]
    return rows.merge(enough[["segment", "value"]])


def _losses(results: Results) -> list[Any]:
    """Where a model beats `best` beyond the interval; the one that does so most, worst first."""
    gains = _judged(results, "gain_of_best")
    losses = gains[gains["high"] < 0].sort_values("estimate", kind="stable")
    return losses.drop_duplicates(["segment", "value"]).to_dict("records")


def _miscalibrated(results: Results) -> list[Any]:
    """Clearly off, and by enough to matter; the worst first."""
    rows = _judged(results, "calibration").query("model == 'best' and (low > 1 or high < 1)")
    rows = rows[abs(rows["estimate"] - 1) > results.max_calibration_error]
    return rows.sort_values("estimate", key=lambda ratio: -abs(ratio - 1)).to_dict("records")


def _place(row: Any) -> str:
    segment, value = row["segment"], row["value"]
    if segment in ("users", "items") and value in ("new", "known"):
        return f"{value} {segment}"
    return value if segment == DAY else code(f"{segment} = {value}")


def _table(table: pd.DataFrame) -> Table:
    rivals = [model for model in ("baseline", "trees", "lr") if model in set(table["model"])]
    shown = [("best", "ne", ".4f"), ("best", "calibration", ".3f")]
    shown += [(model, "gain_of_best", "share") for model in rivals]
    total, rows = table[table["segment"] == table["segment"].iloc[0]], []
    size = total.drop_duplicates("value")["rows"].sum()
    for _, part in table.groupby(["segment", "value"], sort=False):
        cells: dict[Any, Any] = {(r["model"], r["metric"]): r for r in part.to_dict("records")}
        clicks = cells["best", "clicks"]
        counts = [percent(clicks["rows"] / size), f"{clicks['estimate']:,.0f}"]
        numbers = (_cell(cells[model, metric], unit) for model, metric, unit in shown)
        rows.append([_place(clicks), *counts, *numbers])
    header = ["Segment", "Rows", "Clicks", "NE", "Calibration"]
    return Table(header + [f"Gain over {rival}" for rival in rivals], rows)


def _cell(row: Any, unit: str) -> str:
    return "" if pd.isna(row["estimate"]) else with_interval(bounds(row), unit)
