"""Refuse wrong settings before any training, and fingerprint what DVC cannot watch.

Raw files lie outside the project, and so does an installed leafclick. This stage always runs, and
the stages that depend on its fingerprints rerun only when one changes.
"""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import yaml
from pydantic import AfterValidator, Field

from leafclick.cluster.connection import connect
from leafclick.config import Config
from leafclick.features.scaling import Variant
from leafclick.logs.datasets.dataset import load_dataset
from leafclick.logs.datasets.defaults import with_defaults
from leafclick.logs.datasets.files import source_files
from leafclick.logs.datasets.split import SplitConfig
from leafclick.logs.io.folders import partitions
from leafclick.schema import parse
from leafclick.stages import paths
from leafclick.stages.contender import Names, check_contenders
from leafclick.stages.sources import source_digest
from leafclick.storage import digest, project_root, write_json
from leafclick.studies.catalogue import check_studies
from leafclick.studies.config import StudyParams
from leafclick.tracking.settings import TrackingConfig
from leafclick.training.featurize import FeatureConfig

LIBRARIES = ("duckdb", "lightgbm", "numba", "numpy", "pandas", "pyarrow", "scipy")


def _distinct(variants: tuple[Variant, ...]) -> tuple[Variant, ...]:
    if len(set(variants)) < len(variants):
        raise ValueError("list each variant once")
    return variants


class Params(StudyParams, frozen=True):
    """All of params.yaml."""

    format: int
    dataset: str
    split: SplitConfig
    features: FeatureConfig
    normalizations: Annotated[tuple[Variant, ...], Field(min_length=1), AfterValidator(_distinct)]
    contenders: Names
    tracking: TrackingConfig = TrackingConfig()


def main(settings: Config) -> None:
    params = check(settings)
    check_contenders(params.contenders)
    if params.compute.scheduler:
        with connect(params.compute):
            pass
    if os.environ.get("MLFLOW_REGISTRY_URI"):  # if unusable, it would fail after all the training
        from leafclick.tracking.store import open_store  # slow to import

        with open_store(project_root()):
            pass
    write_json(paths.DATA_FINGERPRINT, _data_fingerprint(params))
    _write_code_fingerprints()
    paths.FINDINGS.mkdir(exist_ok=True)  # the report depends on it even when no study runs


def check(settings: Config) -> Params:
    params = parse(Params, settings.values, "params.yaml")
    for recipe, changes in params.best.trees.items():
        dotted = {f"trees.{key}": value for key, value in changes.items()}
        params.changed(dotted, f"params.yaml, best.trees.{recipe}")
    check_studies(params)
    return params


def _write_code_fingerprints() -> None:
    libraries = {library: version(library) for library in LIBRARIES}
    for stage in yaml.safe_load(Path("dvc.yaml").read_bytes())["stages"]:
        if Path(__file__).with_name(f"{stage}.py").exists():  # a project may add its own stages
            code = {"leafclick": source_digest(stage), **libraries}
            write_json(paths.CODE_FINGERPRINTS / f"{stage}.json", code)


def _data_fingerprint(params: Params) -> dict[str, object]:
    dataset = load_dataset(params.dataset)
    if dataset.simulate is None:
        files = [
            (path.name, digest(path), *partitions(path).items()) for path in source_files(dataset)
        ]
        return {"dataset": with_defaults(dataset).model_dump(mode="json"), "files": files}
    from leafclick.logs.simulator import parse_simulation

    parse_simulation(dataset.simulate, f"conf/datasets/{params.dataset}.yaml")
    return {"dataset": dataset.model_dump(mode="json"), "seed": params.seed}
