"""Draw the README's picture from predictions.csv. Needs the plot extra."""

from pathlib import Path

import polars as pl

import polars_clfmetrics  # noqa: F401

here = Path(__file__).parent
df = pl.read_csv(here / "predictions.csv")
table = df.clf.summary(
    "diagnosis", "forest", by="size", margins=True, positive="malignant", confidence=0.95
)
chart = table.clf.plot.summary("recall")
chart.save(here / "recall_by_size.png", scale_factor=2)
