"""Where a dataset's files are on this machine."""

import os
from pathlib import Path

from leafclick.logs.datasets.dataset import Dataset, SideTable
from leafclick.logs.io.delta import refuse_unordered
from leafclick.logs.io.folders import expand
from leafclick.schema import InputError
from leafclick.storage import project_root

LOCAL_FOLDER = ".data-folder"  # where `init` found the log. It is kept out of git.


def data_folder() -> Path:
    """The folder that relative paths in a dataset file start from."""
    return project_root() / Path(os.environ.get("LEAFCLICK_DATA") or "data").expanduser()


def simulated_in(dataset: Dataset, folder: Path) -> Dataset:
    """The dataset, with its files in the folder that the simulator wrote, if it is simulated."""
    if dataset.simulate is None:
        return dataset
    return dataset.model_copy(update={"folder": str(folder.resolve()), "files": ("log.parquet",)})


def source_files(dataset: Dataset) -> list[Path]:
    """Every file that the dataset reads: its logs in order, then its side tables."""
    return log_files(dataset) + side_files(dataset)


def log_files(dataset: Dataset) -> list[Path]:
    found = [path for pattern in dataset.files for path in _find(pattern, dataset)]
    sides = side_files(dataset)
    files = [path for path in dict.fromkeys(found) if path not in sides]
    if dataset.time is None:
        refuse_unordered(files)
    return files


def side_files(dataset: Dataset) -> list[Path]:
    return [path for side in dataset.side_tables for path in files_of(side, dataset)]


def files_of(side: SideTable, dataset: Dataset) -> list[Path]:
    return _find(side.file, dataset)


def _find(pattern: str, dataset: Dataset) -> list[Path]:
    path, folders = Path(pattern).expanduser(), _folders(dataset)
    for folder in folders:
        if found := expand(path, folder):
            return found
    where = "" if path.is_absolute() else f" LEAFCLICK_DATA names the data folder, {data_folder()}."
    remedy = dataset.obtain or "Correct the path in the dataset file."
    raise InputError(f"No file matches {folders[0] / path}. {remedy.strip()}{where}")


def _folders(dataset: Dataset) -> list[Path]:
    """The places to look: a project may have moved with its data, alone, or to another machine."""
    if dataset.folder is None:
        return [data_folder()]
    record = project_root() / LOCAL_FOLDER
    recorded = [Path(record.read_text("utf-8"))] if record.is_file() else []
    return [
        (project_root() / Path(dataset.folder).expanduser()).resolve(),
        *recorded,
        data_folder(),
    ]
