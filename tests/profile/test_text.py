from dataclasses import replace

import pytest

from tests.profile.made_up import BARE, LARGE, USUAL, named


@pytest.mark.parametrize("report", [USUAL, BARE, LARGE], ids=["usual", "bare", "large"])
def test_it_fits_one_screen_with_the_verdict_first(report):
    lines = str(report).splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100
    assert lines[0].startswith(report.verdict) and lines[0].endswith("train.py)")


def test_it_says_what_was_found_in_order():
    text = str(USUAL)
    expected = [
        "confirmed: 61%",
        "map(load), mostly DecodeJpeg, at train.py:41",
        "median 50.0 ms, 95th percentile 58.0 ms, longest 171 ms",
        "118 ms recurs every 30 steps",
        "21.0 ms on a replayed batch",
        'xprof says "NOT input-bound"',
        "decoding  1,230/s <- lowest",
        "7.4 of 8 cores",
        "38% utilization",
        "tfpipe.optimize",
        "2.40x as fast, 22.5 ms a step (measured)",
    ]
    places = [text.index(words) for words in expected]
    assert places == sorted(places) and text.count("lowest") == 1


def test_a_gain_that_was_not_measured_is_a_bound():
    assert "at most 2.40x" in str(replace(USUAL, fix=replace(USUAL.fix, is_measured=False)))


def test_what_is_missing_is_never_none_or_zero():
    text = str(BARE)
    assert "not confirmed" in text and "utilization not reported" in text
    assert text.count("the batch size is unknown") == 1
    assert not any(word in text for word in ("None", "0 B", "Gain", "lowest"))


def test_names_cannot_send_control_codes_to_the_terminal():
    text = str(named("é\x1b[2J\x9b\r\nFix\u202e\udcff"))
    assert all(line.isprintable() for line in text.split("\n"))
    assert r"é\x1b[2J" in text and text.count("\nFix") == 1
