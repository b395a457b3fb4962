"""What can be done to a deployment. Each operation adds one version, or changes nothing."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from leafclick.deployment import journal, side_rows, versions
from leafclick.deployment.catch_up import caught_up
from leafclick.deployment.record import (
    EARLIER_MODELS,
    KEEP_A_MODEL_EVERY,
    Entry,
    KeptModel,
    VersionRecord,
)
from leafclick.deployment.versions import Transaction, link_model, model_folder, rows_folder
from leafclick.logs.datasets.arrivals import RawExport
from leafclick.model.model import Model, load_model
from leafclick.model.saved import MANIFEST, write_files
from leafclick.model.updates.sides import SideReport, read_side_files
from leafclick.model.updates.update import UpdateReport
from leafclick.schema import TIME, InputError

log = logging.getLogger(__name__)


def deploy(model: Model, folder: Path) -> Model:
    """Put a model in service, caught up with the deployment's rows. Returns it as it then is."""
    with Transaction.of(folder) as change:
        history, record = model.featurizer.history, _record(change)
        # The model is kept as it came, for `promote` to rebuild it as of any later moment.
        original = change.draft(model_folder(change.folder, change.number))
        write_files(original, model, beside=change.current)
        served, learnt_through = model, 0
        if record is None:
            record = VersionRecord.first("deploy", history.latest)
        elif model.dataset.time:
            served = caught_up(model, change.folder, record)
            record = _retiring(change, record).lacking(record.latest, history.latest)
        else:
            if record.journal:
                log.warning(
                    "warning: with no timestamps, nothing says which of the deployment's rows this "
                    "model has learnt, so it has not caught up. Update it with those it lacks."
                )
            served = side_rows.taken(model, change.folder, record.side_rows)
            record, learnt_through = _retiring(change, record), change.number
        if served is model:
            link_model(original, change.new_version())
        else:
            write_files(change.new_version(), served, updates=original)
        start = KeptModel(number=change.number, as_of=history.as_of, learnt_through=learnt_through)
        change.commit(_deployed(record, served, start))
    return served


def _retiring(change: Transaction, record: VersionRecord) -> VersionRecord:
    """Keep the version in service, to roll back to."""
    assert change.current is not None
    number = int(change.current.name[1:])
    retired = KeptModel(number=number, as_of=record.latest, learnt_through=number)
    link_model(change.current, change.draft(versions.retired_folder(change.folder, number)))
    return record.changed(earlier_models=(*record.earlier_models, retired)[-EARLIER_MODELS:])


def _deployed(record: VersionRecord, model: Model, start: KeptModel) -> VersionRecord:
    latest = model.featurizer.history.latest
    return record.changed(
        made_by="deploy", latest=latest, undo_to=None, files=(), kept_models=(start,)
    )


def roll_back(folder: Path) -> Model:
    """Put the model before back in service, caught up. Each call goes one model further back."""
    versions.require_deployment(folder)
    with Transaction.of(folder) as change:
        record = _record(change)
        if record is None or not record.earlier_models:
            raise InputError(f"{folder} has no earlier model to roll back to, so its model stays.")
        *earlier_models, last = record.earlier_models
        source = versions.retired_folder(change.folder, last.number)
        retired = load_model(source)
        model = caught_up(retired, change.folder, record, last.learnt_through)
        write_files(change.new_version(), model, updates=source)
        link_model(source, change.draft(model_folder(change.folder, change.number)))
        as_of = retired.featurizer.history.as_of
        start = KeptModel(number=change.number, as_of=as_of, learnt_through=last.learnt_through)
        change.commit(_deployed(record.changed(earlier_models=tuple(earlier_models)), model, start))
    return model


def update(
    folder: Path,
    read: Callable[[Model], Sequence[RawExport]],
    skip_seen: bool,
    check: Callable[[UpdateReport], None],
    served: bool = False,
    side_files: Sequence[Path] = (),
) -> tuple[Model, UpdateReport]:
    """Add the rows of the side files to the model in service, and then learn the rows that `read`
    gives for it, unless `check` raises an error.

    If there are no side rows and none of the others is new, no version is added. Rows that were
    `served` here are all new, unless the whole file has come before.
    """
    with Transaction.of(folder) as change:
        model, record = load_model(folder), _record(change)
        assert record is not None and change.current is not None
        model, sides, sent = _with_side_files(model, side_files)
        rows, exports = change.draft(rows_folder(change.folder, change.number)), read(model)
        updated, report = model, UpdateReport()
        if exports:
            typed = model.typed(journal.recording(exports, rows))
            updated, report = model.learn(typed, skip_seen, served)
        digest = journal.rows_digest(rows)
        if (served or not model.dataset.time) and digest in {e.digest for e in record.journal}:
            updated, report = model, _all_seen(report, exports, skip_seen)
        check(report := replace(report, sides=sides))
        if not (report.learnt or sent):
            return model, report

        updated = updated if report.learnt else model
        version, history = change.new_version(), updated.featurizer.history
        write_files(version, updated, updates=change.current)
        if sent:
            record = side_rows.keep(sent, change, record, history.latest)
        if report.learnt:
            entry = Entry(
                number=change.number,
                latest=history.latest,
                last_row=report.last_row,
                digest=digest,
                served_from=report.first_row if served else None,
            )
            record = _keeping_a_model(change, record.including(entry), version, history.as_of)
        # A live trainer follows side rows, and so is still the one that keeps the deployment.
        is_trainers = record.made_by == "trainer" and not report.learnt
        record = record.changed(
            made_by="trainer" if is_trainers else "update",
            undo_to=int(change.current.name[1:]),
            files=(*map(str, side_files), *(export.name for export in exports)),
        )
        change.commit(side_rows.with_old_ones_merged(record, change))
    return updated, report


def _with_side_files(
    model: Model, files: Sequence[Path]
) -> tuple[Model, list[SideReport], list[side_rows.Sent]]:
    reports, sent = [], []
    for rows in read_side_files(files, model.dataset):
        model, report = model.with_side_rows(rows)
        reports.append(report)
        sent.append(side_rows.Sent.of(rows, report.table, model.dataset))
    return model, reports, sent


def _keeping_a_model(
    change: Transaction, record: VersionRecord, version: Path, as_of: int
) -> VersionRecord:
    """Keep the new version for `promote`, if the last one that was kept is old."""
    if record.kept_models and as_of <= record.kept_models[-1].as_of + KEEP_A_MODEL_EVERY:
        return record
    link_model(version, change.draft(model_folder(change.folder, change.number)))
    new = KeptModel(number=change.number, as_of=as_of, learnt_through=change.number)
    return record.changed(kept_models=(*record.kept_models, new))


def _all_seen(report: UpdateReport, exports: Sequence[RawExport], skip_seen: bool) -> UpdateReport:
    """Where single rows cannot be told for repeats, a whole update that comes again can."""
    fault = f"{exports[0].name} has the very rows of an earlier update, which the model has seen."
    if not skip_seen:
        raise InputError(f"{fault} Leave it out, or pass --skip-seen.")
    return UpdateReport(warnings=[f"{fault} Left out all {report.learnt:,}."])


def undo(
    folder: Path, set_aside: Callable[[Sequence[str]], None] = lambda _: None
) -> tuple[str, ...]:
    """Take the last update back, rows included. Returns the names of its files.

    `set_aside` is given those names just before, so that a rerun completes what a kill cut short.
    """
    versions.require_deployment(folder)
    with Transaction.of(folder) as change:
        record = _record(change)
        if record is None or record.undo_to is None:
            raise InputError(
                f"{folder} has no update to undo: its latest version came from `deploy` or the "
                "live trainer. `leafclick deploy --rollback` restores the model before."
            )
        before = versions.version_folder(change.folder, record.undo_to)
        if not (before / MANIFEST).exists():
            raise InputError(
                f"{folder} can undo no more than {versions.KEPT - 1} updates in a row. "
                "Deploy a model that was trained on corrected rows to a new folder."
            )
        link_model(before, change.new_version())
        set_aside(record.files)
        change.commit(_record_of(before))
    return record.files


def publish(
    model: Model,
    folder: Path,
    rows: pa.Table | None = None,
    after: int = 0,
    follower: side_rows.SideFollower | None = None,
) -> Path:
    """Add a version from the live trainer. It has learnt these typed `rows` since its last one,
    which knew the log up to the time `after`. Its side tables are those of the `follower`."""
    with Transaction.of(folder) as change:
        follower = follower or side_rows.SideFollower(model, folder)
        model = replace(model, side_tables=follower.follow().side_tables)
        latest = model.featurizer.history.latest
        record = _record(change) or VersionRecord.first("trainer", latest)
        record = record.lacking(record.latest, after if rows else latest)
        if rows:
            journal.write_typed(rows, change.draft(rows_folder(change.folder, change.number)))
            last_row = pc.max(rows[TIME]).as_py()
            entry = Entry(number=change.number, latest=latest, last_row=last_row, digest="")
            record = record.including(entry)
        write_files(change.new_version(), model, beside=change.current)
        own = {"made_by": "trainer", "latest": latest, "undo_to": None, "files": ()}
        return change.commit(record.changed(**own, kept_models=()))


def _record(change: Transaction) -> VersionRecord | None:
    return _record_of(change.current) if change.current else None


def _record_of(version: Path) -> VersionRecord:
    if record := VersionRecord.read(version):
        return record
    return VersionRecord.first("trainer", load_model(version).featurizer.history.latest)
