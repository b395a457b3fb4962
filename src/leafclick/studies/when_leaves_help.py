"""What the study `conditions` measured, in words that a team can act on."""

from leafclick.evaluation.intervals import interval
from leafclick.studies.findings import Cell, Findings, Variant

Key = tuple[str, Variant]  # a situation's series and variant
TUNED: Key = ("rows", 1.0)
TUNED_ONLINE: Key = ("online", "tuned")


def advice(findings: Findings, worthwhile: float) -> str:
    """A situation calls for the hybrid if it beats even the retuned trees, by enough to matter."""
    if findings.too_thin:
        return f"The test rows are too few to tell. {findings.too_thin}"

    def beats(key: Key, metrics: tuple[str, ...] = ("gain", "gain_over_retuned")) -> bool:
        found = (interval(findings.get(*key, metric)) for metric in metrics)
        return all(gain.low > 0 and gain.estimate >= worthwhile for gain in found)

    def gains(key: Key) -> str:
        return f"gains {interval(findings.get(*key, 'gain')).text()} with {_words(findings, key)}"

    ages, caps = _measured(findings, "age"), _measured(findings, "trees")
    # Trees of every age are short of rows. Their gain is owed to age only if it grows with it.
    old = ages[-1:] if _age_matters(findings) else []
    samples = [key for key in ages + _measured(findings, "rows") if key not in (TUNED, *old)]
    cases = {
        "even if the trees are good": [TUNED],
        "if the trees can see only a sample of the rows": samples,
        "if the trees are old": old,
        "if you can afford only a few trees": caps,
        "if its layer can keep learning": _measured(findings, "online")[:1],
    }
    uses = [
        f"{case}: it {gains(helped[-1])}"
        for case, keys in cases.items()
        if (helped := list(filter(beats, keys)))
    ]
    sentences = [f"Use the hybrid {use}." for use in uses[:1]]
    sentences += [f"Use it too {use}." for use in uses[1:]]
    if not uses:
        sentences.append(
            "Keep the trees alone. Of the situations tried, neither few rows, age, few trees nor "
            f"a layer that keeps learning puts the hybrid clearly {worthwhile:.1%} ahead of "
            "retuned trees."
        )
    elif not any(beats(key, ("gain_over_tuned",)) for key in _measured(findings)):
        first_choice = (
            "Grow tuned trees on all rows if you can: in no situation is the hybrid clearly "
            f"{worthwhile:.1%} ahead of those."
        )
        sentences.insert(0, first_choice)
    if caps and beats(caps[-1], ("gain",)) and not beats(caps[-1]):
        rest = interval(findings.get(*caps[-1], "gain_over_retuned")).text()
        sentences.append(
            f"The hybrid {gains(caps[-1])}, but {rest} once they are rescaled or given a higher "
            "learning rate, so try that first."
        )
    return " ".join(sentences)


def explanations(findings: Findings) -> list[str]:
    """What the gains leave out, and what age and learning add by themselves."""
    levels = {key: findings.get(*key, "gain_of_level") for key in _measured(findings)}
    most = max(levels, key=lambda key: levels[key].estimate)
    notes = [
        "The layer always learns from every training row. The trees' overall click rate is "
        "corrected on the same rows, and keeps being corrected where the layer keeps learning, so "
        "no gain here is a mere correction of that level. The most that this correction gains by "
        f"itself is {interval(levels[most]).text()}, with {_words(findings, most)}.",
        "“Retuned” trees also have their log-odds rescaled or, if they are few, are grown again at "
        "a higher learning rate, as the validation rows prefer. Each gain is over the version of "
        "the trees that does best, or over a constant if that does better still.",
        "No model here is refitted with the validation rows, so the gain with tuned trees can "
        "differ from that in the paper's claims.",
    ]
    for oldest in _measured(findings, "age", "gain_of_age"):
        of_age = interval(findings.get(*oldest, "gain_of_age")).text()
        notes.append(
            "Trees of each age saw equally many rows, and fewer than the layer. So age accounts "
            f"only for the difference between their gains, {of_age}. Some of "
            "that may be owed to the shorter history that the log's early rows have."
        )
    if TUNED_ONLINE in _measured(findings):
        added = interval(findings.get(*TUNED_ONLINE, "gain_over_frozen")).text()
        notes.append(
            f"On tuned trees, a layer that keeps learning gains {added} over one that is frozen. "
            "It meets each label at the first refresh after the lag."
        )
    return notes


def _measured(findings: Findings, series: str | None = None, metric: str = "gain") -> list[Key]:
    """Within a series, from the mildest handicap to the worst."""
    cells = (cell for cell in findings.cells if cell.metric == metric)
    return [(cell.series, cell.variant) for cell in cells if series in (None, cell.series)]


def _age_matters(findings: Findings) -> bool:
    oldest = _measured(findings, "age", "gain_of_age")
    return any(interval(findings.get(*key, "gain_of_age")).low > 0 for key in oldest)


def _words(findings: Findings, key: Key) -> str:
    return findings.labels[Cell(*key, "gain")]
