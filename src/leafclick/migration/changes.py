"""What must change in a project of an earlier format, found by comparing its files with today's."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from leafclick.migration.merge import ABSENT, Conflict, merge, overlay
from leafclick.migration.rewrite import rewrite
from leafclick.schema import InputError

PARAMS = Path("params.yaml")
# A setting that a format lacks arrives with the default of the next format that has it, except
# these, whose defaults would change a project's results. They are listed by the format that lacks
# them.
KEEPS_RESULTS: dict[int, dict[str, Any]] = {
    1: {
        "serving": {"refresh": "0s"},
        "features": {"half_lives": [], "effects": False, "retention": None},
        "sampling": {"tuning_ratio": None},
        "linear": {"clip_outliers": False},
        "best": {
            "recipes": [
                *("disjoint_rows", "all_penalty_per_group", "all_half_prior", "all_prior"),
                *("all_one_penalty", "leaves_prior", "with_categories", "with_ids", "with_crosses"),
                *("stacked", "all_stacked"),
            ],
            "cross_validate": False,
        },
        "refit": False,
        "evaluation": {"between_days": False},
    },
    2: {
        "features": {"version": 2},
        "trees": {"negative_ratio": None, "max_bins": None, "quantized": False},
        "linear": {"screening_margin": None},
    },
}


@dataclass(frozen=True)
class Change:
    path: Path  # within the project
    before: str | None
    after: str
    notes: tuple[str, ...] = ()  # what the user should look at


def base_file(format: int, path: Path) -> Path:
    """A project's file as `leafclick init` wrote it in that format."""
    return Path(__file__).with_name(f"format_{format}") / f"{path}.base"


def changes(project: Path, format: int, pipeline: Path) -> list[Change]:
    """`pipeline` holds today's files. params.yaml is last, as its format marks the work done."""
    conf = sorted(path.relative_to(pipeline) for path in pipeline.glob("conf/**/*.yaml"))
    paths = [*conf, Path("stage.sh"), Path("dvc.yaml"), PARAMS]
    found = (change for path in paths for change in _file_changes(path, project, format, pipeline))
    return [change for change in found if change.notes or change.before != change.after]


def _file_changes(path: Path, project: Path, format: int, pipeline: Path) -> Iterator[Change]:
    base, user = _read(base_file(format, path)), _read(project / path)
    new = (pipeline / path).read_text("utf-8")
    if user is None:
        if base is None:  # otherwise the user deleted it
            yield Change(path, None, new)
    elif base is None:  # a dataset, whose file decides the results, or the user's own file
        return
    elif user == base and path != PARAMS:
        yield Change(path, user, new)
    elif path.suffix == ".yaml":
        yield from _merged(path, format, base, new, user)
    elif new not in (base, user):
        note = f"You edited it, so it stays. Compare it with the new one, {pipeline / path}."
        yield Change(path, user, user, (note,))


def _merged(path: Path, format: int, base: str, new: str, user: str) -> Iterator[Change]:
    old, target = yaml.safe_load(base), yaml.safe_load(new)
    if path == PARAMS:
        target = _with_results_of(format, target)
    values, conflicts = merge(old, target, _mapping(user, path))
    text, notes = rewrite(values, user, new, base), tuple(map(_describe, conflicts))
    if text is None:
        backup = Path(f"{path}.before-upgrade")
        yield Change(backup, None, user)
        text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True)
        notes += (f"Its values are kept, but not its layout. Copy your comments from {backup}.",)
    yield Change(path, user, text, notes)


def _with_results_of(format: int, today: dict[str, Any]) -> dict[str, Any]:
    """Today's settings, with the values that give the results of that format's defaults."""
    values = today
    for earlier in reversed(range(format, today["format"])):
        defaults = yaml.safe_load(base_file(earlier, PARAMS).read_bytes())
        values = overlay(overlay(values, defaults), KEEPS_RESULTS[earlier])
        for section in ("best", "study"):  # their `trees` are changes, so a key more is one more
            if "trees" in defaults.get(section, {}):
                values[section] = values[section] | {"trees": defaults[section]["trees"]}
    return values | {"format": today["format"]}


def _describe(conflict: Conflict) -> str:
    if conflict.new is ABSENT:
        return f"You edited {conflict.key}, which leafclick no longer has. It stays; remove it."
    value = yaml.safe_dump([conflict.new], default_flow_style=True, width=10**6).strip()[1:-1]
    return f"Your version of {conflict.key} stays. Check it against the new one: {value}"


def _mapping(text: str, path: Path) -> dict:
    try:
        values = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{path} cannot be read, so nothing was changed: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no settings, so nothing was changed. Restore it from git.")
    return values


def _read(path: Path) -> str | None:
    try:
        return path.read_text("utf-8-sig") if path.is_file() else None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8, so nothing was changed. Save it so.") from None
