"""Float32 files beside Float64 ones. Widened, a Float32 0.7 no longer meets `>= 0.7`."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.expressions import is_comparison, is_constant, operands, steps
from polars_clfmetrics.sources.dataset import Found
from polars_clfmetrics.values import inner_dtype


def mixed_floats(found: Found) -> dict[str, dict[pl.DataType, str]]:
    """The columns that have floats of several widths, and a file that has each."""
    floats = {
        name: {dtype: file for dtype, file in files.items() if inner_dtype(dtype).is_float()}
        for name, files in found.items()
    }
    return {name: files for name, files in floats.items() if len({*map(inner_dtype, files)}) > 1}


def refuse_mixed(name: str, files: Mapping[pl.DataType, str]) -> None:
    where = ", but ".join(f"{dtype} in {file!r}" for dtype, file in files.items())
    raise InputError(
        f"column {name!r} is {where}, so a value such as 0.7 could meet a bound in its own file "
        "and miss it among the others; write the files with one type"
    )


def depends_on_width(name: str, expr: pl.Expr, rows: pl.LazyFrame) -> bool:
    """Whether it does more with the column than to test it for null, or against 0.5 or the like."""
    column = pl.col(name)
    for step in steps(expr.meta.undo_aliases()):
        others = [part for part in operands(step) if not part.meta.eq(column)]
        if len(others) == len(operands(step)):
            continue
        if is_comparison(step, rows) and all(map(is_constant, others)):
            if not all(are_exact(pl.select(part).to_series()) for part in others):
                return True
        elif not (step.meta.eq(column.is_null()) or step.meta.eq(column.is_not_null())):
            return True
    return False


def are_exact(bounds: pl.Series | Sequence[float]) -> bool:
    """Whether they are the same numbers in Float32."""
    wide = pl.Series(bounds)
    wide = (wide.explode() if wide.dtype == pl.List else wide).cast(pl.Float64)
    return wide.equals(wide.cast(pl.Float32).cast(pl.Float64))
