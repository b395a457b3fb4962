"""A new project for a user's log, derived from leafclick's own pipeline files."""

import glob
import logging
import os
import re
import secrets
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import replace
from pathlib import Path

from leafclick.logs.datasets.dataset import Dataset, pipeline_folder
from leafclick.logs.datasets.files import LOCAL_FOLDER
from leafclick.logs.inference.hints import Proposal
from leafclick.logs.inference.propose import dataset_yaml
from leafclick.schema import InputError
from leafclick.storage import write_text

log = logging.getLogger(__name__)
IGNORED = [
    "/artifacts/",
    "/.mlflow/",
    "/.environment",
    f"/{LOCAL_FOLDER}",
    "/data/",
    "/.venv/",
    "/dvc_plots/",
    ".partial-*/",
]


def refuse_existing(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not empty. Choose a new folder.")


def create(
    folder: Path, proposal: Proposal, data: Path, preset: str | None, absolute_paths: bool = False
) -> None:
    name = preset or _dataset_name(data)
    home = next(parent for parent in data.expanduser().resolve().parents if parent.is_dir())
    if not absolute_paths:
        proposal = replace(proposal, dataset=_relative(proposal.dataset, home, folder))
    with tempfile.TemporaryDirectory(prefix="leafclick-") as scratch:
        draft = Path(scratch) / "project"
        _copy_pipeline(draft, name, _model_name(folder))
        write_text(draft / f"conf/datasets/{name}.yaml", dataset_yaml(proposal))
        write_text(draft / ".gitignore", "\n".join(IGNORED) + "\n")
        write_text(draft / ".environment", sysconfig.get_path("scripts"))
        write_text(draft / LOCAL_FOLDER, str(home))
        _start_repository(draft)
        refuse_existing(folder)
        shutil.copytree(draft, folder, dirs_exist_ok=True)  # a shell may be standing in the folder
    for warning in proposal.warnings:
        log.warning("warning: %s", warning)
    log.info("Created %s. Check conf/datasets/%s.yaml, then run `dvc repro` there.", folder, name)


def _relative(dataset: Dataset, home: Path, project: Path) -> Dataset:
    """The dataset with its paths from `home`, and with `home` as a path from the project."""

    def inside(path: str) -> str:
        escaped = Path(glob.escape(str(home)))
        start = escaped if Path(path).is_relative_to(escaped) else home
        return Path(os.path.relpath(path, start)).as_posix()  # a side file may lie elsewhere

    sides = [side.model_copy(update={"file": inside(side.file)}) for side in dataset.side_tables]
    paths = {"files": tuple(map(inside, dataset.files)), "side_tables": tuple(sides)}
    return dataset.model_copy(update=paths | {"folder": os.path.relpath(home, project.resolve())})


def _dataset_name(data: Path) -> str:
    """A name that needs no quotes in YAML, Hydra or a shell, and that no preset has."""
    name = re.sub(r"[^a-z0-9]+", "_", data.name.split(".")[0].lower()).strip("_")
    taken = (pipeline_folder() / f"conf/datasets/{name}.yaml").exists()
    is_word = name[:1].isalpha() and name not in ("null", "true", "false", "yes", "no", "on", "off")
    return name if is_word and not taken and len(name) > 1 else f"log_{name}".strip("_")


def _model_name(folder: Path) -> str:
    """The suffix keeps two projects in folders of the same name apart on a shared server."""
    name = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower()).strip("-")[:50]
    return f"{name or 'leafclick'}-{secrets.token_hex(2)}"


def _copy_pipeline(project: Path, dataset: str, model_name: str) -> None:
    source = pipeline_folder()
    shutil.copytree(source / "conf", project / "conf", copy_function=shutil.copyfile)
    for name in ("dvc.yaml", "stage.sh"):
        shutil.copyfile(source / name, project / name)
    params = (source / "params.yaml").read_text("utf-8")
    params = re.sub(r"(?m)^dataset: \w+", f"dataset: {dataset}", params)
    params = re.sub(r"(?m)^  model_name: \S+", f'  model_name: "{model_name}"', params)
    write_text(project / "params.yaml", params)


def _start_repository(project: Path) -> None:
    """`dvc exp run` needs a commit, and a commit needs an author, which a new machine lacks."""
    dvc = [sys.executable, "-m", "dvc"]
    _run(["git", "init", "--quiet"], project)
    _run([*dvc, "init", "--quiet"], project)
    write_text(project / ".dvc/config", "[core]\n    analytics = false\n    check_update = false\n")
    for key, value in (("user.name", "leafclick"), ("user.email", "leafclick@localhost")):
        if subprocess.run(["git", "config", key], cwd=project, capture_output=True).returncode:
            _run(["git", "config", key, value], project)
    _run(["git", "add", "--all"], project)
    _run(["git", "commit", "--quiet", "--message", "Start a leafclick project"], project)


def _run(command: list[str], project: Path) -> None:
    environment = os.environ | {"DVC_NO_ANALYTICS": "1"}
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
