"""The models' part of the report, which need not wait for the studies."""

import logging

from leafclick.config import Config
from leafclick.report.page import render_first
from leafclick.stages import paths
from leafclick.stages.report import Params, read_results
from leafclick.storage import write_text

log = logging.getLogger(__name__)


def main(settings: Config) -> None:
    params = settings.parse(Params)
    write_text(paths.FIRST_PAGE, render_first(read_results(params, studies=())))
    log.info("\nThe model is saved in %s. Open %s for its results.", paths.MODEL, paths.FIRST_PAGE)
    log.info(
        "Still to come: the studies (%d), and then %s, with the paper's claims and the settings "
        "to change.\n",
        len(params.study.names),
        paths.PAGE,
    )
