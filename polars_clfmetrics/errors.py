"""The exceptions, and the wording that their messages share."""

import logging
import re
from collections.abc import Iterable
from itertools import islice

import polars as pl

# C0 and C1 controls, line separators, and the marks that reorder text.
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

# What was left out of a result goes here, at the level INFO. The command line prints it.
notes = logging.getLogger("polars_clfmetrics")


class ClfError(Exception):
    """Base class of every error that this package raises."""


class InputError(ClfError, ValueError):
    """The data or the arguments cannot give a correct result."""


class RequirementError(ClfError):
    """A table fails `require`. `failures` holds each failing row beside its condition."""

    def __init__(self, message: str, failures: pl.DataFrame | None = None) -> None:
        super().__init__(message)
        self.failures = pl.DataFrame() if failures is None else failures


def plural(count: int, noun: str) -> str:
    """`3 rows`, `1 class`."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values. Their reprs keep control characters from reaching a terminal."""
    shown = [repr(value) for value in islice(values, most + 1)]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a terminal does not obey them."""
    return CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def check_choice(name: str, value: object, allowed: Iterable[object]) -> None:
    if value not in (allowed := list(allowed)):
        raise InputError(f"`{name}` must be one of {listing(allowed)}, got {value!r}")


def check_limit(size: int, limit: int, what: str, way_out: str) -> None:
    if size > limit:
        raise InputError(f"this needs {size:,} {what}, past the limit of {limit:,}; {way_out}")
