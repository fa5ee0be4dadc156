"""The exceptions, and the refusals that many methods share."""

import logging
from collections.abc import Iterable

import polars as pl

from polars_clfmetrics.messages import Message, Option, listing

# What was left out of a result goes here, at the level INFO. The command line prints it.
notes = logging.getLogger("polars_clfmetrics")


class ClfError(Exception):
    """Base class of every error that this package raises."""


class InputError(ClfError, ValueError):
    """The data or the arguments cannot give a correct result.

    `option` is the first argument that the message names, and `column` the first column.
    """

    def __init__(self, message: str | Message) -> None:
        super().__init__(str(message))
        self.parts = message.parts if isinstance(message, Message) else [message]
        options = [part for part in self.parts if isinstance(part, Option)]
        self.option = options[0].name if options else None
        self.column = next((o.column for o in options if o.column is not None), None)


class RequirementError(ClfError):
    """A table fails `require`. `failures` holds each failing row beside its condition."""

    def __init__(self, message: str, failures: pl.DataFrame | None = None) -> None:
        super().__init__(message)
        self.failures = pl.DataFrame() if failures is None else failures


def refusal(template: str, *arguments: object) -> InputError:
    """An error that names options or columns. See `Message` for the template."""
    return InputError(Message(template, *arguments))


def check_choice(name: str, value: object, allowed: Iterable[object]) -> None:
    if value not in (allowed := list(allowed)):
        raise refusal("{} must be one of {}, got {!r}", Option(name), listing(allowed), value)


def check_limit(size: int, limit: int, what: str, way_out: str | Message) -> None:
    if size > limit:
        needs = f"this needs {size:,} {what}, past the limit of {limit:,}"
        raise refusal("{}; {}", needs, way_out)
