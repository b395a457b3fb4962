"""Requests cannot make a worker's memory or its log grow without end."""

import logging

import pytest
from starlette.exceptions import HTTPException

from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.requests.packing import Memory
from leafclick.serving import notices
from leafclick.serving.limits import MAX_ROWS, checked_size


@pytest.mark.parametrize(
    ("shown", "row"),
    [
        ("ads", {"ads": [1] * 100}),
        ("ads", {"ADS": "|".join("a" * 100)}),
        ("ads.id", {"ads": [{"id": 1}] * 100}),
    ],
)
def test_the_items_that_rows_list_count_toward_the_limit(shown, row):
    dataset = Dataset(files=["log"], label="clicked", shown=shown, columns={"user": "categorical"})
    most = MAX_ROWS // 100
    for rows, context in (([row], {}), ([{}], row)):
        assert checked_size("rows", rows * most, context, 0, dataset).rows == MAX_ROWS
        with pytest.raises(HTTPException, match="413: rows: the number of items"):
            checked_size("rows", rows * (most + 1), context, 0, dataset)


def test_long_values_of_requests_are_not_remembered():
    memory, long = Memory(len), "a" * 100_000
    assert [memory[cell] for cell in ("short", long, ("a", long))] == [5, 100_000, 2]
    assert list(memory) == ["short"]


def test_the_log_takes_few_warnings_in_a_period_and_every_error(monkeypatch):
    def passed(level):
        records = (logging.makeLogRecord({"msg": "a" * n, "levelno": level}) for n in range(1, 90))
        return sum(map(throttle.filter, records))

    throttle = notices.Throttle()
    monkeypatch.setattr("time.monotonic", lambda: 1.0)
    assert [passed(logging.WARNING), passed(logging.WARNING)] == [notices.MOST_KINDS, 0]
    assert passed(logging.ERROR) == 89
    monkeypatch.setattr("time.monotonic", lambda: 2.0 + notices.QUIET_FOR)
    assert passed(logging.WARNING) == notices.MOST_KINDS
