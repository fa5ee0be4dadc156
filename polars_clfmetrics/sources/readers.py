"""Opening one Parquet file. Polars decodes those on the disk that it can, and pyarrow the rest."""

from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from polars_clfmetrics.arrays import BLOCK
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.sources.files import File
from polars_clfmetrics.sources.foreign import polars_schema, refuse_unreadable, unreadable

# What a damaged file makes Polars raise.
DAMAGE = (OSError, pl.exceptions.ComputeError, pl.exceptions.PanicException)
# In nanoseconds, an INT96 time after 2262 would wrap around.
_INT96 = {"coerce_int96_timestamp_unit": "us"}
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
    with file.open() as handle:
        start = handle.read(8)
    for signature, (actual, way_out) in _SIGNATURES.items():
        if start.startswith(signature) and actual != kind:
            raise InputError(f"{file.name!r} is {actual}, and not {kind}; {way_out}")


def scan_parquet(
    file: File, row_groups: range | None = None, needed: Container[str] | None = None
) -> pl.LazyFrame:
    """A column of a type that Polars lacks has the dtype Null, and raises if it is collected.

    Unless it is `needed`, it is left out, or Polars would pick it to count the rows by.
    """
    footer = _footer(file)
    if footer is not None and (file.store.is_remote or unreadable(footer.fields)):
        return _scan_with_pyarrow(file, footer, row_groups, needed)
    source = file.path
    if file.store.is_remote:
        with reading(file), file.open() as handle:
            source = handle.read()
    rows = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    if footer is None or row_groups is None:
        return rows
    sizes = [footer.metadata.row_group(i).num_rows for i in range(row_groups.stop)]
    return rows.slice(sum(sizes[: row_groups.start]), sum(sizes[row_groups.start :]))


def row_count(file: File) -> int:
    if (footer := _footer(file)) is not None:
        return int(footer.metadata.num_rows)
    with reading(file):
        return int(scan_parquet(file).select(pl.len()).collect().item())


@contextmanager
def open_parquet(file: File, **options: Any) -> Iterator[Any]:
    # A local file is read a buffer at a time, however large its row groups are. From a store,
    # neighbouring columns come in one request.
    is_remote = file.store.is_remote
    options |= {"pre_buffer": is_remote, "buffer_size": 0 if is_remote else 1 << 20}
    with file.open() as handle:
        yield pq.ParquetFile(handle, **options)


class _Footer(NamedTuple):
    fields: Any
    metadata: Any


def _footer(file: File) -> _Footer | None:
    """None for a file that only Polars can open, as one with an Int128 column."""
    with (
        reading(file),
        suppress(pa.ArrowNotImplementedError),
        open_parquet(file, **_INT96) as parquet,
    ):
        return _Footer(parquet.schema_arrow, parquet.metadata)
    return None


def _scan_with_pyarrow(
    file: File, footer: _Footer, row_groups: range | None, needed: Container[str] | None
) -> pl.LazyFrame:
    schema = polars_schema(footer.fields)
    for name in unreadable(footer.fields):
        if needed is not None and name not in needed:
            del schema[name]

    def batches(
        columns: list[str] | None, where: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        names = schema.names() if columns is None else columns
        refuse_unreadable(footer.fields, names, repr(file.name))
        with reading(file), open_parquet(file, metadata=footer.metadata, **_INT96) as parquet:
            for batch in parquet.iter_batches(BLOCK, row_groups, names):
                rows = pl.DataFrame(batch)[:most]
                yield rows if where is None else rows.filter(where)
                if most is not None and not (most := most - len(rows)):
                    return

    return pl.io.plugins.register_io_source(batches, schema=schema)
