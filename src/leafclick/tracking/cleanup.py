"""Clearing what killed processes left unfinished in the store. Live ones are left alone."""

import time
from collections.abc import Mapping

from mlflow.entities import LoggedModelStatus, Run

from leafclick.tracking import tags
from leafclick.tracking.store import Store, all_pages

LONGEST_PUBLICATION = 3600  # seconds; the only evidence about a process on another machine


def clear_abandoned(store: Store) -> None:
    """Delete half-published results, and mark the runs of dead trainers as killed."""
    deleted = set()
    for run in store.runs("attributes.status = 'RUNNING'"):
        if tags.KEY in run.data.tags:
            if _is_abandoned(store, run.data.tags, run.info.start_time):
                _delete_family(store, run)
                deleted.add(run.info.run_id)
        elif tags.PARENT not in run.data.tags and _has_died(run.data.tags):
            store.client.set_terminated(run.info.run_id, "KILLED")
    search, pending = store.client.search_logged_models, f"status = '{LoggedModelStatus.PENDING}'"
    for model in all_pages(lambda token: search([store.experiment], pending, page_token=token)):
        ours = tags.PROCESS in model.tags or model.source_run_id in deleted
        if ours and _is_abandoned(store, model.tags, model.creation_timestamp):
            store.client.delete_logged_model(model.model_id)


def _is_abandoned(store: Store, found: Mapping[str, str], started_ms: int) -> bool:
    """Publishing holds the project's lock, so nothing else is under way in the project's store."""
    return store.local or _has_died(found) or time.time() - started_ms / 1000 > LONGEST_PUBLICATION


def _has_died(found: Mapping[str, str]) -> bool:
    return tags.has_died(found.get(tags.PROCESS, ""))


def _delete_family(store: Store, parent: Run) -> None:
    """The parent goes last, so that a kill in here leaves it to be found again."""
    for run in [*store.runs(f"tags.`{tags.PARENT}` = '{parent.info.run_id}'"), parent]:
        if run.info.status == "RUNNING" and run is not parent:
            store.client.set_terminated(run.info.run_id, "KILLED")
        store.client.delete_run(run.info.run_id)
