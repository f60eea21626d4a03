"""The report in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from shortlist.report import render_report

pytestmark = pytest.mark.system

MARKUP = """</script></title>"><img src=x onerror="ran=1"><script>ran=1</script>{{ 7*7 }}"""


def test_markup_stays_text_and_hovering_shows_the_metadata(new_pool, tmp_path):
    pool = new_pool(budget=10)
    pool.add(range(4), [[0, 0], [0, 3], [9, 0], [9, 3]], {MARKUP: [MARKUP, "b", "c", "d"]})
    pool.select(2, "random", among=[0, 1], name=MARKUP)
    pool.label([1], [MARKUP])
    (tmp_path / "report.html").write_text(render_report(pool), encoding="utf-8")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.inner_text("#budget") == "2 of 10 spent; 8 left."
        assert MARKUP in page.inner_text("#batches")
        assert MARKUP in page.inner_text("#rounds")
        assert [
            page.locator(f"circle.{state}").count() for state in ("available", "pending", "labeled")
        ] == [2, 1, 1]
        page.hover("circle.pending")
        assert f"{MARKUP}: {MARKUP}" in page.inner_text("#tip")
        assert (page.evaluate("window.ran"), page.locator("img").count(), len(requests)) == (
            None,
            0,
            1,
        )
