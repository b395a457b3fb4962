"""One study: its table for people, and its verdicts for the report."""

import logging
from dataclasses import asdict

from leafclick.config import Config
from leafclick.stages import paths
from leafclick.stages.fitting import load_predictors, load_tuned, open_study_executor
from leafclick.storage import write_json, write_table
from leafclick.studies.catalogue import load_studies
from leafclick.studies.claims import Verdict
from leafclick.studies.config import StudyParams
from leafclick.studies.findings import Findings
from leafclick.studies.inputs import StudyInputs
from leafclick.studies.study import Study
from leafclick.training.data import TrainingData

log = logging.getLogger(__name__)


def main(settings: Config, name: str) -> None:
    [study] = load_studies([name])
    findings, verdicts = _conduct(study, settings.parse(StudyParams))
    table = findings.table()
    write_table(paths.TABLES / f"{name}.csv", table)
    outcome = {
        "name": name,
        "question": study.question,
        "figures": [figure.model_dump(mode="json") for figure in study.figures],
        "notes": findings.notes,
        "verdicts": [asdict(v) | study.claims[v.claim].wording for v in verdicts],
        "rows": table.astype(object).where(table.notna(), None).to_dict("records"),
    }
    write_json(paths.FINDINGS / f"{name}.json", outcome)
    for verdict in verdicts:
        log.info("%s: %s", verdict.claim, verdict.verdict)


def _conduct(study: Study, params: StudyParams) -> tuple[Findings, list[Verdict]]:
    whole = TrainingData.load(paths.FEATURES)
    data = whole.thinned(params.study.max_rows) if study.within_row_budget else whole
    measured, references = (
        load_predictors(folder, data.features) for folder in (paths.MEASURED, paths.REFERENCES)
    )
    models = load_tuned(data.features), measured, references
    with open_study_executor(params.compute) as executor:
        inputs = StudyInputs(params, data, *models, paths.TEST_START, paths.INGESTED, executor)
        findings, verdicts = study.conduct(inputs)
    if data is not whole:
        used, rows = len(data.rows), len(whole.rows)
        findings.notes.append(
            f"The row budget applies: its own fits use {used:,} of the log's {rows:,} rows."
        )
    return findings, verdicts
