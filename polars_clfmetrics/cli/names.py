"""Matching the words of a command line to a file's columns."""

from collections.abc import Container, Sequence

import polars as pl

from polars_clfmetrics import InputError
from polars_clfmetrics.counting.columns import check_stored_counts
from polars_clfmetrics.counting.dataset import check_columns
from polars_clfmetrics.counting.files import File


def fold(name: str) -> str:
    """A header as people mean it, whatever its case and spacing."""
    return "_".join(name.casefold().split())


def expr_for(word: str, columns: Container[str]) -> pl.Expr:
    """The column of this name or, failing that, the word read as SQL."""
    if word in columns or not any(sign in word for sign in "()<>=+*/\"'"):
        return pl.col(word)
    try:
        return pl.sql_expr(word)
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{word!r} is not a column of the file, and as SQL: {cause}") from error


def names_in(word: str) -> list[str]:
    return expr_for(word, ()).meta.root_names()


def columns_for(
    words: Sequence[str], optional: Sequence[str], header: Sequence[str], file: File, *, exact: bool
) -> dict[str, int]:
    """For each column that the words name, its place in the header."""

    def places(name: str) -> list[int]:
        same = [i for i, found in enumerate(header) if found == name]
        return same if same or exact else [i for i, h in enumerate(header) if fold(h) == fold(name)]

    names = [name for word in words for name in ([word] if places(word) else names_in(word))]
    absent = [name for name in dict.fromkeys(names) if not places(name)]
    hint = "; repeat the option for each column" * any("," in name for name in absent)
    hint += "; in SQL, text goes in single quotes" * any(name not in words for name in absent)
    check_columns(file, header, absent, hint)
    check_stored_counts([*map(fold, header)], [*map(fold, names)])
    names += [name for name in optional if places(name)]
    if twice := [name for name in names if len(places(name)) > 1]:
        raise InputError(f"{file.name!r} has more than one column {twice[0]!r}; rename one")
    return {name: places(name)[0] for name in names}
