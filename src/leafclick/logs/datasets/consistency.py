"""What the keys of a dataset file must agree on."""

from typing import TYPE_CHECKING

from leafclick.schema import BASELINE, LABEL, ROW_ID, SLATE, TIME, WEIGHT

if TYPE_CHECKING:
    from leafclick.logs.datasets.dataset import Dataset


def check_consistency(dataset: "Dataset") -> None:
    """Raise a ValueError that names the key at fault."""
    _check_named_columns(dataset)
    _check_timestamps(dataset)
    _check_matches(dataset)
    _check_columns(dataset)
    _check_entities(dataset)


def _check_named_columns(dataset: "Dataset") -> None:
    keys = ("label", "slate", "position", "shown", "weight", "impressions", "baseline")
    taken = {dataset.time.column: "time"} if dataset.time else {}
    for key in keys:
        if (name := getattr(dataset, key)) in taken and (taken[name], key) != ("time", "slate"):
            raise ValueError(f"{name!r} cannot be both {taken[name]} and {key}")
        if name:
            taken[name] = key
    if several := [name for name in dataset.segments if dataset.role(name).holds_lists]:
        raise ValueError(f"segments: {several[0]!r} has several values on a row")
    if dataset.row_id and not dataset.time:
        raise ValueError("row_id: a log needs a time column for its rows to be revised")
    if not dataset.time and any(side.valid_from for side in dataset.side_tables):
        raise ValueError("side_tables: valid_from needs the log to have a time column")
    if outcome := {dataset.label, dataset.weight, dataset.impressions} & set(dataset.row_id):
        raise ValueError(f"row_id: {outcome.pop()!r} is what a revision changes; leave it out")
    if dataset.shown and dataset.impressions:
        raise ValueError("with shown, the label lists items, so impressions cannot apply")
    if dataset.label in dataset.segments or len(set(dataset.segments)) < len(dataset.segments):
        raise ValueError("segments: list each column once, and leave out the label")


def _check_timestamps(dataset: "Dataset") -> None:
    names = [name for name, role in dataset.columns.items() if role == "timestamp"]
    if names and not dataset.time:
        raise ValueError(
            f"columns: {names[0]!r} is a timestamp, whose age needs the time of the "
            "impression. Name the log's time column under time, or give it the role ignore"
        )
    for name in sorted(dataset.timestamps.keys() - dataset.columns.keys()):
        raise ValueError(f"timestamps: {name!r} is not listed under columns")


def _check_matches(dataset: "Dataset") -> None:
    taken = {dataset.label, dataset.slate, dataset.weight, dataset.impressions, dataset.baseline}
    for column, listed, key in dataset.matches:
        if dataset.columns.get(column) != "categorical":
            raise ValueError(f"matches: {column!r} must be listed under columns as categorical")
        if listed in taken or dataset.columns.get(listed, "ignore") not in ("multi", "ignore"):
            raise ValueError(
                f"matches: {listed!r} has another use. Name the list second, and give it the "
                "role multi or ignore, or none"
            )
        if key and key not in [side.key for side in dataset.side_tables]:
            raise ValueError(f"matches: {key!r} is not the key of a side table")
        if [match[:2] for match in dataset.matches].count((column, listed)) > 1:
            raise ValueError(f"matches: {[column, listed]} is listed twice")


def _check_columns(dataset: "Dataset") -> None:
    if not dataset.files and dataset.simulate is None:
        raise ValueError("files: name at least one file, folder or glob")
    if not dataset.features:
        raise ValueError("columns: give at least one column a role other than ignore")
    if dataset.label in dataset.features:
        raise ValueError(f"columns: {dataset.label!r} is the label, so it cannot be a feature")
    for name in {LABEL, TIME, WEIGHT, SLATE, BASELINE, ROW_ID} & set(dataset.features):
        raise ValueError(f"columns: the name {name!r} is reserved; rename that column")
    for name in sorted(
        set(dataset.missing_in) - {*dataset.columns, *dataset.inputs, *dataset.segments}
    ):
        raise ValueError(f"missing_in: {name!r} is not listed under columns")


def _check_entities(dataset: "Dataset") -> None:
    for entity in dataset.entities:
        if len(entity) not in (1, 2) or len(set(entity)) < len(entity):
            raise ValueError(f"entities: {list(entity)} is neither a column nor a pair")
        if dataset.entities.count(entity) > 1:
            raise ValueError(f"entities: {list(entity)} is listed twice")
        if len(dataset.lists_among(entity)) > 1:
            raise ValueError(f"entities: only one of {list(entity)} may have the role multi")
    named = [("entities", name) for entity in dataset.entities for name in entity]
    for key, name in [*named, ("user", dataset.user), ("item", dataset.item)]:
        roles = ("categorical",) if key == "user" else ("categorical", "text")
        is_list = key == "entities" and dataset.columns.get(name or "") == "multi"
        if name is not None and dataset.columns.get(name) not in roles and not is_list:
            raise ValueError(f"{key}: {name!r} must be listed under columns as categorical")
