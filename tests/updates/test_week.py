"""A week in service in which everything goes wrong ends as one in which nothing does.

It runs on KuaiRand if LEAFCLICK_DATA has that log, and on a simulated one otherwise.
"""

import os
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from projects import configure, edit, leafclick, run_until

from leafclick import load_model
from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulator import Simulation, simulate_days
from leafclick.schema import InputError

pytestmark = pytest.mark.slow

DATA = Path(os.environ.get("LEAFCLICK_TEST_DATA", "data"))
KUAIRAND = sorted(DATA.glob(load_preset("kuairand").files[0]))
HOUR, WEEK, PARTS = 3_600_000, 7 * 24, 2  # times are in milliseconds
QUICK = {"normalizations": ["standard"], "trees.tuning": [], "linear.c": [0.001, 0.03]}
STRAYS_AT, RETRAINED_TO, DEPLOYED_AT, ROLLED_BACK_AT = 20, 84, 96, 130  # hours of the week


class Log:
    """The rows, and a project that trains on those before some hour of their last week."""

    def __init__(self, name, folder):
        self.project = configure(folder, QUICK | {"dataset": name})
        changes = {"files": [str(folder / "log.csv")], "simulate": None}
        if name == "kuairand":
            rows = pd.concat(map(pd.read_csv, KUAIRAND), ignore_index=True)
            self.label, self.item = "is_click", "video_id"
        else:
            settings = load_preset(name).simulate | {"rows": 50_000, "days": 12, "click_rate": 0.3}
            rows = pd.concat((day for day, _ in simulate_days(Simulation(**settings), 0)))
            rows["time_ms"] = rows.pop("time").dt.as_unit("ms").astype("int64")
            changes["time"] = {"column": "time_ms", "format": "milliseconds"}
            self.label, self.item = "click", "ad_id"
        edit(folder / f"conf/datasets/{name}.yaml", changes)
        self.start = (rows["time_ms"].max() // HOUR + 1 - WEEK) * HOUR
        self.rows = rows.sort_values("time_ms", ignore_index=True)
        self.hour = (self.rows["time_ms"] - self.start) // HOUR

    def export_for_training(self, until):
        self.rows[self.hour < until].to_csv(self.project / "log.csv", index=False)

    def exports(self):
        """The week's rows, with the hour and the part of the file that each comes in.

        A tenth are up to five hours late. Equal rows travel together, since equal rows in two
        files are a repeat.
        """
        week = self.rows[self.hour >= 0]
        keys = week[["user_id", self.item, "time_ms"]]
        luck = (pd.util.hash_pandas_object(keys, index=False) % 1000).astype(int)
        delay = np.where(luck < 100, 1 + luck // 20, 0)
        return week.assign(arrives=self.hour[week.index] + delay, part=luck % PARTS)

    def assert_same_scores(self, served, expected):
        assert served.as_of == expected.as_of
        soon = int(expected.as_of.timestamp() * 1000) + HOUR // 6
        rows = self.rows[::5].assign(time_ms=soon)
        np.testing.assert_allclose(*(m.predict_proba(rows) for m in (served, expected)), atol=1e-9)


@pytest.mark.parametrize("name", ["kuairand" if KUAIRAND else "simulated"])
def test_a_week_of_mishaps_ends_with_the_scores_of_an_undisturbed_one(
    name, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("LEAFCLICK_DATA", str(DATA.resolve()))
    log, live = Log(name, tmp_path / "project"), tmp_path / "live"
    log.export_for_training(until=0)
    first = run_until(log.project, "package") / "artifacts/model"
    leafclick("deploy", first, live)

    def update(rows, *options):
        files = [tmp_path / f"part-{part}.csv" for part in range(PARTS)]
        for part, file in enumerate(files):
            shuffled = rows[rows["part"] == part].sample(frac=1, random_state=0)
            shuffled.drop(columns=["arrives", "part"]).to_csv(file, index=False)
        leafclick("update", live, *files, *options)

    # One row is dated eight hours ahead, and is learnt when that time comes. One is a year ahead.
    rows = log.exports()
    strays = rows[rows["arrives"] == STRAYS_AT][-2:].copy()
    strays["time_ms"] += [8 * HOUR, 365 * 24 * HOUR]
    rows = pd.concat([rows, strays[:1]])
    # The click feed is down in the second day's busiest hour. Its corrected file comes an hour
    # later, with that hour's rows.
    dead = rows["arrives"][rows["arrives"].between(30, 53)].mode()[0]

    for hour in range(rows["arrives"].max() + 1):
        due = rows[rows["arrives"] == hour]
        if hour == STRAYS_AT:
            caplog.clear()
            update(pd.concat([due, strays[1:]]))
            assert "2 rows dated far ahead" in caplog.text
            assert load_model(live).as_of.timestamp() * 1000 <= log.start + (hour + 1) * HOUR
        elif hour == dead:
            with pytest.raises(InputError, match="stalled"):
                update(due.assign(**{log.label: 0}))
            update(due.assign(**{log.label: 0}), "--accept")  # a mistake
            leafclick("update", live, "--undo")
        elif hour == dead + 1:
            update(rows[rows["arrives"] == dead])
            update(due)
        elif hour % 10 == 9:  # this export overlaps the last one
            update(rows[rows["arrives"].between(hour - 1, hour)], "--skip-seen")
        else:
            update(due)

        if hour == DEPLOYED_AT:
            log.export_for_training(until=RETRAINED_TO)
            with chdir(log.project):
                leafclick("retrain", "-o", tmp_path / "retrained")
            leafclick("deploy", tmp_path / "retrained", live)
        if hour in (DEPLOYED_AT, ROLLED_BACK_AT):
            lacking = rows["time_ms"] >= log.start + RETRAINED_TO * HOUR
            since = rows[lacking & (rows["arrives"] <= hour)]
            log.assert_same_scores(
                load_model(live), load_model(tmp_path / "retrained").update(since)
            )
        if hour == ROLLED_BACK_AT:
            leafclick("deploy", "--rollback", live)

    log.assert_same_scores(load_model(live), load_model(first).update(rows))
