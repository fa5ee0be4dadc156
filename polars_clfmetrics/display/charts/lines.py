"""Charts that are lines: curves over the thresholds, calibration, and a metric over time."""

import polars as pl

from polars_clfmetrics.display.charts import marks
from polars_clfmetrics.display.charts.marks import MOST_LINES, MOST_PANELS, Axis, Chart, Heading
from polars_clfmetrics.display.results import Result, keep
from polars_clfmetrics.display.text import texts
from polars_clfmetrics.evaluation.formulas import OUTCOMES, fn, fp, tn, tp
from polars_clfmetrics.methods.require import SIGNALS
from polars_clfmetrics.metrics import find_metrics

_UNIT = [0, 1]
# Altair takes 5,000 rows at most.
_MOST_POINTS = 4000
_FEW_POINTS = 120


def curve(table: pl.DataFrame, x: str, y: str) -> Chart:
    data, notes = _points(table, x, y)
    if (x, y) == ("threshold", "net_benefit") and data["name"].n_unique() == 1:
        data = _with_simple_rules(data)
    return marks.lines(data, Heading(f"{y} against {x}", notes), Axis(x), Axis(y))


def _with_simple_rules(model: pl.DataFrame) -> pl.DataFrame:
    """A decision curve is read against treating every row, and none. Far below 0 is of no use."""
    (net_benefit,) = find_metrics("net_benefit")
    rules = {
        "treat all": {"tp": tp + fn, "fp": fp + tn, "fn": 0 * fn, "tn": 0 * tn},
        "treat none": {"tp": 0 * tp, "fp": 0 * fp, "fn": tp + fn, "tn": fp + tn},
    }
    others = (
        model.select("threshold", "x", name=pl.lit(name), **counts).with_columns(
            value=net_benefit.formula
        )
        for name, counts in rules.items()
    )
    data = pl.concat([model.with_columns(name=pl.lit("the model")), *others], how="diagonal")
    floor = -0.25 * pl.col("value").max()
    return data.with_columns(pl.col("low").clip(floor)).filter(pl.col("value") >= floor)


def roc(table: pl.DataFrame) -> Chart:
    data, notes = _points(table, "fpr", "recall")
    origins = data.select("name").unique(maintain_order=True).with_columns(x=0.0, value=0.0)
    axes = Axis("False positive rate", _UNIT), Axis("Recall (true positive rate)", _UNIT)
    data = pl.concat([origins, data], how="diagonal")
    return marks.lines(data, Heading("ROC curve", notes), *axes, diagonal=True)


def precision_recall(table: pl.DataFrame) -> Chart:
    data, notes = _points(table, "recall", "precision")
    axes = Axis("Recall", _UNIT), Axis("Precision", _UNIT)
    heading = Heading("Precision against recall", notes)
    return marks.lines(data, heading, *axes, interpolate="step-before")


def calibration(table: pl.DataFrame) -> Chart:
    result = Result.of(table, "calibration")
    data = table.select("n", x="mean_score", name=result.names(), **result.estimates("observed"))
    data, notes = keep(data, "name", MOST_LINES, -pl.col("n").sum(), "largest curves")
    axes = Axis("Mean score", _UNIT), Axis("Observed rate", _UNIT)
    heading = Heading("Calibration", notes)
    return marks.lines(_thinned(data), heading, *axes, diagonal=True, points=True)


def _points(table: pl.DataFrame, x: str, y: str) -> tuple[pl.DataFrame, list[str]]:
    result = Result.of(table, "curve", [x, y])
    names, threshold = result.names(), pl.col("threshold")
    data = table.select(
        pl.when(threshold.cast(pl.Float64).is_finite()).then(threshold),
        *OUTCOMES,
        name=names,
        x=result.estimates(x)["value"],
        **result.estimates(y),
    ).filter(pl.col("x").is_finite(), pl.col("value").is_finite())
    undefined = names.n_unique() - data["name"].n_unique()
    rank = -pl.col("tp").max()
    data, notes = keep(data, "name", MOST_LINES, rank, "curves with the most positives")
    if undefined:
        notes.append(
            f"Undefined for {undefined:,} of {names.n_unique():,} curves, which lack a class."
        )
    return _thinned(data), notes


def _thinned(data: pl.DataFrame) -> pl.DataFrame:
    """Points evenly spaced along each line, and its ends: all that can be seen of it."""
    most = max(60, 500 // max(data["name"].n_unique(), 1))
    x, y = ((c.diff().abs() / (c.max() - c.min())).fill_nan(0) for c in map(pl.col, ["x", "value"]))
    length = (x + y).fill_null(0).cum_sum()
    stretch = (length / length.last() * most).fill_nan(0).floor()
    is_last = pl.int_range(pl.len()) == pl.len() - 1
    return data.filter((stretch.is_first_distinct() | is_last | (pl.len() <= most)).over("name"))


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
        pl.selectors.by_name("smoothed", "sustained", require_all=False),
        panel=metrics + ", " + result.names() if result.keys else metrics,
        name=pl.lit(""),
        x="window",
        **result.estimates("value"),
    )
    raised = pl.sum_horizontal(pl.selectors.by_name(SIGNALS, require_all=False).sum())
    data, notes = keep(
        data, "panel", MOST_PANELS, -raised.cast(pl.Int64), "charts with most alerts"
    )
    data, more = _latest(data, data["panel"].n_unique())
    about = [
        "The grey band is the range expected from the reference period. A diamond is an alert."
    ]
    if "smoothed" in data:
        about.append(
            "The dark line is the smoothed value, with squares where a change is sustained."
        )
    name = data["panel"][0] if data["panel"].n_unique() == 1 else None
    heading = Heading(f"{name or 'Metrics'} over time", [*about, *notes, *more])
    is_few = data["x"].n_unique() <= _FEW_POINTS / 3
    return marks.lines(data, heading, Axis(None), Axis(metrics[0] if name else None), points=is_few)


def _latest(data: pl.DataFrame, lines: int) -> tuple[pl.DataFrame, list[str]]:
    latest = -pl.col("x").to_physical().cast(pl.Int64).max()
    data, notes = keep(data, "x", _MOST_POINTS // max(lines, 1), latest, "latest times")
    return data.sort("x", maintain_order=True), notes
