"""A Hydra multirun in which each job is a DVC experiment, run in a copy of the project."""

import logging
from collections.abc import Sequence
from pathlib import Path

from leafclick import config
from leafclick.commands import experiments
from leafclick.commands.terminal import print_table
from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import Interval
from leafclick.report.sweep import page
from leafclick.report.sweep_conditions import conditions_table, pool_situations
from leafclick.report.sweep_conditions_figure import conditions_figure
from leafclick.report.sweep_figures import overview_figure
from leafclick.report.sweep_results import Evidence, Outcome, claim_table, pair_table, weigh_claims
from leafclick.report.wording import amount
from leafclick.schema import Frozen, InputError
from leafclick.stages import paths, workspace
from leafclick.storage import write_table, write_text

log = logging.getLogger(__name__)


class Params(Frozen, frozen=True):
    dataset: str


def sweep(arguments: Sequence[str], real_logs: bool = False) -> None:
    params = config.load().parse(Params)
    arguments = [_real_logs(arguments), *arguments] if real_logs else arguments
    if not arguments:
        raise InputError("Name the settings to sweep, such as seed=0,1, or give --real-logs.")
    if not workspace.commit():
        raise InputError("DVC runs experiments only in a git repository that has a commit.")
    outcomes, failed = _run_jobs(config.sweep_jobs(arguments), params.dataset)
    evidence = weigh_claims(outcomes)
    if outcomes:
        _write(outcomes, evidence, failed)
    _print(outcomes, evidence, failed)
    if failed:
        jobs = len(failed) + len(outcomes)
        raise InputError(f"{len(failed)} of {jobs} jobs failed: {'; '.join(failed)}")


def _real_logs(arguments: Sequence[str]) -> str:
    if any(argument.startswith("dataset=") for argument in arguments):
        raise InputError("--real-logs chooses the datasets. Leave out either it or dataset=.")
    names = sorted(path.stem for path in Path("conf/datasets").glob("*.yaml"))
    if not (present := [name for name in names if experiments.raw_files(name)]):
        raise InputError(
            "No dataset of conf/datasets has its files here. Set LEAFCLICK_DATA to the data "
            "folder, or run `leafclick download kuairand`."
        )
    return f"dataset={','.join(present)}"


def _run_jobs(jobs: Sequence[list[str]], dataset: str) -> tuple[list[Outcome], list[str]]:
    outcomes, failed, bootstraps = [], [], dict[str, Bootstrap]()
    for number, overrides in enumerate(jobs, 1):
        name = experiments.experiment_name(overrides, experiments.project_digest(), dataset)
        done = experiments.is_finished(name)
        log.info("Job %d of %d%s: %s", number, len(jobs), ", already done" * done, name)
        if done or experiments.run_experiment(name, overrides):
            outcomes.append(experiments.read_outcome(name, overrides, bootstraps))
        else:
            failed.append(" ".join(overrides))
    return outcomes, failed


def _write(outcomes: Sequence[Outcome], evidence: Sequence[Evidence], failed: list[str]) -> None:
    write_table(paths.SWEEP.with_suffix(".csv"), claim_table(outcomes, evidence))
    write_table(paths.SWEEP_PAIRS, pair_table(outcomes))
    write_text(paths.SWEEP.with_suffix(".svg"), overview_figure(evidence))
    table, figure = paths.SWEEP_CONDITIONS, paths.SWEEP_CONDITIONS.with_suffix(".svg")
    if situations := pool_situations(outcomes):
        write_table(table, conditions_table(situations))
        write_text(figure, conditions_figure(situations))
    else:  # those of an earlier sweep would pass for this one's
        table.unlink(missing_ok=True)
        figure.unlink(missing_ok=True)
    write_text(paths.SWEEP, page(outcomes, evidence, failed))
    log.info("The forest plots and the paired comparisons are in %s.", paths.SWEEP)


def _print(outcomes: Sequence[Outcome], evidence: Sequence[Evidence], failed: list[str]) -> None:
    columns = {"\n".join([r.experiment, *r.overrides]): _column(r, evidence) for r in outcomes}
    columns |= {label: {"data": "failed"} for label in failed}
    columns["pooled"] = {
        e.name: _cell(e.verdict, e.pooled.interval if e.pooled else None, e.unit) for e in evidence
    }
    rows = dict.fromkeys(row for column in columns.values() for row in column)
    print_table(
        ["", *columns], [[row, *(c.get(row, "") for c in columns.values())] for row in rows]
    )


def _column(run: Outcome, evidence: Sequence[Evidence]) -> dict[str, str]:
    cells = {"data": "simulated" if run.simulated else "real"}
    cells |= {f"NE of {model}": f"{ne:.4f}" for model, ne in run.ne.items()}
    return cells | {
        e.name: _cell(run.claims[e.name]["verdict"], run.effect(e.name), e.unit)
        for e in evidence
        if e.name in run.claims
    }


def _cell(verdict: str, effect: Interval | None, unit: str) -> str:
    if effect is None:
        return verdict
    size = f"{effect.estimate:+.2%}" if unit == "share" else amount(effect.estimate, unit)
    return f"{verdict} {size}"
