import shutil

import pytest
from playwright.sync_api import sync_playwright

from plica.workflows.results import write_results
from report.generated_runs import HOSTILE, TWO_TASKS, GeneratedRun

CHROMIUM = shutil.which("chromium")


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
def test_the_report_stands_alone_in_a_browser(tmp_path):
    run = GeneratedRun(tmp_path, classes=TWO_TASKS).add_search(4)
    auroc = write_results(run)["tasks"]["lesion"]["auroc"]
    address, requests, complaints = (tmp_path / "report.html").as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address)

        assert f"AUROC of {auroc['estimate']:.2f} (95% interval" in page.inner_text("#result")
        assert "Generated data" in page.inner_text(".banner")
        assert page.locator("img, script").count() == 0
        assert page.locator(".key").all_inner_texts() == TWO_TASKS["kind"]
        assert page.get_by_text(f"No memory {HOSTILE}").is_visible()
        assert page.locator("mark").count() >= 4
        curves = page.locator("svg[aria-label=ROC] polyline:not(.reference)").all()
        assert len(curves) == 5
        assert all(curve.bounding_box()["width"] > 100 for curve in curves)
        for link in page.locator("nav a").all():
            assert page.locator(link.get_attribute("href")).count() == 1
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert (requests, complaints) == ([address], [])
