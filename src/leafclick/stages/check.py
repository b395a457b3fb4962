"""Refuse wrong settings before any training, and fingerprint what DVC cannot watch.

Raw files lie outside the project, and so does an installed leafclick. This stage always runs, and
the stages that depend on its fingerprints rerun only when one changes.
"""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from leafclick import config
from leafclick.cluster.connection import connect
from leafclick.compute import Compute
from leafclick.config import Config
from leafclick.data.dataset import Dataset, source_files
from leafclick.data.split import Shares
from leafclick.evaluation.bootstrap import Evaluation
from leafclick.features.featurizer import Featuring
from leafclick.features.scaling import Variant
from leafclick.schema import parse
from leafclick.stages import paths
from leafclick.storage import code_digest, digest, write_json
from leafclick.studies.catalogue import Studies
from leafclick.studies.trial import Training

LIBRARIES = ("duckdb", "lightgbm", "numba", "numpy", "pandas", "pyarrow", "scipy")
# The code that stages have in common. In a checkout, dvc.yaml lists the rest stage by stage.
COMMON_CODE = (
    "compute.py",
    "config.py",
    "engine.py",
    "records.py",
    "schema.py",
    "stages/__init__.py",
    "stages/paths.py",
    "storage.py",
)


def _distinct(variants: tuple[Variant, ...]) -> tuple[Variant, ...]:
    if len(set(variants)) < len(variants):
        raise ValueError("list each variant once")
    return variants


class Params(Training, frozen=True):
    """All of params.yaml."""

    format: int
    dataset: str
    split: Shares
    features: Featuring
    normalizations: Annotated[tuple[Variant, ...], Field(min_length=1), AfterValidator(_distinct)]
    evaluation: Evaluation
    study: Studies
    compute: Compute


def main(settings: Config) -> None:
    params = check(settings)
    if params.compute.scheduler:
        with connect(params.compute):
            pass
    write_json(paths.DATA_FINGERPRINT, _data_fingerprint(params))
    in_checkout = Path("src/leafclick").is_dir()
    code = {
        "leafclick": code_digest(COMMON_CODE) if in_checkout else code_digest(),
        **{library: version(library) for library in LIBRARIES},
    }
    write_json(paths.CODE_FINGERPRINT, code)
    paths.FINDINGS.mkdir(exist_ok=True)  # the report depends on it even when no study runs


def check(settings: Config) -> Params:
    params = parse(Params, settings.values, "params.yaml")
    params.study.check(settings)
    return params


def _data_fingerprint(params: Params) -> dict[str, object]:
    [(values, source)] = config.load_files("datasets", [params.dataset])
    dataset = parse(Dataset, values, source)
    declared = {"dataset": dataset.model_dump(mode="json")}
    if dataset.simulate is None:
        return declared | {"files": [(path.name, digest(path)) for path in source_files(dataset)]}
    from leafclick.data.simulator import Simulation

    parse(Simulation, dataset.simulate, source, "simulate")
    return declared | {"seed": params.seed}
