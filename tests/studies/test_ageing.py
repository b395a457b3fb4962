from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from leafclick.evaluation.bootstrap import Bootstrap
from leafclick.evaluation.intervals import interval
from leafclick.features.feature import Feature
from leafclick.schema import DAY, HOUR, NotEnoughData, Schema
from leafclick.studies.ageing import aged_trials, ageing
from leafclick.studies.trial import Trial

HOURLY = SimpleNamespace(
    schema=Schema(roles={}, timezone="UTC"),
    times=np.arange(12 * 24) * HOUR,
    split=SimpleNamespace(test_start=10 * 24),
    features=[Feature("site", "contextual", "category")]
    + [Feature("clicks", "historical", "count", window=window) for window in ("1d", "5d", None)],
)


def test_the_loss_and_its_interval_are_those_of_the_regression_on_delay():
    bootstrap = Bootstrap(np.arange(100) % 2, np.zeros(100, "u8"), 0.5, 10_000, 0)
    ne = dict(enumerate([0.900, 0.903, 0.902, 0.907, 0.906, 0.911, 0.910]))
    line = stats.linregress(list(ne), list(ne.values()))
    slopes = line.slope + np.array([0, -1, 1]) * stats.t.ppf(0.975, 5) * line.stderr
    found = interval(ageing({d: value + 0 * bootstrap.rows for d, value in ne.items()}, bootstrap))
    assert found == pytest.approx(6 * slopes / (line.intercept + 6 * line.slope), rel=0.03)


def test_aged_trials_differ_only_in_when_their_rows_end():
    trials = aged_trials(HOURLY, Trial(None), [0, 3, 6, 9], days=2, some_suffice=True)
    assert list(trials) == [0, 3, 6]
    for delay, trial in trials.items():
        train, validation = trial.parts
        assert HOURLY.times[validation.stop] == (10 - delay) * DAY
        assert (validation.stop - train.start, validation.start - train.stop) == (48, 0)
        assert trial.used == (True, True, False, False)  # two days precede the earliest rows


def test_an_earlier_fold_needs_every_delay():
    with pytest.raises(NotEnoughData, match="too few"):
        aged_trials(HOURLY, Trial(None), [0, 3, 6, 9], days=2, some_suffice=False)
