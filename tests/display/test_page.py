import re
import shutil

import polars as pl
import pytest

from polars_clfmetrics import InputError
from tests.helpers import cli, predictions, scored

HOSTILE = "</script><b>x"
DF = scored(0, 2000).with_columns(
    pl.col("y", "p").replace_strict({0: "<!-- plain", 1: HOSTILE}),
    g=pl.col("g").replace({"u": "<img src=x onerror=alert(1)>"}),
    secret=pl.format("customer {}", pl.row_index()),
)
FULL = {"y_score": "s", "by": "g", "groups": "h", "features": ["h", "secret"], "positive": HOSTILE}


def sections(page):
    return re.findall(r'<section id="(\w+)"', page)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
@pytest.mark.parametrize("width", [1280, 390])
def test_in_a_browser(tmp_path, width):
    from playwright.sync_api import sync_playwright

    path = tmp_path / "audit.html"
    DF.clf.html_report("y", "p", **FULL, path=path, title=HOSTILE, require="recall > 0.99")
    quiet = ["background-networking", "component-update", "sync", "quic", "gpu"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[f"--disable-{name}" for name in quiet]
        )
        page, problems, requests = (
            browser.new_page(viewport={"width": width, "height": 800}),
            [],
            [],
        )
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())

        for index, key in enumerate([None, *page.locator("option").all_inner_texts()[1:]]):
            if key:
                page.select_option("#slice", index=index)
            page.wait_for_selector("body[data-drawn=yes]")
            charts = page.locator(".chart:visible")
            assert charts.count() == 10
            assert all(chart.locator("svg .role-mark path").count() for chart in charts.all())
            rows = DF.filter(g=key[4:].rpartition(" (")[0]) if key else DF
            panel = page.locator(".panel:visible")
            hits = rows.filter(y=HOSTILE, p=HOSTILE).height
            assert {HOSTILE, f"{hits:,}"} <= {*panel.locator("svg text").all_text_contents()}
            assert HOSTILE in panel.locator("td").all_inner_texts()
        assert index == 3
        assert page.inner_text("h1") == HOSTILE
        assert page.locator("b, img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        browser.close()
    assert (problems, requests) == ([], [path.as_uri()])


def test_sections_lead_with_what_matters_and_are_absent_when_they_do_not_apply():
    assert sections(DF.clf.html_report("y", "p")) == ["overall", "detail", "methods"]
    page = DF.lazy().clf.html_report(
        "y", "p", **FULL, require=["n > 1", "ratio > 0.1", "brier < 1"]
    )
    order = "overall requirements weakest gaps worst slices detail fairness methods"
    assert sections(page) == order.split()
    assert "All requirements are met" in page


def test_it_holds_the_methods_figures_and_no_rows():
    holes = DF.with_columns(p=pl.when(pl.row_index() >= 7).then("p"))
    page = holes.clf.html_report("y", "p", **FULL, nulls="drop", weight="w")
    row = holes.clf.summary("y", "p", nulls="drop", weight="w", confidence=0.95).row(0, named=True)
    assert "{accuracy:.3f}<small>{accuracy_low:.3f}–{accuracy_high:.3f}".format(**row) in page
    assert "1,993 were used and 7 were dropped" in page
    assert "customer " not in page
    assert not any(f"{score:.6g}" in page for score in DF["s"][:50])


def test_it_stays_small_with_many_classes_and_slices():
    df = predictions(0, rows=40_000, classes=100, accuracy=0.7).with_columns(
        g=pl.row_index() % 1000
    )
    page = df.clf.html_report("y", "p", by="g", groups="h")
    assert len(page) < 5_000_000
    assert "weakest slices; 980 more are left out" in page
    assert "weakest classes; 80 more are left out" in page


def test_multilabel_and_shared_keys():
    df = DF.with_columns(pl.concat_list("y").alias("y"), pl.concat_list("p", "y").alias("p"))
    page = df.clf.html_report("y", "p", by="g", groups=["g", "h"])
    assert "fairness" in sections(page)
    assert "<h3>Confusion matrix" not in page
    flags = scored(0, 300).clf.html_report(["y", "h"], ["p", "h"], y_score=["s", "w"], by="g")
    assert "ROC AUC, macro" in flags


def test_a_requirement_that_fits_no_table_is_refused():
    with pytest.raises(InputError, match="no table of the report"):
        DF.clf.html_report("y", "p", require="ratio >= 0.8")


def test_the_command_writes_the_page_even_when_a_requirement_fails(tmp_path):
    scored(0, 500).write_parquet(tmp_path / "in.parquet")
    line = f"audit {tmp_path}/in.parquet --true y --score s --threshold 0.5 --by g --group h"
    done = cli(f"{line} --require 'mcc > 0.9' --output {tmp_path}/a.html", as_json=False)
    assert (done.code, "mcc > 0.9 fails in 3 of 3 rows" in done.err) == (1, True)
    assert "Requirements not met" in (tmp_path / "a.html").read_text()


def selections(*groups):
    """Rows from (age, sex, positives found, positives missed), and as many negatives, all right."""
    rows = [
        (age, sex, y, p)
        for age, sex, found, missed in groups
        for y, p in [(1, 1)] * found + [(1, 0)] * missed + [(0, 0)] * (found + missed)
    ]
    return pl.DataFrame(rows, ["age", "sex", "y", "p"], orient="row")


@pytest.mark.parametrize(
    "groups",
    [
        # A gap in one slice that the whole hides, and a gap in the whole that no slice has.
        [("old", "F", 5, 5), ("old", "M", 18, 2), ("young", "F", 81, 9), ("young", "M", 90, 10)],
        [("old", "F", 40, 40), ("old", "M", 5, 5), ("young", "F", 9, 1), ("young", "M", 90, 10)],
    ],
)
@pytest.mark.parametrize(
    "requirement",
    [
        "--require \"metric <> 'recall' OR ratio >= 0.8\"",
        "--require 'ratio >= 0.8' --require-where \"metric = 'recall'\"",
        "--require \"criterion <> 'equal_opportunity' OR ratio >= 0.8\"",
    ],
)
def test_groups_are_gated_within_slices_and_as_a_whole(tmp_path, groups, requirement):
    selections(*groups).write_csv(path := tmp_path / "rows.csv")
    line = f"audit {path} --true y --pred p --by age --group sex --output {tmp_path}/a.html"
    assert cli(f"{line} {requirement}", as_json=False).code == 1
    assert cli(f"{line} {requirement.replace('0.8', '0.5')}", as_json=False).code == 0


def test_the_page_computes_the_metrics_that_a_requirement_names_or_says_why_not():
    df = selections(("old", "F", 5, 5), ("old", "M", 18, 2))
    page = df.clf.html_report("y", "p", groups="sex", require="metric <> 'fnr' OR ratio <= 1.25")
    assert "Requirements not met" in page
    for clf, name, message in [
        (df.clf, "false_negative_rate", "no row has metric = 'false_negative_rate'; there is 'sel"),
        (df.clf, "roc_auc", "needs scores"),
        (df.cast(pl.String).clf, "recall", "name that class with `positive`"),
    ]:
        with pytest.raises(InputError, match=message):
            clf.html_report("y", "p", groups="sex", require=f"metric <> '{name}' OR ratio >= 0.8")


@pytest.mark.parametrize("option", ["by", "groups"])
def test_a_key_may_be_named_grouping(option):
    page = DF.rename({"h": "grouping"}).clf.html_report("y", "p", **{option: "grouping"})
    assert "grouping = 1" in page
