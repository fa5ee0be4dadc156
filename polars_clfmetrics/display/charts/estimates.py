"""Charts with a row for each estimate and its interval."""

import numpy as np
import polars as pl

from polars_clfmetrics.display.charts import lines, marks
from polars_clfmetrics.display.charts.marks import (
    BLUE,
    GREY,
    MOST_PANELS,
    MOST_ROWS,
    ORANGE,
    Axis,
    Chart,
    Heading,
)
from polars_clfmetrics.display.results import Result, keep, weakness
from polars_clfmetrics.display.text import count, texts
from polars_clfmetrics.errors import InputError

_SIZE = ("n = " + count(pl.col("n"))).alias("note")


def summary(table: pl.DataFrame, metric: str | None) -> Chart:
    result = Result.of(table, "summary", metric=metric)
    if not result.metrics():
        raise InputError(
            "this chart draws the table that df.clf.summary(...) returns; "
            "if a column holds your own metric, pass its name"
        )
    if not result.keys:
        names = [metric] if metric else result.metrics()
        data = pl.concat(table.select("n", name=pl.lit(m), **result.estimates(m)) for m in names)
        return marks.dots(data, Heading("Overall metrics"), Axis(None))
    metric = metric or result.metrics()[0]
    for key in result.keys:
        if table.schema[key] in (pl.Date, pl.Datetime) and table[key].count():
            return lines.by_date(result, key, metric)
    data = table.select("n", _SIZE, name=result.names(), **result.estimates(metric))
    data, notes = keep(data, "name", MOST_ROWS, weakness(metric).min(), "weakest slices")
    ordered = data.sort(weakness(metric), nulls_last=True) if notes else data
    return marks.dots(ordered, Heading(f"{metric} by slice", notes), Axis(metric))


def fairness(table: pl.DataFrame) -> Chart:
    result = Result.of(table, "fairness")
    note = pl.when("is_reference").then(pl.lit("reference")).when("is_small").then(pl.lit("small"))
    data = table.select(
        "n", "p_adjusted", name=result.names(), panel="metric", rate="value", note=note,
        colour=_blue_if(~pl.col("is_reference") & ~pl.col("is_small")), **result.estimates("ratio"),
    )  # fmt: skip
    # The further its interval lies from 1, the more a group matters; references always do.
    sure = pl.max_horizontal(pl.col("low").log(), -pl.col("high").log())
    rank = -pl.when(note="reference").then(np.inf).otherwise(sure).max()
    data, notes = keep(data, "name", MOST_ROWS, rank, "groups with the clearest gaps")
    # A tiny group's interval can run off to the right; it is cut at the edge.
    reach = data.select(pl.min_horizontal(pl.col("high").max(), 1.5 * pl.col("value").max())).item()
    about = "The dashed lines mark 0.8 and 1.25."
    axis = Axis(f"{_metric_of(table)} ÷ that of the reference", [0, max(reach or 0, 1.4)])
    heading = Heading("Ratio to the reference group", [about, *notes])
    return marks.dots(data, heading, axis, [0.8, 1, 1.25])


def worst_slices(table: pl.DataFrame, metric: str | None) -> Chart:
    result = Result.of(table, "worst_slices")
    data = table.select(
        "n", "rest", "p_adjusted", _SIZE, name=_within_slices(result, texts(table["slice"])),
        colour=pl.lit(ORANGE), **result.estimates("value"),
    )  # fmt: skip
    data, notes = keep(data, "name", MOST_ROWS, pl.col("p_adjusted").min(), "clearest findings")
    about = "The tick marks all other rows." if table.height else "No slice is significantly worse."
    heading = Heading("Worst slices", [about, *notes])
    return marks.dots(
        data if table.height else data.clear(),
        heading,
        Axis(metric or "the metric that was searched on"),
    )


def compare(table: pl.DataFrame) -> Chart:
    result = Result.of(table, "compare")
    names = {"name": result.names(), "panel": "metric"} if result.keys else {"name": "metric"}
    data = table.select(
        "n", "baseline", "candidate", "p_adjusted", colour=_blue_if(pl.col("p_adjusted") < 0.05),
        **names, **result.estimates("difference"),
    )  # fmt: skip
    data, notes = keep(data, "name", MOST_ROWS, pl.col("p_adjusted").min(), "clearest changes")
    heading = Heading("Candidate minus baseline", ["Blue: adjusted p below 0.05.", *notes])
    return marks.dots(data, heading, Axis(f"change in {_metric_of(table)}"), [0])


def leaderboard(table: pl.DataFrame) -> Chart:
    result = Result.of(table, "leaderboard")
    data = table.select(
        *("n", "rank", "difference"),
        name=texts(table["model"]),
        panel=_within_slices(result, texts(table["metric"])),
        note=pl.format("rank {} to {}", "rank_low", "rank_high"),
        colour=_blue_if(pl.col("could_be_best")),
        **result.estimates("value"),
    )
    data, notes = keep(data, "panel", MOST_PANELS, -pl.col("n").max(), "largest panels")
    data, more = keep(data, "name", MOST_ROWS, pl.col("rank").min(), "best models")
    heading = Heading("Leaderboard", ["Blue: could be the best.", *notes, *more])
    return marks.dots(data, heading, Axis(_metric_of(table)))


def explain_change(table: pl.DataFrame, metric: str | None) -> Chart:
    result = Result.of(table, "explain_change")
    names = _within_slices(result, texts(table["feature"]) + ": " + texts(table["value"]))
    data = table.select(
        "share_before", "share_after", "before", "after", "mix", name=names, rest="mix",
        **result.estimates("within"),
    )  # fmt: skip
    size = (pl.col("value").abs() + pl.col("mix").abs()).max()
    data, notes = keep(data, "name", MOST_ROWS, -size, "largest parts")
    about = "The dot is the change within those rows, and the tick that from their share of all."
    axis = Axis(f"part of the change in {metric or 'the metric'}")
    return marks.dots(data, Heading("Where the change came from", [about, *notes]), axis, [0])


def _blue_if(condition: pl.Expr) -> pl.Expr:
    return pl.when(condition).then(pl.lit(BLUE)).otherwise(pl.lit(GREY))


def _metric_of(table: pl.DataFrame) -> str:
    """Where there are several, their panels or rows name them."""
    return str(table["metric"][0]) if table["metric"].n_unique() == 1 else "the metric"


def _within_slices(result: Result, names: pl.Series) -> pl.Series:
    return result.names() + ": " + names if result.keys else names
