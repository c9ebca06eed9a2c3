import pytest

from tfpipe.cache import budget


@pytest.mark.parametrize(
    ("given", "size"),
    [(0, 0), (4e9, 4 * 10**9), ("4GB", 4 * 10**9), (" 1.5 kib", 1536), ("12", 12), ("2M", 2e6)],
)
def test_sizes(given, size):
    assert budget.allowance(given) == size


@pytest.mark.parametrize("given", [-1, 0.5, True, "", "4 GBs", float("nan"), [1]])
def test_what_is_not_a_size(given):
    with pytest.raises(ValueError, match="is not a size"):
        budget.allowance(given)


def test_caches_share_one_pool_while_they_live(monkeypatch):
    class Owner:
        pass

    monkeypatch.setattr(budget, "_promised", {})
    monkeypatch.setattr(budget.limits, "free_memory", lambda: 4000)
    owner = Owner()
    budget.promise(300, owner)
    assert budget.allowance(None) == 700
    del owner
    assert budget.allowance(None) == 1000
