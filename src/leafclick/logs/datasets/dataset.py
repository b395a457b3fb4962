"""A dataset file: where a click log is, how to read it, and what its columns mean."""

import glob
import os
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from leafclick.schema import LABEL, TIME, Duration, Frozen, InputError, Role, Schema, parse
from leafclick.storage import project_root

# Nanoseconds in each unit that a time may be counted in, from 1970 UTC.
EPOCH_UNITS = {
    "days": 86_400 * 10**9,
    "seconds": 10**9,
    "milliseconds": 10**6,
    "microseconds": 10**3,
    "nanoseconds": 1,
}
_NOT_LOGS = re.compile(r"^[._~]|^(readme|licen[cs]e)\b|\.(md|ya?ml|dvc|crc|md5|sha256)$", re.I)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _spelled(value: object) -> object:
    if value is None or isinstance(value, bool):
        raise ValueError('YAML gives this word a meaning of its own; quote it, like "NULL"')
    return str(value) if isinstance(value, int | float | Path) else value


def _check_zone(zone: str) -> str:
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ValueError("not a time zone; write one like UTC or Europe/Berlin") from None
    return zone


def _check_format(format: str) -> str:
    if format != "iso" and format not in EPOCH_UNITS and "%" not in format:
        raise ValueError(f"write iso, {', '.join(EPOCH_UNITS)}, or a pattern like %d/%m/%Y %H:%M")
    return format


def _check_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError("not an encoding; write one like utf-8, cp1252 or utf-16") from None
    return encoding


Text = Annotated[str, BeforeValidator(_spelled)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_listed)]


class Reading(Frozen, frozen=True):
    """How a text file is written."""

    encoding: Annotated[str, AfterValidator(_check_encoding)] = "utf-8"
    delimiter: str | None = Field(None, min_length=1, max_length=1)  # None: as the file shows
    decimal: Literal[".", ","] = "."
    thousands: Literal[",", ".", " ", "'"] | None = None
    names: Texts = ()  # the log's columns, when its files have no header

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.thousands == self.decimal:
            raise ValueError("thousands and decimal must be different marks")
        return self


class Clock(Frozen, frozen=True):
    """When each impression was shown."""

    column: Text
    format: Annotated[str, AfterValidator(_check_format)] = "iso"
    zone: Annotated[str, AfterValidator(_check_zone)] = "UTC"  # of days, and of bare times
    from_path: re.Pattern[str] | None = None  # its group finds the time in a file's path
    first_day: date | None = None
    last_day: date | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.from_path and self.from_path.groups != 1:
            raise ValueError(r"from_path needs exactly one group, like day_(\d+)")
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise ValueError("first_day is after last_day")
        return self


class SideTable(Frozen, frozen=True):
    """A file with one row per value of the log's column `key`."""

    file: Text
    key: Text
    own_key: Text | None = None  # the key's name in this file, where that differs


class Download(Frozen, frozen=True):
    url: str
    checksum: str = Field(pattern=r"^(md5|sha1|sha256|sha512):[0-9a-fA-F]+$")


class Dataset(Frozen, frozen=True):
    """The content of one file of `conf/datasets`. docs/datasets.md describes each key."""

    files: Texts = ()
    read: Reading = Reading()
    side_tables: tuple[SideTable, ...] = ()
    label: Text
    time: Clock | None = None
    columns: dict[Text, Role]
    missing: Texts = ()
    missing_in: dict[Text, Texts] = Field(default_factory=dict)
    entities: tuple[Texts, ...] = ()
    user: Text | None = None
    item: Text | None = None
    lag: Duration = "0s"
    obtain: str | None = None
    download: Download | None = None
    credit: str | None = None
    simulate: dict[str, Any] | None = None

    @property
    def features(self) -> dict[str, Role]:
        return {name: role for name, role in self.columns.items() if role != "ignore"}

    @property
    def meaning(self) -> Schema:
        return Schema(
            roles=self.features,
            entities=self.entities,
            user=self.user,
            item=self.item,
            timezone=self.time.zone if self.time else None,
            lag=self.lag,
        )

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if not self.files and self.simulate is None:
            raise ValueError("files: name at least one file, folder or glob")
        if not self.features:
            raise ValueError("columns: give at least one column a role other than ignore")
        if self.label in self.features:
            raise ValueError(f"columns: {self.label!r} is the label, so it cannot be a feature")
        for name in {LABEL, TIME} & set(self.features):
            raise ValueError(f"columns: the name {name!r} is reserved; rename that column")
        for name in sorted(set(self.missing_in) - set(self.columns)):
            raise ValueError(f"missing_in: {name!r} is not listed under columns")
        return self

    @model_validator(mode="after")
    def _check_entities(self) -> Self:
        for entity in self.entities:
            if len(entity) not in (1, 2) or len(set(entity)) < len(entity):
                raise ValueError(f"entities: {list(entity)} is neither a column nor a pair")
            if self.entities.count(entity) > 1:
                raise ValueError(f"entities: {list(entity)} is listed twice")
        named = [("entities", name) for entity in self.entities for name in entity]
        for key, name in [*named, ("user", self.user), ("item", self.item)]:
            if name is not None and self.columns.get(name) != "categorical":
                raise ValueError(f"{key}: {name!r} must be listed under columns as categorical")
        return self


def data_folder() -> Path:
    """The folder that relative paths in a dataset file start from."""
    return project_root() / Path(os.environ.get("LEAFCLICK_DATA") or "data").expanduser()


def pipeline_folder() -> Path:
    """The folder that holds conf/, dvc.yaml and params.yaml, in a wheel or in a checkout."""
    package = Path(__file__).resolve().parents[2]
    return package / "pipeline" if (package / "pipeline").is_dir() else package.parents[1]


def load_preset(name: str) -> Dataset:
    """A dataset file by its name: the project's own, or else one that ships with leafclick."""
    folders = [root / "conf" / "datasets" for root in (pipeline_folder(), project_root())]
    paths = {path.stem: path for folder in folders for path in folder.glob("*.yaml")}
    if name not in paths:
        raise InputError(f"There is no preset {name!r}. Choose one of: {', '.join(sorted(paths))}.")
    try:
        return parse(Dataset, yaml.safe_load(paths[name].read_bytes()), str(paths[name]))
    except yaml.YAMLError as error:
        raise InputError(f"{paths[name]} is not valid YAML: {error}") from None


def source_files(dataset: Dataset) -> list[Path]:
    """Every file that the dataset reads: its logs in order, then its side tables."""
    return log_files(dataset) + side_files(dataset)


def log_files(dataset: Dataset) -> list[Path]:
    found = [path for pattern in dataset.files for path in _find(pattern, dataset)]
    sides = side_files(dataset)
    return [path for path in dict.fromkeys(found) if path not in sides]


def side_files(dataset: Dataset) -> list[Path]:
    files = []
    for side in dataset.side_tables:
        found = _find(side.file, dataset)
        if len(found) > 1:
            raise InputError(f"side_tables: {side.file} matches {len(found)} files. Name one.")
        files += found
    return files


def _find(pattern: str, dataset: Dataset) -> list[Path]:
    path = Path(pattern).expanduser()
    if found := expand(path, data_folder()):
        return found
    where = "" if path.is_absolute() else f" LEAFCLICK_DATA names the data folder, {data_folder()}."
    remedy = dataset.obtain or "Correct the path in the dataset file."
    raise InputError(f"No file matches {data_folder() / path}. {remedy.strip()}{where}")


def expand(pattern: Path, root: Path) -> list[Path]:
    """The files that a path, a folder or a glob stands for, with `day_2` before `day_10`."""
    matches = [root / pattern]
    if not matches[0].exists():
        names = glob.glob(str(pattern), root_dir=root, recursive=True)  # noqa: PTH207
        matches = [root / name for name in names]
    files = {file for match in matches for file in _within(match)}
    unpacked_too = {
        file for file in files if file.suffix == ".gz" and file.with_suffix("") in files
    }
    return sorted(files - unpacked_too, key=_natural)


def _within(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    children = [child for child in path.iterdir() if not _NOT_LOGS.search(child.name)]
    return [file for child in children for file in _within(child)]


def _natural(path: Path) -> tuple[list[int | str], Path]:
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path
