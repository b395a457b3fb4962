"""The cheapest value of a setting that validation rows cannot fault, and what it costs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator

from leafclick.schema import Frozen

Bound = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]
Bounds = tuple[float, Bound, Bound]  # an estimate, and its interval if it has one


class Option(Frozen, frozen=True):
    value: str  # as params.yaml would have it
    work: float  # in any unit that the options share
    validation_cost: float  # as a share of the lowest validation loss
    cost: Bounds  # in test NE, against the option with that lowest loss
    label: str = ""  # what the value comes to, where it would mislead on its own
    needs: str = ""  # what must be set up before it can be used

    @property
    def name(self) -> str:
        return self.label or self.value


class Choice(Frozen, frozen=True):
    """The values that a study tried for one setting."""

    setting: str | None  # a key of params.yaml; None for a practice, such as retraining
    subject: str
    work: str  # what a cheaper option needs less of
    current: str
    current_work: float
    options: tuple[Option, ...]
    compared: str = "the values tried"  # which of the study's variants the options are
    doubt: str = ""  # why the log cannot decide, if it cannot


@dataclass(frozen=True)
class Recommendation:
    setting: str | None
    subject: str
    value: str
    current: str
    name: str  # the value, in words
    reason: str  # what the validation rows say of it
    support: str = ""  # what the test rows say of it
    cost: Bounds | None = None
    saves: str = "nothing"
    work: float = 1.0  # as a share of the current
    current_cost: Bounds | None = None
    current_label: str = ""

    @property
    def changes(self) -> bool:
        return self.value != self.current

    @property
    def advice(self) -> str:
        if not self.setting:
            return f"{self.name.capitalize()}. {self.reason}" if self.changes else self.reason
        return f"{'Use' if self.changes else 'Keep'} {self.name}. {self.reason}"

    @property
    def sentence(self) -> str:
        return f"{self.subject}: {self.advice}"


def recommend_all(
    choices: Mapping[str, Sequence[Choice]], tolerance: float
) -> dict[str, list[Recommendation]]:
    """By study. Only one sampling rate changes: rates multiply, so their costs do not just add."""
    found = {name: [recommend(c, tolerance) for c in listed] for name, listed in choices.items()}
    changes = (r for listed in found.values() for r in listed if r.changes and r.work < 1)
    rates = [r for r in changes if str(r.setting).startswith("sampling.")]
    dropped = sorted(rates, key=lambda r: r.work)[1:]
    return {
        name: [_kept(r) if r in dropped else r for r in listed] for name, listed in found.items()
    }


def _kept(r: Recommendation) -> Recommendation:
    why = f"{r.value} would do on its own, but was not tried together with the other sampling rate."
    return Recommendation(
        r.setting, r.subject, r.current, r.current, r.current, why, cost=r.current_cost
    )


def recommend(choice: Choice, tolerance: float) -> Recommendation:
    """Validation rows choose. The test rows only say how far to trust the choice."""
    setting, subject, current = choice.setting, choice.subject, choice.current
    if choice.doubt or not choice.options:
        reason = f"The log cannot decide. {choice.doubt}".strip()
        return Recommendation(setting, subject, current, current, current, reason)
    near = (option for option in choice.options if option.validation_cost <= tolerance)
    cheapest = min(near, key=lambda option: (option.work, option.validation_cost))
    best = _best(choice.options)
    now = next((option for option in choice.options if option.value == current), None)
    work = cheapest.work / choice.current_work if choice.current_work else 1.0
    return Recommendation(
        setting,
        subject,
        cheapest.value,
        current,
        name=cheapest.name,
        reason=_reason(cheapest, choice, tolerance),
        support=_rivals(choice) if cheapest is best else _support(cheapest, best, tolerance),
        cost=cheapest.cost,
        saves=_saving(work, choice.work),
        work=work,
        current_cost=now.cost if now else None,
        current_label=now.label if now else "",
    )


def _best(options: Sequence[Option]) -> Option:
    return min(options, key=lambda option: option.validation_cost)


def _reason(option: Option, choice: Choice, tolerance: float) -> str:
    best = _best(choice.options)
    reason = f"Of {choice.compared}, it did best on the validation rows."
    if option is not best:
        reason = f"On the validation rows, it is within {tolerance:.2%} of the best, {best.name}."
    if option.needs:
        reason += f" It needs {option.needs}."
        if others := [other for other in choice.options if not other.needs]:
            reason += f" Without that, the best is {_best(others).name}."
    return reason


def _rivals(choice: Choice) -> str:
    """What the test rows say of the value that did best on the validation rows."""
    others = [option for option in choice.options if option is not _best(choice.options)]
    if better := [option for option in others if option.cost[1] < option.cost[2] < 0]:
        winner = min(better, key=lambda option: option.cost[0])
        return f"On the test rows, {winner.name} did {-winner.cost[0]:.2%} better."
    return "On the test rows, no other did clearly better." if others else ""


def _support(option: Option, best: Option, tolerance: float) -> str:
    _, low, high = option.cost
    if low < high <= tolerance:
        return "The test rows confirm that its cost is within the tolerance."
    if tolerance < low < high:
        return f"On the test rows, its cost is beyond the tolerance; {best.name} is safer."
    return "The test rows cannot decide whether its cost is within the tolerance."


def _saving(share: float, work: str) -> str:
    if share < 1:
        return f"{min(1 - share, 0.99):.0%} of the {work}"
    return "nothing" if share == 1 else f"nothing: more {work}"
