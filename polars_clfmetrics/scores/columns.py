"""Score columns: one for each class, each beside whether the row truly is of that class."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.counting import indicators
from polars_clfmetrics.counting.classes import as_classes, choose_positive
from polars_clfmetrics.counting.columns import Selection
from polars_clfmetrics.counting.group import count
from polars_clfmetrics.counting.labels import LabelColumns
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
        names, columns = _score_columns(labels, y_score)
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
        return cls(labels, as_series(classes, dtype).alias("label"), scored, shown, names is None)

    def positive(self) -> int:
        """The place of the class that a bare metric describes."""
        classes, given = exact_values(self.classes), self.selection.options.positive
        if self.binary:
            return 0
        label = choose_positive(given, classes, [], self.classes.dtype)
        if label not in classes:
            raise InputError(f"`positive` is {label!r}, which `y_score` does not score")
        return classes.index(label)

    def reported(self) -> list[int]:
        """The classes of a table with rows for each: `positive` alone if it is given."""
        return self.shown if self.selection.options.positive is None else [self.positive()]

    def labelled(self, table: pl.DataFrame, place: int) -> pl.DataFrame:
        """With a `label` column, where several classes are scored."""
        if self.binary or self.selection.options.positive is not None:
            return table
        return table.insert_column(1, self.classes.gather(np.full(table.height, place)))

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

    def count_each(
        self,
        frame: Frame,
        columns: Callable[[Scored], dict[str, pl.Expr]],
        sums: Sequence[str] = (),
    ) -> Frame:
        """Count the rows once for each reported class, keyed by `class`, `truth` and `columns`."""
        parts = [
            {"truth": self.scored[i].truth, **columns(self.scored[i])} for i in self.reported()
        ]
        sums = ["weight", "weight_sq", *sums]
        if len(parts) == 1:
            self.selection.columns |= parts[0]
            return count(self.selection.read(frame), sums).with_columns(pl.lit(0).alias("class"))
        stacked = {name: pl.concat_arr(part[name] for part in parts) for name in parts[0]}
        stacked["class"] = pl.lit(list(range(len(parts))), pl.Array(pl.Int32, len(parts)))
        self.selection.columns |= stacked
        self.selection.copies = len(parts)
        counted = count(self.selection.read(frame.lazy()).explode(*stacked), sums)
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
) -> tuple[Sequence[Any] | None, list[tuple[pl.Expr, pl.DataType]]]:
    """The class of each column (None for a lone binary score), and the columns."""
    selection = labels.selection
    names = selection.options.labels or labels.indicated
    given = list(y_score.values()) if isinstance(y_score, Mapping) else as_list(y_score)
    if not given:
        raise InputError("`y_score` names no column")
    expr, dtype = selection.column("y_score", given[0])
    if isinstance(y_score, Mapping) or len(given) > 1:
        columns = [selection.number("y_score", column) for column in given]
        selection.subjects["y_score"] = "a y_score column"
        names = [*map(exact_value, y_score)] if isinstance(y_score, Mapping) else names
        names = names or [selection.name_of(column) for column in given]
    elif isinstance(dtype, pl.Array | pl.List):
        if names is None:
            raise InputError(
                f"{selection.subjects['y_score']} is {dtype}; name its positions with `labels`"
            )
        subject = selection.subjects["y_score"]
        if isinstance(dtype, pl.Array):
            items = [expr.arr.get(i) for i in range(dtype.size)]
        else:
            items = [expr.list.get(i, null_on_oob=True) for i in range(len(names))]
            selection.subjects = {"y_score length": subject} | selection.subjects
            fault = f"a list whose length is not that of `labels` ({len(names)})"
            selection.check(
                "y_score length", (expr.list.len() == len(names)).fill_null(True), fault
            )
        columns = [selection.number("y_score", item) for item in items]
    elif labels.multilabel or len(names or []) > 2:
        columns, names = [selection.number("y_score", given[0])], names or ["several", "labels"]
    else:
        return None, [selection.number("y_score", given[0])]
    if len(names) != len(columns):
        raise InputError(
            f"`y_score` has {plural(len(columns), 'score')} a row, which does not match the "
            "classes in `labels`; give one score for each class"
        )
    return names, columns


def _truths(labels: LabelColumns, classes: Sequence[Any], dtype: pl.DataType) -> list[pl.Expr]:
    """For each class, whether the row truly is of it."""
    selection = labels.selection
    truth, values = selection.columns["y_true"], [as_literal(label, dtype) for label in classes]
    if not labels.multilabel:
        return [truth == value for value in values]
    if labels.indicated is not None:
        if absent := [label for label in classes if label not in labels.indicated]:
            raise InputError(f"`y_score` has {listing(absent)}, which `y_true` does not indicate")
        return [truth.arr.get(labels.indicated.index(label)) for label in classes]
    if not labels.may_hold_flags:
        return [truth.list.contains(value) for value in values]

    # As for Arrays, `labels` names the indicators, and otherwise a class is its position.
    names, length = selection.options.labels, indicators.flag_length(truth)
    if names and (absent := [label for label in classes if label not in names]):
        raise InputError(f"`y_score` has {listing(absent)}, which `labels` does not name")
    places = [names.index(label) if names else int(label) for label in classes]
    fits = (length == len(names)) if names else (length > max(places)) & (min(places) >= 0)
    selection.subjects["y_true flags"] = selection.subjects["y_true"]
    may_be_sets = (length < 2) & (dtype != pl.String)
    ok = truth.is_null() | fits | may_be_sets
    selection.check("y_true flags", ok, "indicators that do not match the classes scored")
    flags = [truth.list.get(place, null_on_oob=True) == 1 for place in places]
    if dtype == pl.String:
        return flags
    pairs = zip(flags, values, strict=True)
    return [pl.when(length >= 2).then(f).otherwise(truth.list.contains(v)) for f, v in pairs]
