"""The page, its Markdown twin, their figures, and the tables of claims and recommendations."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from pydantic import BaseModel

from leafclick.config import Config, as_written
from leafclick.logs.datasets.dataset import pipeline_folder
from leafclick.report import columns
from leafclick.report.page import render
from leafclick.report.results import Results
from leafclick.report.verdicts import shortfall
from leafclick.schema import Frozen
from leafclick.stages import paths
from leafclick.storage import atomic, read_json, write_json, write_table, write_text
from leafclick.studies.recommendations import Choice, recommend_all
from leafclick.tracking.settings import TrackingConfig

CLAIM_COLUMNS = [
    *("claim", "section", "paper", "estimate", "low", "high", "verdict", "note"),
    *("threshold", "margin", "other_days_low", "other_days_high"),
]
RECOMMENDATION_COLUMNS = ["setting", "value", "cost", "low", "high", "note"]


class StudyParams(BaseModel):
    """The keys of `study` that the report uses."""

    names: tuple[str, ...]
    tolerance: float


class Params(Frozen, frozen=True):
    dataset: str
    study: StudyParams
    tracking: TrackingConfig = TrackingConfig()


def main(settings: Config) -> None:
    params = settings.parse(Params)
    results = read_results(params, params.study.names)
    pages, figures = render(results)
    with atomic(paths.FIGURES) as folder:
        for name, svg in figures.items():
            write_text(folder / f"{name}.svg", svg)
    for name, text in pages.items():
        write_text(paths.REPORTS / name, text)
    write_table(paths.COLUMNS, columns.table(results))
    write_table(paths.CLAIMS, _claims(results))
    write_table(paths.RECOMMENDATIONS, _recommendations(results))
    measured = [v for v in results.verdicts if v["estimate"] is not None]
    write_json(paths.EFFECTS, {v["claim"]: round(v["estimate"], 8) for v in measured})


def read_results(params: Params, studies: Sequence[str]) -> Results:
    findings = [read_json(paths.FINDINGS / f"{name}.json") for name in studies]
    metrics, setup = read_json(paths.METRICS), read_json(paths.EVALUATION)
    tolerance = params.study.tolerance
    choices = {
        study["name"]: [Choice(**choice) for choice in study["choices"]] for study in findings
    }
    return Results(
        dataset=params.dataset,
        declared=read_json(paths.DATA_FINGERPRINT)["dataset"],
        summary=read_json(paths.SUMMARY),
        split=read_json(paths.SPLIT),
        metrics=metrics,
        setup=setup,
        segments=_segments(setup["segments"]),
        reliability={
            m: pd.read_csv(paths.PLOTS / f"reliability_{m}.csv") for m in metrics["models"]
        },
        columns=read_json(paths.INFLUENCES),
        rules=read_json(paths.RULES),
        studies=findings,
        not_run=_not_run(params.study.names),
        tolerance=tolerance,
        max_calibration_error=params.tracking.max_calibration_error,
        recommendations=recommend_all(choices, tolerance),
    )


def _not_run(names: Sequence[str]) -> dict[str, str]:
    """The studies that come with leafclick, and that these settings leave out."""
    files = sorted(pipeline_folder().glob("conf/studies/*.yaml"))
    return {file.stem: as_written(file)["question"] for file in files if file.stem not in names}


def _claims(results: Results) -> pd.DataFrame:
    rows = []
    for verdict in results.verdicts:
        _, low, high = verdict["other_days"] or (None, None, None)
        note = f"{shortfall(verdict)} {verdict['note']}".strip()
        rows.append(verdict | {"note": note, "other_days_low": low, "other_days_high": high})
    return pd.DataFrame(rows, columns=CLAIM_COLUMNS)


def _segments(table: dict[str, list[Any]]) -> pd.DataFrame:
    return pd.DataFrame(table).astype(dict.fromkeys(["estimate", "low", "high"], float))


def _recommendations(results: Results) -> pd.DataFrame:
    rows = [
        (
            r.setting,
            r.value,
            *(r.cost or [None] * 3),
            f"Saves {r.saves}. {r.advice} {r.support}".strip(),
        )
        for study in results.recommendations.values()
        for r in study
        if r.setting
    ]
    return pd.DataFrame(rows, columns=RECOMMENDATION_COLUMNS)
