"""The saved model: one folder with all that is needed to score raw rows. It holds no pickle."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from leafclick.features.featurizer import Featurizer
from leafclick.features.persistence import load_featurizer, save_featurizer
from leafclick.features.profile import Profile
from leafclick.logs.datasets.dataset import Dataset
from leafclick.model.forms import load_predictor
from leafclick.model.predictor import Predictor
from leafclick.schema import InputError
from leafclick.storage import atomic, digest, read_json, recover, write_json

FORMAT = 3
MANIFEST = "model.json"
Parts = tuple[Dataset, list[pa.Table], Featurizer, Predictor, Profile | None]


def write_model(
    folder: Path,
    dataset: Dataset,
    side_tables: Sequence[pa.Table],
    featurizer: Featurizer,
    predictor: Predictor,
    profile: Profile | None,
) -> None:
    """Write the folder whole, or not at all. Only a model or an empty folder is replaced."""
    import pyarrow.parquet as pq  # slow to import, and scoring may not need it

    folder = folder.resolve()
    refuse_to_replace(folder)
    with atomic(folder) as draft:
        save_featurizer(featurizer, draft)
        predictor.save(draft)
        for k, table in enumerate(side_tables):
            pq.write_table(table, draft / f"side{k}.parquet")
        if profile:
            write_json(draft / "profile.json", profile.model_dump(exclude_defaults=True))
        write_json(draft / "dataset.json", _portable(dataset))
        written = filter(Path.is_file, sorted(draft.rglob("*")))
        files = {path.relative_to(draft).as_posix(): digest(path) for path in written}
        write_json(draft / MANIFEST, {"format": FORMAT, "sha256": files})


def refuse_to_replace(folder: Path) -> None:
    """Unless it is a model, is empty, or does not exist."""
    occupied = any(folder.iterdir()) if folder.is_dir() else folder.exists()
    if occupied and not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} exists and is not a model. Choose a new folder.")


def _portable(dataset: Dataset) -> dict[str, object]:
    """The dataset's file, with no trace of the folders it was read from."""
    values = dataset.model_dump(mode="json", exclude={"folder"})
    values["files"] = [Path(file).name for file in dataset.files]
    for side in values["side_tables"]:
        side["file"] = Path(side["file"]).name
    return values


def read_model(path: Path) -> Parts:
    """An update may replace the folder while we read. We then read again, and never mix the two."""
    folder = path.resolve()  # a link to the newest model may move too
    if not folder.exists():
        recover(folder.parent)
    while True:
        before = _identity(folder)
        try:
            parts = _read(folder)
        except Exception:
            if _identity(folder) == before:
                raise
        else:
            if _identity(folder) == before:
                return parts


def _identity(folder: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = (folder / MANIFEST).stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _read(folder: Path) -> Parts:
    _verify(folder)
    dataset = Dataset.from_saved(read_json(folder / "dataset.json"))
    sides = [_read_side(folder / f"side{k}.parquet") for k in range(len(dataset.side_tables))]
    featurizer = load_featurizer(folder)
    profile = Profile(**read_json(path)) if (path := folder / "profile.json").exists() else None
    return dataset, sides, featurizer, load_predictor(folder, featurizer.features), profile


def _read_side(path: Path) -> pa.Table:
    import pyarrow.parquet as pq  # slow to import, and scoring may not need it

    with pq.ParquetFile(path) as file:  # `read_table` would import pandas
        return file.read()


def _verify(folder: Path) -> None:
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} is not a leafclick model: it has no {MANIFEST}. "
            "The pipeline saves one in artifacts/model."
        )
    remedy = "Copy the model again, or restore it with `dvc checkout`."
    try:
        manifest = read_json(folder / MANIFEST)
        newer = manifest["format"] > FORMAT
        files = {} if newer else dict(manifest["sha256"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / MANIFEST} is damaged. {remedy}") from None
    if newer:
        raise InputError(
            f"{folder} has model format {manifest['format']}, and this leafclick reads formats "
            f"up to {FORMAT}. Upgrade leafclick."
        )
    for name, expected in files.items():
        if not (folder / name).is_file() or digest(folder / name) != expected:
            raise InputError(f"{folder / name} is missing or damaged. {remedy}")
