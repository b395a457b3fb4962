"""A sweep's jobs as DVC experiments: naming them, running them and reading their results."""

import hashlib
import io
import json
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from dvc.api import read
from dvc.exceptions import DvcException

from leafclick import config
from leafclick.evaluation.bootstrap import Bootstrap, EvaluationConfig
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.files import source_files
from leafclick.report.sweep_results import Outcome
from leafclick.schema import InputError, Schema, parse
from leafclick.stages import paths, workspace
from leafclick.storage import code_digest, digest


def raw_files(dataset: str) -> list[Path]:
    """Empty if the dataset is simulated, or if its files are not all there."""
    [(values, source)] = config.load_files("datasets", [dataset])
    declared = parse(Dataset, values, source)
    try:
        return [] if declared.simulate else source_files(declared)
    except InputError:
        return []


def project_digest() -> str:
    """Of the settings, the code and the libraries, whether or not they are committed."""
    files = [Path("params.yaml"), Path("dvc.yaml"), *workspace.sources()]
    contents = [(str(path), digest(path)) for path in files if path.is_file()]
    libraries = sorted(f"{found.name}=={found.version}" for found in distributions())
    return _digest([contents, code_digest(), libraries])


def experiment_name(overrides: Sequence[str], project: str, default_dataset: str) -> str:
    """What the job changes, and a digest of all its inputs, by which a later sweep finds it."""
    settings = dict(override.partition("=")[::2] for override in overrides)
    files = []
    with suppress(InputError):  # the job itself will say what is wrong
        files = raw_files(settings.get("dataset", default_dataset).strip("'\""))
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    shown = [v if k == "dataset" else f"{k.rpartition('.')[2]}={v}" for k, v in settings.items()]
    readable = re.sub(r"[^\w=,.]+|\.{2,}", "_", ",".join(shown), flags=re.ASCII)[:80].lstrip(".")
    return f"{readable}-{_digest([overrides, project, stamps])[:7]}"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def is_finished(name: str) -> bool:
    """DVC names an experiment only when all of it has run. The cache may be gone since."""
    with suppress(DvcException, FileNotFoundError):
        return bool(_revision(name) and _read(name, paths.PREDICTIONS))
    return False


def run_experiment(name: str, overrides: Sequence[str]) -> bool:
    """One at a time, since each uses every core, and since DVC's queue hides failures."""
    if _revision(name):  # its results have left the cache, and DVC refuses a name that is taken
        subprocess.run([*workspace.DVC, "exp", "remove", "--quiet", name])
    options = [part for override in overrides for part in ("--set-param", override)]
    options += [part for path in workspace.untracked_roots() for part in ("--copy-paths", path)]
    command = [*workspace.DVC, "exp", "run", "--temp", f"--name={name}", *options]
    return subprocess.run(command, stdout=sys.stderr).returncode == 0


def _revision(name: str) -> str:
    newest = "--sort=-committerdate", "--count=1", "--format=%(objectname)"
    return workspace.git("for-each-ref", *newest, f"refs/exps/*/*/{name}").strip()


def _read(name: str, path: Path) -> bytes:
    return read(path.as_posix(), rev=_revision(name), mode="rb")


def read_outcome(name: str, overrides: Sequence[str], bootstraps: dict[str, Bootstrap]) -> Outcome:
    """`bootstraps` gains one for each set of test rows, so that runs on those rows are paired."""
    params = yaml.safe_load(_read(name, Path("params.yaml")))
    metrics = json.loads(_read(name, paths.METRICS))
    rows = pd.read_parquet(io.BytesIO(_read(name, paths.PREDICTIONS)))
    answers = rows.filter(["label", "weight"]).to_numpy(float)
    test_rows = hashlib.sha256(answers.tobytes()).hexdigest()
    if test_rows not in bootstraps:
        schema = Schema(**json.loads(_read(name, paths.SCHEMA)))
        evaluation = EvaluationConfig(**params["evaluation"])
        bootstraps[test_rows] = _bootstrap(rows, schema, evaluation, metrics["background_ctr"])
    studies = {
        study: json.loads(_read(name, paths.FINDINGS / f"{study}.json"))
        for study in params["study"]["names"]
    }
    verdicts = [verdict for study in studies.values() for verdict in study["verdicts"]]
    conditions = studies.get("conditions")
    return Outcome(
        overrides=tuple(overrides),
        experiment=name,
        dataset=params["dataset"],
        simulated=json.loads(_read(name, paths.SUMMARY))["simulated"],
        test_rows=test_rows,
        ne={model: values["ne"] for model, values in metrics["models"].items()},
        draws={m: bootstraps[test_rows].ne(rows[m].to_numpy()) for m in metrics["models"]},
        claims={verdict["claim"]: verdict for verdict in verdicts},
        conditions=conditions["rows"] if conditions and not conditions["too_thin"] else (),
    )


def _bootstrap(
    rows: pd.DataFrame, schema: Schema, evaluation: EvaluationConfig, background_ctr: float
) -> Bootstrap:
    def keys(column: str) -> Any:
        """From one, with zero for a missing value. A name that a model has gets a prefix."""
        return pd.factorize(rows.get(f"log.{column}", rows[column]))[0] + 1

    days = None
    for _, times in rows.select_dtypes("datetimetz").items():
        days = evaluation.days(times.dt.as_unit("us").astype("int64").to_numpy(), schema.timezone)
    return Bootstrap(
        rows["label"].to_numpy(),
        keys(schema.user) if schema.user else np.zeros(len(rows), int),
        background_ctr,
        evaluation.resamples,
        seed=0,
        weights=rows["weight"].to_numpy() if schema.weighted else None,
        slates=keys(schema.slate) if schema.slate else None,
        days=days,
    )
