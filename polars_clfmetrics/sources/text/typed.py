"""Files whose values have types of their own: JSON and Arrow."""

import glob
from collections.abc import Sequence
from contextlib import suppress

import polars as pl
import pyarrow as pa

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.inputs.classes import is_text
from polars_clfmetrics.sources.arrow import refuse_unreadable, unreadable
from polars_clfmetrics.sources.dataset import (
    Found,
    conform,
    mixed_floats,
    note,
    refuse_mixed,
    unify,
)
from polars_clfmetrics.sources.files import File
from polars_clfmetrics.sources.readers import reading
from polars_clfmetrics.sources.text.json_rows import is_json_lines, read_json
from polars_clfmetrics.sources.text.names import columns_for, fields_read, fold
from polars_clfmetrics.sources.text.rows import grouped_rows
from polars_clfmetrics.sources.text.streams import ending
from polars_clfmetrics.sources.text.types import Typing, parsers_for_typed

_STREAM_HINT = "; if it is in Arrow's stream format, end its name in .arrows"
_PLAIN = (pl.String, pl.Int64, pl.Float64, pl.Boolean)


def plain_json_lines(
    files: Sequence[File], words: Sequence[str], optional: Sequence[str], count_as: str | None
) -> pl.LazyFrame | None:
    """Read by Polars, if the first lines show the types. With `count_as`, equal rows merge.

    That is several times faster than `read_json`. Polars raises at a later value that does not fit
    a plain type, so none can be misread.
    """
    if not all(map(is_json_lines, files)):
        return None
    with suppress(InputError, pl.exceptions.PolarsError):
        scans = [(file, pl.scan_ndjson(glob.escape(file.path))) for file in files]
        frame = _stacked(scans, words, optional)
        schema = frame.collect_schema()
        if not all(dtype in _PLAIN for dtype in schema.values()):
            return None
        if count_as is not None and schema.keys() >= {*words}:
            return grouped_rows(frame, count_as)
        return frame.collect().lazy()
    return None


def scan_typed(
    files: Sequence[File], kind: str, words: Sequence[str], optional: Sequence[str]
) -> pl.LazyFrame:
    scans = []
    for file in files:
        with reading(file, kind, "" if kind == "JSON" else _STREAM_HINT):
            scan = (
                read_json(file, words, optional).lazy()
                if kind == "JSON"
                else _scan_ipc(file, words)
            )
            scan.collect_schema()
        scans.append((file, scan))
    return _stacked(scans, words, optional)


def _stacked(
    scans: Sequence[tuple[File, pl.LazyFrame]], words: Sequence[str], optional: Sequence[str]
) -> pl.LazyFrame:
    """The columns that the words name, of one file below another."""
    found: Found = {}
    frames: list[pl.LazyFrame] = []
    # A table of no rows is `[]` in JSON, and has no columns either.
    with_columns = [(file, scan) for file, scan in scans if scan.collect_schema()]
    for file, scan in with_columns or scans:
        columns = columns_for(
            words, optional, scan.collect_schema().names(), file.name, exact=False
        )
        frames.append(scan.select(pl.nth(place).alias(name) for name, place in columns.items()))
        note(found, frames[-1].collect_schema(), file)
    for name, files in mixed_floats(found).items():
        refuse_mixed(name, files)
    schema = {
        name: dtype
        for name, dtype in unify(found).items()
        if all(name in f.collect_schema() for f in frames)
    }
    return pl.concat([conform(frame, schema) for frame in frames])


def parsed(frame: pl.LazyFrame, typing: Typing, *, is_json: bool) -> pl.LazyFrame:
    """Parse the columns of text, with the parsers that their values call for."""
    texts = [name for name, dtype in frame.collect_schema().items() if is_text(dtype)]
    as_text = pl.selectors.by_name(texts).as_expr().cast(pl.String)
    survey = frame.select(as_text.unique().implode()).collect() if texts else pl.DataFrame()
    values = {column.name: column.explode().drop_nulls().sort() for column in survey}
    parsers = parsers_for_typed(values, typing, is_json=is_json)
    return frame.with_columns(
        parser(pl.col(name).cast(pl.String)).alias(name) for name, parser in parsers.items()
    )


def _scan_ipc(file: File, words: Sequence[str]) -> pl.LazyFrame:
    is_stream = ending(file) == ".arrows"
    open_ipc = pa.ipc.open_stream if is_stream else pa.ipc.open_file
    # Only Polars knows its own Int128, and only pyarrow can pass over a type that Polars lacks.
    with suppress(pa.ArrowNotImplementedError), file.open() as handle, open_ipc(handle) as reader:
        if odd := unreadable(reader.schema):
            read = [name for name in odd if fold(name) in fields_read(words)]
            refuse_unreadable(reader.schema, read, repr(file.name))
            return pl.DataFrame(reader.read_all().drop_columns(list(odd))).lazy()
    return pl.read_ipc_stream(file.path).lazy() if is_stream else pl.scan_ipc(file.path, glob=False)
