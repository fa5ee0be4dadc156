"""Charts of a metric over time."""

import polars as pl

from polars_clfmetrics.display.charts import marks
from polars_clfmetrics.display.charts.marks import Axis
from polars_clfmetrics.display.charts.style import MOST_LINES, MOST_PANELS, Chart, Heading
from polars_clfmetrics.display.results import Result, keep
from polars_clfmetrics.display.text import texts

# Altair takes 5,000 rows at most.
_MOST_POINTS = 4000
_FEW_POINTS = 120


def by_date(result: Result, key: str, metric: str) -> Chart:
    others = Result(result.table, [name for name in result.keys if name != key])
    columns = {"name": others.names(), "x": result.table[key], **result.estimates(metric)}
    data = result.table.select("n", **columns).drop_nulls("x")
    data, notes = keep(data, "name", MOST_LINES, -pl.col("n").sum(), "largest slices")
    data, more = _latest(data, data["name"].n_unique())
    heading = Heading(f"{metric} by {key}", notes + more)
    return marks.lines(data, heading, Axis(None), Axis(metric), points=data.height <= _FEW_POINTS)


def monitor(table: pl.DataFrame) -> Chart:
    result, metrics = Result.of(table, "monitor"), texts(table["metric"])
    data = table.select(
        *("n", "is_reference", "expected", "expected_low", "expected_high", "alert"),
        panel=metrics + ", " + result.names() if result.keys else metrics,
        name=pl.lit(""),
        x="window",
        **result.estimates("value"),
    )
    data, notes = keep(
        data, "panel", MOST_PANELS, -pl.col("alert").sum().cast(pl.Int64), "charts with most alerts"
    )
    data, more = _latest(data, data["panel"].n_unique())
    about = "The grey band is the range expected from the reference period. A diamond is an alert."
    name = data["panel"][0] if data["panel"].n_unique() == 1 else None
    heading = Heading(f"{name or 'Metrics'} over time", [about, *notes, *more])
    is_few = data["x"].n_unique() <= _FEW_POINTS / 3
    return marks.lines(data, heading, Axis(None), Axis(metrics[0] if name else None), points=is_few)


def _latest(data: pl.DataFrame, lines: int) -> tuple[pl.DataFrame, list[str]]:
    latest = -pl.col("x").to_physical().cast(pl.Int64).max()
    data, notes = keep(data, "x", _MOST_POINTS // max(lines, 1), latest, "latest times")
    return data.sort("x", maintain_order=True), notes
