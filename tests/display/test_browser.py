"""The page and saved charts, as a browser shows them."""

import re
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime

import polars as pl
import pytest

from tests.display.test_page import DF, FULL, HOSTILE
from tests.helpers import predictions

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Opens some HTML, and then checks that it raised no error and asked for no other file."""
    from playwright.sync_api import sync_playwright

    quiet = ["background-networking", "component-update", "sync", "quic", "gpu"]
    path = tmp_path_factory.mktemp("pages") / "page.html"

    @contextmanager
    def opening(html, width=1280, ready="body[data-drawn=yes]", **settings):
        path.write_text(html)
        page = browser.new_page(viewport={"width": width, "height": 800}, **settings)
        problems, requests = [], []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector(ready)
        yield page
        page.close()
        assert (problems, requests) == ([], [path.as_uri()])

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[f"--disable-{name}" for name in quiet]
        )
        yield opening
        browser.close()


@pytest.fixture(scope="module")
def audit():
    """The group h = 1 is served far worse, and each row stands for a thousand."""
    df = DF.with_columns(
        p=pl.when(pl.col("h") == 1, pl.col("w") > 1).then(pl.lit("<!-- plain")).otherwise("p")
    )
    options = {"title": HOSTILE, "notes": HOSTILE, "require": "ratio >= 0.8", "count": pl.lit(1000)}
    return df.clf.html_report("y", "p", **FULL, **options), df


def choose(page, name):
    page.select_option("#slice", label=name)
    page.wait_for_function("name => current.textContent === name", arg=name)


@pytest.mark.parametrize("width", [1280, 390])
def test_it_leads_with_the_verdict_fits_and_keeps_names_as_text(opened, audit, width):
    html, df = audit
    with opened(html, width) as page:
        for lead in ("#verdict h2", "#verdict li", "#worst h3"):
            box = page.locator(lead).first.bounding_box()
            assert box["y"] + box["height"] < 800
        charts = page.locator(".chart").all()
        assert len(charts) == 12
        assert all(chart.locator("svg .role-mark path").count() for chart in charts)
        for key in df["g"].unique():
            choose(page, f"g = {key}")
            hits = 1000 * df.filter(g=key, y=HOSTILE, p=HOSTILE).height
            assert {HOSTILE, f"{hits:,}"} <= {*page.locator("#panel td").all_inner_texts()}
        assert page.inner_text("h1") == page.inner_text(".own") == HOSTILE
        assert page.locator("b, img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        overflows = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth + 1).length"
        assert page.locator("td").evaluate_all(overflows) == 0


def test_in_the_dark_all_text_is_light(opened, audit):
    def brightness(colour):
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    with opened(audit[0], color_scheme="dark") as page:
        styles = "(all, name) => all.map(each => getComputedStyle(each)[name])"
        assert brightness(*page.locator("body").evaluate_all(styles, "backgroundColor")) < 40
        colours = page.locator("svg text").evaluate_all(styles, "fill")
        colours += page.locator("p, li, td, th").evaluate_all(styles, "color")
        assert min(map(brightness, colours)) > 160
        # A browser darkens by itself only a page that has no dark scheme of its own.
        assert page.locator("html").evaluate_all(styles, "colorScheme") == ["dark"]


def test_without_scripts_it_says_so_and_offers_no_switch(opened, audit):
    with opened(audit[0], ready="h1", java_script_enabled=False) as page:
        assert "Scripts are off" in page.inner_text(".notice")
        assert not page.is_visible("#slice")
        assert page.inner_text("#current") == "all rows together"
        assert page.is_visible("#groups td")


def test_many_slices_classes_and_groups_can_be_searched_sorted_and_printed(opened):
    df = predictions(0, rows=300_000, classes=100, accuracy=0.7)
    df = df.with_columns(g=pl.row_index() % 1000, h=pl.row_index().hash() % 60)
    html = df.clf.html_report("y", "p", by="g", groups="h", require="accuracy > 0.99")
    assert len(html.encode()) < 10_000_000
    accuracy = df.clf.summary("y", "p", by="g")["accuracy"]
    with opened(html) as page:
        rows = page.locator("#slices tbody tr:visible")
        assert rows.count() == 1000
        for end in (accuracy.min(), accuracy.max()):
            page.click("#slices th button:text-is('Accuracy')")
            assert f"\t{end:.3f}" in rows.first.inner_text()
        page.fill("#slices input", "g = 999")
        assert rows.count() == 1
        choose(page, "g = 999")
        classes = page.locator("#panel table").first.locator("tbody tr:visible")
        assert classes.count() == df.filter(g=999).clf.report("y", "p").height

        page.fill("#groups input", "no such group")
        page.emulate_media(media="print")
        assert page.locator("#groups table").first.locator("tbody tr:visible").count() == 60
        assert page.locator("#failures tbody tr:visible").count() == 1000
        assert rows.count() == 50
        assert "first 50 of these 1,000 rows" in page.inner_text("#slices")
        assert "Classes: g = 999" in page.inner_text("#classes")
        assert "Only this one is printed" in page.inner_text("#classes")


def test_a_time_keeps_its_own_date_in_any_zone(opened):
    df = DF.with_columns(day=pl.lit(datetime(2024, 3, 5, tzinfo=UTC)))
    with opened(df.clf.html_report("y", "p", by="day"), timezone_id="America/Los_Angeles") as page:
        assert "day = 2024-03-05" in page.inner_text("#slices td")
        chart = page.locator("#slices .chart").first
        label = chart.locator("text", has_text="5 Mar 2024").bounding_box()
        point = chart.locator(".role-mark.mark-symbol path").bounding_box()
        assert label["x"] < point["x"] < label["x"] + label["width"]


def test_a_saved_chart_works_offline_and_keeps_names_as_text(opened):
    table = DF.clf.summary("y", "p", by=pl.col("y").alias("k"), metrics="accuracy")
    chart = table.rename({"accuracy": HOSTILE}).clf.plot.summary(HOSTILE)
    with opened(
        chart.to_html(inline=True, embed_options={"renderer": "svg"}), ready="svg text"
    ) as page:
        assert any(
            text.startswith(f"k = {HOSTILE}")
            for text in page.locator("svg text").all_text_contents()
        )
        assert page.locator("b").count() == 0


def test_a_chart_of_two_months_names_its_first_and_last_day(opened):
    df = pl.select(day=pl.date_range(datetime(2024, 2, 1), datetime(2024, 3, 31)), y=1, n=100)
    options = {"time": "day", "every": "1d", "reference_period": ("2024-02-01", "2024-03-01")}
    with opened(df.clf.html_report("y", "y", count="n", **options)) as page:
        labels = page.locator("#time svg").first.locator("text[opacity='1']").all_text_contents()
    assert {"1 Feb 2024", "31 Mar 2024"} <= {*labels}
