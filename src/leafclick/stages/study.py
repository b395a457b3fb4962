"""One study, on every fold: its table for people, and its verdicts for the report."""

import logging
from contextlib import chdir, suppress
from dataclasses import asdict
from typing import Any

import pandas as pd

from leafclick.cluster.connection import open_pool
from leafclick.config import Config
from leafclick.evaluation.intervals import interval
from leafclick.schema import NotEnoughData
from leafclick.stages import paths
from leafclick.stages.fitting import load_predictors, load_tuned
from leafclick.storage import with_nulls, write_json, write_table
from leafclick.studies.catalogue import load_studies
from leafclick.studies.config import StudyParams
from leafclick.studies.findings import Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.study import Study
from leafclick.training.data import TrainingData

log = logging.getLogger(__name__)


def main(settings: Config, name: str) -> None:
    [study], params, earlier = load_studies([name]), settings.parse(StudyParams), []
    for folder in paths.earlier_folds(params.evaluation.folds):
        with chdir(folder):
            earlier.append(_conduct(study, params, is_last=False))
    last = _conduct(study, params, is_last=True)
    verdicts = [
        asdict(claim.judge(key, *earlier, last)) | claim.wording
        for key, claim in study.claims.items()
    ]
    findings = last.pooled_with(earlier)
    table = findings.table()
    write_table(paths.TABLES / f"{name}.csv", table)
    outcome = _outcome(name, study, findings, table, verdicts)
    write_json(paths.FINDINGS / f"{name}.json", with_nulls(outcome))
    for verdict in verdicts:
        log.info("%s: %s", verdict["claim"], verdict["verdict"])


def _conduct(study: Study, params: StudyParams, is_last: bool) -> Findings:
    whole = TrainingData.load(paths.FEATURES)
    data = whole.thinned(params.study.max_rows) if study.within_row_budget else whole
    with open_pool(params.compute, paths.FEATURES.resolve()) as pool:
        inputs = StudyInputs(
            params,
            data,
            tuned=load_tuned(data.features),
            measured=load_predictors(paths.MEASURED, data.features),
            references=load_predictors(paths.REFERENCES, data.features),
            tuning=paths.TUNING,
            featurizer=paths.TEST_START,
            ingested=paths.INGESTED,
            log=paths.scored_log(),
            pool=pool,
            is_last=is_last,
        )
        findings = study.conduct(inputs)
    if data is not whole:
        findings.subset = "within the row budget"
        used, rows = len(data.rows), len(whole.rows)
        findings.notes.append(
            f"The row budget applies: its own fits use {used:,} of the log's {rows:,} rows."
        )
    return findings


def _outcome(
    name: str, study: Study, findings: Findings, table: pd.DataFrame, verdicts: list[dict[str, Any]]
) -> dict[str, Any]:
    answer, subset = "", {"subset": findings.subset} if findings.subset else {}
    with suppress(NotEnoughData):
        answer = study.answer(findings) if findings.cells else ""
    return {
        "name": name,
        "question": study.question,
        "answer": answer,
        "figures": [figure.model_dump(mode="json") for figure in study.figures],
        "series": {cell.series: subset | study.describe(cell.series) for cell in findings.cells},
        "notes": findings.notes,
        "too_thin": findings.too_thin,
        "verdicts": [verdict for verdict in verdicts if verdict["data"] is None],
        "other_verdicts": [verdict for verdict in verdicts if verdict["data"] is not None],
        "effects": {key: interval(effect.draws) for key, effect in findings.effects.items()},
        "choices": [choice.model_dump(mode="json") for choice in findings.choices],
        "rows": table.astype(object).where(table.notna(), None).to_dict("records"),
    }
