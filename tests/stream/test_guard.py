import numpy as np
import pytest

from leafclick.schema import DAY, HOUR, SECOND
from leafclick.stream.guard import Guard

# Impressions a day, click rate, and hours of traffic.
TRICKLE, HALF_CLICKED, TORRENT = (40_000, 0.025, 96), (40_000, 0.44, 96), (48_000_000, 0.025, 1)


def traffic(per_day, rate, hours, seed=0):
    """Times, labels and predictions, from a model that is off by hour, by day and by a drift."""
    rng = np.random.default_rng(seed)
    time = np.sort(rng.integers(0, hours * HOUR, int(1.6 * per_day * hours / 24)))
    time = time[rng.random(len(time)) < (1 + 0.6 * np.sin(2 * np.pi * time / DAY)) / 1.6]
    truth = rng.beta(2, 2 / rate - 2, len(time))
    error = 0.15 * np.sin(2 * np.pi * time / DAY + 1) + 0.2 * np.sin(time / (9 * DAY))
    error += rng.normal(0, 0.08, hours)[time // HOUR] + rng.normal(0, 0.08, hours)[time // DAY]
    return time, rng.random(len(time)) < truth, np.minimum(truth * np.exp(error), 0.99)


def watch(time, label, predicted, size=10**9, restart=False, guard=None):
    """Whether each row was trusted, and the alerts."""
    guard, decisions, start = guard or Guard(), [], 0
    while start < len(time):
        part = slice(start, start + size)
        decisions.append(guard.observe(time[part], label[part], predicted[part]))
        start += decisions[-1].examined
        guard = Guard.restore(guard.save()) if restart else guard
    decisions.append(guard.finish())
    trusted = [
        np.repeat([True, False], [decision.trusted, decision.rejected]) for decision in decisions
    ]
    return np.concatenate(trusted), [decision.alert for decision in decisions if decision.alert]


@pytest.mark.parametrize(
    "scale", [(40_000, 0.025, 20 * 7 * 24), (10_000, 0.44, 20 * 7 * 24), (24_000_000, 0.025, 4)]
)
def test_healthy_traffic_raises_no_alarm(scale):
    time, label, predicted = traffic(*scale)
    trusted, alerts = watch(time, label, predicted)
    assert alerts == []
    assert trusted.sum() == len(time)


@pytest.mark.parametrize(
    ("scale", "start", "length"),
    [
        (TRICKLE, 60 * HOUR, 2 * HOUR),
        (HALF_CLICKED, 60 * HOUR, 2 * HOUR),
        (TORRENT, HOUR // 2, HOUR // 10),
    ],
)
@pytest.mark.parametrize("fault", ["stalled", "flooded"])
def test_the_rows_of_a_fault_are_left_out_and_the_trainer_reconnects(scale, start, length, fault):
    time, label, predicted = traffic(*scale)
    during = (time >= start) & (time < start + length)
    flood = np.random.default_rng(1).random(len(time)) < 4 * scale[1]
    label = np.where(during, (label | flood) if fault == "flooded" else False, label)
    trusted, (trip, recovery) = watch(time, label, predicted)
    assert fault in trip.reason
    assert start < trip.time < start + length
    assert trusted[during].mean() < 0.02
    assert recovery.connected
    assert trusted[(time < start - length) | (time > start + 3 * length)].all()


def test_losing_half_the_clicks_of_a_torrent_trips_but_a_hiccup_does_not():
    time, label, _ = traffic(*TORRENT)
    predicted, later = np.full(len(time), 0.025), time > HOUR // 2
    hiccup = later & (time < HOUR // 2 + 5 * SECOND)
    assert watch(time, label & ~hiccup, predicted)[1] == []
    trusted, [alert] = watch(time, label & ~(later & (time % 2 == 0)), predicted)
    assert "stalled" in alert.reason
    assert trusted[later].mean() < 0.01


def test_a_lasting_fault_is_announced_again_until_it_is_accepted():
    time, label, predicted = traffic(*HALF_CLICKED)
    label &= (time < DAY) | (time % 5 == 0)
    guard, first = Guard(), time < 2 * DAY
    _, alerts = watch(time[first], label[first], predicted[first], guard=guard)
    assert ["still" in alert.reason for alert in alerts] == [False, True, True, True]
    assert guard.reason == alerts[-1].reason
    predicted *= guard.outage_ratio
    guard.accept()
    trusted, alerts = watch(time[~first], label[~first], predicted[~first], guard=guard)
    assert alerts == []
    assert trusted.sum() == (~first).sum()


def test_batching_and_restarts_change_nothing():
    time, label, predicted = traffic(*TRICKLE)
    label &= (time < DAY) | (time > DAY + 8 * HOUR)
    time[1000] = 10**17
    trusted, alerts = watch(time, label, predicted)
    in_parts = watch(time, label, predicted, size=317, restart=True)
    assert len(alerts) == 3
    assert in_parts[1] == alerts
    assert np.array_equal(in_parts[0], trusted)
