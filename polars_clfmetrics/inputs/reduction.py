"""Reducing rows to a table of cells. Tables from different rows merge into that of them all."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from polars_clfmetrics.errors import notes, plural
from polars_clfmetrics.expressions import columns_read
from polars_clfmetrics.inputs.checks import (
    Check,
    apply_checks,
    check_stored_counts,
    check_total_rows,
    rows_in,
)
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.kernels.group import count, distinct_rows
from polars_clfmetrics.kernels.spill import SpilledRows, SpillPlan
from polars_clfmetrics.reserved import MEASURES, WEIGHTS
from polars_clfmetrics.threads import collect
from polars_clfmetrics.values import Frame

# Below this, grouping costs more than it saves.
_FEW_ROWS = 2000
FEW_MODELS = 5


@dataclass(frozen=True)
class Reduction:
    """A cell for each slice, truth and prediction, and for each value of any further `keys`."""

    inputs: Inputs
    checks: Sequence[Check] = ()
    keys: Mapping[str, pl.Expr] = field(default_factory=dict)
    sums: Mapping[str, pl.Expr] = field(default_factory=dict)
    # Whether each row is left as a cell of its own, as for keys that seldom repeat.
    keeps_rows: bool = False
    # For rows that count in several cells: from a batch of rows to its cells.
    spread: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    # For kept rows that a source may spill: how they will be read, and then the rows themselves.
    spill_plan: SpillPlan | None = None
    spilled: SpilledRows | None = None
    # The thresholds or edges that the user gave, which scores meet in their own precision.
    bounds: Sequence[float] = ()
    # Some of the `keys` are flags. For each, a note in which `%s` is the rows that have it.
    remarks: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_plain(self) -> bool:
        """Whether it only counts labels."""
        return not (self.checks or self.keys or self.sums or self.keeps_rows or self.inputs.cluster)

    @property
    def all_checks(self) -> list[Check]:
        inputs = self.inputs
        of_form = [check for scores in inputs.scores.values() for check in scores.form_checks]
        return [
            *inputs.weights.checks,
            *of_form,
            *inputs.labels.checks,
            *self.checks,
            *inputs.cluster,
            *inputs.when,
        ]

    def apply(self, frame: Frame) -> Frame:
        if self.keeps_rows:
            return self._read(frame)
        if isinstance(frame, pl.LazyFrame) or self.spread:
            plan = self._read(frame.lazy())
            if self.spread is not None:
                schema = self.spread(pl.DataFrame(schema=plan.collect_schema())).schema
                plan = plan.map_batches(self.spread, schema=schema, streamable=True)
            plan = self._count(plan)
            return plan if isinstance(frame, pl.LazyFrame) else collect(plan)
        rows = self._read(frame)
        # A cluster's rows seldom repeat, nor do the predictions of many models.
        if self.inputs.cluster or len(self.inputs.labels.predictions) > FEW_MODELS:
            return rows
        # Nor do sets of labels.
        if rows.height <= _FEW_ROWS or (self.is_plain and self.inputs.labels.multilabel):
            return rows if "n" in rows else rows.hstack([pl.Series("n", np.ones(len(rows), int))])
        return self._count(rows)

    def merge(self, parts: Sequence[pl.LazyFrame]) -> pl.DataFrame:
        cells = pl.concat(parts)
        return collect(cells if self.keeps_rows else self._count(cells))

    def compact(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Merge equal rows if a sample shows many, as with rounded scores. It halves the time."""
        if self.spilled or self.inputs.features.names:
            return rows
        if not self.keeps_rows or self.sums or rows.height < 200_000:
            return rows
        sample = rows[np.arange(0, rows.height, rows.height // 20_000)].drop(MEASURES, strict=False)
        return count(rows) if distinct_rows(sample) < 0.7 * sample.height else rows

    def clean(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Raise for bad values, and apply `nulls`."""
        inputs = self.inputs
        if "n" in inputs.weights.columns:
            check_total_rows(rows_in(cells))
            cells = cells.filter(pl.col("n") > 0).cast({"n": pl.Int64})
        cells = apply_checks(cells, self.all_checks, inputs.options.nulls)
        if "weight" in cells:
            inputs.weights.check_total(cells["weight"].sum())
        cells = inputs.labels.clean(cells)
        if inputs.roles.y_true is None and "y_pred" in cells:
            inputs.labels.refuse_totals(cells["y_pred"])
        for scores in inputs.scores.values():
            scores.check_classes(cells)
        for flag, remark in self.remarks.items():
            if cells[flag].any():
                notes.info(remark, plural(rows_in(cells.filter(flag)), "row"))
        return cells

    def _count(self, rows: Frame) -> Frame:
        return count(rows, [*WEIGHTS, *self.sums])

    def columns(self) -> dict[str, pl.Expr]:
        """What is read of each row, by its name in the cells."""
        return {expr.meta.output_name(): expr for expr in self._exprs()[1]}

    def _exprs(self) -> tuple[list[str], list[pl.Expr]]:
        """The names of the columns read, and expressions for them, some of which give several."""
        inputs = self.inputs
        checked = {check.column: check.expr for check in self.all_checks}
        columns = {**checked, **inputs.weights.columns, **self.keys, **self.sums}
        exprs = [*inputs.by.exprs, *inputs.groups.exprs, *inputs.features.exprs]
        exprs += [expr.alias(name) for name, expr in columns.items()]
        return [*inputs.keys, *inputs.features.names, *columns], exprs

    def _read(self, frame: Frame) -> Frame:
        inputs: Inputs = self.inputs
        names, exprs = self._exprs()
        if "n" in (schema := frame.collect_schema()):
            named = [expr for _, expr in inputs.roles.named(inputs.options)]
            check_stored_counts(schema, columns_read(named, frame.lazy()))
        for scores in inputs.scores.values():
            for shared in scores.shared:
                frame = frame.with_columns(shared)
        sources = [expr.meta.pop()[0] for expr in exprs]  # without their aliases
        if isinstance(frame, pl.DataFrame) and all(source.meta.is_column() for source in sources):
            # A query would be an eighth of a small call's time.
            pairs: Iterable[tuple[pl.Expr, str]] = zip(sources, names, strict=True)
            return pl.DataFrame([frame[x.meta.output_name()].alias(name) for x, name in pairs])
        # A plain `select` of constants alone would give one row in all.
        rows = frame.lazy().with_columns(exprs).select(pl.selectors.by_name(names))
        return rows if isinstance(frame, pl.LazyFrame) else rows.collect(engine="in-memory")
