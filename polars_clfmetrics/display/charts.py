"""`table.clf.plot`: result tables as Altair charts."""

import altair as alt
import numpy as np
import polars as pl

from polars_clfmetrics.display import marks
from polars_clfmetrics.display.marks import BLUE, GREY, ORANGE, Chart, Heading
from polars_clfmetrics.display.results import Result, as_text, keep, weakness
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.tables.matrix import MISSING, OTHER
from polars_clfmetrics.values import exact_values

MOST_ROWS = 20
MOST_CLASSES = 12
MOST_PANELS = 6
MOST_LINES = len(marks.PALETTE)
_UNIT = alt.Scale(domain=[0, 1])


class Plot:
    """Each method draws the table that the `Clf` method of that name returns.

    A table too large to read is cut to the rows that matter most, and the subtitle says so.

    >>> df = pl.DataFrame({"y": [0, 1, 1], "p": [0, 1, 0]})
    >>> df.clf.confusion_matrix("y", "p").clf.plot.confusion_matrix().title.text
    'Confusion matrix'
    """

    def __init__(self, table: pl.DataFrame) -> None:
        self._table = table

    def confusion_matrix(self) -> Chart:
        """A grid for each slice, tinted by each cell's share of its row."""
        result = Result.of(self._table, "confusion_matrix")
        matrix = self._table.drop(pl.selectors.by_name("y_true", *result.keys)).fill_nan(None)
        rows = pl.DataFrame({"panel": result.names(), "row": _texts(self._table["y_true"])})
        classes = _texts(pl.Series(matrix.columns))
        own = rows["row"].cast(pl.Enum(classes), strict=False).to_physical().fill_null(0).to_numpy()
        values = matrix.to_numpy()
        total = np.nansum(values, axis=1)
        errors = total - np.nan_to_num(values[np.arange(len(own)), own])
        rows = rows.with_row_index("place").with_columns(total=total, errors=errors)
        rank = -pl.col("errors").sum()
        rows, notes = keep(rows, "panel", MOST_PANELS, rank, "slices with the most errors")
        rows, more = keep(rows, "row", MOST_CLASSES, rank, "classes with the most errors")
        columns = np.flatnonzero(classes.is_in([*rows["row"], MISSING, OTHER]) | (not more))
        cells = values[rows["place"].to_numpy()][:, columns].ravel()
        data = rows[np.repeat(np.arange(rows.height), len(columns))].select(
            "panel",
            "row",
            column=classes.gather(np.tile(columns, rows.height)),
            value=pl.Series(cells, nan_to_null=True),
            shade=(pl.lit(pl.Series(cells)) / pl.col("total")).fill_nan(None),
        )
        shares = cells.dtype.kind == "f" and np.nanmax(cells, initial=0) <= 1
        heading = Heading("Confusion matrix", notes + more)
        return marks.grid(data, heading, ("True", "Predicted"), ".0%" if shares else ",.0f")

    def report(self, metric: str | None = None) -> Chart:
        """One metric (by default F1) for slices × classes; without slices, classes × metrics."""
        result = Result.of(self._table, "report", metric=metric)
        names, labels = result.metrics(), _texts(self._table["label"])

        def cells(name: str, row: pl.Series, column: pl.Series | str) -> pl.DataFrame:
            table = {"row": row, "column": column, **result.estimates(name)}
            return pl.DataFrame(table | {"support": self._table["support"]})

        chosen = metric or ("f1" if "f1" in names or not names else names[0])
        if result.keys:
            data, title = cells(chosen, result.names(), labels), f"{chosen} by slice and class"
        else:
            data = pl.concat(cells(name, labels, name) for name in ([metric] if metric else names))
            title = "Metrics by class"
        rank = weakness(chosen).mean()
        data, notes = keep(
            data, "row", MOST_ROWS, rank, f"weakest {'slices' if result.keys else 'classes'}"
        )
        data, more = keep(data, "column", MOST_CLASSES, rank, "weakest classes")
        if result.keys:  # a class that the first slice lacks keeps its place
            order = labels.unique(maintain_order=True)
            data = data.sort(pl.col("column").cast(pl.Enum(order)), maintain_order=True)
        top = pl.col("value").max().clip(lower_bound=1)
        data = data.with_columns(
            shade=pl.col("value") / (top if result.keys else top.over("column"))
        )
        return marks.grid(data, Heading(title, notes + more), (None, None), ".2f")

    def summary(self, metric: str | None = None) -> Chart:
        """One metric (by default the first) for each slice, or a line over a date key."""
        result = Result.of(self._table, "summary", metric=metric)
        if not result.metrics():
            raise InputError(
                "this chart draws the table that df.clf.summary(...) returns; "
                "if a column holds your own metric, pass its name"
            )
        n = self._table["n"]
        if not result.keys:
            names = [metric] if metric else result.metrics()
            data = pl.concat(
                pl.DataFrame({"name": m, **result.estimates(m), "n": n}) for m in names
            )
            return marks.dots(data, Heading("Overall metrics"), "")
        metric = metric or result.metrics()[0]
        data = pl.DataFrame({"name": result.names(), **result.estimates(metric), "n": n})
        dates = [key for key in result.keys if self._table.schema[key] in (pl.Date, pl.Datetime)]
        if dates:
            others = Result(self._table, [key for key in result.keys if key != dates[0]])
            data = data.with_columns(others.names(), date=self._table[dates[0]]).drop_nulls("date")
            data, notes = keep(data, "name", MOST_LINES, -pl.col("n").sum(), "largest slices")
            latest = 4000 // data["name"].n_unique()
            data, more = keep(
                data, "date", latest, -pl.col("date").to_physical().max(), "latest dates"
            )
            x = alt.X("date:T", title=None, axis=alt.Axis(tickCount=6))
            y = alt.Y("value:Q", title=metric, scale=alt.Scale(zero=False))
            heading = Heading(f"{metric} by {dates[0]}", notes + more)
            return marks.lines(data.sort("date"), heading, x, y, points=data.height <= 120)
        data, notes = keep(data, "name", MOST_ROWS, weakness(metric).min(), "weakest slices")
        ordered = data.sort(weakness(metric), nulls_last=True) if notes else data
        return marks.dots(_with_size(ordered), Heading(f"{metric} by slice", notes), metric)

    def roc(self) -> Chart:
        """Recall against the false positive rate, from `curve`."""
        data, notes = self._curve("fpr", "recall")
        origins = data.select("name").unique(maintain_order=True).with_columns(fpr=0.0, recall=0.0)
        x = alt.X("fpr:Q", title="False positive rate", scale=_UNIT)
        y = alt.Y("recall:Q", title="Recall (true positive rate)", scale=_UNIT)
        data = pl.concat([origins, data], how="diagonal")
        return marks.lines(data, Heading("ROC curve", notes), x, y, diagonal=True)

    def precision_recall(self) -> Chart:
        """Precision against recall, from `curve`."""
        data, notes = self._curve("recall", "precision")
        x = alt.X("recall:Q", title="Recall", scale=_UNIT)
        y = alt.Y("precision:Q", title="Precision", scale=_UNIT)
        heading = Heading("Precision against recall", notes)
        return marks.lines(data, heading, x, y, interpolate="step-before")

    def calibration(self) -> Chart:
        """The observed rate against the mean score of each bin."""
        result = Result.of(self._table, "calibration")
        data = self._table.select(
            "mean_score", "n", name=result.names(), **result.estimates("observed")
        )
        data, notes = keep(data, "name", MOST_LINES, -pl.col("n").sum(), "largest curves")
        x = alt.X("mean_score:Q", title="Mean score", scale=_UNIT)
        y = alt.Y("value:Q", title="Observed rate", scale=_UNIT)
        heading = Heading("Calibration", notes)
        return marks.lines(
            _thinned(data, "mean_score", "value"), heading, x, y, diagonal=True, points=True
        )

    def fairness(self) -> Chart:
        """Each group's ratio to the reference, a panel for each metric, with the 0.8 line."""
        result = Result.of(self._table, "fairness")
        note = (
            pl.when("is_reference").then(pl.lit("reference")).when("is_small").then(pl.lit("small"))
        )
        faint = pl.col("is_reference") | pl.col("is_small")
        data = self._table.select(
            "n", "p_adjusted", name=result.names(), panel="metric", rate="value", note=note,
            colour=pl.when(faint).then(pl.lit(GREY)).otherwise(pl.lit(BLUE)),
        ).with_columns(**result.estimates("ratio"))  # fmt: skip
        # The further its interval lies from 1, the more a group matters; references always do.
        sure = pl.max_horizontal(pl.col("low").log(), -pl.col("high").log())
        rank = -pl.when(note="reference").then(np.inf).otherwise(sure).max()
        data, notes = keep(data, "name", MOST_ROWS, rank, "groups with the clearest gaps")
        # A tiny group's interval can run off to the right; it is cut at the edge.
        reach = data.select(
            pl.min_horizontal(pl.col("high").max(), 1.5 * pl.col("value").max())
        ).item()
        heading = Heading("Ratio to the reference group", ["The dashed line marks 0.8.", *notes])
        return marks.dots(
            data, heading, "ratio", [0.8, 1], domain=[0, max(reach or 0, 1.25)], padding=0
        )

    def worst_slices(self) -> Chart:
        """Each finding with its interval, and a tick for all other rows."""
        result = Result.of(self._table, "worst_slices")
        names = _texts(self._table["slice"])
        names = result.names() + ": " + names if result.keys else names
        data = self._table.select("n", "rest", "p_adjusted", name=names)
        data = data.with_columns(**result.estimates("value"), colour=pl.lit(ORANGE))
        data, notes = keep(data, "name", MOST_ROWS, pl.col("p_adjusted").min(), "clearest findings")
        about = (
            "The tick marks all other rows." if data.height else "No slice is significantly worse."
        )
        return marks.dots(_with_size(data), Heading("Worst slices", [about, *notes]), "")

    def compare(self) -> Chart:
        """Candidate minus baseline, for each slice and metric."""
        result = Result.of(self._table, "compare")
        names = {"name": result.names(), "panel": "metric"} if result.keys else {"name": "metric"}
        colour = pl.when(pl.col("p_adjusted") < 0.05).then(pl.lit(BLUE)).otherwise(pl.lit(GREY))
        data = self._table.select(
            "n", "baseline", "candidate", "p_adjusted", colour=colour, **names
        )
        data = data.with_columns(**result.estimates("difference"))
        data, notes = keep(data, "name", MOST_ROWS, pl.col("p_adjusted").min(), "clearest changes")
        metrics = self._table["metric"].unique()
        axis = f"change in {metrics[0]}" if len(metrics) == 1 else "change"
        heading = Heading("Candidate minus baseline", ["Blue: adjusted p below 0.05.", *notes])
        return marks.dots(data, heading, axis, [0])

    def _curve(self, x: str, y: str) -> tuple[pl.DataFrame, list[str]]:
        result = Result.of(self._table, "curve", [x, y])
        keys = self._table.select(pl.selectors.by_name(result.keys))
        # A curve has many rows and few names, so only the first row of each is named.
        line = (
            keys.select(pl.struct(pl.all()).rle_id()).to_series()
            if result.keys
            else pl.zeros(self._table.height, pl.UInt32, eager=True)
        )
        names = Result(self._table.filter(line.is_first_distinct()), result.keys).names()
        data = self._table.select(
            x, y, "threshold", "tp", "fp", "fn", "tn", name=names.gather(line)
        )
        data = data.filter(pl.col(x).is_not_nan(), pl.col(y).is_not_nan())
        undefined = names.n_unique() - data["name"].n_unique()
        data, notes = keep(
            data, "name", MOST_LINES, -pl.col("tp").max(), "curves with the most positives"
        )
        if undefined:
            notes.append(
                f"Undefined for {undefined:,} of {names.n_unique():,} curves, which lack a class."
            )
        finite = pl.when(pl.col("threshold").cast(pl.Float64).is_finite()).then("threshold")
        return _thinned(data.with_columns(finite), x, y), notes


def _thinned(data: pl.DataFrame, x: str, y: str) -> pl.DataFrame:
    """Points evenly spaced along each line, and its ends: all that can be seen of it."""
    most = max(60, 500 // max(data["name"].n_unique(), 1))
    length = (pl.col(x).diff().abs() + pl.col(y).diff().abs()).fill_null(0).cum_sum()
    stretch = (length / length.last() * most).fill_nan(0).floor()
    ends = (
        stretch.is_first_distinct() | (pl.int_range(pl.len()) == pl.len() - 1) | (pl.len() <= most)
    )
    return data.filter(ends.over("name"))


def _with_size(data: pl.DataFrame) -> pl.DataFrame:
    return data.with_columns(note=pl.Series([f"n = {n:,}" for n in data["n"]], dtype=pl.String))


def _texts(values: pl.Series) -> pl.Series:
    return pl.Series([as_text(value) for value in exact_values(values)], dtype=pl.String)
