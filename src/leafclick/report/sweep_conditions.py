"""When leaves help: the study `conditions`, pooled over a sweep's logs."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from leafclick.evaluation.intervals import Interval
from leafclick.evaluation.pooling import pool_logs, pool_runs
from leafclick.report.sweep_results import Outcome, by_log

COLUMNS = ["log", "series", "variant", "situation", "metric", "estimate", "low", "high"]
SERIES = {
    "rows": "How many rows the trees saw",
    "age": "How old the trees are",
    "trees": "How many trees there are",
    "online": "If the layer keeps learning",
}
RIVALS = {  # by metric
    "gain": "the same trees alone",
    "gain_over_retuned": "the same trees, retuned",
    "gain_over_tuned": "tuned trees on all rows",
}


@dataclass(frozen=True)
class PooledSituation:
    series: str
    variant: str
    words: str
    logs: dict[str, dict[str, Interval]]  # by metric, then by log

    def pooled(self, metric: str) -> Interval:
        return pool_logs(list(self.logs[metric].values())).interval

    def clear_gains(self, metric: str) -> int:
        """How many logs have an interval of their own that is above zero."""
        return sum(gain.low > 0 for gain in self.logs[metric].values())

    def clear_on(self, metric: str) -> str:
        return f"{self.clear_gains(metric)} of {len(self.logs[metric])}"


def pool_situations(outcomes: Sequence[Outcome]) -> list[PooledSituation]:
    """Runs are averaged within their log first. Empty if none ran the study."""
    # The log that measured the most situations sets their order.
    fullest_first = sorted(by_log(outcomes).items(), key=lambda log: -len(log[1][0].conditions))
    rows = pd.DataFrame(
        {"log": log, **row}
        for log, runs in fullest_first
        for run in runs
        for row in run.conditions
        if row["metric"].startswith("gain") and row["low"] is not None
    )
    if rows.empty:
        return []
    situations = []
    for (series, variant, words), own in rows.groupby(["series", "variant", "note"], sort=False):
        logs: dict[str, dict[str, Interval]] = {}
        for (metric, log), runs in own.groupby(["metric", "log"]):
            each = [Interval(*run) for run in runs[["value", "low", "high"]].to_numpy()]
            logs.setdefault(str(metric), {})[str(log)] = pool_runs(each)
        situations.append(PooledSituation(str(series), str(variant), str(words), logs))
    return sorted(situations, key=lambda situation: list(SERIES).index(situation.series))


def conditions_table(situations: Sequence[PooledSituation]) -> pd.DataFrame:
    rows = [
        (log, situation.series, situation.variant, situation.words, metric, *found)
        for situation in situations
        for metric, logs in situation.logs.items()
        for log, found in [*logs.items(), ("pooled", situation.pooled(metric))]
    ]
    return pd.DataFrame(rows, columns=COLUMNS)
