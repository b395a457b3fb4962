"""One study: its table for people, and its verdicts for the report."""

import logging
from dataclasses import asdict

from leafclick.config import Config
from leafclick.stages import paths
from leafclick.storage import write_json, write_table
from leafclick.studies.catalogue import load_studies
from leafclick.studies.lab import Lab

log = logging.getLogger(__name__)


def main(settings: Config, name: str) -> None:
    [study] = load_studies([name])
    findings, verdicts = study.conduct(open_lab(settings))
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


def open_lab(settings: Config) -> Lab:
    predictors = paths.PREDICTORS.copy()
    predictors |= {folder.name: folder for folder in paths.LINEAR.glob("lr_*")}
    predictors |= {folder.name: folder for folder in paths.RECIPES.glob("recipe_*")}
    return Lab(
        settings,
        features=paths.FEATURES.resolve(),
        predictors={name: folder.resolve() for name, folder in predictors.items()},
        featurizer=paths.FEATURIZER.resolve(),
        ingested=paths.INGESTED.resolve(),
        references=paths.REFERENCES.resolve(),
    )
