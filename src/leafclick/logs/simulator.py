"""A simulated log on disk, written one day at a time."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from leafclick.logs.datasets.dataset import load_preset
from leafclick.logs.simulators import news
from leafclick.logs.simulators.ads import Simulation, click_delays, simulate_days
from leafclick.schema import InputError, parse
from leafclick.storage import atomic

__all__ = ["Simulation", "click_delays", "parse_simulation", "simulate_days", "write_log"]

log = logging.getLogger(__name__)
Settings = Simulation | news.NewsSimulation
ITEM_TABLE = "articles.parquet"


def parse_simulation(values: dict[str, Any], source: str) -> Settings:
    """The `simulate` section of a dataset file. It describes ads unless it says `kind: news`."""
    if "kind" in values:
        return parse(news.NewsSimulation, values, source, "simulate")
    return parse(Simulation, values, source, "simulate")


def write_preset(folder: Path, name: str, rows: int | None, seed: int) -> int:
    """Write the log of a simulated dataset file, and return how many rows it has."""
    if (values := load_preset(name).simulate) is None:
        raise InputError(f"The preset {name!r} is a real log. Choose simulated or simulated_news.")
    refuse_overwriting(folder)
    settings = parse_simulation(values | ({"rows": rows} if rows else {}), f"The preset {name}")
    write_log(folder, settings, seed, events=isinstance(settings, Simulation))
    return pq.read_metadata(folder / "log.parquet").num_rows


def refuse_overwriting(folder: Path) -> None:
    """An earlier simulation, known by its true probabilities, may be replaced. A log may not."""
    for name in ("log.parquet", ITEM_TABLE, "impressions.jsonl", "clicks.jsonl"):
        if (folder / name).exists() and not (folder / "truth.parquet").exists():
            raise InputError(f"{folder / name} exists, and is not simulated. Choose a new folder.")


def write_log(folder: Path, settings: Settings, seed: int, events: bool = False) -> None:
    """Write `log.parquet`, `truth.parquet` and any item table, and with `events` the two streams
    of an ad log as JSON Lines."""
    with ExitStack() as files:
        if isinstance(settings, Simulation):
            days = simulate_days(settings, seed)
        else:
            site = news.NewsSite(settings, seed)
            days = site.log_days()
            if settings.item_table:
                draft = files.enter_context(atomic(folder / ITEM_TABLE))
                pq.write_table(_table(site.articles), draft)
        writers: dict[str, pq.ParquetWriter] = {}
        streams = _Streams(folder, files) if events else None
        for rows, truth in days:
            for name, frame in (("log.parquet", rows), ("truth.parquet", truth)):
                table = _table(frame)
                if name not in writers:
                    draft = files.enter_context(atomic(folder / name))
                    writers[name] = files.enter_context(pq.ParquetWriter(draft, table.schema))
                writers[name].write_table(table)
            if streams:
                streams.write(rows, truth["click_delay"])
            if settings.rows > 1_000_000:
                log.info("simulated %s", rows["time"].iloc[0].date())


def _table(frame: pd.DataFrame) -> pa.Table:
    table = pa.Table.from_pandas(frame).replace_schema_metadata()
    if "read_before" in frame:  # a day of empty lists does not tell their type
        lists = table["read_before"].cast(pa.list_(pa.int64()))
        table = table.set_column(table.column_names.index("read_before"), "read_before", lists)
    return table


class _Streams:
    """Impressions and clicks as two files in time order. A click can fall on a later day."""

    def __init__(self, folder: Path, files: ExitStack) -> None:
        self.impressions = files.enter_context(atomic(folder / "impressions.jsonl"))
        self.clicks = files.enter_context(atomic(folder / "clicks.jsonl"))
        self.waiting = pd.DataFrame()
        files.callback(lambda: self._append(self.clicks, self.waiting))

    def write(self, rows: pd.DataFrame, delay: pd.Series) -> None:
        seconds = (rows["time"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        self._append(self.impressions, rows.drop(columns="click").assign(time=seconds))
        clicks = rows[["request_id"]].assign(time=seconds + delay).dropna()
        clicks = pd.concat([self.waiting, clicks]).sort_values("time", kind="stable")
        due = clicks["time"] <= seconds.iloc[-1]
        self._append(self.clicks, clicks[due])
        self.waiting = clicks[~due]

    @staticmethod
    def _append(path: Path, events: pd.DataFrame) -> None:
        path.touch()
        if len(events):
            events.to_json(path, orient="records", lines=True, mode="a", double_precision=3)
