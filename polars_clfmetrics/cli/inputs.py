"""Opening a command's files, whatever their format, as one frame of the columns that it names."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import polars as pl

from polars_clfmetrics import InputError
from polars_clfmetrics.cli.delimited import Dialect, ending, open_text
from polars_clfmetrics.cli.json_rows import scan_json
from polars_clfmetrics.cli.names import columns_for, expr_for
from polars_clfmetrics.cli.text_rows import read_texts
from polars_clfmetrics.cli.text_types import Typing, parsers_for_typed, refuse_dates_as_text
from polars_clfmetrics.counting.classes import is_text
from polars_clfmetrics.counting.conditions import as_condition, kept_by
from polars_clfmetrics.counting.dataset import Dataset, Found, conform, note, unify
from polars_clfmetrics.counting.files import PARQUET_ENDINGS, File
from polars_clfmetrics.counting.readers import reading

_LABELS = ("y_true", "y_pred", "baseline", "candidate")
_KEYS = ("by", "groups")
_NUMBERS = ("y_score", "weight", "count")
COLUMN_ROLES = {*_LABELS, *_KEYS, *_NUMBERS, "features"}

_FORMATS = {
    **dict.fromkeys([*PARQUET_ENDINGS, ""], "Parquet"),
    **dict.fromkeys([".arrow", ".ipc", ".feather", ".arrows"], "Arrow IPC"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "JSON"),
    **dict.fromkeys([".xls", ".xlsx", ".ods", ".zip", ".xz", ".7z", ".tar"], "unsupported"),
}
_HINTS = {
    "JSON": "; rows must be whole objects, each field of one type, with null in place of NaN",
    "Arrow IPC": "; if it is in Arrow's stream format, end its name in .arrows",
}
_ROWS = "rows:"


@dataclass(frozen=True)
class Input:
    schema: Mapping[str, pl.DataType]
    scan: Callable[[], pl.LazyFrame]
    where: pl.Expr | None
    dataset: Dataset | None = None
    # The column that holds row counts, when the rows were grouped as they were read.
    count: str | None = None

    def __post_init__(self) -> None:
        if self.where is not None:
            refuse_dates_as_text(self.scan, self.schema, self.where)

    @classmethod
    def of(cls, frame: pl.LazyFrame, where: pl.Expr | None, count: str | None = None) -> "Input":
        return cls(frame.collect_schema(), lambda: frame, where, count=count)

    def rows(self) -> pl.LazyFrame:
        rows = self.scan()
        if self.where is None:
            return rows
        return rows.filter(kept_by(self.where, rows.collect_schema()))

    def empty(self) -> pl.LazyFrame:
        return pl.LazyFrame(schema=self.schema)

    def expr(self, word: str) -> pl.Expr:
        return expr_for(word, self.schema)

    def dtype(self, expr: pl.Expr | None) -> pl.DataType:
        """Of an expression's values, or of the items in its lists."""
        column = self.empty().select(expr).collect().to_series()
        return column.explode().dtype if column.dtype == pl.List else column.dtype


def read_input(
    files: Sequence[File], flags: dict[str, Any], scratch: Path, *, from_counts: bool
) -> Input:
    """Open the files. The flags that concern only reading are taken out of `flags`."""
    filters = flags.pop("filter", [])
    where = reduce(operator.and_, map(as_condition, filters)) if filters else None
    words = _words(flags, *sorted(COLUMN_ROLES)) + [f"({sql})" for sql in filters]
    typing = Typing(
        labels=_words(flags, *_LABELS),
        keys=_words(flags, *_KEYS),
        numbers=[*_words(flags, *_NUMBERS), "weight_sq"],
        date_format=flags.pop("date_format", None),
        label_separator=flags.pop("label_separator", None),
        keep_case=flags.pop("keep_case", False),
        keep_label_case="labels" in flags,
        nulls=flags.get("nulls", "raise"),
    )
    said = {name: flags.pop(name) for name in vars(Dialect()) if name in flags}
    optional = ["weight_sq"] if {"count", "weight"} <= flags.keys() else []
    formats = {_format(file): file for file in files}
    if len(formats) > 1:
        found = " and ".join(f"{file.name!r} is {kind}" for kind, file in formats.items())
        raise InputError(f"{found}; give files of one format")

    if "CSV" in formats:
        if said.get("separator") in ("\\t", "tab"):
            said["separator"] = "\t"
        texts = [open_text(file, words, optional, Dialect(**said), scratch) for file in files]
        plain = {*typing.labels, *typing.keys}
        # Where labels and keys are all there is, one pass groups the text and only cells are typed.
        count = _ROWS if from_counts and plain >= {*words} and plain <= {*texts[0].places} else None
        return Input.of(read_texts(texts, typing, count), where, count)
    if said:
        option = next(iter(said))
        raise InputError(f"`{option}` is for CSV and TSV, and {files[0].name!r} is neither")

    is_reread = bool(typing.label_separator or typing.date_format)
    if "Parquet" in formats:
        dataset = Dataset.of(files)
        schema = dataset.schema(files[0])
        needed = list(columns_for(words, optional, list(schema), files[0], exact=True))
        if not is_reread:
            return Input(schema, lambda: dataset.scan(needed)[0], where, dataset)
        frame = dataset.scan(needed)[0]
    else:
        frame = _scan_typed(files, words, optional, scratch)
    is_json = "JSON" in formats and "count" not in flags  # stored counts are exact as they stand
    return Input.of(
        _parsed(frame, typing, is_json=is_json) if is_json or is_reread else frame, where
    )


def split_score(word: str) -> tuple[str | None, str]:
    """`CLASS=COL`, or a column alone."""
    name, equals, column = word.rpartition("=")
    return (name, column) if equals and name and name[-1] not in "<>!= " else (None, word)


def _words(flags: Mapping[str, Any], *roles: str) -> list[str]:
    words: list[str] = []
    for role in roles:
        values = flags.get(role, [])
        values = [values] if isinstance(values, str) else values
        words += [split_score(value)[1] for value in values] if role == "y_score" else values
    return words


def _format(file: File) -> str:
    kind = _FORMATS.get(ending(file), "CSV")
    if kind == "unsupported":
        raise InputError(f"cannot read {file.name!r}; save it as CSV or Parquet")
    if file.store.is_remote and kind != "Parquet":
        raise InputError(f"only Parquet is read from object stores, and {file.name!r} is {kind}")
    return kind


def _scan_typed(
    files: Sequence[File], words: Sequence[str], optional: Sequence[str], scratch: Path
) -> pl.LazyFrame:
    found: Found = {}
    frames: list[pl.LazyFrame] = []
    for file in files:
        with reading(file, _format(file), _HINTS[_format(file)]):
            frame = scan_json(file, words, scratch) if _format(file) == "JSON" else _scan_ipc(file)
            names = frame.collect_schema().names()
        if names or (file is files[-1] and not frames):  # a table of no rows is `[]` in JSON
            columns = columns_for(words, optional, names, file, exact=False)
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


def _parsed(frame: pl.LazyFrame, typing: Typing, *, is_json: bool) -> pl.LazyFrame:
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
