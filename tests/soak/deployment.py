"""`deploy`, `update FOLDER`, `--undo` and `--rollback`: killed, and short of disk."""

import time
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from leafclick import load_model
from leafclick.stream.example import example
from soak.processes import Process, assert_named_failure

FILES = 200
ROUND = ["update", "update", "undo", "update", "deploy", "update", "undo", "update", "rollback"]


@dataclass(frozen=True)
class State:
    """What the deployment should be: one of two models, after the first few files."""

    model: str = "first"
    files: int = 0

    def command(self, action):
        return {
            "update": ["update", "live", f"rows-{self.files}.parquet"],
            "undo": ["update", "live", "--undo"],
            "deploy": ["deploy", "second", "live"],
            "rollback": ["deploy", "--rollback", "live"],
        }[action]

    def after(self, action):
        return {
            "update": replace(self, files=self.files + 1),
            "undo": replace(self, files=self.files - 1),
            "deploy": replace(self, model="second"),
            "rollback": replace(self, model="first"),
        }[action]


class Service:
    """A deployment, the files that feed it, and the answers that it should give."""

    def __init__(self, folder, rng):
        first, days = example(training_days=2, days=6, rows=60_000, click_rate=0.1)
        other = replace(first.predictor, intercept=first.predictor.intercept + 0.1)
        self.models = {"first": first, "second": replace(first, predictor=other)}
        for name, model in self.models.items():
            model.save(folder / name)
        log = pd.concat(days, ignore_index=True)
        delays = pd.to_timedelta([rng.expovariate(1 / 600) for _ in log.index], unit="s")
        self.arrived = log.iloc[(log["time"] + delays).argsort()]
        self.folder, self.rows = folder, len(log) // FILES
        for k in range(FILES):
            rows = self.arrived[k * self.rows : (k + 1) * self.rows]
            rows.to_parquet(folder / f"rows-{k}.parquet")

    def start(self, *arguments, **limits):
        (output := self.folder / "log").write_text("")  # a limit on file size holds for it too
        return Process(self.folder, output, "leafclick", *arguments, **limits)

    def version(self):
        return (self.folder / "live/latest").readlink()

    def assert_is(self, state):
        """Against one update in memory. The features hold exact counts of the rows learnt."""
        served, expected = load_model(self.folder / "live"), self.models[state.model]
        if state.files:
            expected = expected.update(self.arrived[: state.files * self.rows])
        rows = self.arrived[: (state.files + 1) * self.rows].assign(time=expected.as_of)
        assert served.as_of == expected.as_of, state
        np.testing.assert_array_equal(served.features(rows), expected.features(rows), str(state))
        np.testing.assert_array_equal(served.predict_proba(rows), expected.predict_proba(rows))


def soak(folder, kills, rng):
    service, state, outcomes, done = Service(folder, rng), State(), Counter(), 0
    service.start("deploy", "first", "live").succeed()
    while outcomes.total() < kills:
        action, before = ROUND[done % len(ROUND)], service.version()
        killed = kill(service.start(*state.command(action)), service, rng)
        landed = service.version() != before
        assert landed or killed, f"{action} succeeded, and changed nothing"
        if killed:
            outcomes[f"{action} {'done' if landed else 'not done'}"] += 1
        if killed and landed and action == "update":  # as a cron job would, not knowing
            service.start(*state.command(action), "--skip-seen").succeed()
        if not landed:
            service.assert_is(state)
            service.start(*state.command(action)).succeed()
        state, done = state.after(action), done + 1
        service.assert_is(state)

    assert_named_failure(service.start(*state.command("update"), file_size=2_000))
    service.assert_is(state)
    service.start(*state.command("update")).succeed()
    # Whatever the kills left behind, the kept rows must bring a model to the same history.
    service.start(*state.command("deploy")).succeed()
    service.assert_is(state.after("update").after("deploy"))
    assert not (folder / "live/.drafts").exists()
    return f"{kills} kills left {dict(sorted(outcomes.items()))}; no room"


def kill(process, service, rng):
    """Soon after one of the steps of a change. Says whether the process was still running."""
    live = service.folder / "live"
    signs, longest_wait = rng.choice(
        [
            (lambda: live.stat().st_mtime_ns, 0.3),  # it has begun its drafts
            (lambda: set(live.glob("kept/*")) | set(live.glob("v*")), 0.002),  # it is moving them
            (service.version, 0.01),  # it has moved the link, and is deleting what is old
        ]
    )
    at_first = signs()
    with process:
        process.until(lambda: signs() != at_first, pause=0.0005)
        time.sleep(longest_wait * rng.random() ** 3)  # mostly early, as an undo is soon over
        if process.kill():
            return True
        process.succeed()
    return False
