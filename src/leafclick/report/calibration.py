"""Whether `best` predicts the right number of clicks, and what to do if it does not."""

from typing import NamedTuple

from leafclick.evaluation.segments import DAY
from leafclick.report.blocks import Block, Figure, Paragraph, Section
from leafclick.report.figures import daily_figure, reliability_figure
from leafclick.report.results import Results
from leafclick.report.wording import (
    Bounds,
    bounds,
    clearly_above,
    clearly_below,
    code,
    has_interval,
    percent,
    with_interval,
)


class Error(NamedTuple):
    """How far off the predicted number of clicks was, in one test period."""

    calibration: Bounds
    when: str = ""

    @property
    def size(self) -> float:
        return abs(self.calibration[0] - 1)

    @property
    def beyond_chance(self) -> bool:
        return clearly_above(self.calibration, 1) or clearly_below(self.calibration, 1)

    @property
    def in_words(self) -> str:
        side = "many" if self.calibration[0] > 1 else "few"
        return f"predicted {self.size:.1%} too {side} clicks{self.when}"


def worst_error(results: Results) -> Error | None:
    """That of the last test period if it is too large, or else the largest such of an earlier one.

    Periods are not pooled, since too many clicks in one would cancel too few in another.
    """
    limit = results.max_calibration_error
    if (last := _last_error(results)).size > limit:
        return last
    earlier = [
        Error(bounds(fold["models"]["best"], "calibration"), " in an earlier test period")
        for fold in results.metrics.get("folds", {}).values()
    ]
    too_far = [error for error in earlier if error.size > limit and error.beyond_chance]
    return max(too_far, key=lambda error: error.size, default=None)


def _last_error(results: Results) -> Error:
    return Error(bounds(results.metrics["models"]["best"], "calibration"))


def in_words(results: Results) -> str:
    error = _last_error(results)
    if "folds" in results.metrics:
        error = error._replace(when=" in the last test period")
    if not has_interval(error.calibration):
        doubt = "though there are too few to be sure"
    elif not error.beyond_chance:
        doubt = "which could be chance"
    elif error.size > results.max_calibration_error:
        doubt = "which is not chance"
    else:
        doubt = f"which is not chance, but is within {_limit(results)}"
    return (
        f"{code('best')} {error.in_words}, {doubt}. "
        f"Its calibration is {with_interval(error.calibration, '.3f')}."
    )


def _limit(results: Results) -> str:
    setting = code("tracking.max_calibration_error")
    return f"the {100 * results.max_calibration_error:g}% that {setting} allows"


def remedy(results: Results) -> list[str]:
    """What to do about a large error, step by step. Empty if there is none."""
    if not (error := worst_error(results)):
        return []
    command = code("leafclick evaluate artifacts/model NEWER_ROWS")
    check = f"Measure the saved model on newer rows: run {command}."
    if not error.beyond_chance:
        return ["The test rows cannot tell whether they are right.", check]
    caution = (
        "Do not use them yet for bids, prices or forecasts. Ranking suffers less: an error that "
        "is the same for every item does not change their order."
    )
    if error != _last_error(results):
        return [
            caution,
            "They were close in the last test period, so the error comes and goes.",
            check,
        ]
    if results.setup["refitted_to_ship"]:
        check += " It has also learnt from the test rows, so it may be closer."
    how = f" ({code('time.first_day')} in the dataset's file)" if results.setup["periods"] else ""
    correct = (
        f"If it is still off by more than {_limit(results)}, retrain on recent rows only{how}, and "
        "retrain more often. Until then, divide its probabilities by the calibration on the latest "
        f"rows: here, that would have been {error.calibration[0]:.2f}."
    )
    return list(filter(None, [caution, _shift(results), check, correct]))


def _shift(results: Results) -> str:
    """The constant predicts the training rows' click rate, so its calibration shows a change."""
    models, before = results.metrics["models"], results.metrics["background_ctr"]
    constant, best = models["constant"]["calibration"], models["best"]["calibration"]
    if abs(constant - 1) <= results.max_calibration_error or (constant > 1) != (best > 1):
        return ""
    return (
        f"A likely cause: the click rate went from {percent(before)} in the training rows to "
        f"{percent(before / constant)} in the test rows. Check that clicks were logged the same "
        "way throughout."
    )


def section(results: Results) -> Section:
    blocks: list[Block] = [Paragraph(in_words(results), "answer")]
    curves = {m: bins for m, bins in results.reliability.items() if m in ("best", "baseline")}
    svg = reliability_figure(curves, results.source)
    figures = [Figure("reliability", "Observed against predicted click rate", svg)]
    text = (
        "Below, the test rows are sorted by their predicted probability into ten groups. A point "
        "under the grey line is a group with fewer clicks than predicted."
    )
    table = results.segments
    daily = table[(table["segment"] == DAY) & (table["metric"] == "calibration")]
    daily = daily[daily["model"].isin(list(curves))].dropna(subset="estimate")
    if len(ours := daily[daily["model"] == "best"]["estimate"]) > 1:
        text += f" By day, calibration runs from {ours.min():.3f} to {ours.max():.3f}."
        svg = daily_figure(daily, results.source)
        figures.append(Figure("calibration_by_day", "Calibration on each test day", svg))
    blocks += [Paragraph(text), *figures]
    return Section("calibration", "Are its probabilities right?", blocks)
