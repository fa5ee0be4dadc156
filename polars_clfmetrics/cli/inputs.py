"""Opening a command's files, whatever their format, as one frame of the columns that it names."""

import csv
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import reduce
from typing import Any

import polars as pl

from polars_clfmetrics import InputError
from polars_clfmetrics.errors import Option, refusal
from polars_clfmetrics.inputs.conditions import as_condition, check_quotes, kept
from polars_clfmetrics.metrics.lookup import needs_scores
from polars_clfmetrics.reserved import ROWS
from polars_clfmetrics.sources.dataset import Dataset, numbered_columns, prune
from polars_clfmetrics.sources.files import PARQUET_ENDINGS, File, Table
from polars_clfmetrics.sources.text.delimited import Dialect, ending, open_text
from polars_clfmetrics.sources.text.names import (
    beside_numbers,
    columns_for,
    expr_for,
    fields_read,
    only_folded,
    read_as_sql,
)
from polars_clfmetrics.sources.text.times import check_date_format, in_zone, refuse_dates_as_text
from polars_clfmetrics.sources.text.typed import parsed, plain_json_lines, scan_typed
from polars_clfmetrics.sources.text.types import Typing, read_texts

_LABELS = ("y_true", "y_pred", "baseline", "candidate", "models")
_KEYS = ("by", "groups", "cluster", "time")
_NUMBERS = ("y_score", "weight", "count")
COLUMN_ROLES = {*_LABELS, *_KEYS, *_NUMBERS, "features", "after"}

_FORMATS = {
    **dict.fromkeys([*PARQUET_ENDINGS, ""], "Parquet"),
    **dict.fromkeys([".arrow", ".ipc", ".feather", ".arrows"], "Arrow IPC"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "JSON"),
    **dict.fromkeys([".xls", ".xlsx", ".ods", ".zip", ".xz", ".7z", ".tar"], "unsupported"),
}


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
            refuse_dates_as_text(self.scan, self.schema, self.where, "--where")

    def rows(self) -> pl.LazyFrame:
        return kept(self.scan(), self.where)

    def empty(self) -> pl.LazyFrame:
        return pl.LazyFrame(schema=self.schema)

    def expr(self, word: str) -> pl.Expr:
        check_quotes(expr := expr_for(word, self.schema))
        return expr

    def dtype(self, expr: pl.Expr | None) -> pl.DataType:
        """Of an expression's values, or of the items in its lists."""
        column = self.empty().select(expr).collect().to_series()
        return column.explode().dtype if column.dtype == pl.List else column.dtype


def read_input(
    files: Sequence[File] | Table, flags: dict[str, Any], copies: ExitStack, *, from_counts: bool
) -> Input:
    """Open the files, or a table. The flags that concern only reading are taken out of `flags`."""
    filters = flags.pop("filter", [])
    where = reduce(operator.and_, map(as_condition, filters)) if filters else None
    words = _words(flags, *sorted(COLUMN_ROLES)) + [f"({sql})" for sql in filters]
    optional = ["weight_sq"] if {"count", "weight"} <= flags.keys() else []
    if constant := constant_truth(flags):
        words.remove(constant)
        optional.append(constant)
    zone = flags.pop("time_zone", None)
    typing = Typing(
        labels=_words(flags, *_LABELS),
        keys=_words(flags, *_KEYS),
        numbers=[*_words(flags, *_NUMBERS), "weight_sq"],
        date_format=flags.pop("date_format", None),
        label_separator=flags.pop("label_separator", None),
        keep_case=flags.pop("keep_case", False),
        classes=split_list(flags.get("labels", [])),
        folded=only_folded(words),
        has_zone=zone is not None,
        computed=read_as_sql(words),
        ordered=_words(flags, "time", "features"),
        bounded=beside_numbers(words),
        nulls=flags.get("nulls", "raise"),
    )
    said = {name: flags.pop(name) for name in vars(Dialect()) if name in flags}
    is_reread = bool(typing.label_separator or typing.date_format or typing.has_zone)

    def opened(frame: pl.LazyFrame, count: str | None = None) -> Input:
        rows = frame
        if is_reread and not frame.head(1).collect().is_empty():  # without rows there are no types
            check_date_format(typing.date_format, frame.collect_schema())
            rows = in_zone(frame, zone, fields_read(_words(flags, *COLUMN_ROLES)))
        return Input(rows.collect_schema(), lambda: rows, where, count=count)

    if isinstance(files, Table):
        if said:
            raise refusal("{} is for CSV and TSV, not for a table", Option(next(iter(said))))
        names = files.rows.collect_schema().names()
        columns = columns_for(words, optional, names, files.name, exact=True)
        frame = files.rows.select(pl.selectors.by_name(*columns))
        return opened(parsed(frame, typing, is_json=False) if is_reread else frame)
    formats = {_format(file): file for file in files}
    if len(formats) > 1:
        mixture = " and ".join(f"{file.name!r} is {kind}" for kind, file in formats.items())
        raise InputError(f"{mixture}; give files of one format")

    # Where labels and keys are all there is, one pass groups the rows, and only cells are typed.
    plain = {*typing.labels, *typing.keys}
    can_group = from_counts and plain >= {*words} and not constant
    if "CSV" in formats:
        if said.get("separator") in ("\\t", "tab"):
            said["separator"] = "\t"
        texts = [open_text(file, words, optional, Dialect(**said), copies) for file in files]
        count = ROWS if can_group and plain <= {*texts[0].positions} else None
        return opened(read_texts(texts, typing, count), count)
    if said:
        option = Option(next(iter(said)))
        raise refusal("{} is for CSV and TSV, and {!r} is neither", option, files[0].name)

    if "Parquet" in formats:
        dataset = Dataset.from_files(files)
        schema = dataset.schema(file := dataset.typical)
        needed = list(columns_for(words, optional, list(schema), file.name, exact=True))
        # Other partitions may be dates as text, which are still to be read and checked.
        dataset, where = prune(dataset, where, numbered_columns(dataset))
        if not is_reread:
            return Input(schema, lambda: dataset.scan(needed)[0], where, dataset)
        frame = dataset.scan(needed)[0]
    elif "JSON" in formats:
        lines = plain_json_lines(files, words, optional, ROWS if can_group else None)
        frame = scan_typed(files, "JSON", words, optional) if lines is None else lines
    else:
        frame = scan_typed(files, "Arrow IPC", words, optional)
    is_json = "JSON" in formats and "count" not in flags  # stored counts are exact as they stand
    frame = parsed(frame, typing, is_json=is_json) if is_json or is_reread else frame
    return opened(frame, ROWS if ROWS in frame.collect_schema() else None)


def constant_truth(flags: Mapping[str, Any]) -> str | None:
    """`--true 1` suits a column of right and wrong. A column of that name comes first."""
    return next((word for word in ("0", "1") if flags.get("y_true") == [word]), None)


def split_score(word: str) -> tuple[str | None, str]:
    """`CLASS=COL`, or a column alone."""
    name, equals, column = word.rpartition("=")
    return (name, column) if equals and name and name[-1] not in "<>!= " else (None, word)


def split_model(word: str) -> tuple[str | None, str | None, str]:
    """`MODEL:CLASS=COL`, or a column alone."""
    match = re.fullmatch(r"([\w.-]+):([^:=]+)=(.+)", word)
    return (match[1], match[2], match[3]) if match else (None, None, word)


def score_roles(flags: Mapping[str, Any]) -> list[str]:
    """The flags that name scores, and so take `CLASS=COL`. In the others `=` is SQL's."""
    models = [role for role in ("baseline", "candidate") if role in flags]
    names = split_list(flags.get("metrics", [])) if models else []
    return [role for role in ("y_score", *(models if needs_scores(names) else ())) if role in flags]


def split_list(words: Sequence[str]) -> list[str]:
    """Comma-separated values, where quotes protect a comma."""
    return [part for word in words for part in next(csv.reader([word], skipinitialspace=True))]


def _words(flags: Mapping[str, Any], *roles: str) -> list[str]:
    words: list[str] = []
    for role in roles:
        values = flags.get(role, [])
        values = [values] if isinstance(values, str) else values
        values = [split_model(value)[2] for value in values] if role == "models" else values
        words += (
            [split_score(value)[1] for value in values] if role in score_roles(flags) else values
        )
    return words


def _format(file: File) -> str:
    kind = _FORMATS.get(ending(file), "CSV")
    if kind == "unsupported":
        raise InputError(f"cannot read {file.name!r}; save it as CSV or Parquet")
    if file.store.is_remote and kind != "Parquet":
        raise InputError(f"only Parquet is read from object stores, and {file.name!r} is {kind}")
    return kind
