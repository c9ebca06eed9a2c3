import pytest

from tfpipe.hardware.pcie import Link, lanes_of_card


def test_rates():
    rates = [Link(generation, 16).gb_per_s for generation in range(1, 7)]
    assert rates == pytest.approx([4, 8, 15.75, 31.51, 63.02, 128], abs=0.005)
    assert Link(2, 1).gb_per_s == 0.5 and Link(7, 16).gb_per_s is None


@pytest.mark.parametrize(("text", "lanes"), [("16\n", 16), ("255\n", None), ("", None)])
def test_the_cards_own_width(tmp_path, text, lanes):
    (tmp_path / "0000:0a:00.0").mkdir()
    (tmp_path / "0000:0a:00.0/max_link_width").write_text(text)
    assert lanes_of_card("0000:0A:00.0", tmp_path) == lanes
