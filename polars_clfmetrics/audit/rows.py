"""The long layout of audit tables: one row for each slice and metric."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, nullable
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.stats.intervals import Estimate
from polars_clfmetrics.stats.significance import holm


def long_table(name: str, columns: Mapping[str, Mapping[str, Array]]) -> pl.DataFrame:
    """From arrays over the slices, for each value of the column `name`."""
    first = next(iter(columns.values()))
    size = len(next(iter(first.values())))
    return pl.DataFrame(
        [
            pl.Series("slice", np.repeat(np.arange(size), len(columns))),
            pl.Series(name, list(columns)).gather(np.tile(np.arange(len(columns)), size)),
            *(
                nullable(
                    column, np.column_stack([part[column] for part in columns.values()]).ravel()
                )
                for column in first
            ),
        ]
    )


def bounded(name: str, estimate: Estimate) -> dict[str, Array]:
    return dict(zip([name, f"{name}_low", f"{name}_high"], estimate, strict=True))


def with_holm(table: pl.DataFrame) -> pl.DataFrame:
    if "p_adjusted" in table.columns:
        raise InputError("the slice key 'p_adjusted' has the name of a result column; alias it")
    return table.hstack([nullable("p_adjusted", holm(table["p_value"].to_numpy()))])
