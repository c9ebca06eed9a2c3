"""Steps from calls. The clock's time is made up, so that the figures are exact."""

import pytest

from tfpipe.profile import clock
from tfpipe.profile.clock import Call, Clock
from tfpipe.profile.step_times import recurring_stall


@pytest.fixture
def steps_of(monkeypatch):
    def run(loop, times=60):
        """`loop(n)` yields a call, its key and its seconds, or only the seconds of a gap."""
        time, steps = [0.0], []
        monkeypatch.setattr(clock, "now", lambda: time[0])
        watch = Clock(steps.append)
        for n in range(times):
            for event in loop(n):
                call, key, seconds = event if isinstance(event, tuple) else (None, None, event)
                time[0] += seconds
                if call:
                    watch.note(call, key, time[0] - seconds)
        return [
            tuple(round(getattr(s, p)) for p in ("wait", "prepare", "train", "host")) for s in steps
        ]

    return run


def test_a_step_is_the_period_of_the_loop_however_many_runs_it_holds(steps_of):
    def gan(n):
        yield from [(Call.TRAIN, "critic", 1)] * 5
        yield Call.TRAIN, "generator", 2
        yield Call.OTHER, "loss", 3

    assert set(steps_of(gan)) == {(0, 0, 7, 3)}


def test_work_between_a_fetch_and_its_step_is_input(steps_of):
    def round_trip(n):
        yield from [(Call.WAIT, "batch", 4), 2, (Call.TRAIN_ON_ARRAYS, "train", 5), 1]

    assert set(steps_of(round_trip)) == {(4, 2, 5, 1)}


def test_the_batches_of_a_validation_are_not_input(steps_of):
    def validating(n):
        yield from [(Call.WAIT, "train", 1), (Call.TRAIN, "step", 5)]
        yield from [(Call.WAIT, "validation", 3)] * 4 * (n % 10 == 0)

    assert set(steps_of(validating)) == {(1, 0, 5, 0), (1, 0, 5, 12)}


def test_a_rare_gap_in_a_loop_that_loads_in_python_is_not_input(steps_of):
    def loading(n):
        yield from [2, (Call.TRAIN_ON_ARRAYS, "step", 5), 40 * (n % 10 == 9)]

    assert set(steps_of(loading)) == {(0, 2, 5, 0), (0, 0, 5, 42)}


@pytest.mark.parametrize(
    ("stalls", "found"),
    [
        ({10: 200, 35: 200, 60: 200, 85: 200}, (25, 190)),
        ({10: 200, 17: 30, 35: 200, 60: 200}, (25, 190)),
        ({10: 200, 17: 200, 60: 200, 71: 200}, (None, None)),
        ({10: 200, 35: 200}, (None, None)),
        ({}, (None, None)),
    ],
)
def test_a_stall_that_recurs(stalls, found):
    assert recurring_stall([stalls.get(n, 10) for n in range(100)]) == found
