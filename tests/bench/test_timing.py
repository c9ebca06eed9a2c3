import pytest

from tfpipe.bench import timing


@pytest.mark.parametrize("each_s", [1e-6, 1e-3, 0.05])
def test_the_rate_leaves_out_the_slow_first_call_and_keeps_to_its_budget(each_s):
    taken = []

    def seconds_for(repeats):
        taken.append(repeats * each_s if taken else 60)
        return taken[-1]

    spread = timing.rate(seconds_for, amount=5, budget_s=1)
    assert spread.low == pytest.approx(5 / each_s) and spread.samples >= 3
    assert sum(taken[1:]) < 1.5
