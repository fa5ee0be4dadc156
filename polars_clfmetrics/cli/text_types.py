"""Types for the columns of text files, decided by all of their values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_clfmetrics import InputError
from polars_clfmetrics.cli.delimited import BLANK, OVERFULL, TOTAL, Text, reading_text
from polars_clfmetrics.counting.group import count
from polars_clfmetrics.counting.parse import Parser, find_parser, parse
from polars_clfmetrics.errors import listing, plural

# Missing values, in a column that is otherwise not text. Among text, "NA" may be a region.
_MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>", "\\N"]
_DAY_FORMATS = [
    *(mark.join(["%d", "%m", "%Y"]) for mark in "/-."),
    *(mark.join(["%m", "%d", "%Y"]) for mark in "/-"),
    *["%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"],
]


@dataclass(frozen=True)
class Typing:
    """What the columns are for, and what the user said about reading them."""

    labels: Sequence[str]
    keys: Sequence[str]
    numbers: Sequence[str]
    date_format: str | None
    keep_case: bool
    keep_label_case: bool
    drops: bool

    def is_number(self, name: str) -> bool:
        return name in self.numbers and name not in (*self.labels, *self.keys)


def with_types(texts: Sequence[Text], typing: Typing, count_as: str | None) -> pl.LazyFrame:
    """The files' rows, typed. With `count_as`, equal rows merge and are counted in that column."""
    names = [name for name in texts[0].columns if all(name in text.columns for text in texts)]
    frames, surveys = zip(*(_survey(text, names, typing, count_as) for text in texts), strict=True)
    values = {
        name: pl.concat(s[name].explode() for s in surveys).unique().drop_nulls() for name in names
    }
    comma = any(text.separator != "," for text in texts)
    parsers = {name: _parser(values[name].sort(), typing, comma) for name in names}

    labels = [name for name in dict.fromkeys(typing.labels) if name in names]
    if _share_text([values[name] for name in labels], [parsers[name] for name in labels]):
        spelling = _one_spelling(pl.concat(values[name] for name in labels).unique())
        for name in labels:
            parsers[name] = lambda text: text.replace(spelling)
            values[name] = values[name].replace(spelling)
        if not (typing.keep_case or typing.keep_label_case):
            _refuse_case(
                pl.concat(values[name] for name in labels), " and ".join(map(repr, labels))
            )
    for name in names:
        if parsers[name] is None and name not in labels and not typing.keep_case:
            _refuse_case(values[name], repr(name))
    typed = [parser(pl.col(name)).alias(name) for name, parser in parsers.items() if parser]
    rows: pl.LazyFrame = pl.concat(frames)
    return rows.with_columns(typed)


def _survey(
    text: Text, names: Sequence[str], typing: Typing, count_as: str | None
) -> tuple[pl.LazyFrame, pl.DataFrame]:
    """A file's tidy rows, and one row that lists the values of each column."""
    with reading_text(text.file):
        rows = _tidy(text.rows if count_as is None else _grouped(text.rows, count_as), text)
        totals = (pl.col(TOTAL) * (pl.col(count_as) if count_as else 1)).sum()
        lists = [_distinct(name, typing).implode() for name in names]
        survey = rows.select(*lists, pl.col(OVERFULL).any(), totals).collect()
    if survey[OVERFULL].item():
        raise InputError(
            f"a row of {text.file.name!r} has more fields than the header; "
            f"quote the values that hold {text.separator!r}"
        )
    if survey[TOTAL].item() == 1:  # on many rows, "Total" is just a value
        if not typing.drops:
            raise InputError(
                f"{text.file.name!r} has a 'Total' row, whose labels are missing or are sums; "
                "remove it, or pass --nulls drop"
            )
        return _survey(
            replace(text, rows=text.rows.filter(~pl.col(TOTAL))), names, typing, count_as
        )
    return rows.select(*names, *([count_as] if count_as else [])), survey


def _grouped(rows: pl.LazyFrame, count_as: str) -> pl.LazyFrame:
    names = rows.collect_schema().names()
    cells = count(rows.select(pl.all().name.prefix("text:"))).collect()
    cells.columns = [*names, count_as]
    return cells.lazy()


def _tidy(rows: pl.LazyFrame, text: Text) -> pl.LazyFrame:
    """Without outer spaces, blank rows, or the header again where files were joined."""
    value = pl.selectors.by_name(text.columns).as_expr().str.strip_chars()
    if text.late_quotes:
        value = value.str.replace(r'^"(.*)"$', "$1")
    again = pl.all_horizontal(
        pl.col(name).eq_missing(header) for name, header in text.columns.items()
    )
    return rows.with_columns(pl.when(value != "").then(value)).filter(~pl.col(BLANK), ~again)


def _distinct(name: str, typing: Typing) -> pl.Expr:
    """A column's values. Scores and weights have too many, so one of each spelling serves."""
    text = pl.col(name)
    if not typing.is_number(name):
        return text.unique()
    odd = text.filter(_float(text).is_null())
    spelling = odd.str.replace_all(r"\d{4,}", "0000").str.replace_all("[1-9]", "1")
    fraction = text.filter(_float(text).is_not_nan() & _integer(text).is_null()).max()
    return odd.filter(spelling.is_first_distinct()).append(fraction)


def _integer(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Int64, strict=False)


def _float(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float64, strict=False)


def _parser(values: pl.Series, typing: Typing, comma: bool) -> Parser | None:
    present = values.filter(~values.is_in(_MISSING))
    if typing.is_number(values.name):
        odd = present.filter(parse(present, _float).is_null())
        if odd.is_empty():
            return _integer if present.is_empty() else _float
        if _decimal_comma(present) is None:
            raise InputError(f"column {values.name!r} must hold numbers, but has {listing(odd, 3)}")
        return lambda text: _float(text.str.replace(",", ".", literal=True))
    if present.is_empty() and not values.is_empty():
        return None
    parser = _day_parser(present, typing.date_format) or find_parser(present)
    if (parser := parser or (_decimal_comma(present) if comma else None)) is None:
        return None
    parsed = parse(present, parser)
    if values.name in typing.keys and parsed.dtype.is_float() and parsed.n_unique() < len(present):
        return None  # versions 1.1 and 1.10 are two slices
    return lambda text: parser(pl.when(~text.is_in(_MISSING)).then(text))


def _decimal_comma(values: pl.Series) -> Parser | None:
    parser = find_parser(values.str.replace(",", ".", literal=True))
    if parser is None or values.str.contains(".", literal=True).any():
        return None
    marked = values.filter(values.str.contains(",", literal=True))
    if marked.str.contains(r"^[+-]?[1-9]\d{0,2},\d{3}$").all():
        raise InputError(
            f"column {values.name!r} has values like {marked[0]!r}, where the comma may mark "
            "decimals or thousands; save it with a decimal point and no thousands separator"
        )
    return lambda text: parser(text.str.replace(",", ".", literal=True))


def _day_parser(values: pl.Series, given: str | None) -> Parser | None:
    def parser(form: str) -> Parser:
        convert = "to_datetime" if "%H" in form or "%I" in form else "to_date"
        return lambda text: getattr(text.str, convert)(form, strict=False)

    if values.is_empty() or not (given or values.head(20).str.contains(r"\D\d{4}$").all()):
        return None
    readings = {form: parse(values, parser(form)) for form in ([given] if given else _DAY_FORMATS)}
    fits = [form for form, days in readings.items() if not days.has_nulls()]
    if any((readings[form] != readings[fits[0]]).any() for form in fits):
        raise InputError(
            f"column {values.name!r} has {plural(len(values), 'date')} such as {values[-1]!r}, "
            "whose day and month could be either way round; "
            f"pass --date-format {' or '.join(fits)}"
        )
    return parser(fits[0]) if fits else None


def _share_text(values: Sequence[pl.Series], parsers: Sequence[Parser | None]) -> bool:
    """Whether the label columns are text together. Words against numbers stay apart, and fail."""
    text = [column for column, parser in zip(values, parsers, strict=True) if parser is None]
    if len(text) in (0, len(values)):
        return bool(text)
    return all(column.str.contains(r"(?i)^([\d.+-]+|true|false)$").any() for column in text)


def _one_spelling(values: pl.Series) -> dict[str, str]:
    """Among text labels too, 1 and 1.0 are one class, and so are TRUE and True."""
    first: dict[str, str] = {}
    plain = values.str.to_lowercase().str.extract(r"^(true|false|-?0|-?[1-9]\d*)(?:\.0*)?$")
    pairs = sorted(
        (len(v), v, key) for v, key in zip(values, plain, strict=True) if key is not None
    )
    return {value: first.setdefault(key, value) for _, value, key in pairs}


def refuse_case_in(rows: pl.LazyFrame, typing: Typing) -> None:
    """The same check for JSON Lines, whose values come typed."""
    labels = [] if typing.keep_label_case else typing.labels
    texts = pl.selectors.by_name(*labels, *typing.keys, require_all=False) & pl.selectors.string()
    values = {c.name: c.explode() for c in rows.select(texts.unique().implode()).collect()}
    for group in [labels, *([key] for key in typing.keys)]:
        if names := [name for name in group if name in values]:
            _refuse_case(pl.concat(values[name] for name in names), " and ".join(map(repr, names)))


def _refuse_case(values: pl.Series, columns: str) -> None:
    distinct = values.unique().sort()
    folded = distinct.str.to_lowercase()
    if folded.is_duplicated().any():
        twins = distinct.filter(folded.is_duplicated())
        raise InputError(
            f"{listing(sorted(twins, key=str.lower))} in {columns} differ only in letter case; "
            "spell them alike, or pass --keep-case if they are different values"
        )
