"""From delimited files to one typed frame of their rows."""

from collections.abc import Sequence

import polars as pl

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.kernels.group import count
from polars_clfmetrics.sources.text import odd_rows
from polars_clfmetrics.sources.text.delimited import Text
from polars_clfmetrics.sources.text.types import Typing, distinct, parsers_for

# Flags on each record: more fields than the header, no value at all, perhaps not a row.
_OVERFULL, _BLANK, _ODD = "overfull:", "blank:", "odd:"


def read_texts(texts: Sequence[Text], typing: Typing, count_as: str | None) -> pl.LazyFrame:
    """With `count_as`, equal rows merge and are counted in that column."""
    names = [name for name in texts[0].places if all(name in text.places for text in texts)]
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
            is_header = odd_rows.names_columns(text, pl.selectors.by_name(text.places).as_expr())
            is_odd = pl.col(_ODD) | is_header
            found = rows.select(*lists, pl.col(_OVERFULL).any(), is_odd.any()).collect()
        return rows.select(*names, *([count_as] if count_as else [])), found

    rows, found = survey(text.records())
    if found[_OVERFULL].item():
        text.refuse_overfull()
        raise InputError(
            f"a row of {text.file.name!r} has more fields than the header; "
            "a quote that follows a space does not protect a separator"
        )
    if typing.label_separator:
        odd_rows.refuse_rows_without_labels(text, typing.labels)
    if aside := odd_rows.set_aside(text, typing.labels, typing.nulls, any_odd=found[_ODD].item()):
        return survey(text.records().with_row_index("row").remove(pl.col("row").is_in(aside)))
    return rows, found


def _flagged(records: pl.LazyFrame, text: Text) -> pl.LazyFrame:
    return records.select(
        *(pl.col(str(place)).alias(name) for name, place in text.places.items()),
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
    value = pl.selectors.by_name(text.places).as_expr().str.strip_chars()
    # Polars takes a quote that follows a space for text.
    late_quote = f'{text.header.separator} "'
    if text.dialect.quotes is not False and any(late_quote in line for line in text.head):
        value = value.str.replace(r'^"(.*)"$', "$1")
    return rows.with_columns(pl.when(value != "").then(value)).filter(~pl.col(_BLANK))
