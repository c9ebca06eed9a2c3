import pytest

from tests.kernels import chains


@pytest.mark.parametrize("first", range(0, 24, 6))
def test_random_chains_give_the_same_values_and_errors(first):
    done_by_kernels = sum(map(chains.check, range(first, first + 6)))
    assert done_by_kernels >= 20  # of 72; the others are wrong, or narrower than a vector
