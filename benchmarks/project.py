"""A throwaway copy of the pipeline, whose stages report what they cost."""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from omegaconf import OmegaConf

from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.datasets.files import source_files
from leafclick.schema import InputError

ROOT = Path(__file__).parents[1]
ONE_THREAD = {"compute.cores": 1}
WARM_UP = {"trees.max_trees": 20, "trees.tuning": [], "evaluation.resamples": 200, "study.seeds": 2}
WARM_UP |= {"linear.c": [0.001]}
WARM_UP_LOG = {"simulate.rows": 20_000, "simulate.click_rate": 0.1}


@contextmanager
def project(
    params: dict | None = None,
    dataset: dict | None = None,
    root: Path = ROOT,
    source: Path | None = None,
) -> Iterator[Path]:
    """The default project, with these dotted keys changed in params.yaml and the simulated log."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        shutil.copytree(ROOT / "benchmarks", folder / "benchmarks")
        shutil.copytree(root / "conf", folder / "conf")
        shutil.copytree(source or root / "src", folder / "src")  # with the kernels compiled so far
        for name in ("params.yaml", "dvc.yaml", ".gitignore", ".dvcignore"):
            shutil.copy(root / name, folder)
        launcher = (root / "stage.sh").read_text()
        metered = launcher.replace("exec leafclick", "exec python -m benchmarks.metered")
        (folder / "stage.sh").write_text(metered)
        _edit(folder / "params.yaml", params or {})
        if dataset:
            log = (params or {}).get("dataset", "simulated")
            _edit(folder / f"conf/datasets/{log}.yaml", dataset)
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
        subprocess.run(["dvc", "init", "--quiet"], cwd=folder, check=True)
        shutil.copy(root / ".dvc/config", folder / ".dvc")
        yield folder


@contextmanager
def compiled(
    params: dict, *targets: str, root: Path = ROOT, source: Path | None = None
) -> Iterator[Path]:
    """A copy of the source, whose kernels a small run of these stages has compiled."""
    with project(params | WARM_UP, WARM_UP_LOG, root, source) as folder:
        _edit(folder / "conf/studies/normalization.yaml", {"steps": 10})
        repro(folder, *targets)
        compileall.compile_dir(folder / "src", quiet=1)  # even if PYTHONDONTWRITEBYTECODE is set
        yield folder / "src"


def _edit(path: Path, changes: dict) -> None:
    values = OmegaConf.load(path)
    for key, value in changes.items():
        OmegaConf.update(values, key, value, merge=False)
    OmegaConf.save(values, path)


def repro(folder: Path, *targets: str) -> list[dict]:
    """Run `dvc repro`, and return what each stage cost."""
    cpu_seconds(folder, "dvc", "repro", *targets)
    return stage_costs(folder)


def cpu_seconds(folder: Path, *command: str) -> float:
    """Run a command on the project's own source, and return the CPU time of all that it started."""
    environment = os.environ | {"PYTHONPATH": str(folder / "src"), "OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen(command, cwd=folder, stdout=2, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return usage.ru_utime + usage.ru_stime


def is_present(log: str) -> bool:
    """Whether a preset is simulated, or has its files under LEAFCLICK_DATA."""
    dataset = load_preset(log)
    try:
        return bool(dataset.simulate or source_files(dataset))
    except InputError as error:
        print(f"Skipping {log}: {error}", file=sys.stderr)
        return False


def stage_costs(folder: Path) -> list[dict]:
    return [json.loads(line) for line in (folder / "costs.jsonl").read_text().splitlines()]
