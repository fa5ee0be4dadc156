"""Dates and times that are written as text."""

import re
import shlex
from collections.abc import Callable, Container
from functools import cache
from typing import Any

import polars as pl

from polars_clfmetrics.errors import InputError, listing, plural
from polars_clfmetrics.expressions import Schema, constants_beside
from polars_clfmetrics.reserved import ROWS
from polars_clfmetrics.sources.foreign import is_known_zone
from polars_clfmetrics.sources.parse import Parser, find_parser, parse
from polars_clfmetrics.sources.text.names import fold
from polars_clfmetrics.values import is_text, is_zoned, leaves

_DAY_FORMATS = [
    *(mark.join(["%d", "%m", "%Y"]) for mark in "/-."),
    *(mark.join(["%m", "%d", "%Y"]) for mark in "/-"),
    *["%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%Y/%m/%d"],
]
_TIME_FORMATS = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"]
# Text that may be in one of those formats, and text that starts with a date that sorts as text.
_SPELLED_DAY = r"^\d{4}/|\D\d{4}( \d\d?:.*)?$"
_ISO_DAY = r"^\d{4}-\d\d-\d\d"
# The end of a time that is not in UTC.
_OFFSET = r"[+-][0:]*[1-9][\d:]*$"


def day_parser(values: pl.Series, asked: str | None) -> Parser | None:
    def parser(form: str) -> Parser:
        convert = "to_datetime" if _has_clock(form) else "to_date"
        return lambda text: getattr(text.str, convert)(form, strict=False)

    if values.is_empty() or not (asked or values.head(20).str.contains(_SPELLED_DAY).all()):
        return None
    forms = [day + time for day in ([asked] if asked else _DAY_FORMATS) for time in _TIME_FORMATS]
    forms = [asked] if asked and _has_clock(asked) else forms
    fits = [form for form in forms if not parse(values.head(20), parser(form)).has_nulls()]
    readings = {form: parse(values, parser(form)) for form in fits}
    fits = [form for form, days in readings.items() if not days.has_nulls()]
    if any((readings[form] != readings[fits[0]]).any() for form in fits):
        raise InputError(
            f"column {values.name!r} has {plural(len(values), 'date')} such as {values[-1]!r}, "
            "whose day and month could be either way round; "
            f"pass --date-format {' or '.join(map(shlex.quote, fits))}"
        )
    return parser(fits[0]) if fits else None


@cache
def _has_clock(form: str) -> bool:
    """Whether the format tells two times of one day apart."""
    times = pl.Series([0, 50_000_000]).cast(pl.Datetime("ms", "UTC"))
    try:
        return times.dt.to_string(form).n_unique() > 1
    except pl.exceptions.PolarsError:  # it is only for reading, as %#z is, or is no format
        return True


def refuse_dates_as_text(
    scan: Callable[[], pl.LazyFrame], schema: Schema, where: pl.Expr, flag: str
) -> None:
    """As text, 13/01/2018 comes before 2018-01-10, and 2018-01-10T09:00 after 2018-01-10 12:00."""
    for name in {name for name in where.meta.root_names() if is_text(schema[name])}:
        text = pl.col(name).cast(pl.String)
        for bound in {str(each) for each in constants_beside(name, where)}:
            if not re.match(_ISO_DAY, bound):
                continue
            like_bound = _ISO_DAY + pl.escape_regex(bound[10:11])  # with its mark before the time
            unlike = text.str.contains(r"\d") & ~text.str.contains(f"{like_bound}|{_ISO_DAY}$")
            for example in scan().select(text).filter(unlike).head(1).collect().to_series():
                way_out = "say how to read it with --date-format, as in %d/%m/%y"
                as_time = (
                    f"write TIMESTAMP({name}), or if it has a Z or an offset, pass --time-zone"
                )
                raise InputError(
                    f"{flag} compares column {name!r} with {bound!r}, but it is text such as "
                    f"{example!r}; " + (as_time if re.match(_ISO_DAY, example) else way_out)
                )


def refuse_offsets(values: pl.Series, parser: Parser) -> None:
    """Offsets name no zone. Such times are read in UTC, whose days are not those written."""
    if _has_zone(values, parser):
        for example in values.filter(values.str.contains(_OFFSET)).head(1):
            raise InputError(
                f"column {values.name!r} has times such as {example!r}, whose day depends on the "
                "zone; name it with --time-zone, as in America/New_York or UTC"
            )


def iso_parser(values: pl.Series, *, only_zoned: bool) -> Parser | None:
    """For text that is dates or times in ISO form."""
    if values.is_empty() or not values.head(20).str.contains(_ISO_DAY).all():
        return None
    parser = find_parser(values)
    return parser if parser and (_has_zone(values, parser) or not only_zoned) else None


def in_zone(rows: pl.LazyFrame, zone: str | None, shown: Container[str]) -> pl.LazyFrame:
    """With every time in this zone. `shown` holds the columns that do more than filter the rows."""
    if zone is None:
        return rows
    if zone in ("", "*") or not is_known_zone(zone):  # to Polars, those mean none and any
        raise InputError(f"--time-zone {zone!r} is no zone; write it as in Europe/Paris or UTC")

    def moved(dtype: Any) -> Any:
        if isinstance(dtype, pl.Struct):
            return pl.Struct({field.name: moved(field.dtype) for field in dtype.fields})
        return pl.Datetime(dtype.time_unit, zone) if is_zoned(dtype) else dtype

    schema = rows.collect_schema()
    has_zoned = any(is_zoned(dtype) for each in schema.values() for dtype in leaves(each))
    naive = [name for name, dtype in schema.items() if dtype == pl.Datetime and not is_zoned(dtype)]
    for name in (name for name in naive if fold(name) in shown or not has_zoned):
        raise InputError(
            f"--time-zone cannot move the times of {name!r}, which have no offset and so could be "
            f"in UTC or in any zone; if they are in {zone} already, leave it out, and otherwise "
            "save them with their offset, as in 2024-03-14T21:15:00Z"
        )
    if not has_zoned:
        raise InputError(
            "--time-zone is for times with an offset or a zone, and none of the columns "
            f"{_listed(schema)} holds any; leave it out"
        )
    # A cast between zones keeps the moment.
    return rows.cast({name: moved(dtype) for name, dtype in schema.items()})


def check_date_format(form: str | None, schema: Schema) -> None:
    """A format that fitted no column would leave its dates as text or numbers, unnoticed."""
    if form is not None and not any(dtype.is_temporal() for dtype in schema.values()):
        raise InputError(
            f"--date-format {form!r} fits all the values of none of the columns "
            f"{_listed(schema)}; correct it, or leave it out"
        )


def _listed(schema: Schema) -> str:
    return listing(name for name in schema if name != ROWS)


def as_times(text: pl.Expr, rows: pl.LazyFrame) -> pl.Expr:
    """JSON has no type for times, and other files can hold them as text too."""
    values = rows.select(text.unique()).collect().to_series()
    if (parser := find_parser(values)) is None:
        return text
    refuse_offsets(values, parser)
    return parser(text).alias(values.name)


def _has_zone(values: pl.Series, parser: Parser) -> bool:
    return is_zoned(parse(values.head(1), parser).dtype)
