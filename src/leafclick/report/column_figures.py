"""The ranking of the log's columns, and the click rate by one of them, as bars."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from leafclick.report.figures import COLOURS, STYLE, as_svg, new_axes
from leafclick.report.wording import percent

RANKED = 10  # bars, at most
CATEGORIES = 8
SMALLEST_SHARE = 0.01  # of the rows, for a category to be shown
LABEL = 25  # characters
Y_LABELS = {"past_clicks": "Its past click rate", "likeness": "Past rate of similar ones"}
GAP = "\N{NO-BREAK SPACE}" * 4  # keeps the numbers apart from a figure beside this one
RAISES, LOWERS = COLOURS[:2]


def shown_groups(pattern: dict[str, Any]) -> list[dict[str, Any]]:
    """A number's ranges in order, or the categories at each end, from the highest click rate."""
    groups = pattern["groups"]
    if sum(group["is_range"] for group in groups) > 1:
        return groups
    common = [group for group in groups if group["share"] >= SMALLEST_SHARE]
    groups = sorted(common if len(common) > 1 else groups, key=lambda group: -group["rate"])
    half = CATEGORIES // 2
    return groups[:half] + groups[-half:] if len(groups) > CATEGORIES else groups


@mpl.rc_context(STYLE)
def ranking_figure(columns: Sequence[dict[str, Any]], source: str) -> str:
    shown = columns[:RANKED]
    grey = ["#666666"] * len(shown)
    axes = _bars([c["column"] for c in shown], [c["share"] for c in shown], grey, source)
    which = "The columns" if len(shown) == len(columns) else f"Top {RANKED} of {len(columns)}"
    axes.set_title(which, loc="left", weight="bold", size=11)
    axes.set_xlabel("Share of the influence")
    return as_svg(axes)


@mpl.rc_context(STYLE)
def pattern_figure(column: dict[str, Any], average: float, source: str) -> str:
    pattern = column["pattern"]
    groups = shown_groups(pattern)
    rates, observed = ([group[key] for group in groups] for key in ("rate", "observed"))
    colours = [RAISES if rate >= average else LOWERS for rate in rates]
    labels = [
        group["label"].replace(" times the usual", "\N{MULTIPLICATION SIGN}") for group in groups
    ]
    axes = _bars(labels, rates, colours, source)
    axes.plot(observed, range(len(groups)), "o", color="black", markersize=4, label="observed")
    axes.axvline(average, color="#777777", linewidth=0.8, label="average")
    axes.set_title(_short(column["column"]), loc="left", weight="bold", size=11)
    by = "" if pattern["measure"] == column["column"] else pattern["measure"]
    axes.set_ylabel(Y_LABELS.get(pattern["kind"], textwrap.shorten(by, 75)))
    axes.set_xlabel("Predicted click rate")
    return as_svg(axes)


def _bars(labels: Sequence[str], shares: Sequence[float], colours: list[str], source: str) -> Axes:
    """Each share is written at the right edge, where no dot can cover it, and in its bar's colour,
    so that it is not taken for the dot's."""
    axes, places = new_axes(source, height=1.5 + 0.24 * len(labels)), range(len(labels))
    axes.barh(places, shares, color=colours, alpha=0.75)
    axes.set_yticks(places, [_short(label) for label in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    axes.locator_params(axis="x", nbins=3)
    at_the_edge = axes.get_yaxis_transform()
    for place, share, colour in zip(places, shares, colours, strict=True):
        text = percent(share) + GAP
        axes.text(1.03, place, text, color=colour, va="center", transform=at_the_edge)
    return axes


def _short(label: str) -> str:
    """Users' text on one line, with nothing in it that XML refuses."""
    text = "".join(char if char.isprintable() else " " for char in label)
    return text if len(text) <= LABEL else f"{text[: LABEL - 1]}…"
