"""Draw the README's pictures from predictions.csv. Needs the dev extra, and Chromium."""

import shutil
from pathlib import Path

import polars as pl
from playwright.sync_api import sync_playwright

import polars_clfmetrics  # noqa: F401

here = Path(__file__).parent
df = pl.read_csv(here / "predictions.csv")
model = {"y_true": "diagnosis", "y_pred": "forest", "positive": "malignant"}
table = df.clf.summary(**model, by="size", margins=True, confidence=0.95)
table.clf.plot.summary("recall").save(here / "recall_by_size.png", scale_factor=2)

html = df.clf.html_report(
    **model,
    y_score="forest_score",
    groups="size",
    reference={"size": "large"},
    require=["accuracy >= 0.95", "metric <> 'recall' OR ratio >= 0.8"],
    title="Tumour classifier audit",
)
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1080, "height": 900})
    page.set_content(html)
    page.screenshot(path=here / "page.png")
