"""CSV and TSV as people save them: finding the separator and the header, and reading text."""

import csv
import io
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile

import polars as pl

from polars_clfmetrics import InputError
from polars_clfmetrics.cli.names import columns_for, fold, names_in
from polars_clfmetrics.counting.files import File

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 100
_UNIT = re.compile(r"|[-–%]|\(.*\)|\[.*\]")

# Flags on each row: more fields than the header, no value at all, a first field such as "Total".
OVERFULL, BLANK, TOTAL = "overfull:", "blank:", "total:"


@dataclass(frozen=True)
class Text:
    """The wanted columns of one file, as written."""

    file: File
    rows: pl.LazyFrame
    # Each column's name, and the header as the file spells it.
    columns: dict[str, str]
    separator: str
    # Whether a space comes between separator and quote, which hides the quote from the parser.
    late_quotes: bool


def scan_delimited(
    file: File, words: Sequence[str], optional: Sequence[str], encoding: str | None, scratch: Path
) -> Text:
    with reading_text(file), _open(file, encoding) as stream:
        lines = list(islice(iter(lambda: stream.readline(1 << 20), ""), _MOST_TITLE_LINES))
    if not any(line.strip() for line in lines):
        raise InputError(f"{file.name!r} is empty: it has no header")
    skip, separator, header = _find_header(lines, words)
    places = columns_for(words, optional, header, file, exact=False)
    below = _fields(lines[skip + 1], separator) if len(lines) > skip + 2 else []
    if any(below) and all(map(_UNIT.fullmatch, below)):  # a row of units is part of the header
        skip += 1

    path = file.path
    if encoding:  # Polars reads only UTF-8
        with (
            reading_text(file),
            _open(file, encoding) as stream,
            NamedTemporaryFile(
                "w", encoding="utf-8", newline="", dir=scratch, delete=False
            ) as copy,
        ):
            shutil.copyfileobj(stream, copy)
        path = copy.name
    # One column more than the header takes a trailing separator, and shows any further field.
    names = [str(place) for place in range(len(header) + 1)]
    fields = pl.scan_csv(
        path,
        has_header=False,
        skip_lines=skip + 1,
        separator=separator,
        eol_char="\r" if lines[skip].endswith("\r") else "\n",
        schema=dict.fromkeys(names, pl.String),
        missing_columns="insert",
        raise_if_empty=False,
        glob=False,
    )
    blank = pl.all_horizontal(pl.all().str.contains(r"\S").not_().fill_null(True))
    total = pl.first().str.contains(r"(?i)^\s*((grand )?totals?|sum):?\s*$").fill_null(False)
    rows = fields.select(
        *(pl.nth(place).alias(name) for name, place in places.items()),
        (pl.nth(len(header)).str.strip_chars() != "").fill_null(False).alias(OVERFULL),
        blank.alias(BLANK),
        total.alias(TOTAL),
    )
    spelled = {name: header[place] for name, place in places.items()}
    return Text(file, rows, spelled, separator, any(f'{separator} "' in line for line in lines))


@contextmanager
def reading_text(file: File) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, LookupError, pl.exceptions.ComputeError) as error:
        cause = str(error).strip().splitlines()[0]
        if isinstance(error, UnicodeError) or "utf-8" in cause.lower().replace("utf8", "utf-8"):
            expected = (
                getattr(error, "encoding", "utf-8").upper().replace("CHARMAP", "in that encoding")
            )
            cause = f"it is not {expected}; name its encoding, as in --encoding cp1252 or utf-16"
        elif "malformed" in cause or "could not parse" in cause:
            cause += '; look for a stray ", which inside a value is written "" and the value quoted'
        raise InputError(f"cannot read {file.name!r}: {cause}") from error


def _open(file: File, encoding: str | None) -> io.TextIOWrapper:
    stream = file.store.system.open_input_stream(file.path)
    return io.TextIOWrapper(stream, encoding or "utf-8-sig", newline="")


def _find_header(lines: Sequence[str], words: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line and the separator that give the most of the wanted columns."""
    wanted = set(map(fold, words))
    for word in words:
        with suppress(InputError):  # it may still be a column, such as "age (years)"
            wanted |= set(map(fold, names_in(word)))
    choices = [(i, s, _fields(line, s)) for i, line in enumerate(lines) for s in _SEPARATORS]
    return max(choices, key=lambda c: (len(wanted & {*map(fold, c[2])}), len(c[2]), -c[0]))


def _fields(line: str, separator: str) -> list[str]:
    try:
        found = next(
            csv.reader([line.lstrip("\ufeff")], delimiter=separator, skipinitialspace=True)
        )
    except csv.Error:
        return []
    return [field.strip() for field in found]
