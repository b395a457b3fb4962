"""A model's size, and the cost of an update, over half a year in which every user is new daily."""

import tempfile
import time
from pathlib import Path

from leafclick.stream.example import example

DAYS, ROWS_A_DAY = 182, 4000
SHOWN = (1, 15, 30, 60, 120, 180)


def main() -> None:
    model, days = example(training_days=2, days=DAYS, rows=DAYS * ROWS_A_DAY)
    print("| Days of updates | Saved model, MB | CPU ms for an hour's update |\n|--:|--:|--:|")
    for day, rows in enumerate(days, 1):
        rows["user_id"] = f"{day}-" + rows["user_id"].astype(str)
        if day not in SHOWN:
            model = model.update(rows)
            continue
        hours, start = [hour for _, hour in rows.groupby(rows["time"].dt.hour)], time.process_time()
        for hour in hours:
            model = model.update(hour)
        seconds = (time.process_time() - start) / len(hours)
        with tempfile.TemporaryDirectory() as folder:
            model.save(folder)
            size = sum(file.stat().st_size for file in Path(folder).iterdir())
        print(f"| {day} | {size / 1e6:.1f} | {1000 * seconds:.0f} |", flush=True)
