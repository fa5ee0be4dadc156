"""JSON: an array of rows, one row a line, or an object that holds its rows under a key."""

import codecs
import glob
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from polars_clfmetrics.errors import InputError, notes
from polars_clfmetrics.messages import listing
from polars_clfmetrics.sources.files import File
from polars_clfmetrics.sources.text.delimited import ending, plain_copy, unpacked
from polars_clfmetrics.sources.text.names import has_word


def scan_json(
    file: File, words: Sequence[str], scratch: Path, lines_seen: int | None
) -> pl.LazyFrame:
    """JSON Lines takes its types from so many lines, or from all."""
    with unpacked(file) as stream:
        has_mark = stream.read(3) == codecs.BOM_UTF8
    path = plain_copy(file, "utf-8-sig" if has_mark else None, scratch)
    with path.open("rb") as stream:
        lines = (line.strip() for line in stream)
        first, second = (next(filter(None, lines), b"") for _ in range(2))
    if first.startswith(b"["):
        return pl.read_json(path, infer_schema_length=None).lazy()
    # In JSON Lines each line is a whole object.
    is_one_object = not second or not (first.endswith(b"}") and second.startswith(b"{"))
    if is_one_object and ending(file) == ".json":
        return _rows_within(pl.read_json(path, infer_schema_length=None), file, words).lazy()
    return pl.scan_ndjson(glob.escape(str(path)), infer_schema_length=lines_seen)


def _rows_within(document: pl.DataFrame, file: File, words: Sequence[str]) -> pl.DataFrame:
    tables = {
        column.name: column.explode().struct.unnest()
        for column in document
        if isinstance(column.dtype, pl.List) and column.dtype.inner == pl.Struct
    }
    fitting = [key for key, rows in tables.items() if all(has_word(rows.columns, w) for w in words)]
    has_lists = any(dtype == pl.List for dtype in document.dtypes)  # perhaps whole columns
    if not has_lists and all(has_word(document.columns, word) for word in words):
        return document  # one row, as in a small part of a folder
    keys = fitting or list(tables)
    if not keys:
        raise InputError(f"{file.name!r} is one JSON object; save it as an array of row objects")
    if len(keys) > 1:
        raise InputError(
            f"{file.name!r} has rows under each of {listing(keys)}; save those that you mean as "
            "an array of row objects"
        )
    notes.info("read the rows under %r in %r", keys[0], file.name)
    return tables[keys[0]]
