"""Settings: Hydra composes `params.yaml` with files of `conf/`, and pydantic types the result.

A stage asks only for the sections it uses, so it imports only the code that they belong to.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from leafclick.schema import InputError, Parsed, parse

FORMAT = 3


@dataclass(frozen=True)
class Config:
    values: dict[str, Any]

    def section(self, key: str, kind: type[Parsed]) -> Parsed:
        return parse(kind, self.values.get(key), "params.yaml", key)

    def parse(self, kind: type[Parsed], source: str = "params.yaml") -> Parsed:
        """The top-level keys that `kind` declares, typed."""
        wanted = {key: value for key, value in self.values.items() if key in kind.model_fields}
        return parse(kind, wanted, source)


def load(*, outdated_ok: bool = False) -> Config:
    """The `params.yaml` of the project in the working directory.

    A command that runs no stage passes `outdated_ok`, and so works before `leafclick upgrade`.
    """
    if not Path("params.yaml").is_file():
        raise InputError("There is no params.yaml here. Run this in a leafclick project's folder.")
    config = Config(_compose("config", [], "params.yaml"))
    found = config.values.get("format")
    if found not in range(1, FORMAT + 1):
        raise InputError(
            f"params.yaml has format {found!r}, and this leafclick reads formats up to "
            f"{FORMAT}. Upgrade leafclick."
        )
    if found != FORMAT and not outdated_ok:
        raise InputError(
            "This project was made by an earlier leafclick. Run `leafclick upgrade` here: "
            "it shows what it changes, and keeps your edits and your results."
        )
    return config


def load_files(
    group: str, names: Sequence[str], root: Path = Path()
) -> list[tuple[dict[str, Any], str]]:
    """The content of each dataset or study file, and its path for messages."""
    known = sorted(path.stem for path in Path(root, "conf", group).glob("*.yaml"))
    sources = [f"conf/{group}/{name}.yaml" for name in names]
    for name, source in zip(names, sources, strict=True):
        if name not in known:
            raise InputError(f"params.yaml: there is no {source}. Choose from: {', '.join(known)}.")
    overrides = [f"+{group}@file{k}='{name}'" for k, name in enumerate(names)]
    blamed = sources[0] if len(sources) == 1 else f"A file in conf/{group}"
    composed = _compose(None, overrides, blamed, root)
    return [(composed.get(f"file{k}", {}), source) for k, source in enumerate(sources)]


def instantiate(values: Mapping[str, Any]) -> Any:
    """The object that a `_target_` and its arguments describe. Raises what its code raised."""
    from hydra.utils import instantiate

    try:
        return instantiate(values, _convert_="all")
    except HydraException as error:
        raise error.__cause__ or error from None


def as_written(path: Path) -> dict[str, Any]:
    """A YAML file with every value as text."""
    return yaml.load(path.read_bytes(), yaml.BaseLoader) or {}


def sweep_jobs(arguments: Sequence[str]) -> list[list[str]]:
    """Every combination of Hydra's multirun arguments, as a list of overrides.

    >>> sweep_jobs(["dataset=a,b", "seed=range(2)"])[1]
    ['dataset=a', 'seed=1']
    """
    try:
        overrides = OverridesParser.create().parse_overrides(list(arguments))
        choices = [
            [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]
            if override.is_sweep_override()
            else [str(override.input_line)]
            for override in overrides
        ]
    except HydraException as error:
        raise InputError(f"Write each setting as KEY=A,B. {error}") from None
    return [list(job) for job in itertools.product(*choices)]


def _compose(
    name: str | None, overrides: list[str], source: str, root: Path = Path()
) -> dict[str, Any]:
    try:
        with initialize_config_dir(str((root / "conf").resolve()), version_base="1.3"):
            return _plain(compose(name, overrides))
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise InputError(f"{source} cannot be read: {error}") from None


def _plain(config: Any) -> Any:
    return OmegaConf.to_container(config, resolve=False)  # `${...}` in a column's name stays text
