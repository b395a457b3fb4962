"""`leafclick update FOLDER` with no file: join what `serve --log` has written, and learn it."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from leafclick.deployment.record import FILE
from leafclick.model.model import load_model
from leafclick.model.saved import LATEST
from leafclick.schema import InputError, microseconds
from leafclick.serving.file_sink import ServedFolder
from leafclick.serving.joining import JoinReport, join_served
from leafclick.storage import recover

log = logging.getLogger(__name__)


def learn_served(
    deployment: Path, learn: Callable[[Path], None], wait: str | None, accept: bool
) -> None:
    """`learn` adds a version with a file's rows, unless it has done so before."""
    folder = ServedFolder(deployment)
    if not folder.path.is_dir():
        raise InputError(
            f"No server has logged in {deployment}. Give the files to learn from, or start "
            f"`leafclick serve {deployment} --log`."
        )
    with folder.locked("update"):
        recover(folder.path)
        model = load_model(deployment)
        wait = wait or model.dataset.lag
        microseconds(wait)  # which refuses what is no duration, before anything is changed
        earlier = sorted(folder.joining.glob("*.parquet"))  # a killed update left it
        earlier += _just_refused(folder, deployment) if accept else []
        _learn_each(sorted(earlier, key=lambda file: file.name), learn, folder)
        report = join_served(folder, model, wait)
        _say(report, wait)
        if not (report.counts.rows or earlier):
            log.info("There is nothing to learn yet, so %s stays as it is.", deployment)
        _learn_each(sorted(folder.joining.glob("*.parquet")), learn, folder)


def _just_refused(folder: ServedFolder, deployment: Path) -> list[Path]:
    """The files that were set aside since the deployment last changed."""
    record = deployment / LATEST / FILE
    changed = record.stat().st_mtime_ns if record.exists() else 0
    return [f for f in folder.set_aside.glob("*.parquet") if f.stat().st_mtime_ns > changed]


def _learn_each(files: Sequence[Path], learn: Callable[[Path], None], folder: ServedFolder) -> None:
    """Rows that are refused are set aside, so that they hold up no later update."""
    for file in files:
        file = _move(file, folder.joining)
        try:
            learn(file)
        except InputError as error:
            (kept := _move(file, folder.set_aside)).touch()
            fault = str(error).replace(str(file), file.name).replace(file.name, "The served log")
            raise InputError(
                f"{fault} These rows are set aside in {kept}, and later updates go on without them."
            ) from None
        _move(file, folder.rows)


def set_aside_undone(deployment: Path, files: Sequence[str]) -> None:
    """Take the served rows among an update's files out of the log for the next training."""
    folder = ServedFolder(deployment)
    for name in (Path(file).name for file in files):
        for file in (folder.joining / name, folder.rows / name):
            if file.exists():
                log.info("Its served rows are set aside in %s.", _move(file, folder.set_aside))


def _move(file: Path, folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    return file.rename(folder / file.name)


def _say(report: JoinReport, wait: str) -> None:
    counts = report.counts
    if counts.rows:
        log.info(
            "Joined %s and %s.",
            _count(counts.rows, "impression"),
            _count(counts.joined_clicks, "click"),
        )
    ignored = {
        "repeated": counts.repeated_clicks,
        f"more than {report.window} after the impression": counts.late_clicks,
        "whose impression was learnt already, lost, or far off in time": counts.orphan_clicks,
    }
    if kinds := [f"{count:,} {kind}" for kind, count in ignored.items() if count]:
        log.warning(
            "warning: ignored %s: %s.", _count(sum(ignored.values()), "click"), "; ".join(kinds)
        )
    if counts.orphan_clicks:
        log.warning(
            "If clicks often take longer than %s, raise the dataset's lag, or pass --wait.", wait
        )
    if report.damaged:
        log.warning(
            "warning: skipped %s of events, as a killed server may leave.",
            _count(report.damaged, "damaged line"),
        )
    if report.waiting:
        log.info(
            "Left %s for the next update: a click may still come within %s, since a server is "
            "running. `--wait 0s` learns them now.",
            _count(report.waiting, "impression"),
            wait,
        )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
