"""Score columns: one for each class, each beside whether the row truly is of that class."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks
from polars_clfmetrics.counting import indicators
from polars_clfmetrics.counting.classes import as_classes, choose_positive, is_text
from polars_clfmetrics.counting.columns import OK, Selection, number_dtype
from polars_clfmetrics.counting.group import count
from polars_clfmetrics.counting.labels import LabelColumns
from polars_clfmetrics.counting.slices import Slices
from polars_clfmetrics.errors import InputError, listing, plural
from polars_clfmetrics.options import Columns, Frame, Options, Scores, as_list
from polars_clfmetrics.values import as_literal, as_series, exact_value, exact_values


@dataclass(frozen=True)
class Scored:
    """One class's scores."""

    truth: pl.Expr
    score: pl.Expr
    dtype: pl.DataType

    def rounded(self, levels: Array) -> Array:
        """Thresholds in the score's own precision: a Float32 0.7 meets 0.7, as in Polars."""
        own = self.dtype if self.dtype.is_float() else pl.Float64
        return pl.Series(levels).cast(own).cast(pl.Float64).to_numpy()


@dataclass(frozen=True)
class ScoreColumns:
    labels: LabelColumns
    # The class of each scored column, and the places of those that are reported.
    classes: pl.Series
    scored: list[Scored]
    shown: list[int]
    # One column, for the positive class against the rest.
    binary: bool
    # All of a row's scores, as an Array.
    matrix: pl.Expr

    @property
    def selection(self) -> Selection:
        return self.labels.selection

    @classmethod
    def read(
        cls,
        frame: Frame,
        y_true: Columns,
        y_score: Scores,
        options: Options,
        span: tuple[float, float] | None = None,
    ) -> "ScoreColumns":
        """With `span`, every score must lie within it."""
        if options.nulls == "wrong":
            raise InputError('a missing score has no rank, so nulls="wrong" cannot count it')
        labels = LabelColumns.add(Selection.start(frame, options), {"y_true": y_true})
        selection, truth = labels.selection, labels.selection.columns["y_true"]
        names, columns, matrix = _score_columns(labels, y_score)
        check_scores(selection, "y_score", columns, span)

        dtype = labels.dtype
        if labels.may_hold_flags and isinstance((options.labels or [0])[0], str):
            dtype = pl.String()  # the names of indicators
        listed = as_classes("labels", options.labels or [], dtype)
        if names is None:
            classes = [choose_positive(options.positive, [], listed, dtype)]
        else:
            classes = as_classes("y_score", names, dtype)
            if absent := [label for label in listed if label not in classes]:
                raise InputError(f"`labels` has {listing(absent)}, which `y_score` does not score")

        truths = _truths(labels, classes, dtype)
        if labels.multilabel:  # only whether it is missing is left to check
            selection.columns["y_true"] = pl.when(truth.is_not_null()).then(True)
        scored = [Scored(is_of, *column) for is_of, column in zip(truths, columns, strict=True)]
        shown = [classes.index(c) for c in (listed if listed and names else classes)]
        return cls(
            labels, as_series(classes, dtype).alias("label"), scored, shown, names is None, matrix
        )

    def positive(self) -> int:
        """The place of the class that a bare metric describes."""
        classes, given = exact_values(self.classes), self.selection.options.positive
        if self.binary:
            return 0
        label = choose_positive(given, classes, [], self.classes.dtype)
        if label not in classes:
            raise InputError(f"`positive` is {label!r}, which `y_score` does not score")
        return classes.index(label)

    def true_place(self) -> pl.Expr:
        """The place of each row's one true class among those scored."""
        if self.labels.multilabel:
            return pl.concat_arr(scored.truth for scored in self.scored).arr.arg_max()
        truth, classes = self.selection.columns["y_true"], self.classes
        if is_text(classes.dtype):
            truth, classes = truth.cast(pl.String), classes.cast(pl.String)
        places = pl.int_range(len(classes), eager=True)
        return truth.replace_strict(classes, places, default=None)

    def check_one_class(self, metric: str) -> None:
        """Indicators that are one-hot are as good as single labels."""
        if self.labels.multilabel:
            marked = pl.sum_horizontal(scored.truth for scored in self.scored)
            one = (marked == 1) | self.selection.columns["y_true"].is_null()
            fault = f"no true class, or several, though {metric!r} is for one a row,"
            way_out = "for multilabel rows, ask for a `_macro` average"
            self.selection.check_also("y_true", "classes", one, fault, way_out)

    def check_sums(self) -> None:
        """The probabilities of one row sum to 1. The slack is for scores that were rounded."""
        total = self.matrix.arr.sum().cast(pl.Float64)
        is_complete = self.selection.columns[OK + "y_score"]
        near = (total - 1).abs().round(6) <= 0.1
        self.selection.check_also(
            "y_score",
            "sums",
            near | ~is_complete.fill_null(False),
            "probabilities whose sum misses 1 by more than 0.1",
            "divide each row by its sum, or ask for a `_macro` average",
        )

    def reported(self) -> list[int]:
        """The classes of a table with rows for each: `positive` alone if it is given."""
        return self.shown if self.selection.options.positive is None else [self.positive()]

    def of_each_class(
        self, cells: pl.DataFrame, slices: Slices
    ) -> Iterator[tuple[pl.DataFrame, Slices]]:
        """The cells of `count_bins`, for each reported class in turn."""
        classes = cells["class"].to_numpy()
        order = np.argsort(classes, kind="stable")
        starts = np.searchsorted(classes[order], range(1, len(self.reported())))
        for index in np.split(order, starts):
            yield cells[index], replace(slices, ids=slices.ids[index])

    def stacked(self, tables: Sequence[pl.DataFrame], slices: Slices) -> pl.DataFrame:
        """From a table for each reported class to one, with a `label` if several are scored."""
        if self.binary or self.selection.options.positive is not None:
            return tables[0]
        labelled = [
            table.insert_column(1, self.classes.new_from_index(place, table.height))
            for table, place in zip(tables, self.reported(), strict=True)
        ]
        table = pl.concat(labelled, how="vertical_relaxed", rechunk=False)
        return table.sort("slice", maintain_order=True) if slices.size > 1 else table

    def weighted(self, value: pl.Expr) -> pl.Expr:
        """Times the row's weight, or else its count. A count of rows stays an integer."""
        columns = self.selection.columns
        weight = columns.get("weight", columns.get("n"))
        return value if weight is None else value * weight

    def gather(self, places: Sequence[int]) -> None:
        """Read these classes' rows whole, as `truth:i` and `score:i`."""
        for i in places:
            self.selection.columns[f"truth:{i}"] = self.scored[i].truth
            self.selection.columns[f"score:{i}"] = self.scored[i].score

    def count_bins(
        self, frame: Frame, bin_of: Callable[[Scored], pl.Expr], *, sum_scores: bool = False
    ) -> Frame:
        """Count the rows once for each reported class, keyed by `class`, `truth` and `bin`.

        `sum_scores` adds `score`, the weighted sum of the scores.
        """
        places, sums = self.reported(), ["weight", "weight_sq", "score"]
        scored = [self.scored[i] for i in places]
        if len(scored) == 1:
            self.selection.columns |= {"truth": scored[0].truth, "bin": bin_of(scored[0])}
            if sum_scores:
                self.selection.columns["score"] = self.weighted(scored[0].score.cast(pl.Float64))
            return count(self.selection.read(frame), sums).with_columns(pl.lit(0).alias("class"))

        is_all = places == list(range(len(self.scored)))
        self.selection.copies = len(scored)
        self.selection.columns |= {
            "truth": pl.concat_arr(each.truth for each in scored),
            "score": self.matrix if is_all else pl.concat_arr(each.score for each in scored),
            "unit": self.weighted(pl.lit(1, pl.Float64)),
        }
        if not self.labels.multilabel:
            # Only a stray class is left to report. The others as keys would square the cells.
            first = as_literal(exact_values(self.classes)[0], self.classes.dtype)
            is_stray = self.true_place().is_null()
            truth = self.selection.columns["y_true"]
            self.selection.columns["y_true"] = pl.when(is_stray).then(truth).otherwise(first)
        classes = pl.lit(list(range(len(scored))), pl.Array(pl.Int32, len(scored))).alias("class")
        # Each class meets its edges in its own precision.
        bins = pl.coalesce(
            pl.when(pl.col("class").is_in([i for i, s in enumerate(scored) if s.dtype == dtype]))
            .then(bin_of(Scored(pl.col("truth"), pl.col("score"), dtype)))
            for dtype in {each.dtype for each in scored}
        )  # fmt: skip

        def count_stacked(rows: pl.DataFrame) -> pl.DataFrame:
            # A few rows at a time, as each becomes a row for every class.
            parts = [
                rows[block].lazy() for block in blocks(len(rows), 8 * BLOCK // len(scored) + 1)
            ]
            stacked = pl.concat(parts or [rows.lazy()]).with_columns(classes)
            stacked = stacked.explode("truth", "score", "class")
            stacked = stacked.with_columns(bin=bins, score=pl.col("score") * pl.col("unit"))
            return count(stacked.drop("unit", *([] if sum_scores else ["score"])), sums).collect()

        rows = self.selection.read(frame.lazy())
        schema = count_stacked(pl.DataFrame(schema=rows.collect_schema())).schema
        counted = count(rows.map_batches(count_stacked, schema=schema, streamable=True), sums)
        return counted.collect() if isinstance(frame, pl.DataFrame) else counted

    def clean(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Check rows, or counts of them, and apply `nulls`."""
        if self.labels.multilabel:
            return self.selection.clean(cells)
        cells = self.labels.clean(cells)
        seen = exact_values(count(cells.select("y_true"))["y_true"].sort())
        options, scored = self.selection.options, {*exact_values(self.classes)}
        if self.binary:
            choose_positive(options.positive, seen, options.labels or [], self.classes.dtype)
        elif strays := [label for label in seen if label not in scored]:
            rows = cells.filter(
                pl.col("y_true").is_in(as_series(strays, self.classes.dtype).implode())
            )
            raise InputError(
                f"{self.selection.subjects['y_true']} has {listing(strays)} in "
                f"{self.selection.rows_in(rows)}, but `y_score` scores only "
                f"{listing(self.classes)}; score every class"
            )
        return cells


def check_scores(
    selection: Selection,
    role: str,
    columns: Sequence[tuple[pl.Expr, pl.DataType]],
    span: tuple[float, float] | None,
) -> None:
    flags = [
        pl.when(score.is_not_nan() if dtype.is_float() else score.is_not_null()).then(
            True if span is None else score.is_between(*span)
        )
        for score, dtype in columns
    ]
    low, high = span or (0, 1)
    fault = f"a {'probability' if (low, high) == (0, 1) else 'score'} outside [{low:g}, {high:g}]"
    selection.check(role, pl.all_horizontal(flags), fault)


def _score_columns(
    labels: LabelColumns, y_score: Scores
) -> tuple[Sequence[Any] | None, list[tuple[pl.Expr, pl.DataType]], pl.Expr]:
    """The class of each column (None for a lone binary score), the columns, and all as an Array."""
    selection = labels.selection
    names = selection.options.labels or labels.indicated
    given = list(y_score.values()) if isinstance(y_score, Mapping) else as_list(y_score)
    if not given:
        raise InputError("`y_score` names no column")
    expr, dtype = selection.column("y_score", given[0])
    if isinstance(y_score, Mapping) or len(given) > 1:
        columns = [selection.number("y_score", column) for column in given]
        matrix = pl.concat_arr(score for score, _ in columns)
        selection.subjects["y_score"] = "a y_score column"
        names = [*map(exact_value, y_score)] if isinstance(y_score, Mapping) else names
        names = names or [selection.name_of(column) for column in given]
    elif isinstance(dtype, pl.Array | pl.List):
        if names is None:
            raise InputError(
                f"{selection.subjects['y_score']} is {dtype}; name its positions with `labels`"
            )
        size = dtype.size if isinstance(dtype, pl.Array) else len(names)
        if isinstance(dtype, pl.List):
            fits = expr.list.len() == size
            selection.subjects = {
                "y_score length": selection.subjects["y_score"]
            } | selection.subjects
            fault = f"a list whose length is not that of `labels` ({size})"
            selection.check("y_score length", fits.fill_null(True), fault)
            expr = pl.when(fits).then(expr).list.to_array(size)
        item = number_dtype(selection.subjects["y_score"], pl.Series(dtype=dtype.inner).dtype)
        matrix = selection.share("y_score", expr.cast(pl.Array(item, size)))
        columns = [(matrix.arr.get(i), item) for i in range(size)]
    else:
        columns = [selection.number("y_score", given[0])]
        matrix = pl.concat_arr(columns[0][0])
        if not (labels.multilabel or len(names or []) > 2):
            return None, columns, matrix
        names = names or ["several", "labels"]
    if len(names) != len(columns):
        raise InputError(
            f"`y_score` has {plural(len(columns), 'score')} a row, which does not match the "
            "classes in `labels`; give one score for each class"
        )
    return names, columns, matrix


def _truths(labels: LabelColumns, classes: Sequence[Any], dtype: pl.DataType) -> list[pl.Expr]:
    """For each class, whether the row truly is of it."""
    selection = labels.selection
    truth, values = selection.columns["y_true"], [as_literal(label, dtype) for label in classes]
    if len(classes) > 1:
        truth = selection.share("y_true", truth)
    if not labels.multilabel:
        return [truth == value for value in values]
    if labels.indicated is not None:
        if absent := [label for label in classes if label not in labels.indicated]:
            raise InputError(f"`y_score` has {listing(absent)}, which `y_true` does not indicate")
        return [truth.arr.get(labels.indicated.index(label)) for label in classes]
    if not labels.may_hold_flags:
        return [truth.list.contains(value) for value in values]

    # As for Arrays, `labels` names the indicators, and otherwise a class is its position.
    names, length = (
        selection.options.labels,
        selection.share("flags", indicators.flag_length(truth)),
    )
    if names and (absent := [label for label in classes if label not in names]):
        raise InputError(f"`y_score` has {listing(absent)}, which `labels` does not name")
    places = [names.index(label) if names else int(label) for label in classes]
    fits = (length == len(names)) if names else (length > max(places)) & (min(places) >= 0)
    may_be_sets = (length < 2) & (dtype != pl.String)
    ok = truth.is_null() | fits | may_be_sets
    selection.check_also("y_true", "flags", ok, "indicators that do not match the classes scored")
    flags = [truth.list.get(place, null_on_oob=True) == 1 for place in places]
    if dtype == pl.String:
        return flags
    pairs = zip(flags, values, strict=True)
    return [pl.when(length >= 2).then(f).otherwise(truth.list.contains(v)) for f, v in pairs]
