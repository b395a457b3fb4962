"""What a version says of its deployment: where it came from, and which rows and models are kept."""

from pathlib import Path
from typing import Literal, Self

from leafclick.features.totals import NEVER
from leafclick.schema import DAY, Frozen, parse
from leafclick.storage import read_versioned, write_json

FORMAT = 1
FILE = "deployment.json"
KEPT_FOR = 14 * DAY  # how far behind the newest row the journal reaches
KEEP_A_MODEL_EVERY = KEPT_FOR // 2
EARLIER_MODELS = 3


class Entry(Frozen, frozen=True):
    """The rows of one update, as they were sent."""

    number: int  # of the version that it made
    latest: int  # the time of the last row that the model had then learnt
    last_row: int  # the time of its own last row, which is later if that is a stray
    digest: str
    served_from: int | None = None  # the time of its first row, if `serve --log` wrote them


class SideEntry(Frozen, frozen=True):
    """The rows that one update sent to side tables, or those of all the updates up to it."""

    number: int  # of the version that it made
    latest: int  # the time of the last row that the model had then learnt
    is_merged: bool = False


class KeptModel(Frozen, frozen=True):
    """A saved model, which the journal can bring up to any later moment."""

    number: int  # in its folder's name
    as_of: int
    learnt_through: int  # it has learnt the entries up to this number


class Period(Frozen, frozen=True):
    after: int
    until: int


class VersionRecord(Frozen, frozen=True):
    format: int = FORMAT
    made_by: Literal["deploy", "update", "trainer"]
    latest: int  # the time of the last row that this version has learnt
    undo_to: int | None = None  # for an update, the version before it
    files: tuple[str, ...] = ()  # of that update
    journal: tuple[Entry, ...] = ()  # the oldest first, as in the other lists
    side_rows: tuple[SideEntry, ...] = ()
    missing: tuple[Period, ...] = ()  # whose rows the journal lacks
    forgotten_through: int = 0  # the last entry that has left the journal
    kept_models: tuple[KeptModel, ...] = ()  # of the model in service
    earlier_models: tuple[KeptModel, ...] = ()  # each as it was last served

    @classmethod
    def read(cls, version: Path) -> Self | None:
        """The live trainer of earlier releases wrote none."""
        if not (version / FILE).exists():
            return None
        values = read_versioned(version / FILE, "deployment", FORMAT, "Deploy to a new folder.")
        return parse(cls, values, str(version / FILE))

    @classmethod
    def first(cls, made_by: Literal["deploy", "trainer"], latest: int) -> Self:
        """For a model that has learnt all its rows elsewhere."""
        return cls(made_by=made_by, latest=latest, missing=(Period(after=NEVER, until=latest),))

    def write(self, version: Path) -> None:
        write_json(version / FILE, self.model_dump(mode="json"))

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)

    def lacking(self, after: int, until: int) -> Self:
        """Note that the deployment has passed over this period without keeping its rows."""
        if until <= after:
            return self
        return self.changed(missing=(*self.missing, Period(after=after, until=until)))

    def including(self, entry: Entry) -> Self:
        """With one more entry, and without the rows and the models that are then too old."""
        horizon, journal = entry.latest - KEPT_FOR, (*self.journal, entry)
        record = self.changed(journal=journal, latest=entry.latest)
        old = next(k for k, kept in enumerate(journal) if kept.latest >= horizon)
        if not old:
            return record
        last = journal[old - 1]
        later = (period for period in self.missing if period.until > last.latest)
        return record.changed(
            journal=journal[old:],
            forgotten_through=last.number,
            missing=(Period(after=NEVER, until=last.latest), *later),
            kept_models=tuple(c for c in self.kept_models if c.as_of >= last.latest),
        )

    def missing_after(self, time: int) -> list[Period]:
        """The periods in which a model that knows the log up to this time cannot be caught up."""
        later = (period for period in self.missing if period.until > time)
        return [Period(after=max(period.after, time), until=period.until) for period in later]
