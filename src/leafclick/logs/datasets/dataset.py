"""A dataset file: where a click log is, how to read it, and what its columns mean."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from leafclick.legacy.reading import with_reading_version
from leafclick.logs.datasets.consistency import check_consistency
from leafclick.logs.datasets.matches import Match
from leafclick.logs.datasets.roles import ROLES
from leafclick.logs.datasets.roles.multi import Listed
from leafclick.logs.datasets.roles.role import ColumnRole
from leafclick.logs.datasets.roles.scored import ScoredRole, Scorer, fingerprints
from leafclick.logs.datasets.roles.timestamp import Timestamp
from leafclick.logs.io.options import Reading, Text, Texts, TimeColumn, TimeFormat
from leafclick.logs.io.vectors import MAX_DIMENSIONS
from leafclick.schema import (
    Duration,
    Frozen,
    InputError,
    Schema,
    parse,
)
from leafclick.storage import project_root

VectorLength = Annotated[int, Field(ge=1, le=MAX_DIMENSIONS)]


def _check_role(role: str) -> str:
    if role != "ignore" and role not in ROLES:
        raise ValueError(f"not a role; write {', '.join(ROLES)} or ignore")
    return role


def _check_match(match: object) -> object:
    if not isinstance(match, list | tuple) or len(match) not in (2, 3):
        raise ValueError("write a column and a column of lists, as in [[item_id, read_before]]")
    return match


class SideTable(Frozen, frozen=True):
    """Rows with more columns for each value of the log's column `key`."""

    file: Text
    key: Text
    own_key: Text | None = None  # the key's name in this file, where that differs
    valid_from: Text | None = None  # its column with the time from which each row is in force

    @property
    def name(self) -> str:
        return Path(self.file).name


class Download(Frozen, frozen=True):
    url: str
    checksum: str = Field(pattern=r"^(md5|sha1|sha256|sha512):[0-9a-fA-F]+$")


class Dataset(Frozen, frozen=True):
    """The content of one file of `conf/datasets`. docs/datasets.md describes each key."""

    folder: Text | None = None
    files: Texts = ()
    read: Reading = Reading()
    side_tables: tuple[SideTable, ...] = ()
    label: Text
    time: TimeColumn | None = None
    columns: dict[Text, Annotated[str, AfterValidator(_check_role)]]
    flags: Texts | None = None  # None: found from the first rows
    common_values: dict[Text, Annotated[Texts, Field(max_length=256)]] = Field(default_factory=dict)
    dimensions: dict[Text, VectorLength] = Field(default_factory=dict)
    timestamps: dict[Text, TimeFormat] = Field(default_factory=dict)
    missing: Texts = ()
    missing_in: dict[Text, Texts] = Field(default_factory=dict)
    entities: tuple[Texts, ...] = ()
    matches: tuple[Annotated[Match, BeforeValidator(_check_match)], ...] = ()
    user: Text | None = None
    item: Text | None = None
    lag: Duration = "0s"
    slate: Text | None = None
    position: Text | None = None
    shown: Text | None = None
    weight: Text | None = None
    impressions: Text | None = None
    negative_rate: Annotated[float, Field(gt=0, le=1)] = 1.0
    baseline: Text | None = None
    segments: Texts = ()
    row_id: Texts = ()
    obtain: str | None = None
    download: Download | None = None
    credit: str | None = None
    simulate: dict[str, Any] | None = None

    _scorers: Mapping[str, Scorer] = PrivateAttr(default={})  # a model's, and no part of the file

    @classmethod
    def from_saved(cls, values: dict[str, Any]) -> Self:
        """The dataset of a saved model, of this release or an earlier one."""
        return cls(**with_reading_version(values))

    @property
    def features(self) -> dict[str, str]:
        """The role of each column that features are made from, the lists of `matches` included."""
        used = {name: role for name, role in self.columns.items() if role != "ignore"}
        return used | {match.listed: "list" for match in self.matches if match.listed not in used}

    @property
    def roles(self) -> list[ColumnRole]:
        return [self.role(name) for name in self.features]

    def role(self, name: str) -> ColumnRole:
        """How a column is read. One that is no feature, such as a segment, holds categories."""
        is_listed = any(match.listed == name for match in self.matches)
        otherwise = Listed if is_listed else ROLES["categorical"]
        return ROLES.get(self.columns.get(name, "ignore"), otherwise)(name, self)

    @property
    def ages(self) -> dict[str, str]:
        """The feature of each timestamp column, and that column."""
        return {role.feature: role.name for role in self.roles if isinstance(role, Timestamp)}

    @property
    def scored_roles(self) -> list[ScoredRole]:
        return [role for role in self.roles if isinstance(role, ScoredRole)]

    def scorer(self, feature: str) -> Scorer:
        """What makes this feature of a text or vector column."""
        return self._scorers.get(feature, fingerprints)

    def with_scorers(self, scorers: Mapping[str, Scorer]) -> Self:
        copy = self.model_copy()
        copy._scorers = scorers
        return copy

    @property
    def item_columns(self) -> list[str]:
        """The columns that scoring reads and that, in list form, may have a value for each item."""
        names = [role.name for role in self.roles if not role.holds_lists]
        names += [side.key for side in self.side_tables]
        return [name for name in dict.fromkeys(names) if name not in (self.shown, self.slate)]

    @property
    def report_columns(self) -> list[str]:
        return [*filter(None, [self.baseline]), *self.segments]

    @property
    def inputs(self) -> list[str]:
        """The columns that scoring reads, those that side tables can supply included."""
        keys = [side.key for side in self.side_tables]
        names = [*(self.time.columns if self.time else ()), self.slate, *keys, *self.features]
        return list(dict.fromkeys(filter(None, names)))

    @property
    def weighted(self) -> bool:
        return bool(self.weight or self.impressions or self.negative_rate < 1)

    @property
    def meaning(self) -> Schema:
        roles = {name: kind for role in self.roles for name, kind in role.features().items()}
        sources: dict[str, tuple[str, ...]] = {r.score: (r.name,) for r in self.scored_roles}
        sources |= {feature: (name,) for feature, name in self.ages.items()}
        for match in self.matches:
            roles |= match.features()
            sources |= dict.fromkeys(match.features(), (match.column, match.listed))
        with_lists = [entity for entity in self.entities if self.lists_among(entity)]
        return Schema(
            roles=roles,
            entities=tuple(entity for entity in self.entities if entity not in with_lists),
            list_entities=tuple(with_lists),
            ages=tuple(self.ages),
            sources=sources,
            scored={role.score: self.columns[role.name] for role in self.scored_roles},
            user=self.user,
            item=self.item,
            timezone=self.time.zone if self.time else None,
            lag=self.lag,
            slate=self.slate,
            position=self.position,
            weighted=self.weighted,
            baseline=self.baseline,
            segments=self.segments,
        )

    def lists_among(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if self.columns.get(name) == "multi"]

    @model_validator(mode="before")
    @classmethod
    def _imply_roles(cls, given: Any) -> Any:
        """The keys that name a column settle its role, whatever `columns` says."""
        if not isinstance(given, dict) or not isinstance(given.get("columns"), dict):
            return given
        if given.get("shown"):
            defaults = {"slate": "slate", "position": "position", "item": given["shown"]}
            given = given | {key: given.get(key) or name for key, name in defaults.items()}
        roles = {"shown": "categorical", "position": "numeric"}
        roles |= dict.fromkeys(("weight", "impressions", "baseline"), "ignore")
        implied = {str(given[key]): role for key, role in roles.items() if given.get(key)}
        return given | {"columns": given["columns"] | implied}

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_consistency(self)
        return self


def pipeline_folder() -> Path:
    """The folder that holds conf/, dvc.yaml and params.yaml, in a wheel or in a checkout."""
    package = Path(__file__).resolve().parents[2]
    return package / "pipeline" if (package / "pipeline").is_dir() else package.parents[1]


def load_preset(name: str) -> Dataset:
    """A dataset file by its name: the project's own, or else one that ships with leafclick."""
    roots = (pipeline_folder(), project_root())
    found = {path.stem: root for root in roots for path in root.glob("conf/datasets/*.yaml")}
    if name not in found:
        raise InputError(f"There is no preset {name!r}. Choose one of: {', '.join(sorted(found))}.")
    return load_dataset(name, found[name])


def load_dataset(name: str, root: Path = Path()) -> Dataset:
    """The file `conf/datasets/NAME.yaml` of the project at `root`."""
    from leafclick import config  # Hydra is slow to import, and scoring has no need of it

    [(values, source)] = config.load_files("datasets", [name], root)
    written = config.as_written(root / source)
    for key in values.keys() & written.keys() & {"missing", "missing_in", "common_values"}:
        values[key] = _with_spelling(values[key], written[key])
    return parse(Dataset, values, source)


def _with_spelling(value: Any, written: Any) -> Any:
    """Undo YAML's reading of a value like 00000 or 1.10 as a number."""
    if isinstance(value, dict) and isinstance(written, dict):
        return {key: _with_spelling(item, written.get(key)) for key, item in value.items()}
    if isinstance(value, list) and isinstance(written, list):
        return [_with_spelling(*pair) for pair in zip(value, written, strict=True)]
    return written if type(value) in (int, float) and written else value
