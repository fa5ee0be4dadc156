"""Label columns: how they are read, checked, and turned into class codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.errors import Example, Method, Option, contrasted, listing, plural, refusal
from polars_clfmetrics.evaluation.classes import (
    Classes,
    cast_labels,
    common_dtype,
    find_classes,
    is_binary,
)
from polars_clfmetrics.inputs.checks import Check, rows_in
from polars_clfmetrics.inputs.class_columns import (
    Names,
    checked_indicators,
    flag_length,
    indicator_array,
    indicator_classes,
    indicators_as_lists,
    own_names,
)
from polars_clfmetrics.inputs.fields import Binder, Field
from polars_clfmetrics.options import Column, Columns, Options, Scores, as_list
from polars_clfmetrics.reserved import CODE, ROWS
from polars_clfmetrics.values import inner_dtype, is_number, is_text

_RESHAPED = Example(
    "pl.concat([df.with_columns(p=1, n='selected'), "
    "df.with_columns(p=0, n=pl.col('total') - pl.col('selected'))])",
    "the lines f,1,555 and f,0,645 in place of f,555,1200",
)


@dataclass(frozen=True)
class LabelColumns:
    """The truth and the predictions of one call: single labels, lists of labels, or indicators."""

    options: Options
    # By their roles, the truth first.
    fields: Mapping[str, Field]
    flag_checks: Sequence[Check]
    multilabel: bool
    # The dtype of a class, less what `labels` may say of indicators.
    dtype: pl.DataType
    # The class that each indicator stands for, when the schema shows that they are indicators.
    indicated: Sequence[Any] | None
    # The names of the columns of each role that has several, and whether any role has scores.
    names: Sequence[Names]
    has_scores: bool

    @classmethod
    def bind(
        cls,
        binder: Binder,
        y_true: Columns | None,
        predictions: Mapping[str, Columns],
        scores: Mapping[str, Scores],
        options: Options,
    ) -> "LabelColumns":
        """Without a truth, the prediction stands in for it, which selection rates allow."""
        named = {"y_true": y_true, **predictions} if y_true is not None else predictions
        columns = {role: as_list(entry) for role, entry in named.items()}
        for role, parts in columns.items():
            if not parts:
                raise refusal("{} names no column", Option(role))
        # A mapping says which class each score is for, so its columns' names say nothing.
        listed = [(role, as_list(s)) for role, s in scores.items() if not isinstance(s, Mapping)]
        names = [own_names(binder, *entry) for entry in [*columns.items(), *listed]]
        fields, checks = {}, []
        for role, parts in columns.items():
            fields[role] = _field(binder, role, parts, names)
            if isinstance(dtype := fields[role].dtype, pl.Array):
                fields[role], check = checked_indicators(role, fields[role], dtype.size)
                checks.append(check)
        fields = {"y_true": next(iter(fields.values())), **fields}

        shapes = [(field.subject, _shape(field.dtype)) for field in fields.values()]
        if len({shape for _, shape in shapes}) > 1:
            raise refusal("{}; give them the same form", contrasted("{} holds {}", shapes))
        truth = fields["y_true"].dtype
        if isinstance(truth, pl.Array):
            labels = options.labels or names[0] or range(truth.size)
            indicated = indicator_classes(names, labels, truth.size, may_pick_positions=True)
            dtype = pl.Series(indicated).dtype
            return cls(options, fields, checks, True, dtype, indicated, names, bool(scores))
        dtype = common_dtype([(f.subject, inner_dtype(f.dtype)) for f in fields.values()])
        return cls(options, fields, checks, truth.is_nested(), dtype, None, names, bool(scores))

    @property
    def truth(self) -> Field:
        return self.fields["y_true"]

    @property
    def roles(self) -> list[str]:
        return list(self.fields)

    @property
    def predictions(self) -> list[str]:
        return [role for role in self.fields if role != "y_true"]

    @property
    def checks(self) -> list[Check]:
        present = {
            role: Check(role, field.expr, field.subject, is_prediction=role != "y_true")
            for role, field in self.fields.items()
        }
        if self.multilabel and not self.predictions:  # scores bring their own truth for each class
            flag = pl.when(self.truth.expr.is_not_null()).then(True)
            present["y_true"] = present["y_true"]._replace(expr=flag)
        return [*present.values(), *self.flag_checks]

    @property
    def may_hold_flags(self) -> bool:
        """Whether these are Lists of numbers, which only their values show to be indicators."""
        return self.multilabel and self.indicated is None and is_number(self.dtype)

    def flag_classes(self, size: int) -> list[Any]:
        """The class that each indicator stands for, where they may have come as Lists."""
        if self.indicated is not None:
            return list(self.indicated)
        # Lists may yet prove to be sets, and `labels` then has to name the positions of scores.
        labels = self.options.labels or range(size)
        return indicator_classes(self.names, labels, size, may_pick_positions=not self.has_scores)

    def clean(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Refuse what cannot be labels. Indicators of any form come out as Arrays."""
        if self.indicated is not None or (self.multilabel and not self.predictions):
            return cells
        if self.may_hold_flags and (size := self._flag_length(cells)):
            flags = pl.col(self.roles).list.eval(pl.element() == 1)
            return cells.with_columns(flags.list.to_array(size))
        if self.multilabel:
            self._refuse_sequences(cells)
        for role in self.roles:
            self.refuse_scores(role, self._rows_with_scores(cells, role))
        if self.options.labels is None and is_text(self.dtype):
            truth = _flat(cells["y_true"])
            for role in self.predictions:
                self.refuse_near_misses(truth, _flat(cells[role]), role, rows_in(cells))
        return cells

    def encode(self, cells: pl.DataFrame) -> tuple[pl.DataFrame, Classes]:
        """Add to clean cells the class codes of each label column, named with `CODE`."""
        labels, columns = self.options.labels, [cells[role] for role in self.roles]
        if isinstance(flags := cells["y_true"].dtype, pl.Array):
            indicated = self.flag_classes(flags.size)
            labels = labels or indicated
            names = pl.Series(indicated)
            names = names.cast(self.dtype) if is_number(names.dtype) else names
            columns = [indicators_as_lists(column, names) for column in columns]
        values = [_flat(column).unique() for column in columns] if self.multilabel else columns
        classes, codes = find_classes(values, labels, self.options.positive)
        if self.multilabel:
            coded = map(_recode_lists, columns, values, codes)
        else:
            coded = map(pl.Series, self.roles, codes)
        return pl.DataFrame([*cells, *(c.alias(CODE + c.name) for c in coded)]), classes

    def _flag_length(self, cells: pl.DataFrame) -> int:
        """How many indicators the Lists hold; 0 if they are sets of labels."""
        labels = self.options.labels
        if cells.is_empty():  # only indicators can be named by text
            return len(labels) if labels and isinstance(labels[0], str) else 0
        roles = [role for role in self.roles if cells[role].null_count() < cells.height]

        def lengths(rows: pl.DataFrame) -> tuple[int, ...]:
            return rows.select(flag_length(pl.col(role)) for role in roles).row(0)

        # A few complete rows are enough to rule indicators out, and all are needed to rule them in.
        few = cells.head(100).drop_nulls(roles)
        by_role = lengths(cells) if few.is_empty() or max(lengths(few)) >= 2 else (0,)
        if len(set(by_role)) == 1:
            return by_role[0] if by_role[0] >= 2 else 0
        flagged, other = (roles[by_role.index(pick(by_role))] for pick in (max, min))
        # [0, 1] in every row may well be a set. Beside [1, 0] or [1, 1] it is not.
        if max(by_role) > 2 or (max(by_role) == 2 and (cells[flagged].list.first() != 0).any()):
            raise refusal(
                "{} holds {} indicators in every row, but {} does not; give them the same form",
                *(self.fields[flagged].subject, max(by_role), self.fields[other].subject),
            )
        return 0

    def _refuse_sequences(self, cells: pl.DataFrame) -> None:
        """Tags, one for each token, would score as sets whatever their order."""
        truth = pl.col("y_true")
        for role in self.predictions:
            same_length = truth.list.len() == pl.col(role).list.len()
            paired = same_length.all() & same_length.any()
            repeats = pl.any_horizontal(
                column.list.n_unique() < column.list.len() for column in (truth, pl.col(role))
            )
            if cells.select(paired).item() and (repeating := cells.filter(repeats)).height:
                raise refusal(
                    "{} and {} pair up in length, and repeat a label in {}; if they are sequences, "
                    "`explode` them together, and if they are sets, apply `list.unique`",
                    *(
                        self.truth.subject,
                        self.fields[role].subject,
                        plural(rows_in(repeating), "row"),
                    ),
                )

    def _rows_with_scores(self, cells: pl.DataFrame, role: str) -> int:
        dtype = inner_dtype(cells.schema[role])
        if not (dtype.is_float() or dtype.is_decimal()):
            return 0
        in_list = pl.col(role).list.eval(is_score(pl.element())).list.any()
        return rows_in(cells.filter(in_list if self.multilabel else is_score(pl.col(role))))

    def refuse_totals(self, selected: pl.Series) -> None:
        """A published table has the number selected beside the number who applied."""
        options = self.options
        is_counted = options.count is not None and not _is_own_count(options.count)
        if not (is_counted and selected.dtype.is_numeric()):
            return
        classes = selected.drop_nulls().unique().sort()
        if (
            options.labels is None
            and options.positive is None
            and not is_binary(self.dtype, classes)
        ):
            raise refusal(
                "{} has {}, which beside {count} may be totals and not classes. Totals need a row "
                "for those selected and one for the others, as from {}; for classes, pass "
                "{labels} or {positive}",
                *(self.fields["y_pred"].subject, listing(classes, 4), _RESHAPED),
            )

    def refuse_scores(self, role: str, rows: int) -> None:
        if rows:
            example = Example("pl.col('score') >= 0.5", '"score >= 0.5"')
            raise refusal(
                "{} holds scores, not labels: it is not a whole number in {}; "
                "apply a threshold, as in {}, or use {}",
                *(self.fields[role].subject, plural(rows, "row"), example, Method("score_summary")),
            )

    def refuse_near_misses(
        self, y_true: pl.Series, y_pred: pl.Series, role: str, rows: int
    ) -> None:
        truth, other = ({*column.unique()} - {None} for column in (y_true, y_pred))
        if not truth.isdisjoint(other):
            return
        folded = {label.strip().casefold(): label for label in truth}
        for label in sorted(other):
            if (twin := folded.get(label.strip().casefold())) is not None:
                raise refusal(
                    "{} and {} share no class in {}, yet {} differ only in case or spaces; "
                    "normalise them, or pass {labels} to compare them as written",
                    *(self.truth.subject, self.fields[role].subject, plural(rows, "row")),
                    listing([twin, label]),
                )


def _is_own_count(count: Column) -> bool:
    return isinstance(count, str) and count == ROWS


def is_score(label: pl.Expr) -> pl.Expr:
    """Whether a float is no class, being a fraction or too large for an integer."""
    number = label.cast(pl.Float64)
    return (number != number.floor()) | (number.abs() > 2.0**62)


def _field(binder: Binder, role: str, parts: list[Column], names: Sequence[Names]) -> Field:
    expr, dtype, subject = binder.field(role, parts[0])
    if isinstance(dtype, pl.Struct) or len(parts) > 1:
        return indicator_array(binder, role, parts, names)
    inner = inner_dtype(dtype)
    if inner.is_nested() or inner == pl.Object or (dtype == pl.Array and not is_number(inner)):
        forms = "single values, Lists of values, or Arrays or Structs of 0/1 indicators"
        raise refusal("{} is {}; labels are {}", subject, dtype, forms)
    if isinstance(dtype, pl.List):
        if inner in (pl.Boolean, pl.Int8, pl.UInt8):  # too narrow to number many indicators
            expr, dtype = expr.cast(pl.List(pl.Int64)), pl.List(pl.Int64)
        # A null inside a list is a missing label, and so makes the row missing.
        item = pl.element().fill_nan(None) if inner.is_float() else pl.element()
        expr = pl.when(~expr.list.eval(item.is_null()).list.any()).then(expr)
    elif dtype.is_float():
        # Scores passed by mistake fall into one cell, not into one cell a row.
        expr = pl.when(expr != expr.floor()).then(0.5).otherwise(expr.fill_nan(None))
    return Field(expr, dtype, subject)


def _recode_lists(column: pl.Series, values: pl.Series, codes: Array) -> pl.Series:
    if values.is_empty():
        return column.list.eval(pl.element().is_null().cast(pl.Int64))
    dtype = pl.String() if is_text(values.dtype) else values.dtype
    old = cast_labels(values, dtype)
    recode = pl.element().cast(dtype).replace_strict(old, pl.Series(codes), return_dtype=pl.Int64)
    return column.list.eval(recode)


def _flat(column: pl.Series) -> pl.Series:
    return column.explode(keep_nulls=False) if column.dtype == pl.List else column


def _shape(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Array):
        return plural(dtype.size, "indicator")
    return "lists of labels" if isinstance(dtype, pl.List) else "single labels"
