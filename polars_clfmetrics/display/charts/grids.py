"""Charts of a value for each of two things: the confusion matrix, and the report."""

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.display.charts import marks
from polars_clfmetrics.display.charts.marks import MOST_PANELS, MOST_ROWS, Chart, Heading
from polars_clfmetrics.display.results import Result, keep, weakness
from polars_clfmetrics.display.text import figure, texts
from polars_clfmetrics.methods.counts import MISSING, OTHER

MOST_CLASSES = 12


def confusion_matrix(table: pl.DataFrame) -> Chart:
    result = Result.of(table, "confusion_matrix")
    matrix = table.drop(pl.selectors.by_name("y_true", *result.keys)).fill_nan(None)
    rows = pl.DataFrame({"panel": result.names(), "row": texts(table["y_true"])})
    classes, values = texts(pl.Series(matrix.columns)), matrix.to_numpy()
    own = rows["row"].cast(pl.Enum(classes), strict=False).to_physical().fill_null(0).to_numpy()
    total = np.nansum(values, axis=1)
    errors = total - np.nan_to_num(values[np.arange(len(own)), own])
    about, are_shares = _what_cells_hold(matrix, rows["panel"])

    rows = rows.with_row_index("place").with_columns(total=total, errors=errors)
    rank = -pl.col("errors").sum()
    rows, notes = keep(rows, "panel", MOST_PANELS, rank, "slices with the most errors")
    rows, more = keep(rows, "row", MOST_CLASSES, rank, "classes with the most errors")
    cells = values[rows["place"].to_numpy()]
    if more:  # errors that go to a class which is left out still have to show
        is_shown = classes.is_in([*rows["row"], MISSING]).to_numpy()
        cells = np.column_stack([cells[:, is_shown], np.nansum(cells[:, ~is_shown], axis=1)])
        classes = classes.filter(is_shown).extend_constant(OTHER, 1)
    data = rows[np.repeat(np.arange(rows.height), len(classes))].select(
        "panel",
        "row",
        column=classes.gather(np.tile(np.arange(len(classes)), rows.height)),
        value=pl.Series(cells.ravel(), nan_to_null=True),
        shade=(pl.lit(pl.Series(cells.ravel())) / pl.col("total")).fill_nan(None),
        text=_cell_texts(cells.ravel(), are_shares=are_shares),
        detail=pl.lit(None, pl.String),
    )
    heading = Heading("Confusion matrix", [about, *notes, *more])
    return marks.grid(data, heading, ("True", "Predicted"))


def _what_cells_hold(matrix: pl.DataFrame, panel: pl.Series) -> tuple[str, bool]:
    """The table does not say how it was normalised, so this says what its sums show."""
    if all(dtype.is_integer() for dtype in matrix.dtypes):
        return "Numbers of rows, not normalised.", False
    of_columns = matrix.group_by(panel.alias("panel:")).sum().drop("panel:")
    sums = {
        "each true class: rows sum": matrix.sum_horizontal().to_numpy(),
        "each predicted class: columns sum": of_columns.to_numpy(),
        "all rows: the cells sum": of_columns.sum_horizontal().to_numpy(),
    }
    for whole, found in sums.items():
        if np.allclose(found[found > 0], 1):
            return f"Shares of {whole} to 100%.", True
    if np.nanmax(matrix.to_numpy(), initial=0) <= 1:
        return "Shares of totals that take in classes not shown, or sums of weights.", False
    return "Sums of weights, not normalised.", False


def _cell_texts(values: Array, *, are_shares: bool) -> pl.Series:
    def text(value: float) -> str:
        if are_shares:  # a few errors are not none, and nearly all is not all
            nearest = min(value, 1 - value)
            return f"{value:.{int(-np.log10(nearest)) - 1 if 1e-9 < nearest < 0.01 else 0}%}"
        return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"

    return pl.Series([None if v != v else text(v) for v in values.tolist()], dtype=pl.String)


def report(table: pl.DataFrame, metric: str | None) -> Chart:
    result = Result.of(table, "report", metric=metric)
    names, labels = result.metrics(), texts(table["label"])

    def cells(name: str, row: pl.Series, column: pl.Series | str) -> pl.DataFrame:
        columns = {"row": row, "column": column, **result.estimates(name)}
        return pl.DataFrame(columns | {"support": table["support"]})

    chosen = metric or ("f1" if "f1" in names or not names else names[0])
    if result.keys:
        data, title = cells(chosen, result.names(), labels), f"{chosen} by slice and class"
    else:
        data = pl.concat(cells(name, labels, name) for name in ([metric] if metric else names))
        title = "Metrics by class"
    rank, noun = weakness(chosen).mean(), "slices" if result.keys else "classes"
    data, notes = keep(data, "row", MOST_ROWS, rank, f"weakest {noun}")
    data, more = keep(data, "column", MOST_CLASSES, rank, "weakest classes")
    if result.keys:  # a class that the first slice lacks keeps its place
        order = labels.unique(maintain_order=True)
        data = data.sort(pl.col("column").cast(pl.Enum(order)), maintain_order=True)
    value = pl.col("value")
    top, (text, interval) = value.max().clip(1), figure(value, pl.col("low"), pl.col("high"))
    data = data.with_columns(
        shade=value / (top if result.keys else top.over("column")),
        text=pl.when(value.is_not_null()).then(text),
        detail=interval,
    )
    return marks.grid(data, Heading(title, notes + more), (None, None))
