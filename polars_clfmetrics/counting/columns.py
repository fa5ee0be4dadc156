"""Reading a call's columns under fixed names, and the checks that the schema alone decides."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from sys import float_info
from typing import Any

import polars as pl

from polars_clfmetrics.counting.nans import nan_as_null
from polars_clfmetrics.errors import InputError, check_limit, listing, notes, plural
from polars_clfmetrics.expressions import operands, spans_rows
from polars_clfmetrics.options import Column, Columns, Frame, Options, as_list

# Slice keys carry this prefix until the result is named, so that they collide with nothing.
KEY = "by:"
# A column with this prefix tells whether a value is usable: true, false, or null if missing.
OK = "ok:"
SHARED = "shared:"
MOST_MARGIN_KEYS = 8
MOST_ROWS = 2**63 - 1
# What follows the slice keys in a table of counts. The last two come with weights.
COUNTS_COLUMNS = ["y_true", "y_pred", "n", "weight", "weight_sq"]


@dataclass
class Selection:
    """The columns that one call reads, gathered as expressions, and the checks on their values."""

    source: pl.LazyFrame
    options: Options
    columns: dict[str, pl.Expr] = field(default_factory=dict)
    # Computed first, for the many columns that read them.
    shared: dict[str, pl.Expr] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)
    # The keys that `margins` rolls up: those added last.
    rolled_up: list[str] = field(default_factory=list)
    # Keys that slice the rows but are not columns of the result.
    hidden: list[str] = field(default_factory=list)
    key_columns: list[pl.Expr] = field(default_factory=list)
    # The keys of `by`. An expression that spans rows is evaluated within each of their slices.
    within: list[pl.Expr] = field(default_factory=list)
    rolls_up_by: bool = False
    # How messages name each checked column, and what is wrong and what to do when its OK flag is
    # false.
    subjects: dict[str, str] = field(default_factory=dict)
    faults: dict[str, tuple[str, str]] = field(default_factory=dict)
    # How many times each row is counted: once for each class, when scores are stacked.
    copies: int = 1

    @classmethod
    def start(
        cls, frame: Frame, options: Options, *, groups: Columns | None = None, squares: bool = False
    ) -> "Selection":
        """The slice keys, weights and counts. `squares` asks for `weight_sq` where it exists.

        `groups` are further keys. Expressions span them, and `margins` rolls them up, not `by`.
        """
        self = cls(frame.lazy(), options)
        self.add_keys("by", options.by)
        self.within = list(self.key_columns)
        if groups is None:
            self.rolls_up_by = options.margins
        elif not self.add_keys("groups", groups):
            raise InputError("`groups` must name at least one column")
        if options.count is not None:
            self._add_count(options.count)
        if options.weight is not None:
            self._add_weight("weight", options.weight)
            if squares or options.confidence is not None:
                self._add_squares()
        return self

    def add_keys(self, role: str, columns: Columns | None) -> list[str]:
        exprs = [self.evaluable(role, key).name.prefix(KEY) for key in as_list(columns)]
        names = [name for expr in exprs for name in self.source.select(expr).collect_schema()]
        for column in as_list(columns):
            dtypes = self.source.select(column).collect_schema().dtypes()
            if pl.Object in dtypes or (isinstance(column, str) and not dtypes):
                raise InputError(
                    f"`{role}` has {column!r}, which matches no column of plain values"
                )
        self.keys += names
        self.rolled_up = names
        self.key_columns += exprs
        if len(set(self.keys)) < len(self.keys):
            shown = listing(key.removeprefix(KEY) for key in self.keys)
            raise InputError(f"a slice key is repeated in {shown}; name each once, or alias it")
        if self.options.margins:
            check_limit(len(names), MOST_MARGIN_KEYS, "keys rolled up", "pass fewer keys")
        return names

    def column(self, role: str, column: Column) -> tuple[pl.Expr, pl.DataType]:
        """One of the user's columns, and its dtype."""
        expr = as_expr(role, column)
        schema = self.source.select(expr).collect_schema()
        if len(schema) != 1:
            raise InputError(f"`{role}` must be one column, got {plural(len(schema), 'column')}")
        ((name, dtype),) = schema.items()
        self.subjects[role] = f"{role} column {name!r}"
        return self.evaluable(role, expr), dtype

    def name_of(self, column: Column) -> str:
        return self.source.select(column).collect_schema().names()[0]

    def number(self, role: str, column: Column) -> tuple[pl.Expr, pl.DataType]:
        """A numeric column, in a dtype that NumPy has."""
        expr, dtype = self.column(role, column)
        wanted = number_dtype(self.subjects[role], dtype)
        return expr if wanted == dtype else expr.cast(wanted), wanted

    def share(self, name: str, expr: pl.Expr) -> pl.Expr:
        """Compute an expression once, though a column for each class reads it."""
        if expr.meta.is_column():
            return expr
        self.shared[SHARED + name] = expr
        return pl.col(SHARED + name)

    def check(self, role: str, ok: pl.Expr, fault: str, way_out: str = "correct them") -> None:
        """Flag the rows where `ok` is false (a fault) or null (missing), for `clean` to act on."""
        self.columns[OK + role] = ok
        self.faults[role] = fault, way_out

    def check_also(self, role: str, what: str, ok: pl.Expr, *message: str) -> None:
        """A further `check` of a column, told apart from its others by `what`."""
        self.subjects[f"{role} {what}"] = self.subjects[role]
        self.check(f"{role} {what}", ok, *message)

    def read(self, frame: Frame) -> Frame:
        names = [*self.keys, *self.columns]
        exprs = [*self.key_columns, *(expr.alias(name) for name, expr in self.columns.items())]
        if "n" in (schema := frame.collect_schema()):
            inputs = [*self.shared.values(), *self.key_columns, *self.columns.values()]
            check_stored_counts(schema, [n for e in inputs for n in _inputs(e, self.source)])
        for name, expr in self.shared.items():
            frame = frame.with_columns(expr.alias(name))
        if isinstance(frame, pl.LazyFrame):
            if all(expr.meta.is_scalar(schema=frame.collect_schema()) for expr in exprs):
                # `select` would give one row in all.
                return frame.with_columns(exprs).select(pl.selectors.by_name(names))
            return frame.select(exprs)
        # An eager `select` copies every column when their chunks do not line up. So plain columns
        # are taken as they are, and the query for the others sees only what they read.
        columns: dict[str, pl.Series] = {}
        computed = []
        for expr in exprs:
            if (inner := expr.meta.pop()[0]).meta.is_column():
                name = expr.meta.output_name()
                columns[name] = frame[inner.meta.output_name()].alias(name)
            else:
                computed.append(expr)
        if computed:
            rest = pl.selectors.by_name([name for name in names if name not in columns])
            table = frame.lazy().with_columns(computed).select(rest).collect(engine="in-memory")
            columns |= table.to_dict()
        return pl.DataFrame([columns[name] for name in names])

    def clean(self, cells: pl.DataFrame, predictions: Sequence[str] = ()) -> pl.DataFrame:
        """Raise for bad values and apply `nulls`, on rows or on their counts."""
        if "n" in self.columns:
            self.check_total_rows(self.rows(cells))
            cells = cells.filter(pl.col("n") > 0).cast({"n": pl.Int64})
        given, incomplete = cells, []
        for role, name in self.checked().items():
            if role in self.faults and not cells[name].all():
                self.refuse_faulty(role, self.rows(cells.filter(~pl.col(name))))
            if not cells[name].has_nulls():
                continue
            if self.refuses_nulls(role, predictions):
                missing = cells.filter(pl.col(name).is_null())
                self.refuse_missing(role, self.rows(missing), predictions)
            elif self.options.nulls == "drop":
                cells = cells.drop_nulls(name)
                incomplete.append(self.subjects[role])
        if incomplete:
            cause = " or ".join(dict.fromkeys(incomplete))
            dropped = plural(self.rows(given) - self.rows(cells), "row")
            total = f"{self.rows(given):,}"
            notes.info("dropped %s of %s, where %s is null or NaN", dropped, total, cause)
        if "weight" in cells:
            self.check_total_weight(cells["weight"].sum())
        return cells.drop(OK + role for role in self.faults) if self.faults else cells

    def checked(self) -> dict[str, str]:
        """For each role, the column that is null where its value is missing."""
        names = {role: OK + role if role in self.faults else role for role in self.subjects}
        return {role: name for role, name in names.items() if name in self.columns}

    def refuses_nulls(self, role: str, predictions: Sequence[str]) -> bool:
        nulls = self.options.nulls
        return nulls == "raise" or (nulls == "wrong" and role not in predictions)

    def refuse_faulty(self, role: str, rows: int) -> None:
        if rows:
            (fault, way_out), subject = self.faults[role], self.subjects[role]
            raise InputError(f"{subject} has {fault} in {plural(rows, 'row')}; {way_out}")

    def refuse_missing(self, role: str, rows: int, predictions: Sequence[str]) -> None:
        if rows:
            subject, way_out = self.subjects[role], 'pass nulls="drop" to leave them out'
            if role in predictions:
                way_out += ', or nulls="wrong" to count them as errors'
            raise InputError(f"{subject} is null or NaN in {plural(rows, 'row')}; {way_out}")

    def check_total_rows(self, total: int) -> None:
        check_limit(total, MOST_ROWS, "rows", "divide `count` by a constant")

    def check_total_weight(self, total: Any) -> None:
        """Metrics multiply sums of weights, and the products have to fit a Float64."""
        if total and not 1e-100 <= total <= 1e100:
            raise InputError(
                f"{self.subjects['weight']} sums to {total:g}, outside the limits of 1e-100 and "
                "1e100; rescale it"
            )

    def rows(self, cells: pl.DataFrame) -> int:
        """How many of the user's rows these stand for."""
        return (int(cells["n"].sum()) if "n" in cells else cells.height) // self.copies

    def rows_in(self, cells: pl.DataFrame) -> str:
        return plural(self.rows(cells), "row")

    def evaluable(self, role: str, column: Column) -> pl.Expr:
        """The user's expression, guarded against NaN and kept within each slice."""
        expr = as_expr(role, column)
        if expr.meta.is_column_selection(allow_aliasing=True):
            return expr
        schema = self.source.collect_schema()
        guarded = nan_as_null(expr, schema)
        if not (self.within and spans_rows(expr, schema)):
            return guarded
        if self.rolls_up_by:
            raise InputError(
                f"`{role}` spans rows, as a mean, a rank or a function not marked elementwise "
                "does, so it could differ between a slice and the whole; add it as a column first"
            )
        return guarded.over(self.within)

    def _add_count(self, column: Column) -> None:
        n, dtype = self.column("count", column)
        number_dtype(self.subjects["count"], dtype)
        n = n.fill_nan(None) if dtype.is_float() else n if dtype.is_numeric() else n.cast(pl.UInt8)
        size = n.cast(pl.Float64)
        whole = (n == n.floor()) & size.is_between(0, float_info.max)
        self.check("count", whole, "a negative or fractional count")
        # In 128 bits no sum wraps, and `clean` refuses one that does not fit 64.
        wide = pl.when(size > 2.0**64).then(2**64).otherwise(n.cast(pl.Int128, strict=False))
        # A row with a bad count stands for itself, so that it can be reported.
        self.columns["n"] = pl.when(whole).then(wide).otherwise(1).cast(pl.Int128)

    def _add_weight(self, role: str, column: Column) -> None:
        weight = self.number(role, column)[0].cast(pl.Float64)
        if "n" in self.columns:  # a row that stands for no rows weighs nothing
            weight = pl.when(self.columns["n"] > 0).then(weight).otherwise(0.0)
        usable = pl.when(weight.is_not_nan()).then(weight.is_between(0, float_info.max))
        self.check(role, usable, "a negative or infinite value")
        self.columns[role] = weight

    def _add_squares(self) -> None:
        if self.options.count is None:
            self.columns["weight_sq"] = self.columns["weight"] * self.columns["weight"]
        elif "weight_sq" in self.source.collect_schema():
            self._add_weight("weight_sq", "weight_sq")
        elif self.options.confidence is not None:
            raise InputError(
                "intervals on weighted counts need a 'weight_sq' column, the sum of the squared "
                "weights; `counts` writes it, and in SQL it is SUM(weight * weight)"
            )


def number_dtype(subject: str, dtype: pl.DataType) -> pl.DataType:
    """The dtype in which NumPy can hold these numbers."""
    if dtype in (pl.Boolean, pl.Null):
        return pl.UInt8()
    if not dtype.is_numeric():
        raise InputError(f"{subject} is {dtype}; cast it to a number")
    if dtype in (pl.Int128, pl.UInt128):  # as a warehouse's SUM is
        return pl.Int64()
    return pl.Float64() if dtype.is_decimal() else dtype


def _inputs(expr: pl.Expr, frame: pl.LazyFrame) -> list[str]:
    """The columns that an expression reads, by name or through a selector."""
    parts = operands(expr)
    if not parts and expr.meta.is_column_selection() and not expr.meta.is_column():
        return frame.select(expr).collect_schema().names()
    is_wrapped = len(parts) == 1 and not expr.meta.root_names()
    return _inputs(parts[0], frame) if is_wrapped else expr.meta.root_names()


def as_expr(role: str, column: object) -> pl.Expr:
    if isinstance(column, str):
        return pl.col(column)
    if isinstance(column, pl.Expr):
        return column
    raise InputError(
        f"`{role}` must be a column name or an expression, got {type(column).__name__}"
    )


def check_stored_counts(columns: Collection[str], read: Collection[str]) -> None:
    """A table of counts that is taken for rows gives numbers that look right and are not."""
    if not {"y_true", "y_pred", "n"} <= {*columns} or {"y_true", "y_pred"}.isdisjoint(read):
        return
    if "n" not in read:
        raise InputError(
            'these columns are those of a table of counts; pass count="n", '
            "or drop 'n' if each row is one prediction"
        )
    if "grouping" in columns and "grouping" not in read:
        raise InputError(
            "counts with a 'grouping' column come from `margins`, and hold each row more than "
            "once; add 'grouping' to `by`, or keep one grouping and drop that column"
        )
