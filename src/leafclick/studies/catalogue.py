"""From a name in params.yaml to the study that its file describes."""

import pkgutil
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from leafclick import config
from leafclick.schema import InputError, parse
from leafclick.studies import protocols
from leafclick.studies.config import StudyParams
from leafclick.studies.study import Study


def check_studies(params: StudyParams) -> None:
    changes = {f"trees.{key}": value for key, value in params.study.trees.items()}
    shared = params.changed(changes, "params.yaml, study.trees")
    for study in load_studies(params.study.names):
        study.check(shared)


def load_studies(names: Sequence[str]) -> list[Study]:
    return [_parse_study(*file) for file in config.load_files("studies", names)]


def _parse_study(values: dict[str, Any], source: str) -> Study:
    protocol = values.get("protocol", "ablation")
    known = [module.name for module in pkgutil.iter_modules(protocols.__path__)]
    if protocol not in known:
        raise InputError(f"{source}: protocol must be one of {', '.join(known)}, not {protocol!r}")
    module = import_module(f"{protocols.__name__}.{protocol}").__name__
    [kind] = (kind for kind in Study.__subclasses__() if kind.__module__ == module)
    return parse(kind, values, source)
