"""A name for a pipeline's run that says how it differs from the first run on its dataset."""

from collections.abc import Mapping, Sequence

from leafclick.tracking import tags
from leafclick.tracking.store import Store

# Tags that explain a new result when no setting does, and how a name words them.
DIGESTS = {"leafclick.data": "data", "leafclick.code": "code"}


def name_run(
    store: Store, plain: str, params: Mapping[str, str], digests: Mapping[str, str]
) -> tuple[str, str]:
    """A name that no other pipeline run has, and every changed setting in full."""
    runs = store.runs(f"tags.`{tags.KEY}` LIKE '%' and attributes.status = 'FINISHED'")
    same_data = [run for run in runs if run.data.params.get("dataset") == params["dataset"]]
    # Runs of an earlier format lack some parameters, which would all count as changes.
    comparable = [run for run in same_data if run.data.tags["leafclick.format"] == tags.FORMAT]
    changed = differences(comparable[-1].data.params, params) if comparable else []
    name = f"{abridged(changed)}, {plain}" if changed else plain
    by_name = {run.info.run_name: run for run in same_data}
    if twin := by_name.get(name):
        other = [key for key in DIGESTS if twin.data.tags.get(key) != digests[key]]
        name = ", ".join([*(f"{DIGESTS[key]} {digests[key][:6]}" for key in other), name])
    if name in by_name:
        name = f"run {len(runs) + 1}, {name}"
    return name, ", ".join(changed)[:5000]


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The seed is left out, since every name has it.

    >>> differences({"seed": "0", "a.b": "1", "c": "x"}, {"seed": "1", "a.b": "2"})
    ['a.b=2', 'no c']
    """
    changed = [f"{key}={value}" for key, value in after.items() if before.get(key) != value]
    removed = [f"no {key}" for key in before if key not in after]
    return [change for change in changed if not change.startswith("seed=")] + removed


def abridged(changes: Sequence[str]) -> str:
    """MLflow shows about 30 characters of a name.

    >>> abridged(["trees.max_leaves=31", "no data.columns.site", "data.lag=1h"])
    'max_leaves=31, no site and 1 more'
    """
    shown = []
    for change in changes[:2]:
        key, equals, value = change.partition("=")
        lead = "" if equals else "no "
        shown.append(f"{lead}{key.removeprefix(lead).rpartition('.')[2]}{equals}{value}"[:40])
    return ", ".join(shown) + (f" and {len(changes) - 2} more" if changes[2:] else "")
