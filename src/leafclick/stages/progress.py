"""Where a stage stands in the whole run, which DVC does not say."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Step(NamedTuple):
    doing: str
    seconds: int  # roughly, in the default run; only the proportions matter


# In the order of dvc.yaml.
STEPS = {
    "check": Step("checking the settings", 2),
    "ingest": Step("reading the log", 3),
    "split": Step("splitting it by time", 1),
    "features": Step("replaying its history into features", 12),
    "normalize": Step("fitting the scaler {}", 2),
    "train_gbdt": Step("tuning the trees", 10),
    "encode_leaves": Step("finding each row's leaves", 1),
    "train_lr": Step("tuning the linear models", 8),
    "train_best": Step("choosing the best recipe", 4),
    "refit": Step("refitting the models with the validation rows", 7),
    "contender": Step("fitting the contender {}", 15),
    "folds": Step("repeating the training on earlier test periods, if any", 1),
    "evaluate": Step("measuring the models on the test rows", 3),
    "package": Step("refitting on every row, and saving the model", 13),
    "first_report": Step("writing the first report", 3),
    "train_references": Step("fitting the models that the studies share", 14),
    "study": Step("the study {}", 9),
    "report": Step("writing the report", 6),
    "track": Step("publishing to MLflow", 8),
}


def describe(stage: str, argument: str, params: Mapping[str, Any]) -> str:
    """A line for the start of a stage. `params` has the lists that some stages run once for.

    >>> params = {"normalizations": ["bins"], "contenders": [], "study": {"names": ["a", "b"]}}
    >>> describe("study", "b", params)
    'Step 17 of 19, about 80% done: the study b'
    """
    repeats = {
        "normalize": params["normalizations"],
        "contender": params["contenders"],
        "study": params["study"]["names"],
    }
    run = [(name, item) for name in STEPS for item in repeats.get(name, [""])]
    doing = STEPS[stage].doing.format(argument)
    if (stage, argument) not in run:  # it was started by hand
        return doing
    number, seconds = run.index((stage, argument)), [STEPS[name].seconds for name, _ in run]
    done = round(20 * sum(seconds[:number]) / sum(seconds)) / 20
    return f"Step {number + 1} of {len(run)}, about {done:.0%} done: {doing}"
