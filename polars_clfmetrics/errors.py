"""The exceptions, and their messages, in which option names stay apart from the user's text."""

import errno
import logging
import re
from collections.abc import Iterable
from importlib.util import find_spec
from itertools import islice
from string import Formatter
from typing import NamedTuple, TypeAlias

import polars as pl

# C0 and C1 controls, line separators, and the marks that reorder text.
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# What was left out of a result goes here, at the level INFO. The command line prints it.
notes = logging.getLogger("polars_clfmetrics")


# The error numbers of a full disk.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Option(NamedTuple):
    """An argument of a method, perhaps with a value for it or the column that it was given."""

    name: str
    value: str | None = None
    column: str | None = None

    def __str__(self) -> str:
        if self.column is not None:
            return f"{self.name} column {self.column!r}"
        return f"`{self.name}`" if self.value is None else f'{self.name}="{self.value}"'


class Method(NamedTuple):
    name: str
    quoted: bool = False

    def __str__(self) -> str:
        return f"`{self.name}`" if self.quoted else self.name


class Example(NamedTuple):
    """The same thing as it is typed in Python and in a shell."""

    python: str
    shell: str

    def __str__(self) -> str:
        return self.python


Part: TypeAlias = str | Option | Method | Example


class Message:
    """A template in which `{labels}` is an option, and `{nulls:drop}` one with its value.

    `{}` takes the next argument. Whatever comes from the user goes there, and so stays text.

    >>> print(Message("{labels} has {!r}; pass {nulls:drop}", "{a}"))
    `labels` has '{a}'; pass nulls="drop"
    """

    def __init__(self, template: str, *arguments: object) -> None:
        self.parts: list[Part] = []
        waiting = iter(arguments)
        for text, name, value, conversion in Formatter().parse(template):
            self.parts.append(text)
            if name:
                self.parts.append(Option(name, value or None))
            elif name is not None:
                argument = next(waiting)
                self._add(repr(argument) if conversion == "r" else argument)

    def _add(self, argument: object) -> None:
        if isinstance(argument, Message):
            self.parts += argument.parts
        else:
            self.parts.append(argument if isinstance(argument, Part) else str(argument))

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


def contrasted(template: str, cases: Iterable[tuple[object, ...]]) -> Message:
    """`a is text, but b is numbers`: the template for each case."""
    clauses = [Message(template, *case) for case in cases]
    return Message(", but ".join(["{}"] * len(clauses)), *clauses)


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


class MissingExtraError(ClfError, ImportError):
    """A package of an optional extra is not installed."""


def need(*modules: str) -> None:
    if absent := [module for module in modules if find_spec(module) is None]:
        raise MissingExtraError(
            f"drawing needs {', '.join(absent)}; install the plot extra, "
            'as with pip install ".[plot]" in the project\'s folder'
        )
