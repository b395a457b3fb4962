"""The page, its Markdown twin, their figures, and the table of claims."""

import pandas as pd

from leafclick.config import Config
from leafclick.report.page import Results, render
from leafclick.stages import paths
from leafclick.storage import atomic, read_json, write_json, write_table, write_text

CLAIM_COLUMNS = ["claim", "section", "paper", "estimate", "low", "high", "verdict", "note"]


def main(settings: Config) -> None:
    results = Results(
        dataset=settings["dataset"],
        summary=read_json(paths.SUMMARY),
        split=read_json(paths.SPLIT),
        metrics=read_json(paths.METRICS),
        reliability={
            m: pd.read_csv(paths.PLOTS / f"reliability_{m}.csv") for m in paths.PREDICTORS
        },
        rules=read_json(paths.RULES),
        studies=[read_json(paths.FINDINGS / f"{name}.json") for name in settings["study"]["names"]],
    )
    pages, figures = render(results)
    with atomic(paths.FIGURES) as folder:
        for name, svg in figures.items():
            write_text(folder / f"{name}.svg", svg)
    for name, text in pages.items():
        write_text(paths.REPORTS / name, text)
    write_table(paths.CLAIMS, pd.DataFrame(results.verdicts, columns=CLAIM_COLUMNS))
    measured = [v for v in results.verdicts if v["estimate"] is not None]
    write_json(paths.EFFECTS, {v["claim"]: round(v["estimate"], 8) for v in measured})
