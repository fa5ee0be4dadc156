"""Numbers as people write them: with a decimal comma, or with their thousands marked."""

from functools import partial

import polars as pl

from polars_clfmetrics.errors import InputError, listing
from polars_clfmetrics.sources.parse import MISSING, Parser, find_parser, parse
from polars_clfmetrics.sources.text.lists import score_vector

# For each decimal mark, what may part the thousands: the other mark, a space or an apostrophe.
_THOUSANDS = {".": r"[,\s'\u2019]", ",": r"[.\s'\u2019]"}


def spellings(text: pl.Expr) -> pl.Expr:
    """Scores and weights have too many values to list, so one of each spelling serves."""
    odd = text.filter(_float(text).is_null())
    spelling = odd.str.replace_all(r"\d{4,}", "0000").str.replace_all("[1-9]", "1")
    fraction = text.filter(_float(text).is_not_nan() & _integer(text).is_null()).max()
    return odd.filter(spelling.is_first_distinct()).append(fraction)


def as_number(text: pl.Expr) -> pl.Expr:
    """With a decimal point or a decimal comma; null for other text."""
    return _float(text.str.replace(",", ".", literal=True))


def number_parser(values: pl.Series) -> Parser:
    """For scores, weights and counts, which have to be numbers."""
    present = values.filter(~values.is_in(MISSING))
    odd = present.filter(parse(present, _float).is_null())
    if odd.is_empty():
        return _integer if present.is_empty() else _float
    if present.str.contains(r"(?s)^\[.*\]$").all():
        return score_vector
    if parser := thousands_parser(present):
        return parser
    if decimal_comma_parser(present) is None:
        raise InputError(f"column {values.name!r} must hold numbers, but has {listing(odd, 3)}")
    return as_number


def thousands_parser(values: pl.Series) -> Parser | None:
    """Where some value, as 1,079.36 or 1.234.567 does, shows which mark is which."""
    fitting = [mark for mark in _THOUSANDS if values.str.contains(_grouped(mark)).all()]
    for mark in fitting:
        # 1,234 could as well have a decimal comma, unless another value has a decimal point.
        is_grouped = values.str.contains(rf"\d{_THOUSANDS[mark]}\d").any()
        if is_grouped and (len(fitting) == 1 or not values.str.contains("[.,]").any()):
            read = partial(_ungrouped, values.name, mark)
            return lambda text: text.map_batches(read, pl.Float64, is_elementwise=True)
    return None


def decimal_comma_parser(values: pl.Series) -> Parser | None:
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


def _grouped(mark: str) -> str:
    return rf"^[+-]?([1-9]\d{{0,2}}({_THOUSANDS[mark]}\d{{3}})+|\d+)([{mark}]\d*)?$"


def _ungrouped(name: str, mark: str, texts: pl.Series) -> pl.Series:
    """Every value is checked here, since only some of them chose the mark."""
    if len(odd := texts.filter(~texts.str.contains(_grouped(mark)) & ~texts.is_in(MISSING))):
        raise InputError(
            f"column {name!r} has {listing(odd, 1)} beside numbers whose decimal mark is {mark!r}; "
            "write them all alike"
        )
    plain = texts.str.replace_all(_THOUSANDS[mark], "").str.replace(mark, ".", literal=True)
    return plain.cast(pl.Float64, strict=False)


def _integer(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Int64, strict=False)


def _float(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float64, strict=False)
