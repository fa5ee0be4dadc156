"""What the tuned Parquet path counts, where keys are expressions or rows are filtered."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import polars as pl

from polars_clfmetrics.expressions import Schema, choice, dtype_of, is_made_by, operands
from polars_clfmetrics.inputs.classes import is_text
from polars_clfmetrics.reserved import SHARED

_KEPT = "kept:"


@dataclass(frozen=True)
class Counting:
    # The file's column behind each key of the cells, and that of the weights.
    bare: Mapping[str, str]
    weight: str | None
    # Steps that are worked out for each row, and then counted as columns are.
    of_rows: Mapping[str, pl.Expr] = field(default_factory=dict)
    # The other keys, and the filter, from the cells of those and of columns with few values.
    of_cells: Mapping[str, pl.Expr] = field(default_factory=dict)
    # The dtypes that the expressions were checked against.
    dtypes: Schema = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        bare: Mapping[str, str],
        weight: str | None,
        exprs: Mapping[str, pl.Expr],
        where: pl.Expr | None,
        schema: Schema,
        partitions: Collection[str],
    ) -> "Counting":
        def has_few_values(name: str) -> bool:
            if schema[name].is_float():  # its codes lose the sign of zero
                return False
            is_coded = is_text(schema[name]) or schema[name] in (pl.Date, pl.Boolean)
            return is_coded or name in (*partitions, *bare.values())

        of_rows: dict[str, pl.Expr] = {}

        def on_cells(expr: pl.Expr) -> pl.Expr:
            if all(map(has_few_values, expr.meta.root_names())):
                return expr
            # Text is slow to make and to count, so a choice between words waits for the cells.
            if is_made_by(expr, choice) and is_text(dtype_of(expr, rows) or pl.Null()):
                return choice(*map(on_cells, operands(expr)))
            of_rows[name := f"{SHARED}{len(of_rows)}"] = expr
            return pl.col(name)

        rows, exprs = pl.LazyFrame(schema=schema), {**exprs}
        exprs |= {} if where is None else {_KEPT: where}
        of_cells = {name: on_cells(expr.meta.undo_aliases()) for name, expr in exprs.items()}
        dtypes = {name: schema[name] for name in _read(exprs.values())}
        return cls(bare, weight, of_rows, of_cells, dtypes)

    @property
    def counted(self) -> list[str]:
        """The columns of the files that are counted as they stand."""
        names = dict.fromkeys([*self.bare.values(), *_read(self.of_cells.values())])
        return [name for name in names if name not in self.of_rows]

    @property
    def read_by_rows(self) -> list[str]:
        return _read(self.of_rows.values())

    def keys(self, cells: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series | None]:
        """From cells with the columns `counted` and `of_rows`: their keys, and which are kept."""
        keys = {name: cells[column] for name, column in self.bare.items()}
        worked_out = cells.with_columns(expr.alias(name) for name, expr in self.of_cells.items())
        keys |= {name: worked_out[name] for name in self.of_cells}
        kept = keys.pop(_KEPT, None)
        return pl.DataFrame(keys), kept


def _read(exprs: Collection[pl.Expr]) -> list[str]:
    return list(dict.fromkeys(name for expr in exprs for name in expr.meta.root_names()))
