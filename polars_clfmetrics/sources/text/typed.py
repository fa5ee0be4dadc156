"""Files whose values have types of their own: Arrow, and JSON in its several layouts.

Python reads most JSON, since it takes NaN, and lets the fields that are not needed be of any type.
"""

import glob
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import NoneType
from typing import Any, TypeAlias

import polars as pl
import pyarrow as pa

from polars_clfmetrics.errors import InputError, listing, notes
from polars_clfmetrics.sources.dataset import (
    SeenDtypes,
    conform,
    mixed_floats,
    note,
    refuse_mixed,
    unify,
)
from polars_clfmetrics.sources.files import File
from polars_clfmetrics.sources.foreign import refuse_unreadable, unreadable
from polars_clfmetrics.sources.readers import reading
from polars_clfmetrics.sources.text.delimited import decoded, ending
from polars_clfmetrics.sources.text.names import Fields, columns_for, fields_read, fold, has_word
from polars_clfmetrics.sources.text.types import Typing, grouped_rows, parsers_for_typed
from polars_clfmetrics.values import is_text

_STREAM_HINT = "; if it is in Arrow's stream format, end its name in .arrows"
_PLAIN = (pl.String, pl.Int64, pl.Float64, pl.Boolean)
_Row: TypeAlias = dict[str, Any]
# NaN is how pandas marks a missing value of any type, text too.
_CONSTANTS = {"NaN": None, "Infinity": float("inf"), "-Infinity": float("-inf")}
_BATCH_BYTES = 1 << 20
_WAY_OUT = "save it as an array of row objects"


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
    seen: SeenDtypes = {}
    frames: list[pl.LazyFrame] = []
    # A table of no rows is `[]` in JSON, and has no columns either.
    with_columns = [(file, scan) for file, scan in scans if scan.collect_schema()]
    for file, scan in with_columns or scans:
        columns = columns_for(
            words, optional, scan.collect_schema().names(), file.name, exact=False
        )
        frames.append(
            scan.select(pl.nth(position).alias(name) for name, position in columns.items())
        )
        note(seen, frames[-1].collect_schema(), file)
    for name, files in mixed_floats(seen).items():
        refuse_mixed(name, files)
    schema = {
        name: dtype
        for name, dtype in unify(seen).items()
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


def is_json_lines(file: File) -> bool:
    with decoded(file) as text:
        lines = filter(None, (line.strip() for line in text))
        first, second = next(lines, ""), next(lines, "")
    has_two_rows = first.endswith("}") and second.startswith("{")
    return not first.startswith("[") and (has_two_rows or ending(file) != ".json")


def read_json(file: File, words: Sequence[str], optional: Sequence[str]) -> pl.DataFrame:
    """A column for every field. Those that the words do not read hold only nulls."""
    wanted, height = fields_read([*words, *optional]), 0
    # The whole file decides a column's type, so that 1 and 1.0 are one value however far apart.
    values: dict[str, list[Any]] = {}
    unread: set[str] = set()
    for rows in _batches(file, words):
        if not all(isinstance(row, dict) for row in rows):
            raise InputError(f"{file.name!r} has a row that is no object; {_WAY_OUT}")
        for name in set().union(*rows) - values.keys() - unread:
            if fold(name) in wanted:
                values[name] = [None] * height
            else:
                unread.add(name)
        for name, column in values.items():
            in_batch, fields = [row.get(name) for row in rows], wanted[fold(name)]
            column += [_only(fields, value) for value in in_batch] if fields else in_batch
        height += len(rows)
    columns = {name: pl.repeat(None, height, eager=True) for name in unread}
    columns |= {name: _typed(file, name, column) for name, column in values.items()}
    return pl.DataFrame(dict(sorted(columns.items())))


def _batches(file: File, words: Sequence[str]) -> Iterator[list[Any]]:
    has_lines, before = is_json_lines(file), 0
    with decoded(file) as text:
        if not has_lines:
            yield _rows_of(_loads(file, text.read()), file, words)
        while lines := text.readlines(_BATCH_BYTES):
            try:  # one call for many lines is faster, but cannot say which is at fault
                yield _loads(file, f"[{','.join(filter(str.strip, lines))}]")
            except InputError:
                numbered = enumerate(lines, before + 1)
                yield [_loads(file, line.rstrip(), n) for n, line in numbered if line.strip()]
            before += len(lines)


def _loads(file: File, text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text, parse_constant=_CONSTANTS.get)
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 20, 0) : error.pos + 20]
        raise InputError(
            f"cannot read {file.name!r} as JSON: {error.msg} on line "
            f"{first_line + error.lineno - 1}, near {near!r}"
        ) from error


def _typed(file: File, name: str, values: list[Any]) -> pl.Series:
    types = {*map(type, values)} - {NoneType}
    if len(types) > 1 and types & {list, dict}:
        raise _mixed(file, name)
    try:
        column = pl.Series(name, values, strict=False)
    except (TypeError, OverflowError, pl.exceptions.PolarsError) as error:
        raise _mixed(file, name) from error
    for position in column.is_null().arg_true():
        if (lost := values[position]) is not None:
            raise InputError(
                f"column {name!r} of {file.name!r} has {lost!r}, which {column.dtype} cannot "
                "hold; write its values in quotes"
            )
    return column


def _only(fields: Fields | None, value: Any) -> Any:
    """An object with just these fields."""
    if not fields or not isinstance(value, dict):
        return value
    return {
        key: _only(fields[fold(key)], value[key]) for key in value if fold(key) in fields
    } or None


def _mixed(file: File, name: str) -> InputError:
    return InputError(
        f"column {name!r} of {file.name!r} mixes lists, objects and plain values; "
        "give it one type in every row"
    )


def _rows_of(document: Any, file: File, words: Sequence[str]) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]

    def fits(names: Any) -> bool:
        return all(has_word(list(names), word) for word in words)

    values = list(document.values())
    if _is_split(document):
        return _from_split(document, file)
    if values and all(isinstance(value, dict) for value in values):
        if not fits(document) and fits(set().union(*values)):  # pandas' orient="index"
            return values
        if all(value.keys() == values[0].keys() for value in values):
            return _from_columns(document, file)
    if fits(document) and not any(isinstance(value, list) for value in values):
        return [document]  # one row, as in a small part of a folder. Lists may be whole columns.

    tables = {key: rows for key, rows in document.items() if _is_table(rows)}
    keys = [key for key, rows in tables.items() if fits(set().union(*rows))] or list(tables)
    if not keys:
        raise InputError(f"{file.name!r} is one JSON object; {_WAY_OUT}")
    if len(keys) > 1:
        raise InputError(
            f"{file.name!r} has rows under each of {listing(keys)}; save those that you mean as "
            "an array of row objects"
        )
    notes.info("read the rows under %r in %r", keys[0], file.name)
    return list(tables[keys[0]])


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _is_split(document: _Row) -> bool:
    """pandas' orient="split", which MLflow writes."""
    is_named_so = document.keys() - {"index"} == {"columns", "data"}
    return is_named_so and all(isinstance(value, list) for value in document.values())


def _from_split(document: _Row, file: File) -> list[_Row]:
    names = [str(name) for name in document["columns"]]
    is_even = all(isinstance(row, list) and len(row) == len(names) for row in document["data"])
    if len({*names}) < len(names) or not is_even:
        raise InputError(f"the rows of {file.name!r} do not have one value for each of its columns")
    return [dict(zip(names, row, strict=True)) for row in document["data"]]


def _from_columns(document: _Row, file: File) -> list[_Row]:
    """pandas' default: for each column, an object from the index to the value."""
    index = next(iter(document.values()))
    are_flags = all(value in (0, 1) for column in document.values() for value in column.values())
    if are_flags and not all(key.removeprefix("-").isdecimal() for key in index):
        raise InputError(
            f"{file.name!r} could be columns with the rows {listing(index, 3)}, or one row with "
            f"those indicators; {_WAY_OUT}, as pandas does with orient='records'"
        )
    return [{name: column[key] for name, column in document.items()} for key in index]
