"""The flag `--side`, which several commands take."""

import logging
from collections.abc import Sequence
from pathlib import Path

from leafclick.logs.datasets.sides.reading import fitting_tables
from leafclick.model.model import Model
from leafclick.model.updates.sides import SideReport, read_side_files
from leafclick.model.updates.tally import rows

log = logging.getLogger(__name__)


def with_side_files(
    model: Model, files: Sequence[Path], only_new: bool = False
) -> tuple[Model, list[SideReport]]:
    reports = []
    for batch in read_side_files(files, model.dataset):
        model, report = model.with_side_rows(batch, only_new)
        reports.append(report)
    return model, reports


def say_what_changed(reports: Sequence[SideReport]) -> None:
    for report in reports:
        log.info(
            "%s added %s to the side table %s, and changed %s.",
            *(report.source, rows(report.added), report.table.name, f"{report.differing:,}"),
        )
        for warning in report.warnings:
            log.warning("warning: %s", warning)


def with_later_keys(
    model: Model, rival: Model | None, files: Sequence[Path]
) -> tuple[Model, Model | None]:
    """Two models to be measured on past rows, with the keys that these files add.

    A value that a file changes may date from after those rows, so only `valid_from` lets it in.
    """
    model, reports = with_side_files(model, files, only_new=True)
    for report in reports:
        if report.differing and not report.table.valid_from:
            log.warning(
                "warning: %s has other values than the model for %s of %s. The model's are used, "
                "since without valid_from those of the file may be from after the impressions.",
                *(report.source, rows(report.differing), report.table.name),
            )
    if rival:
        for batch in read_side_files(files, rival.dataset):
            if fitting_tables(batch, rival.dataset, rival.side_tables):  # it may not have the table
                rival, _ = rival.with_side_rows(batch, only_new=True)
    return model, rival
