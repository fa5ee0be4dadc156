"""Matching the words of a command line to a file's columns."""

import re
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeAlias

import polars as pl

from polars_clfmetrics.arrays import grouped
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.expressions import bounds_of, is_made_by, operands
from polars_clfmetrics.inputs.checks import check_stored_counts
from polars_clfmetrics.inputs.conditions import is_bare_text, reads_no_column
from polars_clfmetrics.sources.dataset import check_columns

# Folded names, each with the fields that are read of it, or None if it is read whole.
Fields: TypeAlias = dict[str, "Fields | None"]
# With one of these, a word that names no column was meant as SQL, and its errors are SQL's.
_SIGN_OF_SQL = re.compile(r"""[()<>=+*/"']|\sAS\s""", re.IGNORECASE)


def fold(name: str) -> str:
    """A header as people mean it, whatever its case and spacing."""
    return "_".join(name.casefold().split())


def expr_for(word: str, columns: Container[str]) -> pl.Expr:
    """The column of this name or, failing that, the word read as SQL."""
    if word in columns:
        return pl.col(word)
    try:
        expr = pl.sql_expr(word)
    except pl.exceptions.PolarsError as error:
        if not _SIGN_OF_SQL.search(word):
            return pl.col(word)
        cause = str(error).splitlines()[0]
        raise InputError(f"{word!r} is not a column of the file, and as SQL: {cause}") from error
    # SQL would take `true` for a constant, and `true label` for one with a name.
    is_plain = expr.meta.root_names() and expr.meta.undo_aliases().meta.eq(expr)
    return expr if is_plain or _SIGN_OF_SQL.search(word) else pl.col(word)


def only_folded(words: Sequence[str]) -> set[str]:
    """The columns whose letter case cannot matter, as these words read them only in one case."""

    def read_as_is(expr: pl.Expr) -> set[str]:
        if is_made_by(expr, lambda e: e.str.to_lowercase(), lambda e: e.str.to_uppercase()):
            return set()
        parts = operands(expr)
        return set().union(*map(read_as_is, parts)) if parts else {*expr.meta.root_names()}

    exprs = _exprs(words)
    read = {name for expr in exprs for name in expr.meta.root_names()}
    return read.difference(*map(read_as_is, exprs))


def read_as_sql(words: Sequence[str]) -> set[str]:
    """The columns from which these words compute something."""
    exprs = _exprs(words)
    return {name for expr in exprs if not expr.meta.is_column() for name in expr.meta.root_names()}


def beside_numbers(words: Sequence[str]) -> set[str]:
    """The columns that these words set beside a number, as in `score >= 0.5`."""
    return {name for e in _exprs(words) for name in e.meta.root_names() if bounds_of(name, e)}


def fields_read(words: Sequence[str]) -> Fields:
    """The columns that these words read, and of a struct, as in `meta.g`, only those fields."""

    def paths(expr: pl.Expr) -> list[list[str]]:
        if expr.meta.is_column():
            return [[expr.meta.output_name()]]
        inner = [path for part in operands(expr) for path in paths(part)]
        name = expr.meta.output_name(raise_if_undetermined=False) or ""
        is_field = is_made_by(expr, lambda struct: struct.struct.field(name))
        return [[*path, name] for path in inner] if is_field else inner

    def tree(paths: Sequence[Sequence[str]]) -> Fields:
        below = grouped(paths, lambda path: fold(path[0]))
        return {
            name: tree([path[1:] for path in inside]) if min(map(len, inside)) > 1 else None
            for name, inside in below.items()
        }

    return tree([[word] for word in words] + [path for e in _exprs(words) for path in paths(e)])


def _exprs(words: Sequence[str]) -> list[pl.Expr]:
    exprs = []
    for word in words:
        with suppress(InputError):  # then it is a column's name, or is refused later
            exprs.append(expr_for(word, ()))
    return exprs


def has_word(header: Sequence[str], word: str) -> bool:
    """Whether the header has the column of this name, or all those that it reads as SQL."""
    folded = {*map(fold, header)}
    try:
        return fold(word) in folded or folded >= {*map(fold, _names_in(word))}
    except InputError:
        return False


def columns_for(
    words: Sequence[str],
    optional: Sequence[str],
    header: Sequence[str],
    file: str,
    *,
    exact: bool,
    hint: str = "",
) -> dict[str, int]:
    """For each column that the words name, its position in the header."""

    def positions(name: str) -> list[int]:
        same = [i for i, heading in enumerate(header) if heading == name]
        return same if same or exact else [i for i, h in enumerate(header) if fold(h) == fold(name)]

    def names_for(word: str) -> list[str]:
        if positions(word):
            return [word]
        read = _names_in(word)
        if not read and is_bare_text(text := expr_for(word, ())):
            name = pl.select(text).item()
            if name and positions(name):
                raise reads_no_column(text)
        return read if _SIGN_OF_SQL.search(word) or all(map(positions, read)) else [word]

    names = [name for word in words for name in names_for(word)]
    absent = [name for name in dict.fromkeys(names) if not positions(name)]
    if any("," in name for name in absent):
        hint = "; repeat the option for each column"
    elif any(name not in words for name in absent):
        hint = "; in SQL, text goes in single quotes"
    elif len(absent) < len(set(names)):  # the header was found, then
        hint = ""
    check_columns(file, header, absent, hint)
    check_stored_counts([*map(fold, header)], [*map(fold, names)])
    names += [name for name in optional if positions(name)]
    if twice := [name for name in names if len(positions(name)) > 1]:
        raise InputError(f"{file!r} has more than one column {twice[0]!r}; rename one")
    return {name: positions(name)[0] for name in names}


@cache
def _names_in(word: str) -> list[str]:
    return expr_for(word, ()).meta.root_names()
