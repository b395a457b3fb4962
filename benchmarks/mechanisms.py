"""What ages, matches and a list in an entity gain on the simulated news site.

Each is left out of the dataset file in turn, with the simulator's three mechanisms off, as the
preset has them, and three times as strong. The figure is the gain in test NE from having it.
"""

from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

import yaml

from benchmarks.project import ONE_THREAD, ROOT, project
from leafclick import stages
from leafclick.evaluation.bootstrap import EvaluationConfig
from leafclick.evaluation.intervals import gain, interval
from leafclick.schema import Array
from leafclick.stages import paths
from leafclick.stages.fitting import load_fit
from leafclick.training.data import TrainingData

ROWS = 200_000
PARAMS = {"dataset": "simulated_news", "normalizations": ["standard"], "trees.tuning": []}
PARAMS |= {"best.recipes": ["stacked_on_lr"], **ONE_THREAD}
STAGES = ["check", "ingest", "split", "features", "normalize standard", "train_gbdt"]
STAGES += ["encode_leaves", "train_lr", "train_best"]
PRESET = Path("conf/datasets/simulated_news.yaml")
CASES = [(0, "1h"), (1, "1h"), (3, "1h"), (1, "1d"), (3, "1d")]  # strength, serving.refresh
MECHANISMS = ("age_effect", "read_effect", "tag_effect")


def main(cases: Sequence[tuple[float, str]] = CASES) -> None:
    preset = yaml.safe_load((ROOT / PRESET).read_bytes())
    without = {
        "`published: timestamp`": {"columns": preset["columns"] | {"published": "ignore"}},
        "`matches`": {"matches": []},
        "`[user_id, tags]`": {"entities": [e for e in preset["entities"] if "tags" not in e]},
    }
    print(f"| Strength | Refresh | {' | '.join(without)} |\n|---|---|--:|--:|--:|")
    for strength, refresh in cases:
        switches = {name: strength * preset["simulate"][name] for name in MECHANISMS}
        declared = preset | {"simulate": preset["simulate"] | switches | {"rows": ROWS}}
        with project(PARAMS | {"serving.refresh": refresh}) as folder, chdir(folder):
            with_all = _test_probabilities(declared)
            settings = yaml.safe_load(Path("params.yaml").read_bytes())["evaluation"]
            bootstrap = TrainingData.load(paths.FEATURES).bootstrap(EvaluationConfig(**settings), 0)
            others = (_test_probabilities(declared | change) for change in without.values())
            gains = [interval(gain(bootstrap.ne(with_all), bootstrap.ne(p))) for p in others]
        cells = [strength, refresh, *(found.text() for found in gains)]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _test_probabilities(declared: dict[str, Any]) -> Array:
    PRESET.write_text(yaml.safe_dump(declared, sort_keys=False))
    for stage in STAGES:
        stages.run(*stage.split())
    data = TrainingData.load(paths.FEATURES)
    return load_fit(paths.RECIPES / "best", data.features).predictor.probabilities(data.test.matrix)
