"""Made-up reports, in a real Chromium."""

import os
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from tests.profile.made_up import BARE, LARGE, USUAL, named
from tfpipe.profile import html

# The lowest WCAG contrast of any text against the background behind it.
CONTRAST = """() => {
  const parts = colour => colour.match(/[\\d.]+/g).map(Number);
  const light = colour => parts(colour).slice(0, 3).map(v => v / 255)
    .map(v => v <= .04045 ? v / 12.92 : ((v + .055) / 1.055) ** 2.4)
    .reduce((sum, v, i) => sum + v * [.2126, .7152, .0722][i], .05);
  const behind = e => {
    const colour = getComputedStyle(e).backgroundColor;
    return parts(colour)[3] === 0 ? behind(e.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll('main *')].filter(e => e.textContent).map(e => {
    const style = getComputedStyle(e);
    const ratio = light(e.tagName == 'text' ? style.fill : style.color) / light(behind(e));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    if not (path := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.skip("this needs chromium on the PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def show(browser, tmp_path):
    """No page may ask for another file, or make the browser complain."""
    page, file, requests, complaints = browser.new_page(), tmp_path / "report.html", set(), []
    page.on("request", lambda request: requests.add(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    def show(report):
        file.write_text(html.render(report), encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield show
    page.close()
    assert requests == {file.as_uri()} and not complaints


def test_the_verdict_and_its_charts(show):
    page = show(USUAL)
    assert page.get_by_role("heading", level=1).inner_text() == "Input-bound"
    breakdown = page.get_by_role("img", name="lost to the input: 33.0 ms (61%)")
    width = breakdown.locator(".input").bounding_box()["width"]
    assert width / breakdown.bounding_box()["width"] == pytest.approx(33 / 54, abs=0.01)
    assert page.locator(".ceilings li", has_text="lowest").locator("b").inner_text() == "Decoding"
    assert page.get_by_role("img", name="by step: from 47 to 168").is_visible()

    gpu = page.get_by_role("img", name="GPU utilization")
    real = gpu.locator(".phase-real").bounding_box()["width"]
    assert real / gpu.bounding_box()["width"] == pytest.approx(16 / 41, abs=0.01)
    assert gpu.locator(".line").get_attribute("d").count("M") == 2  # a missing reading is a gap


def test_the_bottleneck_is_marked_wherever_it_is(show):
    unblamed = [replace(stage, is_bottleneck=False) for stage in USUAL.pipeline]
    feed = replace(USUAL.culprit, stage="feed_dict")
    for report, expected in [
        (USUAL, "map(load)"),
        (BARE, "Model"),
        (replace(USUAL, cause="host", pipeline=unblamed), "Work between steps"),
        (replace(USUAL, cause="transfer", pipeline=unblamed, culprit=feed), "feed_dict"),
    ]:
        assert show(report).locator(".bottleneck b").all_inner_texts() == [expected]


def test_without_a_gpu_the_cores_are_still_drawn(show):
    page = show(replace(USUAL, machine=replace(USUAL.machine, gpus=[])))
    assert page.locator("figcaption").all_inner_texts()[1:] == ["Cores busy, of 8", "Memory, GB"]


@pytest.mark.parametrize("report", [USUAL, BARE, LARGE], ids=["usual", "bare", "large"])
def test_it_reads_on_a_phone_in_light_and_dark(show, report):
    page, backgrounds = show(report), set()
    page.set_viewport_size({"width": 340, "height": 700})
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(CONTRAST) >= 4.5
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2 and "None" not in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_names_are_shown_and_not_taken_for_markup(show):
    name = '</title>"><marquee>é&amp;'
    page = show(named(name + "\udcff"))
    assert page.locator("marquee").count() == 0
    assert name in page.title() and page.inner_text(".bottleneck b") == name + r"\udcff"
