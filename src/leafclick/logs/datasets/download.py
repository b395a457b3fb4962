"""Fetch a public dataset into the data folder."""

import logging
import shutil
import tarfile
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import pooch

from leafclick.logs.datasets.dataset import Dataset, Download
from leafclick.logs.datasets.files import data_folder, source_files
from leafclick.schema import InputError
from leafclick.storage import partial_folder

log = logging.getLogger(__name__)


def download(dataset: Dataset) -> list[Path]:
    """Fetch, check and unpack a dataset, and return its files. A checked download is reused."""
    if dataset.download is None:
        remedy = dataset.obtain or "Its dataset file has no download section."
        raise InputError(f"leafclick cannot download this dataset. {remedy.strip()}")
    folder = data_folder()
    fetched = _fetch(dataset.download, folder / "downloads")
    with partial_folder(folder) as draft:
        _unpack(fetched, draft)
        for file in [path for path in draft.rglob("*") if path.is_file()]:
            target = folder / file.relative_to(draft)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
    return source_files(dataset)


def _fetch(source: Download, folder: Path) -> Path:
    log.info("Fetching %s", source.url)
    pooch.get_logger().setLevel(logging.WARNING)
    name = PurePosixPath(urlsplit(source.url).path).name
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return Path(pooch.retrieve(source.url, source.checksum, name, folder))
    except ValueError as error:
        raise InputError(
            f"{source.url} was not kept. Try again, or check the checksum. {error}"
        ) from None
    except OSError as error:
        raise InputError(
            f"{source.url} could not be fetched ({type(error).__name__}: {str(error)[:100]}). "
            f"Try again; or fetch it another way, put it in {folder}, and rerun this command."
        ) from None


def _unpack(file: Path, folder: Path) -> None:
    if file.suffix == ".zip":
        shutil.unpack_archive(file, folder)
    elif file.name.endswith((".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")):
        _untar(file, folder)
    else:
        shutil.copyfile(file, folder / file.name)


def _untar(file: Path, folder: Path) -> None:
    """Plain files only, and only into `folder`. tarfile's own filter needs Python 3.11.4."""
    with tarfile.open(file) as archive:
        for member in archive:
            if member.isdir():
                continue
            target = (folder / member.name).resolve()
            if not (member.isfile() and target.is_relative_to(folder.resolve())):
                raise InputError(
                    f"{file} holds {member.name!r}, which is not a plain file within the archive. "
                    "Check where the archive is from, and unpack it yourself."
                )
            target.parent.mkdir(parents=True, exist_ok=True)
            archive.makefile(member, str(target))
