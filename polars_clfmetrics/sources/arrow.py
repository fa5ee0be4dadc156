"""Arrow columns as Polars ones. Polars panics at some types, even in a column that is not read."""

from collections.abc import Collection
from functools import cache
from typing import Any

import polars as pl
import pyarrow as pa

from polars_clfmetrics.errors import InputError


def unreadable(schema: Any) -> dict[str, Any]:
    """The type of each column that Polars cannot hold."""
    return {field.name: field.type for field in schema if not _suits_polars(field.type)}


def refuse_unreadable(schema: Any, columns: Collection[str], where: str) -> None:
    for name, dtype in unreadable(schema).items():
        if name in columns:
            raise InputError(
                f"Polars lacks the type or the time zone of {name!r} in {where}, {dtype}; "
                "write it as another"
            )


def polars_schema(schema: Any) -> pl.Schema:
    """With Null in place of each type that Polars cannot hold."""
    odd = unreadable(schema)
    fields = [pa.field(f.name, pa.null()) if f.name in odd else f for f in schema]
    return pl.DataFrame(pa.schema(fields).empty_table()).schema


def _suits_polars(dtype: Any) -> bool:
    if isinstance(dtype, pa.BaseExtensionType):
        return _suits_polars(dtype.storage_type)
    if pa.types.is_dictionary(dtype):
        return _suits_polars(dtype.value_type)
    if pa.types.is_timestamp(dtype):
        return dtype.tz is None or is_known_zone(dtype.tz)
    is_interval = pa.types.is_interval(dtype) or dtype == pa.binary(12)  # as Parquet stores one
    kinds = (pa.UnionType, pa.Decimal256Type, pa.RunEndEncodedType, pa.ListViewType)
    if is_interval or isinstance(dtype, (*kinds, pa.LargeListViewType)):
        return False
    return all(_suits_polars(dtype.field(i).type) for i in range(dtype.num_fields))


@cache
def is_known_zone(zone: str) -> bool:
    """Polars knows the named zones and offsets of whole hours, but not +05:30."""
    try:
        pl.Series(dtype=pl.Datetime).dt.convert_time_zone(zone)
    except pl.exceptions.ComputeError:
        return False
    return True
