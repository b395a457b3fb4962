"""Bringing a model up to what a deployment has learnt."""

import logging
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.compute import Progress
from leafclick.deployment import journal, side_rows, versions
from leafclick.deployment.record import VersionRecord
from leafclick.features.totals import NEVER
from leafclick.logs.datasets.arrivals import Export
from leafclick.model.model import Model, load_model
from leafclick.model.saved import LATEST
from leafclick.model.updates.recent import RecentRows
from leafclick.model.updates.tally import when
from leafclick.model.updates.timeline import FOREVER
from leafclick.schema import TIME

log = logging.getLogger(__name__)


def caught_up(
    model: Model, folder: Path, record: VersionRecord, learnt_through: int = 0, until: int = FOREVER
) -> Model:
    """The model after the journal's entries since `learnt_through`, one update at a time as they
    came. Rows that it knows already are passed over, and so are those from the time `until` on.

    Side rows come in their turn. Those sent from `until` on add keys, but replace no value.
    """
    _warn_of_missing_rows(model, record, learnt_through, until)
    recent = model.recent or RecentRows.none_kept(model.featurizer.history)
    entries = [entry for entry in record.journal if entry.number > learnt_through]
    if model.dataset.time:
        entries = [entry for entry in entries if entry.last_row >= recent.since]
    if entries and not learnt_through:
        model = replace(model, recent=recent.unconfirmed())
    trained_until = NEVER if learnt_through else model.featurizer.history.latest
    progress = Progress("updates caught up on", f"of {len(entries):,}")
    sides = [entry for entry in record.side_rows if entry.number > learnt_through]
    for entry in entries:
        due = [side for side in sides if side.number <= entry.number]
        model, sides = side_rows.taken(model, folder, due, until), sides[len(due) :]
        exports = journal.read_exports(versions.rows_folder(folder, entry.number), model)
        exports = [Export(export.name, _before(until, export)) for export in exports]
        # Served rows are all new, unless the model may have been trained on them.
        is_new = entry.served_from is not None and entry.served_from > trained_until
        with warnings.catch_warnings(action="ignore"):  # those were given at the time
            model, _ = model.learn(exports, skip_seen=True, served=is_new)
        progress()
    return side_rows.taken(model, folder, sides, until)


def _before(time: int, export: Export) -> Iterator[pa.Table]:
    return (table.filter(pc.less(table[TIME], time)) for table in export.tables)


def _warn_of_missing_rows(
    model: Model, record: VersionRecord, learnt_through: int, until: int
) -> None:
    if not model.dataset.time:
        if learnt_through < record.forgotten_through:
            log.warning(
                "warning: the first updates since this model are missing: they are too old."
            )
        return
    for period in record.missing_after(model.featurizer.history.latest):
        if period.after < until:
            log.warning(
                "warning: the model's history is missing the period from %s to %s, whose rows the "
                "deployment does not have. To fill it, update the model with them and deploy that.",
                when(period.after),
                when(min(period.until, until)),
            )


def as_of(folder: Path, time: int, challenger: Model) -> tuple[Model, Model]:
    """The model in service and the challenger, each knowing the deployment's rows before `time`.

    If no kept model is that old, the model in service comes as it is, and so knows later rows.
    """
    with versions.Transaction.of(
        folder
    ):  # only for its lock, so that no rows are deleted meanwhile
        champion, record = load_model(folder), VersionRecord.read(folder / LATEST)
        if not champion.dataset.time:
            return champion, side_rows.taken(challenger, folder, record.side_rows if record else ())
        record = record or VersionRecord.first("trainer", champion.featurizer.history.latest)
        old_enough = [kept for kept in record.kept_models if kept.as_of <= time]
        if record.latest >= time and old_enough:
            start = load_model(versions.model_folder(folder, old_enough[-1].number))
            champion = caught_up(start, folder, record, old_enough[-1].learnt_through, until=time)
        return champion, caught_up(challenger, folder, record, until=time)
