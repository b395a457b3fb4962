import numpy as np
import pandas as pd
import pytest

from leafclick.logs.datasets.split import SplitConfig, require_both_labels, split_by_time

SHARES = SplitConfig(validation=0.15, test=0.2)


def hourly(start, hours, zone):
    return pd.date_range(start, periods=hours, freq="h", tz=zone, unit="us").asi8


def test_parts_are_whole_local_days_across_a_clock_change():
    times = hourly("2026-03-20", 14 * 24 - 1, "Europe/Berlin")
    split = split_by_time(times, "Europe/Berlin", SHARES)
    starts = pd.to_datetime(times[[split.validation_start, split.test_start]], unit="us", utc=True)
    assert starts.tz_convert("Europe/Berlin").strftime("%d %H").tolist() == ["29 00", "31 00"]


def test_slivers_join_their_neighbours():
    split = split_by_time(hourly("2026-01-01 22:00", 2 + 5 * 24 + 1, "UTC"), "UTC", SHARES)
    assert (split.by, split.validation_start, split.test_start) == ("days", 2 + 3 * 24, 2 + 4 * 24)


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_row_order_serves_with_no_clock_or_too_few_days(zone):
    split = split_by_time(hourly("2026-01-01", 80, "UTC"), zone, SHARES)
    assert (split.by, split.validation_start, split.test_start) == ("rows", 52, 64)


def test_a_part_without_clicks_is_named():
    split = split_by_time(np.arange(100), None, SHARES)
    with pytest.raises(ValueError, match="20 test rows hold 0 clicks"):
        require_both_labels((np.arange(100) % 2) * (np.arange(100) < 80), split)
