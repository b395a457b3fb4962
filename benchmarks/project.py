"""A throwaway copy of the pipeline, whose stages report what they cost."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from omegaconf import OmegaConf

ROOT = Path(__file__).parents[1]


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
        for name in ("benchmarks", "conf"):
            shutil.copytree(root / name, folder / name)
        shutil.copytree(source or root / "src", folder / "src")  # with the kernels compiled so far
        for name in ("params.yaml", "dvc.yaml", ".gitignore", ".dvcignore"):
            shutil.copy(root / name, folder)
        launcher = (root / "stage.sh").read_text()
        metered = launcher.replace("exec leafclick", "exec python -m benchmarks.metered")
        (folder / "stage.sh").write_text(metered)
        _edit(folder / "params.yaml", params or {})
        _edit(folder / "conf/datasets/simulated.yaml", dataset or {})
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
        subprocess.run(["dvc", "init", "--quiet"], cwd=folder, check=True)
        shutil.copy(root / ".dvc/config", folder / ".dvc")
        yield folder


def _edit(path: Path, changes: dict) -> None:
    values = OmegaConf.load(path)
    for key, value in changes.items():
        OmegaConf.update(values, key, value, merge=False)
    OmegaConf.save(values, path)


def repro(folder: Path, *targets: str) -> list[dict]:
    """Run `dvc repro`, and return what each stage cost."""
    subprocess.run(["dvc", "repro", *targets], cwd=folder, stdout=2, check=True)
    return [json.loads(line) for line in (folder / "costs.jsonl").read_text().splitlines()]
