"""The cheapest value of a setting that validation rows cannot fault, and what it costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from leafclick.schema import Frozen

Bounds = tuple[float, float, float]


class Option(Frozen, frozen=True):
    value: str  # as params.yaml would have it
    work: float  # in any unit that the options share
    validation_cost: float  # as a share of the lowest validation loss
    cost: Bounds  # in test NE, against the option with that lowest loss


class Choice(Frozen, frozen=True):
    """The values that a study tried for one setting."""

    setting: str | None  # a key of params.yaml; None for a practice, such as retraining
    subject: str
    work: str  # what a cheaper option needs less of
    current: str
    current_work: float
    options: tuple[Option, ...]
    doubt: str = ""  # why the log cannot decide, if it cannot


@dataclass(frozen=True)
class Recommendation:
    setting: str | None
    subject: str
    value: str
    current: str
    cost: Bounds | None
    saves: str
    support: str  # what the test rows say of it
    sentence: str
    work: float = 1.0  # as a share of the current
    current_cost: Bounds | None = None

    @property
    def changes(self) -> bool:
        return self.value != self.current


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
    sentence = f"{r.subject}: {why}"
    return replace(
        r, value=r.current, cost=r.current_cost, saves="nothing", support=why, sentence=sentence
    )


def recommend(choice: Choice, tolerance: float) -> Recommendation:
    """Validation rows choose. The test rows only say how far to trust the choice."""
    setting, subject, current = choice.setting, choice.subject, choice.current
    if choice.doubt or not choice.options:
        reason = f"The log cannot decide. {choice.doubt}".strip()
        return Recommendation(
            setting, subject, current, current, None, "", reason, f"{subject}: {reason}"
        )
    near = (option for option in choice.options if option.validation_cost <= tolerance)
    cheapest = min(near, key=lambda option: (option.work, option.validation_cost))
    best = min(choice.options, key=lambda option: option.validation_cost)
    support = _support(cheapest, best, tolerance)
    sentence = f"{subject}: use {cheapest.value}, the best value on validation rows."
    if cheapest is not best:
        sentence = (
            f"{subject}: use {cheapest.value}. On validation rows, that is within {tolerance:.2%} "
            f"of the best value, {best.value}."
        )
    work = cheapest.work / choice.current_work if choice.current_work else 1.0
    now = next((option.cost for option in choice.options if option.value == current), None)
    saves = _saving(work, choice.work)
    return Recommendation(
        setting,
        subject,
        cheapest.value,
        current,
        cheapest.cost,
        saves,
        support,
        sentence,
        work,
        now,
    )


def _support(option: Option, best: Option, tolerance: float) -> str:
    _, low, high = option.cost
    if option is best:
        return "It is the best value tried."
    if high <= tolerance:
        return "Within the tolerance."
    if low > tolerance:
        return f"Beyond the tolerance; {best.value} is safer."
    return "The log cannot decide whether it is within the tolerance."


def _saving(share: float, work: str) -> str:
    if share < 1:
        return f"{min(1 - share, 0.99):.0%} of the {work}"
    return "nothing" if share == 1 else f"nothing: more {work}"
