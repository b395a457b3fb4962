"""One classifier of `conf/models`, and its probabilities for the test rows."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from leafclick import config
from leafclick.config import Config
from leafclick.sampling import SamplingConfig
from leafclick.schema import Frozen, InputError, parse
from leafclick.stages import paths
from leafclick.storage import atomic, write_text
from leafclick.training.contender import ContenderConfig, fit_and_predict
from leafclick.training.data import TrainingData

TAKEN = ("label", "weight", "constant", "baseline", *paths.PREDICTORS)


def _usable(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if not re.fullmatch(r"[A-Za-z]\w*(-\w+)*", name, re.ASCII):
            raise ValueError(f"write {name!r} with letters, digits, - and _ only")
        if name in TAKEN or names.count(name) > 1:
            raise ValueError(f"the name {name!r} is taken; rename its file")
    return names


Names = Annotated[tuple[str, ...], AfterValidator(_usable)]


class Params(Frozen, frozen=True):
    seed: int
    sampling: SamplingConfig
    refit: bool


def main(settings: Config, name: str) -> None:
    params, data = settings.parse(Params), TrainingData.load(paths.FEATURES)
    [(contender, source)] = _load([name])
    train = data.fitted_on(params.refit).sampled(params.sampling, params.seed)
    with _blaming(source):
        p = fit_and_predict(contender, config.instantiate, train, data.test, params.seed)
    with atomic(paths.CONTENDERS / f"{name}.npy") as draft:
        np.save(draft, p)


def check_contenders(names: Sequence[str]) -> None:
    """Build each one, so that a wrong target or argument is refused before any training."""
    for contender, source in _load(names):
        with _blaming(source):
            contender.classifier(config.instantiate)
    write_text(paths.CONTENDERS / ".keep", "")  # DVC warns of a dependency that is an empty folder


def _load(names: Sequence[str]) -> list[tuple[ContenderConfig, str]]:
    files = config.load_files("models", names) if names else []
    return [(parse(ContenderConfig, values, source), source) for values, source in files]


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    """Run the user's code, which may be in the project's folder. What it raises is one error."""
    sys.path.append(folder := str(Path.cwd()))
    try:
        yield
    except Exception as error:
        raise InputError(
            f"{source}: {type(error).__name__}: {error}\n"
            "Correct that file, install what it needs, or remove it from contenders in params.yaml."
        ) from None
    finally:
        sys.path.remove(folder)
