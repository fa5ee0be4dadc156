"""Label columns: how they are read, checked, and turned into class codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.counting import indicators
from polars_clfmetrics.counting.classes import (
    Classes,
    cast_labels,
    common_dtype,
    find_classes,
    is_number,
    is_text,
)
from polars_clfmetrics.counting.columns import Selection
from polars_clfmetrics.counting.group import count
from polars_clfmetrics.counting.slices import Slices, per_slice
from polars_clfmetrics.errors import InputError, listing, plural
from polars_clfmetrics.options import Column, Columns, Frame, as_list


@dataclass(frozen=True)
class LabelColumns:
    """The truth and the predictions of one call: single labels, lists of labels, or indicators."""

    selection: Selection
    # The dtype of each column, by its role.
    dtypes: Mapping[str, pl.DataType]
    multilabel: bool
    # The dtype of a class, less what `labels` may say of indicators.
    dtype: pl.DataType
    # The class that each indicator stands for, when the schema shows that they are indicators.
    indicated: Sequence[Any] | None

    @classmethod
    def add(cls, selection: Selection, columns: Mapping[str, Columns]) -> "LabelColumns":
        """Add label columns to a selection, the truth first."""
        names = indicators.own_names(selection, "y_true", as_list(columns["y_true"]))
        dtypes = {role: _add(selection, role, as_list(c), names) for role, c in columns.items()}
        shapes = {selection.subjects[role]: _shape(dtype) for role, dtype in dtypes.items()}
        if len(set(shapes.values())) > 1:
            found = ", but ".join(f"{subject} holds {shape}" for subject, shape in shapes.items())
            raise InputError(f"{found}; give them the same form")
        truth = dtypes["y_true"]
        if isinstance(truth, pl.Array):
            indicated = _indicated(selection.options.labels or names, truth.size)
            return cls(selection, dtypes, True, pl.Series(indicated).dtype, indicated)
        dtype = common_dtype({selection.subjects[role]: _inner(d) for role, d in dtypes.items()})
        return cls(selection, dtypes, truth.is_nested(), dtype, None)

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(self.dtypes)

    @property
    def may_hold_flags(self) -> bool:
        """Whether these are Lists of numbers, which only their values show to be indicators."""
        return self.multilabel and self.indicated is None and is_number(self.dtype)

    def count(self, frame: Frame) -> Frame:
        rows = self.selection.read(frame)
        # A row is a cell too. Grouping costs more than it saves on a few rows, and on sets of
        # labels, which seldom repeat.
        if isinstance(rows, pl.DataFrame) and (self.multilabel or rows.height <= 2000):
            return rows if "n" in rows else rows.hstack([pl.Series("n", np.ones(len(rows), int))])
        return count(rows)

    def counts_table(self, counted: pl.DataFrame) -> pl.DataFrame:
        """The public table of counts: checked, merged and sorted, with the user's own labels."""
        cells = self.clean(counted)
        if cells["y_true"].dtype == pl.List:
            cells = cells.with_columns(pl.col(self.roles).list.unique().list.sort())
        codes = self.encode(cells)[0].select(pl.col(self.roles).name.prefix("code:"))
        cells = cells.hstack(codes)

        def table(slices: Slices) -> pl.DataFrame:
            rows = cells.drop(self.selection.keys).with_columns(slice=slices.ids)
            return count(rows).sort("slice", *codes.columns, nulls_last=True).drop(codes.columns)

        counts = per_slice(cells, counted, self.selection, table)
        # Indicators stay indicators, so that a class that is never set is not forgotten.
        if self.indicated is None:
            return counts.cast({role: counted.schema[role] for role in self.roles})
        if isinstance(self.indicated[0], str):
            return counts.with_columns(pl.col(self.roles).arr.to_struct(list(self.indicated)))
        return counts

    def clean(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Check the labels and apply `nulls`. Indicators of any form come out as Arrays."""
        cells = self.selection.clean(cells, [role for role in self.roles if role != "y_true"])
        if self.indicated is not None:
            return cells
        if self.may_hold_flags and (size := self._flag_length(cells)):
            flags = pl.col(self.roles).list.eval(pl.element() == 1)
            return cells.with_columns(flags.list.to_array(size))
        if self.multilabel:
            self._refuse_sequences(cells)
        for role in self.roles:
            self.refuse_scores(role, self._rows_with_scores(cells, role))
        if self.selection.options.labels is None and is_text(self.dtype):
            truth, rows = _flat(cells["y_true"]), self.selection.rows(cells)
            for role in self.roles[1:]:
                self.refuse_near_misses(truth, _flat(cells[role]), role, rows)
        return cells

    def encode(
        self, cells: pl.DataFrame, *, positive: bool = False
    ) -> tuple[pl.DataFrame, Classes]:
        """Replace the labels of clean cells with class codes."""
        options = self.selection.options
        if isinstance(flags := cells["y_true"].dtype, pl.Array):
            options = replace(
                options, labels=self.indicated or _indicated(options.labels, flags.size)
            )
            names = pl.Series(options.labels)
            names = names.cast(self.dtype) if is_number(names.dtype) else names
            cells = cells.with_columns(
                indicators.to_lists(cells[role], names) for role in self.roles
            )
        columns = [cells[role] for role in self.roles]
        values = [_flat(column).unique() for column in columns] if self.multilabel else columns
        classes, codes = find_classes(values, options, needs_positive=positive)
        if self.multilabel:
            coded = map(_recode_lists, columns, values, codes)
        else:
            coded = map(pl.Series, self.roles, codes)
        return pl.DataFrame([*(c for c in cells if c.name not in self.roles), *coded]), classes

    def _flag_length(self, cells: pl.DataFrame) -> int:
        """How many indicators the Lists hold; 0 if they are sets of labels."""
        labels = self.selection.options.labels
        if cells.is_empty():  # only indicators can be named by text
            return len(labels) if labels and isinstance(labels[0], str) else 0
        roles = [role for role in self.roles if cells[role].null_count() < cells.height]

        def lengths(rows: pl.DataFrame) -> tuple[int, ...]:
            return rows.select(indicators.flag_length(pl.col(role)) for role in roles).row(0)

        # A few complete rows are enough to rule indicators out, and all are needed to rule them in.
        few = cells.head(100).drop_nulls(roles)
        found = lengths(cells) if few.is_empty() or max(lengths(few)) >= 2 else (0,)
        if len(set(found)) == 1:
            return found[0] if found[0] >= 2 else 0
        flagged, other = (roles[found.index(pick(found))] for pick in (max, min))
        # [0, 1] in every row may well be a set. Beside [1, 0] or [1, 1] it is not.
        if max(found) > 2 or (max(found) == 2 and (cells[flagged].list.first() != 0).any()):
            subjects = self.selection.subjects
            raise InputError(
                f"{subjects[flagged]} holds {max(found)} indicators in every row, but "
                f"{subjects[other]} does not; give them the same form"
            )
        return 0

    def _refuse_sequences(self, cells: pl.DataFrame) -> None:
        """Tags, one for each token, would score as sets whatever their order."""
        truth = pl.col("y_true")
        for role in self.roles[1:]:
            same_length = truth.list.len() == pl.col(role).list.len()
            paired = same_length.all() & same_length.any()
            repeats = pl.any_horizontal(
                column.list.n_unique() < column.list.len() for column in (truth, pl.col(role))
            )
            if cells.select(paired).item() and (found := cells.filter(repeats)).height:
                subjects = self.selection.subjects
                raise InputError(
                    f"{subjects['y_true']} and {subjects[role]} pair up in length, and repeat a "
                    f"label in {self.selection.rows_in(found)}; if they are sequences, `explode` "
                    "them together, and if they are sets, apply `list.unique`"
                )

    def _rows_with_scores(self, cells: pl.DataFrame, role: str) -> int:
        dtype = _inner(cells.schema[role])
        if not (dtype.is_float() or dtype.is_decimal()):
            return 0
        in_list = pl.col(role).list.eval(is_score(pl.element())).list.any()
        return self.selection.rows(
            cells.filter(in_list if self.multilabel else is_score(pl.col(role)))
        )

    def refuse_scores(self, role: str, rows: int) -> None:
        if rows:
            raise InputError(
                f"{self.selection.subjects[role]} holds scores, not labels: it is not a whole "
                f"number in {plural(rows, 'row')}; apply a threshold, as in "
                "pl.col('score') >= 0.5, or use score_summary"
            )

    def refuse_near_misses(
        self, y_true: pl.Series, y_pred: pl.Series, role: str, rows: int
    ) -> None:
        truth, other = ({*column.unique()} - {None} for column in (y_true, y_pred))
        folded = {label.strip().casefold(): label for label in truth}
        for label in sorted(other) if truth.isdisjoint(other) else ():
            if (twin := folded.get(label.strip().casefold())) is not None:
                subjects = self.selection.subjects
                raise InputError(
                    f"{subjects['y_true']} and {subjects[role]} share no class in "
                    f"{plural(rows, 'row')}, yet {listing([twin, label])} differ only in case or "
                    "spaces; normalise them, or pass `labels` to compare them as written"
                )


def is_score(label: pl.Expr) -> pl.Expr:
    """Whether a float is no class, being a fraction or too large for an integer."""
    number = label.cast(pl.Float64)
    return (number != number.floor()) | (number.abs() > 2.0**62)


def _add(selection: Selection, role: str, parts: list[Column], order: Sequence[str]) -> pl.DataType:
    if not parts:
        raise InputError(f"`{role}` names no column")
    expr, dtype = selection.column(role, parts[0])
    if isinstance(dtype, pl.Struct) or len(parts) > 1:
        expr, dtype = indicators.as_array(selection, role, parts, order)
    inner = _inner(dtype)
    if inner.is_nested() or inner == pl.Object or (dtype == pl.Array and not is_number(inner)):
        raise InputError(
            f"{selection.subjects[role]} is {dtype}; labels are single values, Lists of values, "
            "or Arrays or Structs of 0/1 indicators"
        )
    if isinstance(dtype, pl.Array):
        expr = indicators.checked(selection, role, expr, dtype.size)
    elif isinstance(dtype, pl.List):
        if inner in (pl.Boolean, pl.Int8, pl.UInt8):  # too narrow to number many indicators
            expr, dtype = expr.cast(pl.List(pl.Int64)), pl.List(pl.Int64)
        # A null inside a list is a missing label, and so makes the row missing.
        item = pl.element().fill_nan(None) if inner.is_float() else pl.element()
        expr = pl.when(~expr.list.eval(item.is_null()).list.any()).then(expr)
    elif dtype.is_float():
        # Scores passed by mistake fall into one cell, not into one cell a row.
        expr = pl.when(expr != expr.floor()).then(0.5).otherwise(expr.fill_nan(None))
    selection.columns[role] = expr
    return dtype


def _indicated(names: Sequence[Any] | None, size: int) -> list[Any]:
    """The class that each indicator stands for: by default its position."""
    if names and len(names) != size:
        raise InputError(
            f"`labels` names {plural(len(names), 'class')} for {plural(size, 'indicator')}; "
            "name each indicator, in order"
        )
    return list(names or range(size))


def _recode_lists(column: pl.Series, values: pl.Series, codes: Array) -> pl.Series:
    if values.is_empty():
        return column.list.eval(pl.element().is_null().cast(pl.Int64))
    dtype = pl.String() if is_text(values.dtype) else values.dtype
    old = cast_labels(values, dtype)
    recode = pl.element().cast(dtype).replace_strict(old, pl.Series(codes), return_dtype=pl.Int64)
    return column.list.eval(recode)


def _flat(column: pl.Series) -> pl.Series:
    return column.explode(keep_nulls=False) if column.dtype == pl.List else column


def _inner(dtype: pl.DataType) -> pl.DataType:
    return pl.Series(dtype=dtype.inner).dtype if isinstance(dtype, pl.List | pl.Array) else dtype


def _shape(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Array):
        return plural(dtype.size, "indicator")
    return "lists of labels" if isinstance(dtype, pl.List) else "single labels"
