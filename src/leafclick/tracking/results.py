"""A pipeline's results, as the runs and descriptions that MLflow shows."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mlflow.entities import Dataset

from leafclick.logs.datasets.roles import ROLES
from leafclick.records import Run
from leafclick.studies.claims import is_under_the_claim
from leafclick.tracking.publish import flatten
from leafclick.tracking.study_runs import study_runs
from leafclick.tracking.tags import COLOUR, DESCRIPTION, GAIN_OF_BEST, KIND

NOT_SETTINGS = ("credit", "obtain", "download", "folder", "common_values")  # of a dataset file
# A chart names its runs by colour alone, and MLflow's random ones often coincide.
COLOURS = {
    "best": "#0072b2",
    "trees": "#009e73",
    "lr": "#e69f00",
    "hybrid": "#cc79a7",
    "popularity": "#56b4e9",
    "baseline": "#d55e00",
    "constant": "#999999",
}


@dataclass(frozen=True)
class Results:
    dataset: str
    seed: int
    settings: dict[str, Any]  # those of params.yaml that can change a result
    declared: dict[str, Any]  # the dataset file
    summary: dict[str, Any]  # reports/data.json
    split: dict[str, Any]
    metrics: dict[str, Any]
    records: Sequence[Run]  # of the training stages and of `evaluate`
    studies: Sequence[dict[str, Any]]
    columns: Sequence[str] = ()  # the log's, from the most influential

    @property
    def verdicts(self) -> list[dict[str, Any]]:
        return [verdict for study in self.studies for verdict in study["verdicts"]]


def parent_run(results: Results) -> Run:
    """The settings, every model's metrics under its name, and the plain metrics of `best`."""
    declared = {key: value for key, value in results.declared.items() if key not in NOT_SETTINGS}
    verdicts = {f"verdict.{v['claim']}": v["verdict"] for v in results.verdicts}
    return Run(
        name=f"{results.dataset}, seed {results.seed}",
        params=results.settings | {"data": declared},
        metrics=_headline_metrics(results),
        tags={KIND: "pipeline", DESCRIPTION: _summary(results), "verdicts": _tally(results)}
        | verdicts,
    )


def child_runs(results: Results) -> list[Run]:
    """The main models come last, because MLflow lists and charts the newest runs first."""
    main = results.metrics["models"]
    models = [
        _model_run(run, results)
        if run.name in main
        else run.model_copy(update={"tags": {KIND: "candidate"}})
        for run in results.records
    ]
    models.sort(key=lambda run: (run.name in main, run.name == "best"))
    variants = [run for study in results.studies for run in study_runs(study)]
    shared = {"dataset": results.dataset, "seed": results.seed}
    return [run.model_copy(update={"params": shared | run.params}) for run in variants + models]


def _model_run(run: Run, results: Results) -> Run:
    difference = results.metrics["differences"].get(f"best_vs_{run.name}")
    gain = {GAIN_OF_BEST: 0.0}
    if difference:
        ends = [""] if difference["gain_low"] is None else ["", "_low", "_high"]
        gain = {GAIN_OF_BEST + end: 100 * difference[f"gain{end}"] for end in ends}
    about = f"{code(run.name)} on the test rows of {code(results.dataset)}, seed {results.seed}."
    tags = {KIND: "model", DESCRIPTION: about}
    if run.name in COLOURS:
        tags[COLOUR] = COLOURS[run.name]
    return run.model_copy(update={"metrics": run.metrics | gain, "tags": tags})


def dataset_entity(results: Results, digest: str) -> Dataset:
    declared, rows = results.declared, results.summary["rows"]
    roles = {name: ROLES[role] for name, role in declared["columns"].items() if role != "ignore"}
    specs = [{"name": name, "type": role.tracked_as} for name, role in roles.items()]
    specs.append({"name": declared["label"], "type": "boolean"})
    profile = {"num_rows": rows, "num_elements": rows * len(specs)}
    schema = json.dumps({"mlflow_colspec": specs})
    schema_that_fits = schema if len(schema) < 65_000 else None  # the least that a store allows
    return Dataset(
        results.dataset, digest[:32], "code", '{"tags": {}}', schema_that_fits, json.dumps(profile)
    )


def model_description(results: Results) -> str:
    [best] = [run for run in results.records if run.name == "best"]
    test_rows = results.split["rows"] - results.split["test_start"]
    recipe = ", ".join(f"{key}={value}" for key, value in flatten(best.params.get("chosen", {})))
    if results.settings["features"].get("counters"):
        fitted = f"Fitted without the last {test_rows:,} rows of {_log(results)}."
        measured = "Its metrics were measured on those rows, with the counters of their time."
    else:
        fitted = f"Fitted on every row of {_log(results)}."
        measured = (
            "Its metrics are those of its backtest (artifacts/backtest): a model with the same "
            f"settings, fitted without the last {test_rows:,} rows and measured on them."
        )
    refresh = f"They assume `serving.refresh: {results.settings['serving']['refresh']}`."
    return f"{fitted}\n\n{measured} {refresh}\n\nRecipe: {code(recipe[:2000])}"


def code(text: str) -> str:
    """Users' text in Markdown.

    >>> code("a`b\\n<c>")
    "`a'b <c>`"
    """
    return "`" + " ".join(text.replace("`", "'").split()) + "`"


def _log(results: Results) -> str:
    days = [day["day"] for day in results.summary["by_day"] or ()]
    kind = "simulated rows" if results.summary["simulated"] else "rows"
    dates = f", {days[0]} to {days[-1]}" if days else ""
    return f"{code(results.dataset)}: {results.summary['rows']:,} {kind}{dates}"


def _summary(results: Results) -> str:
    """Its first line is what the table of runs shows."""
    models = results.metrics["models"]
    lines = [f"NE {models['best']['ne']:.4f} for best, on the test rows of {_log(results)}."]
    lines += [f"Claims: {_tally(results)}."] if results.verdicts else []
    if leaders := ", ".join(map(code, results.columns[:3])):
        lines += [f"The columns that matter most: {leaders}. `columns.csv` ranks them all."]
    lines += [""]
    for name, metrics in models.items():
        lines += [
            f"- {code(name)}: NE {metrics['ne']:.4f}, calibration {metrics['calibration']:.3f}"
        ]
    lines += [f"- {code(verdict['claim'])}: {_words(verdict)}" for verdict in results.verdicts]
    return "\n".join(lines)[:5000]


def _tally(results: Results) -> str:
    counts = Counter(map(_words, results.verdicts)).most_common()
    return ", ".join(f"{count} {words}" for words, count in counts)


def _words(verdict: Mapping[str, Any]) -> str:
    words = verdict["verdict"].replace("_", " ")
    if words == "replicated" and is_under_the_claim(
        verdict["sense"], verdict["threshold"], verdict["high"]
    ):
        return "replicated but under the claim"
    return words


def _headline_metrics(results: Results) -> dict[str, float]:
    metrics = dict(results.metrics)
    models = metrics.pop("models")
    metrics["claims"] = {
        v["claim"] + suffix: v[key]
        for v in results.verdicts
        for suffix, key in (("", "estimate"), ("_low", "low"), ("_high", "high"))
    }
    flat = flatten(models["best"] | models | metrics)
    return {name: value for name, value in flat if isinstance(value, int | float)}
