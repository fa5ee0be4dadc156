"""Opening one Parquet file. Polars and pyarrow each read some files that the other cannot."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.sources.files import File

# What a damaged file makes Polars raise.
DAMAGE = (OSError, pl.exceptions.ComputeError, pl.exceptions.PanicException)
# How files start, for each format that turns up under another's ending.
_SIGNATURES = {
    b"\x93NUMPY": ("a NumPy array (.npy)", "save its columns as CSV or Parquet"),
    b"PK\x03\x04": ("a zip archive, as .npz and .xlsx files are", "save it as CSV or Parquet"),
    b"\x1f\x8b": ("compressed with gzip", "unpack it, or for text end its name in .gz"),
    b"PAR1": ("Parquet", "end its name in .parquet"),
    b"ARROW1": ("Arrow IPC", "end its name in .arrow"),
}


@contextmanager
def reading(file: File, kind: str = "Parquet", hint: str = "") -> Iterator[None]:
    """Name the file in any error that reading it raises."""
    if file.size == 0:
        raise InputError(f"{file.name!r} is empty (0 bytes), so its rows are lost; write it again")
    try:
        yield
    except (*DAMAGE, pa.ArrowException, pl.exceptions.SchemaError) as error:
        refuse_other_format(file, kind)
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"cannot read {file.name!r} as {kind}: {cause}{hint}") from error


def refuse_other_format(file: File, kind: str) -> None:
    """For a file that could not be read as this kind: say what it is, if its start shows that."""
    if file.store.is_remote or file.path.lower().endswith(".gz"):
        return
    with file.store.open(file.path) as handle:
        start = handle.read(8)
    for signature, (found, way_out) in _SIGNATURES.items():
        if start.startswith(signature) and found != kind:
            raise InputError(f"{file.name!r} is {found}, and not {kind}; {way_out}")


def scan_parquet(file: File) -> pl.LazyFrame:
    with reading(file):
        try:
            with file.store.open(file.path) as handle:
                fields = _opened(handle).schema_arrow
        except pa.ArrowNotImplementedError:  # such as an Int128 column
            fields = pa.schema([])
    if fields and not (
        file.store.has_url(file.path) and all(_suits_polars(f.type) for f in fields)
    ):
        return _scan_with_pyarrow(file, fields)
    options = file.store.options
    return pl.scan_parquet(file.name, glob=False, hive_partitioning=False, storage_options=options)


def row_count(file: File) -> int:
    with reading(file):
        return int(scan_parquet(file).select(pl.len()).collect().item())


def _scan_with_pyarrow(file: File, fields: Any) -> pl.LazyFrame:
    unfit = [field.name for field in fields if not _suits_polars(field.type)]
    stand_ins = [f.with_type(pa.timestamp("us", "UTC")) if f.name in unfit else f for f in fields]
    schema = pl.DataFrame(pa.schema(stand_ins).empty_table()).schema

    def batches(
        columns: list[str] | None, where: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        names = schema.names() if columns is None else columns
        for name in {*names} & {*unfit}:
            raise OSError(
                f"Polars lacks the type or the time zone of {name!r}; write it as another"
            )
        with file.store.open(file.path) as handle:
            for batch in _opened(handle).iter_batches(columns=names):
                rows = pl.DataFrame(batch)[:most]
                yield rows if where is None else rows.filter(where)
                if most is not None and not (most := most - len(rows)):
                    return

    return pl.io.plugins.register_io_source(batches, schema=schema)


def _opened(handle: Any) -> Any:
    # In nanoseconds, an INT96 time after 2262 would wrap around.
    return pq.ParquetFile(handle, coerce_int96_timestamp_unit="us")


def _suits_polars(dtype: Any) -> bool:
    """Polars panics at a zone such as +05:30 or an INTERVAL, even in a column that is not read."""
    if dtype == pa.binary(12):  # as pyarrow reads an INTERVAL
        return False
    if pa.types.is_timestamp(dtype):
        return dtype.tz is None or is_known_zone(dtype.tz)
    return all(_suits_polars(dtype.field(i).type) for i in range(dtype.num_fields))


@cache
def is_known_zone(zone: str) -> bool:
    try:
        pl.Series(dtype=pl.Datetime).dt.convert_time_zone(zone)
    except pl.exceptions.ComputeError:
        return False
    return True
