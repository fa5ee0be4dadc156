"""Giving a type to values that arrive as text, from all of them and never from a sample."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias, get_args

import polars as pl

Parser: TypeAlias = Callable[[pl.Expr], pl.Expr]
_Unit: TypeAlias = Literal["us", "ns"]

# Missing values, in a column that is otherwise not text. Among text, "NA" may be a region.
MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>", "\\N"]
# What a spreadsheet saves where a formula failed.
MISSING += ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
# No leading zeros: 07 is a code, and not the number 7.
_WHOLE = r"^[+-]?(0|[1-9]\d*)(\.0*)?$"
_NUMBER = r"(?i)^([+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?|nan)$"
_TRUTHS = {"true": True, "false": False}


def _whole(text: pl.Expr) -> pl.Expr:
    digits = text.str.replace(r"\.0*$", "")
    return pl.when(text.str.contains(_WHOLE)).then(digits.cast(pl.Int64, strict=False))


def _number(text: pl.Expr) -> pl.Expr:
    # An integer too long for Int64 is an id, whose last digits a float would lose.
    exact = text.str.contains(_NUMBER) & ~text.str.contains(r"^[+-]?\d{19,}$")
    return pl.when(exact).then(text.cast(pl.Float64, strict=False))


def _boolean(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().replace_strict(_TRUTHS, default=None)


def _bit(text: pl.Expr) -> pl.Expr:
    return pl.coalesce(_boolean(text).cast(pl.Int64), _whole(text))


def _date(text: pl.Expr) -> pl.Expr:
    year_first = text.str.extract(r"^(\d{4}[-/]\d\d?[-/]\d\d?)$").str.replace_all("/", "-")
    return year_first.str.to_date("%Y-%m-%d", strict=False)


def _spaced(text: pl.Expr, unit: _Unit) -> pl.Expr:
    spaced = text.str.extract(r"^(\d{4}-.*)").str.replace("T", " ", literal=True)
    # Digits that the unit would drop could tell two times apart.
    return spaced if unit == "ns" else pl.when(~text.str.contains(r"\.\d{6}0*[1-9]")).then(spaced)


def _moment(unit: _Unit, text: pl.Expr) -> pl.Expr:
    spaced = _spaced(text, unit)
    forms = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d")
    return pl.coalesce(spaced.str.to_datetime(form, time_unit=unit, strict=False) for form in forms)


def _instant(unit: _Unit, text: pl.Expr) -> pl.Expr:
    form = "%Y-%m-%d %H:%M:%S%.f%#z"
    return _spaced(text, unit).str.to_datetime(form, time_unit=unit, strict=False)


PARSERS: tuple[Parser, ...] = (
    *(_whole, _boolean, _bit, _number, _date),
    *(partial(parser, unit) for unit in get_args(_Unit) for parser in (_moment, _instant)),
)


def parse(texts: pl.Series, parser: Parser) -> pl.Series:
    return texts.to_frame("text").select(parser(pl.col("text"))).to_series().alias(texts.name)


def find_parser(values: pl.Series) -> Parser | None:
    """The first parser that reads every one of these texts, if any does."""
    texts = values.drop_nulls()
    for parser in PARSERS:
        # The first few values only rule a parser out cheaply; all of them must pass.
        if not any(parse(part, parser).has_nulls() for part in (texts.head(20), texts)):
            return parser
    return None
