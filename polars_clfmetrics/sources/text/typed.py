"""Files whose values have types of their own: JSON and Arrow."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.inputs.classes import is_text
from polars_clfmetrics.sources.dataset import Found, conform, note, unify
from polars_clfmetrics.sources.files import File
from polars_clfmetrics.sources.readers import reading
from polars_clfmetrics.sources.text.delimited import ending
from polars_clfmetrics.sources.text.json_rows import scan_json
from polars_clfmetrics.sources.text.names import columns_for
from polars_clfmetrics.sources.text.rows import grouped_rows
from polars_clfmetrics.sources.text.types import Typing, parsers_for_typed

_HINTS = {
    "JSON": "; rows must be whole objects, each field of one type, with null in place of NaN",
    "Arrow IPC": "; if it is in Arrow's stream format, end its name in .arrows",
}
_PLAIN = (pl.String, pl.Int64, pl.Float64, pl.Boolean)


def counted_json(
    files: Sequence[File], words: Sequence[str], scratch: Path, count_as: str
) -> pl.LazyFrame | None:
    """Equal rows merged, in one pass. None if the first lines do not show the columns' types.

    Finding types from every line takes three times as long as counting. Polars raises at a later
    value that does not fit a plain type, so none can be misread.
    """
    with suppress(InputError, pl.exceptions.PolarsError):
        frame = scan_typed(files, "JSON", words, [], scratch, lines_seen=100)
        schema = frame.collect_schema()
        if schema.keys() >= {*words} and all(dtype in _PLAIN for dtype in schema.values()):
            return grouped_rows(frame, count_as)
    return None


def scan_typed(
    files: Sequence[File],
    kind: str,
    words: Sequence[str],
    optional: Sequence[str],
    scratch: Path,
    lines_seen: int | None = None,
) -> pl.LazyFrame:
    found: Found = {}
    frames: list[pl.LazyFrame] = []
    for file in files:
        with reading(file, kind, _HINTS[kind]):
            frame = (
                scan_json(file, words, scratch, lines_seen) if kind == "JSON" else _scan_ipc(file)
            )
            names = frame.collect_schema().names()
        if names or (file is files[-1] and not frames):  # a table of no rows is `[]` in JSON
            columns = columns_for(words, optional, names, file.name, exact=False)
            frames.append(
                frame.select(pl.nth(place).alias(name) for name, place in columns.items())
            )
            note(found, frames[-1].collect_schema(), file)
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


def _scan_ipc(file: File) -> pl.LazyFrame:
    if ending(file) == ".arrows":
        return pl.read_ipc_stream(file.path).lazy()
    return pl.scan_ipc(file.path, glob=False)
