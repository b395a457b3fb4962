"""Small projects for tests, run by real DVC or, to skip its imports, stage by stage in process."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
import yaml

from leafclick import stages

ROOT = Path(__file__).parents[1]
PLAIN_NEWS = ROOT / "tests/release/format_2/simulated_news.yaml"  # with no side table or list
SMALL = {
    "normalizations": ["standard", "bins"],
    "trees.max_trees": 40,
    "trees.learning_rate": 0.15,
    "trees.tuning": [{"random_splits": True}],
    "linear.c": [0.00001, 0.0001, 0.001, 0.01, 0.1, 1],
    "evaluation.resamples": 300,
    "study.names": ["structure"],
    "study.seeds": 2,
    "study.trees": {"patience": 10},
}


def edit(path, changes):
    """Set dotted keys in a YAML file."""
    values = yaml.safe_load(path.read_text())
    for key, value in changes.items():
        *parents, last = key.split(".")
        section = values
        for parent in parents:
            section = section[parent]
        section[last] = value
    path.write_text(yaml.safe_dump(values, sort_keys=False))


def configure(folder, params=None, **simulation):
    """The pipeline's files, set for a small simulated log."""
    shutil.copytree(ROOT / "conf", folder / "conf")
    for name in ("params.yaml", "dvc.yaml", "stage.sh", ".gitignore", ".dvcignore"):
        shutil.copy(ROOT / name, folder)
    edit(folder / "params.yaml", SMALL | (params or {}))
    simulation = {"rows": 20_000, "click_rate": 0.1} | simulation
    edit(
        folder / "conf/datasets/simulated.yaml", {f"simulate.{k}": v for k, v in simulation.items()}
    )
    return folder


def use_log(folder, log):
    """Read this frame in place of the simulator's log, which it has the columns of."""
    log.to_parquet(folder / "log.parquet")
    changes = {"simulate": None, "files": [str(folder / "log.parquet")]}
    edit(folder / "conf/datasets/simulated.yaml", changes)


def run_stages(folder, *names):
    with contextlib.chdir(folder):
        for name in names:
            stages.run(*name.split())


def run_until(folder, last):
    variants = yaml.safe_load((folder / "params.yaml").read_text())["normalizations"]
    chain = ["check", "ingest", "split", "features", *(f"normalize {v}" for v in variants)]
    chain += [
        "train_gbdt",
        "encode_leaves",
        "train_lr",
        "train_best",
        "refit",
        "package",
        "evaluate",
    ]
    run_stages(folder, *chain[: chain.index(last) + 1])
    return folder


def run_study(folder, name, **changes):
    """A study's table, and its verdicts by claim."""
    edit(folder / f"conf/studies/{name}.yaml", changes)
    run_stages(folder, f"study {name}")
    verdicts = read(folder / f"artifacts/studies/{name}.json")["verdicts"]
    return pd.read_csv(folder / f"reports/studies/{name}.csv"), {v["claim"]: v for v in verdicts}


def run(folder, *command, check=True, env=None):
    environment = os.environ | (env or {})
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True
    )
    assert not (check and done.returncode), done.stdout[-3000:] + done.stderr[-3000:]
    return done


def repro(folder, *arguments, env=None):
    """Run `dvc repro`, and return the stages that ran, leaving out the two that always do."""
    output = run(folder, "dvc", "repro", *arguments, env=env).stdout
    return set(re.findall(r"Running stage '(.+)'", output)) - {"check", "track"}


def commit(folder):
    run(folder, "git", "add", "--all")
    run(folder, "git", "commit", "--quiet", "--allow-empty", "--message", "Results")


def read(path):
    return json.loads(path.read_text())


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def unpack_release(name, folder, version=1):
    """Unpack something that an earlier release stored. See tests/release/README.md."""
    archive = ROOT / f"tests/release/format_{version}/{name}.tar.xz"
    shutil.unpack_archive(archive, folder, filter="data")
    return folder


def leafclick(*arguments):
    """Run a command in this process, and return what it printed."""
    from typer.testing import CliRunner

    from leafclick.cli import app

    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@contextlib.contextmanager
def server(folder, port, *command, env=None):
    options = {"cwd": folder, "env": os.environ | (env or {}), "start_new_session": True}
    with subprocess.Popen(
        [*command, "--port", str(port)], stdout=subprocess.PIPE, **options
    ) as process:
        try:
            for _ in range(1200):
                assert process.poll() is None
                with contextlib.suppress(OSError):
                    urlopen(f"http://127.0.0.1:{port}/health").close()
                    break
                time.sleep(0.1)
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)
