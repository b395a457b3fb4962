"""A log that is read in parts gives what it gives when it is read in order."""

import numpy as np
import pandas as pd
import pytest

from leafclick.logs.io import parts
from leafclick.logs.io.options import Reading
from leafclick.schema import InputError

ROWS, START = 600, 1_760_000_000
KEYS = {"label": "y", "columns": {"a": "categorical"}}
TIME = {"time": {"column": "t", "format": "seconds"}}


@pytest.fixture
def rows():
    rng, row = np.random.default_rng(0), np.arange(ROWS) % 590  # the last ten are duplicates
    return pd.DataFrame(
        {
            "y": row % 2,
            "t": np.where(row == 400, START - 10**7, START + 600 * row),  # a stray day
            "a": rng.choice(["x", "é", None], ROWS)[row],
            "page": np.where(row % 7, (row % 150).astype(str), None),
            "shown": np.where(row == 500, 0.5, row % 5 + 1),
            "y2": row % 2 + (row == 500),
        }
    )


@pytest.fixture
def small_parts(monkeypatch):
    return lambda: monkeypatch.setattr(parts, "PART_BYTES", 6000)


@pytest.mark.parametrize("form", ["csv", "parquet", "files", "quoted"])
@pytest.mark.parametrize(
    "keys",
    [{}, TIME | {"slate": "page"}, TIME | {"label": "y2", "impressions": "shown"}],
    ids=["no timestamps", "slates", "weights"],
)
def test_rows_and_summary(rows, form, keys, save, ingested, small_parts, tmp_path):
    if form == "parquet":
        rows.to_parquet(path := tmp_path / "log.parquet", row_group_size=100)
    elif form == "files":
        [*_, path] = (save(rows[k : k + 50], f"log/{k}.csv").parent for k in range(0, ROWS, 50))
    else:
        path = save(rows.assign(note="\n" * 20) if form == "quoted" else rows)
    whole = ingested(path, **KEYS | keys)
    small_parts()
    assert len(list(parts.cut_into_parts(sorted(path.glob("*")) or [path], Reading()))) > 2
    assert ingested(path, **KEYS | keys) == whole
    assert whole[1]["duplicates"] == 10


@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        ("y", lambda y: 2 * y - 1, "-1 in .*row 301 and 0 in .*row 1"),
        ("t", lambda t: t // 1000, "two units.*row 301 has"),
        ("y", lambda y: y + 1, "row 302, column 'y': '2' is not a label"),
    ],
)
def test_a_fault_is_named_by_its_row(rows, column, change, message, save, ingested, small_parts):
    rows.loc[300:, column] = change(rows[column][300:])
    small_parts()
    with pytest.raises(InputError, match=message):
        ingested(save(rows), **KEYS | TIME)


def test_files_that_are_each_sound_may_disagree(rows, save, ingested, small_parts):
    save(rows[:150], "log/a.csv")
    path = save(rows[:150].assign(y=2 * rows["y"] - 1), "log/b.csv").parent
    small_parts()
    with pytest.raises(InputError, match=r"-1 in .*b\.csv, row 1 and 0 in .*a\.csv, row 1"):
        ingested(path, **KEYS)
