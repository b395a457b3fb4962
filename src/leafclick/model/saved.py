"""The saved model: one folder with all that is needed to score raw rows. It holds no pickle."""

import errno
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from leafclick.features import persistence
from leafclick.features.featurizer import Featurizer
from leafclick.features.persistence import load_featurizer, save_featurizer, save_history
from leafclick.features.profile import Profile
from leafclick.features.scorers import load_scorers, save_scorers
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.sides.store import SideStore
from leafclick.model import side_files
from leafclick.model.forms import load_predictor
from leafclick.model.predictor import Predictor
from leafclick.model.updates import recent
from leafclick.model.updates.recent import RecentRows
from leafclick.schema import InputError
from leafclick.storage import (
    atomic,
    being_replaced,
    digest,
    read_json,
    read_versioned,
    recover,
    share,
    write_json,
)

FORMAT = 3
MANIFEST = "model.json"
LATEST = "latest"  # in a deployment, the link to the version in service


@dataclass(frozen=True)
class ModelParts:
    dataset: Dataset
    side_tables: Sequence[SideStore]
    featurizer: Featurizer
    predictor: Predictor
    profile: Profile | None = None  # a model of format 1 has none
    recent: RecentRows | None = None  # None if it has kept no rows yet


def is_deployment(folder: Path) -> bool:
    return (folder / LATEST).is_symlink() and not (folder / MANIFEST).exists()


def is_version(folder: Path) -> bool:
    """Whether a resolved path is that of a version in a deployment. Such a folder never changes."""
    return folder.name[:1] == "v" and folder.name[1:].isdigit() and is_deployment(folder.parent)


def write_model(folder: Path, model: ModelParts) -> None:
    """Write the folder whole, or not at all. Only a model or an empty folder is replaced, and it
    keeps its mode and the user's own files."""
    folder = folder.resolve()
    refuse_to_replace(folder)
    try:
        with atomic(folder) as draft:
            write_files(draft, model)
            if folder.is_dir():
                _carry_over(folder, draft)
    except OSError as error:
        if error.errno in (errno.EBUSY, errno.EXDEV):
            raise InputError(_cannot_replace(folder)) from None
        raise


def refuse_to_replace(folder: Path) -> None:
    """Unless it is a model, is empty, or does not exist."""
    folder = folder.resolve()
    if is_deployment(folder) or is_version(folder):
        raise InputError(f"{folder} belongs to a deployment. Use `leafclick deploy` to change it.")
    occupied = any(folder.iterdir()) if folder.is_dir() else folder.exists()
    if occupied and not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} exists and is not a model. Choose a new folder.")
    if os.path.ismount(folder):
        raise InputError(_cannot_replace(folder))


def _cannot_replace(folder: Path) -> str:
    return (
        f"{folder} cannot be replaced, as it is a mount point or part of a container's image. A "
        "deployment works there: run `leafclick deploy MODEL FOLDER` once, and then "
        "`leafclick update FOLDER FILE`."
    )


def write_files(
    folder: Path, model: ModelParts, updates: Path | None = None, beside: Path | None = None
) -> None:
    """Fill a new folder. `updates` is a version that differs from `model` only by updates: the
    files that those leave alone are then linked and not written. A version that this one is
    `beside` may be of any model, and shares only what side tables they have in common."""
    manifest = read_json(updates / MANIFEST) if updates else {}
    if updates and manifest["format"] == FORMAT:
        save_history(model.featurizer, folder, sharing=True)
        for name in manifest["sha256"]:
            if not _is_state(name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                share(updates / name, folder / name)
    else:
        save_featurizer(model.featurizer, folder)
        save_scorers(map(model.dataset.scorer, model.featurizer.schema.scored), folder)
        model.predictor.save(folder)
        if model.profile:
            write_json(folder / "profile.json", model.profile.model_dump(exclude_defaults=True))
        write_json(folder / "dataset.json", _portable(model.dataset))
    linked = side_files.save(
        model.side_tables, model.dataset, folder, _by_digest(updates or beside)
    )
    if model.recent:
        model.recent.save(folder)

    digests = {}
    for path in filter(Path.is_file, sorted(folder.rglob("*"))):
        name = path.relative_to(folder).as_posix()
        if updates and name in manifest["sha256"] and path.samefile(updates / name):
            linked[name] = manifest["sha256"][name]
        digests[name] = linked.get(name) or digest(path)
    write_json(folder / MANIFEST, {"format": FORMAT, "sha256": digests})


def _by_digest(version: Path | None) -> dict[str, Path]:
    """The side files of a version that are fit to share. A damaged one is left behind, since the
    next version's manifest would make it look untouched."""
    if version is None:
        return {}
    digests = read_json(version / MANIFEST)["sha256"]
    files = {sha: version / name for name, sha in digests.items() if side_files.is_side_file(name)}
    return {sha: file for sha, file in files.items() if _is_intact(file, sha, in_a_version=True)}


def _is_intact(file: Path, expected: str, in_a_version: bool) -> bool:
    if not file.is_file():
        return False
    is_trusted = in_a_version and side_files.is_untouched(file, file.with_name(MANIFEST))
    return is_trusted or digest(file) == expected


def _is_state(name: str) -> bool:
    """Whether an update may change this file."""
    is_recent = name in (recent.SETTINGS, recent.ROWS)
    return is_recent or persistence.is_history_file(name) or side_files.is_side_file(name)


def _portable(dataset: Dataset) -> dict[str, object]:
    """The dataset's file, with no trace of the folders it was read from."""
    values = dataset.model_dump(mode="json", exclude={"folder"})
    values["files"] = [Path(file).name for file in dataset.files]
    for side in values["side_tables"]:
        side["file"] = Path(side["file"]).name
    return values


def _carry_over(old: Path, new: Path) -> None:
    """Give the new folder the old one's mode and owner, and the files that are not its model's."""
    ours = {MANIFEST}
    with suppress(OSError, ValueError, KeyError, TypeError):  # it is empty, or damaged
        ours |= {Path(name).parts[0] for name in read_json(old / MANIFEST)["sha256"]}
    for path in old.iterdir():
        if path.name in ours or (new / path.name).exists():
            continue
        if path.is_symlink():
            (new / path.name).symlink_to(path.readlink())
        elif path.is_dir():
            shutil.copytree(path, new / path.name, symlinks=True)
        else:
            share(path, new / path.name)
    if hasattr(os, "chown"):
        for owner in (-1, old.stat().st_uid):  # only root can give a folder away
            with suppress(PermissionError):
                os.chown(new, owner, old.stat().st_gid)
    shutil.copymode(old, new)


def read_model(path: Path) -> ModelParts:
    """An update may replace the folder while we read. We then read again, and never mix the two."""
    while True:
        folder = _located(path)
        before = folder, _identity(folder)
        try:
            parts = _read(folder)
        except Exception:
            if (_located(path), _identity(folder)) == before:
                raise
        else:
            if _identity(folder) == before[1]:
                return parts


def _located(path: Path) -> Path:
    """The folder that has the model's files at this moment."""
    folder = (path / LATEST if is_deployment(path) else path).resolve()
    if folder.exists():
        return folder
    recover(folder.parent)
    return being_replaced(folder) or folder


def _identity(folder: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = (folder / MANIFEST).stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _read(folder: Path) -> ModelParts:
    mapped = is_version(folder)
    digests = _verified(folder, mapped)
    dataset = Dataset.from_saved(read_json(folder / "dataset.json"))
    sides = side_files.load(folder, dataset, digests, mapped)
    featurizer = load_featurizer(folder, mapped)
    dataset = dataset.with_scorers(load_scorers(featurizer.schema, folder))
    profile = Profile(**read_json(path)) if (path := folder / "profile.json").exists() else None
    predictor = load_predictor(folder, featurizer.features)
    return ModelParts(
        dataset, sides, featurizer, predictor, profile, RecentRows.load(folder, mapped)
    )


def _verified(folder: Path, mapped: bool) -> dict[str, str]:
    """The digest of each file."""
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} is not a leafclick model: it has no {MANIFEST}. "
            "The pipeline saves one in artifacts/model."
        )
    remedy = "Copy the model again, or restore it with `dvc checkout`."
    digests = read_versioned(folder / MANIFEST, "model", FORMAT, remedy).get("sha256")
    if not isinstance(digests, dict):
        raise InputError(f"{folder / MANIFEST} is damaged. {remedy}")
    for name, expected in digests.items():
        if not _is_intact(folder / name, expected, in_a_version=mapped):
            raise InputError(f"{folder / name} is missing or damaged. {remedy}")
    return digests
