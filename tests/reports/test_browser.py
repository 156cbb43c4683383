"""Pages in a real browser."""

import os
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
FLAGS += " --disable-component-update --disable-dev-shm-usage"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not (program and (driver := shutil.which("chromedriver"))):
        pytest.skip("Chromium and chromedriver are not both on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def visit(browser, report, width):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(Path(report.details["page"]).as_uri())
    assert browser.find_element(By.ID, "verdict").text == report.verdict
    assert browser.execute_script("return [...document.images].every(i => i.naturalWidth && /^data:/.test(i.src))")
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth"), "it scrolls sideways"
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert not browser.find_elements(By.CSS_SELECTOR, "script, iframe, object, embed, a, form")
    assert browser.get_log("browser") == []  # which would list whatever the page's own policy had to block


@pytest.mark.parametrize("width", [375, 1200])
@pytest.mark.parametrize("name", ["stability", "gallery"])
def test_a_page_stands_alone(browser, reported, name, width):
    visit(browser, reported(name), width)
    assert browser.find_element(By.ID, "summary").text == reported(name).summary
    assert browser.execute_script("return document.querySelector('math') instanceof MathMLElement")
    images = browser.find_elements(By.TAG_NAME, "img")
    assert len(images) >= 3 and all(image.is_displayed() for image in images)


def test_text_from_a_certificate_stays_text(browser, reported):
    visit(browser, reported("hostile"), 1200)
    text = " ".join(browser.execute_script("return document.body.textContent").split())  # folded tables included
    shown = r'<script>document.title = "x"</script><img src="x.png"> $\oops{$ {{ 7 * 7 }} \x1b\u202e\ud800'
    assert text.count(shown) == 3 and len(text) < 10_000
    assert browser.title == "holds: hostile.json"
