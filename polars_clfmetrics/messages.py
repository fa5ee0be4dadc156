"""The words of an error, with the names in them kept apart from the user's own text."""

import re
from collections.abc import Iterable
from itertools import islice
from string import Formatter
from typing import NamedTuple, TypeAlias

# C0 and C1 controls, line separators, and the marks that reorder text.
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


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
