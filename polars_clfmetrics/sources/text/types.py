"""From text to typed rows. A column's type is decided by all of its values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from polars_clfmetrics.errors import InputError, listing
from polars_clfmetrics.kernels.group import count
from polars_clfmetrics.sources.parse import (
    MISSING,
    Parser,
    composed,
    decimal_comma_parser,
    find_parser,
    label_lists,
    number_parser,
    one_spelling,
    parse,
    refuse_joined,
    refuse_twins,
    spellings,
    thousands_parser,
)
from polars_clfmetrics.sources.text import odd_rows
from polars_clfmetrics.sources.text.delimited import Text
from polars_clfmetrics.sources.text.times import day_parser, iso_parser, refuse_offsets

_PLAIN_LABEL = r"(?i)^([+-]?[\d.]*\d[\d.]*|true|false)$"
# Flags on each record: more fields than the header, no value at all, perhaps not a row.
_OVERFULL, _BLANK, _ODD = "overfull:", "blank:", "odd:"


@dataclass(frozen=True)
class Typing:
    """What the columns are for, and what the user said about reading them."""

    labels: Sequence[str]
    keys: Sequence[str]
    numbers: Sequence[str]
    date_format: str | None
    label_separator: str | None
    keep_case: bool
    # The classes that were listed, as they were typed.
    classes: Sequence[str]
    # The columns that are read only by way of LOWER or UPPER.
    folded: Collection[str]
    # Whether a zone was named; the columns that SQL reads; those that are cut into spans.
    has_zone: bool
    computed: Collection[str]
    ordered: Collection[str]
    # The columns that SQL sets beside a number.
    bounded: Collection[str]
    nulls: str

    def is_number(self, name: str) -> bool:
        return name in self.numbers and name not in (*self.labels, *self.keys)

    def lacks_zone(self, name: str) -> bool:
        """Whether the column's days may be read, though no zone was named for them."""
        return not self.has_zone and name in (*self.computed, *self.ordered)


def parsers_for(
    values: Mapping[str, pl.Series], typing: Typing, *, decimal_comma: bool
) -> dict[str, Parser]:
    """For delimited text: from the values of each column, a parser if it is not to stay text."""
    labels = {name: values[name] for name in typing.labels if name in values}
    lists = label_lists(labels, typing.label_separator)
    labels = {name: column for name, column in labels.items() if name not in lists}
    for name, column in labels.items():  # `3,5` would otherwise pass for a decimal number
        if typing.label_separator is None and column.str.contains(r"^\d+,0*[1-9]\d*$").any():
            refuse_joined(column, repr(name))
    by_column = {n: _parser(v, typing, decimal_comma) for n, v in values.items() if n not in lists}
    parsers = {name: parser for name, parser in by_column.items() if parser}

    texts = {name: values[name] for name in by_column if name not in (*parsers, *labels)}
    spelling = {}
    if _share_text(list(labels.values()), [by_column[name] for name in labels]):
        spelling = one_spelling(pl.concat(labels.values()).unique())
        texts |= labels
    return parsers | lists | _text_parsers(texts, typing, spelling)


def parsers_for_typed(
    values: Mapping[str, pl.Series], typing: Typing, *, is_json: bool
) -> dict[str, Parser]:
    """Other formats have types, so their text is text, unless the user says how to read it.

    But JSON has no dates, and is as loosely written as CSV, so it gets the same checks.
    """
    labels = {name: values[name] for name in typing.labels if name in values}
    parsers = label_lists(labels, typing.label_separator) if typing.label_separator else {}
    for name in values.keys() - labels.keys():
        if is_json and typing.is_number(name):
            parsers[name] = number_parser(values[name])
        elif is_json and (parser := _bounded_parser(values[name], typing)):
            parsers[name] = parser
        elif parser := _time_parser(values[name], typing, is_json=is_json):
            parsers[name] = parser
            if typing.lacks_zone(name):
                refuse_offsets(values[name], parser)
    texts = {name: column for name, column in values.items() if name not in parsers}
    return parsers | (_text_parsers(texts, typing, {}) if is_json else {})


def _bounded_parser(values: pl.Series, typing: Typing) -> Parser | None:
    """For numbers in quotes. As in CSV, a code such as `03` stays text."""
    is_bounded = values.name in typing.bounded and values.name not in typing.keys
    parser = find_parser(values) if is_bounded else None
    return parser if parser and parse(values.head(1), parser).dtype.is_numeric() else None


def _time_parser(values: pl.Series, typing: Typing, *, is_json: bool) -> Parser | None:
    """ISO text stays text where SQL may treat it so, unless its zone is to change."""
    spelled = day_parser(values, typing.date_format) if is_json or typing.date_format else None
    is_cut = is_json and values.name in typing.ordered and values.name not in typing.computed
    if spelled or not (is_cut or typing.has_zone):
        return spelled
    return iso_parser(values, only_zoned=not is_cut)


def _text_parsers(
    texts: Mapping[str, pl.Series], typing: Typing, label_spelling: Mapping[str, str]
) -> dict[str, Parser]:
    """For the columns that stay text: merge what is one value, and refuse what would mislead."""
    parsers: dict[str, Parser] = {}
    labels = [name for name in texts if name in typing.labels]
    for names in filter(None, [labels, *([name] for name in texts if name not in labels)]):
        values, subject = pl.concat(texts[name] for name in names), " and ".join(map(repr, names))
        spelling: dict[str, str | None] = {**composed(values)}
        if names is labels:
            spelling |= label_spelling
            spelling |= dict.fromkeys(_missing_among_numbers([texts[n] for n in names], typing))
        parsers |= dict.fromkeys(names, partial(_respelled, spelling))
        values = values.replace(spelling).drop_nulls()
        if names is labels and typing.label_separator is None:
            refuse_joined(values, subject)
        is_meant = bool(typing.classes) if names is labels else names[0] in typing.folded
        if not (typing.keep_case or is_meant):
            refuse_twins(values, subject)
    return parsers


def _missing_among_numbers(columns: Sequence[pl.Series], typing: Typing) -> list[str]:
    """A stray word makes text of labels that are numbers. It would be a class, and so would NA."""
    values = pl.concat(columns).unique().sort()
    is_mark = values.is_in(MISSING)
    # Codes such as `3+` and `V1` are harmless, unless they would make a class of NA.
    harmless = _PLAIN_LABEL if is_mark.any() else rf"\d|{_PLAIN_LABEL}"
    words = values.filter(~is_mark & ~values.str.contains(harmless))
    strays = {column.name: column.is_in(words.implode()).sum() for column in columns}
    is_mostly_numbers = any(
        column.str.contains(_PLAIN_LABEL).sum() >= max(strays[column.name], 1) for column in columns
    )
    if words.is_empty() or not is_mostly_numbers:
        return []
    if not typing.classes:
        holders = " and ".join(repr(name) for name, count in strays.items() if count)
        raise InputError(
            f"{listing(words, 5)} in {holders} may be classes or stray words, as the other labels "
            "are not words; mend them or, if they are classes, list every class in --labels"
        )
    return [mark for mark in MISSING if mark not in typing.classes]


def _respelled(spelling: Mapping[str, str | None], text: pl.Expr) -> pl.Expr:
    return text.replace(spelling) if spelling else text


def distinct(name: str, typing: Typing) -> pl.Expr:
    """The values of a column that decide how it is read."""
    return spellings(pl.col(name)) if typing.is_number(name) else pl.col(name).unique()


def _parser(values: pl.Series, typing: Typing, comma: bool) -> Parser | None:
    if typing.is_number(values.name):
        return number_parser(values)
    present = values.filter(~values.is_in(MISSING))
    if present.is_empty() and not values.is_empty():
        return None
    # A format such as %s fits any whole number, and is not meant for the labels.
    parser = find_parser(present) if values.name in typing.labels else None
    parser = parser or day_parser(present, typing.date_format) or find_parser(present)
    # With one kind of mark, as in 192.168.100.200, a value may well be a code.
    has_both_marks = present.str.contains(r"\..*,|,.*\.").any()
    if parser is None and has_both_marks and values.name not in (*typing.labels, *typing.keys):
        parser = thousands_parser(present)
    if (parser := parser or (decimal_comma_parser(present) if comma else None)) is None:
        return None
    if typing.lacks_zone(values.name):
        refuse_offsets(present, parser)
    parsed = parse(present, parser)
    if values.name in typing.keys and parsed.dtype.is_float() and parsed.n_unique() < len(present):
        return None  # versions 1.1 and 1.10 are two slices
    return lambda text: parser(pl.when(~text.is_in(MISSING)).then(text))


def _share_text(values: Sequence[pl.Series], parsers: Sequence[Parser | None]) -> bool:
    """Whether the label columns are text together. Words against numbers stay apart, and fail."""
    text = [column for column, parser in zip(values, parsers, strict=True) if parser is None]
    if len(text) in (0, len(values)):
        return bool(text)
    return all(column.str.contains(_PLAIN_LABEL).any() for column in text)


def read_texts(texts: Sequence[Text], typing: Typing, count_as: str | None) -> pl.LazyFrame:
    """With `count_as`, equal rows merge and are counted in that column."""
    names = [name for name in texts[0].positions if all(name in text.positions for text in texts)]
    frames, surveys = zip(*(_read(text, names, typing, count_as) for text in texts), strict=True)
    values = {
        name: pl.concat(s[name].explode() for s in surveys).unique().drop_nulls().sort()
        for name in names
    }
    comma = any(text.header.separator != "," for text in texts)
    parsers = parsers_for(values, typing, decimal_comma=comma)
    rows: pl.LazyFrame = pl.concat(frames)
    return rows.with_columns(parser(pl.col(name)).alias(name) for name, parser in parsers.items())


def _read(
    text: Text, names: Sequence[str], typing: Typing, count_as: str | None
) -> tuple[pl.LazyFrame, pl.DataFrame]:
    """A file's rows, and one row that lists the values of each column."""

    def survey(records: pl.LazyFrame) -> tuple[pl.LazyFrame, pl.DataFrame]:
        with text.reading():
            rows = _flagged(records, text)
            rows = _trimmed(rows if count_as is None else grouped_rows(rows, count_as), text)
            lists = [distinct(name, typing).implode() for name in names]
            # This test reads only the columns that are kept, so it can wait until rows have merged.
            is_header = odd_rows.names_columns(text, pl.selectors.by_name(text.positions).as_expr())
            is_odd = pl.col(_ODD) | is_header
            surveyed = rows.select(*lists, pl.col(_OVERFULL).any(), is_odd.any()).collect()
        return rows.select(*names, *([count_as] if count_as else [])), surveyed

    rows, surveyed = survey(text.records())
    if surveyed[_OVERFULL].item():
        text.refuse_overfull()
        raise InputError(
            f"a row of {text.file.name!r} has more fields than the header; "
            "a quote that follows a space does not protect a separator"
        )
    if typing.label_separator:
        odd_rows.refuse_rows_without_labels(text, typing.labels)
    if aside := odd_rows.set_aside(
        text, typing.labels, typing.nulls, any_odd=surveyed[_ODD].item()
    ):
        return survey(text.records().with_row_index("row").remove(pl.col("row").is_in(aside)))
    return rows, surveyed


def _flagged(records: pl.LazyFrame, text: Text) -> pl.LazyFrame:
    return records.select(
        *(pl.col(str(position)).alias(name) for name, position in text.positions.items()),
        (pl.col(str(text.width)).str.strip_chars() != "").fill_null(False).alias(_OVERFULL),
        odd_rows.is_blank().alias(_BLANK),
        odd_rows.may_be_odd(text).alias(_ODD),
    )


def grouped_rows(rows: pl.LazyFrame, count_as: str) -> pl.LazyFrame:
    """Equal rows merged, whatever their columns are named. This reads them."""
    names = rows.collect_schema().names()
    cells = count(rows.select(pl.all().name.prefix("text:"))).collect()
    cells.columns = [*names, count_as]
    return cells.lazy()


def _trimmed(rows: pl.LazyFrame, text: Text) -> pl.LazyFrame:
    """Without outer spaces or blank rows."""
    value = pl.selectors.by_name(text.positions).as_expr().str.strip_chars()
    # Polars takes a quote that follows a space for text.
    late_quote = f'{text.header.separator} "'
    if text.dialect.quotes is not False and any(late_quote in line for line in text.head):
        value = value.str.replace(r'^"(.*)"$', "$1")
    return rows.with_columns(pl.when(value != "").then(value)).filter(~pl.col(_BLANK))
