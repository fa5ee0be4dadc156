"""Text as people save it: compression, encoding, and a CSV's separator, header and records."""

import csv
import io
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

import polars as pl
import pyarrow as pa

from polars_clfmetrics.errors import NO_ROOM, ClfError, InputError, notes
from polars_clfmetrics.sources.files import File
from polars_clfmetrics.sources.readers import refuse_other_format
from polars_clfmetrics.sources.text.names import columns_for, has_word
from polars_clfmetrics.threads import cached_property

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_POLARS_READS = (None, "gzip", "zstd")  # and only in UTF-8
_SEPARATORS = ",;\t|"
_MOST_HEADER_LINE = 100
_STRAY_QUOTE = 'write a " inside a value as "" and quote the value, or pass --no-quotes'


def ending(file: File) -> str:
    """The ending that gives a file's format, in lower case: `.csv` for `A.CSV.GZ`."""
    name = PurePosixPath(file.path.lower())
    return (name.with_suffix("") if _codec(file) else name).suffix


def _unpacked(file: File) -> IO[bytes]:
    stream: IO[bytes] = pa.input_stream(file.path, _codec(file))
    return stream


@contextmanager
def decoded(file: File, encoding: str | None = None) -> Iterator[IO[str]]:
    """The file's text, to be read once."""
    with (
        decoding(file),
        io.TextIOWrapper(_unpacked(file), encoding or "utf-8-sig", newline="") as text,
    ):
        yield text


@dataclass(frozen=True)
class Plain:
    """The file itself, or a copy where Polars could not read it.

    A copy has no name, so that even a killed process leaves no rows behind.
    """

    file: File
    copy: int | None

    @classmethod
    def from_file(cls, file: File, encoding: str | None, copies: ExitStack) -> "Plain":
        if not encoding and _codec(file) in _POLARS_READS:
            return cls(file, None)
        copy = copies.enter_context(tempfile.TemporaryFile()).fileno()  # noqa: SIM115
        with (
            decoded(file, encoding) as text,
            open(copy, "w", encoding="utf-8", newline="", closefd=False) as target,
        ):
            shutil.copyfileobj(text, target)
        return cls(file, copy)

    def open(self) -> IO[bytes]:
        """From the start. The streams of a copy share their place, so use one at a time."""
        if self.copy is None:
            return _unpacked(self.file)
        os.lseek(self.copy, 0, os.SEEK_SET)
        return open(self.copy, "rb", closefd=False)

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        with decoding(self.file), io.TextIOWrapper(self.open(), "utf-8-sig", newline="") as text:
            yield text

    def for_polars(self) -> Path | IO[bytes]:
        return Path(self.file.path) if self.copy is None else self.open()


@contextmanager
def decoding(file: File) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        refuse_other_format(file, "text")
        expected = (
            getattr(error, "encoding", "utf-8").upper().replace("CHARMAP", "in that encoding")
        )
        raise InputError(
            f"cannot read {file.name!r}: it is not {expected}; "
            "name its encoding, as in --encoding cp1252 or utf-16"
        ) from error
    except (LookupError, OSError) as error:
        if getattr(error, "errno", None) in NO_ROOM:
            raise ClfError(
                f"{tempfile.gettempdir()!r} has no room to unpack {file.name!r}; "
                "free some, or point TMPDIR at a larger disk"
            ) from error
        raise InputError(f"cannot read {file.name!r}: {error}") from error


def _codec(file: File) -> str | None:
    return _CODECS.get(PurePosixPath(file.path).suffix.lower())


@dataclass(frozen=True)
class Dialect:
    """What the user said of the files. None leaves it to the file."""

    separator: str | None = None
    no_header: bool = False
    quotes: bool | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        separator = self.separator
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise InputError(f"--separator must be one ASCII character, or \\t, got {separator!r}")

    def reader(self, lines: Iterator[str], separator: str) -> Any:
        quoting: Any = csv.QUOTE_NONE if self.quotes is False else csv.QUOTE_MINIMAL
        return csv.reader(
            lines, delimiter=separator, quoting=quoting, skipinitialspace=separator != " "
        )


class _Header(NamedTuple):
    names: list[str]
    separator: str
    # The lines that it takes, counted from 0.
    start: int
    stop: int


@dataclass(frozen=True)
class Text:
    """One file's records, as text. A field is a column named by its position: "0", "1", ..."""

    file: File
    dialect: Dialect
    plain: Plain
    # Its first lines.
    head: list[str]
    header: _Header
    # The position of each column that the command reads.
    positions: dict[str, int]

    @property
    def width(self) -> int:
        return len(self.header.names)

    @cached_property
    def has_quote(self) -> bool:
        with decoding(self.file), self.plain.open() as stream:
            return any(b'"' in part for part in iter(lambda: stream.read(1 << 20), b""))

    def records(self) -> pl.LazyFrame:
        """Blank lines too. One field more takes a trailing separator, and shows any further."""
        return pl.scan_csv(
            self.plain.for_polars(),
            has_header=False,
            skip_lines=self.header.stop,
            separator=self.header.separator,
            quote_char=None if self.dialect.quotes is False else '"',
            eol_char="\r" if self.head[max(self.header.stop - 1, 0)].endswith("\r") else "\n",
            schema={str(position): pl.String for position in range(self.width + 1)},
            missing_columns="insert",
            raise_if_empty=False,
            glob=False,
        )

    def split(self, line: str) -> list[str]:
        return _record([line], self.header.separator, self.dialect)[0]

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines below the header, numbered as an editor numbers them."""
        with self.plain.text() as stream:
            yield from islice(enumerate(stream, 1), self.header.stop, None)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Polars does not say where a file goes wrong, so read it again to find the line."""
        try:
            with decoding(self.file):
                yield
        except (pl.exceptions.ComputeError, pl.exceptions.SchemaError) as error:
            self.refuse_overfull()
            odd = (f" on line {n}" for n, line in self.lines() if line.count('"') % 2)
            cause = str(error).strip().splitlines()[0]
            raise InputError(
                f"cannot read {self.file.name!r}: {cause}; look for a stray quote{next(odd, '')}; "
                + _STRAY_QUOTE
            ) from error

    def refuse_overfull(self) -> None:
        separator = self.header.separator
        records = self.dialect.reader((line for _, line in self.lines()), separator)
        try:
            for fields in records:
                if len(fields) > self.width + 1 or "".join(fields[self.width :]).strip():
                    raise InputError(
                        f"line {self.header.stop + records.line_num} of {self.file.name!r} has "
                        f"more fields than the header; quote the values that hold {separator!r}, "
                        "or name every column"
                    )
        except csv.Error:  # a quote that never ends
            return


def open_text(
    file: File, words: Sequence[str], optional: Sequence[str], dialect: Dialect, copies: ExitStack
) -> Text:
    plain = Plain.from_file(file, dialect.encoding, copies)
    with plain.text() as stream:
        head = list(islice(iter(lambda: stream.readline(1 << 20), ""), 2 * _MOST_HEADER_LINE))
    if not any(line.strip() for line in head):
        raise InputError(f"{file.name!r} is empty: it has no header")
    if dialect.no_header:
        header = _numbered_header(file, head, dialect)
    else:
        header = _find_header(head, words, dialect)
        if _has_row_names(head, header, dialect):
            header = header._replace(names=["", *header.names])
            notes.info("took the first field of each row of %r for its name, as R does", file.name)
    hint = "" if dialect.no_header else "; see also --separator and --no-header"
    positions = columns_for(words, optional, header.names, file.name, exact=False, hint=hint)
    return Text(file, dialect, plain, head, header, positions)


def _find_header(head: Sequence[str], words: Sequence[str], dialect: Dialect) -> _Header:
    """The first record that has every column wanted; failing that, the one that has the most."""
    best, most = None, (-1, 0)
    for start in range(min(len(head), _MOST_HEADER_LINE)):
        for separator in dialect.separator or _SEPARATORS:
            names, lines = _record(head[start:], separator, dialect)
            merit = sum(has_word(names, word) for word in words), len(names)
            if merit > most:
                best, most = _Header(names, separator, start, start + lines), merit
        if most[0] == len(words) and most[1]:
            break
    assert best is not None
    return best


def _numbered_header(file: File, head: Sequence[str], dialect: Dialect) -> _Header:
    first = next(i for i, line in enumerate(head) if line.strip())
    separators = dialect.separator or _SEPARATORS
    widths = {
        candidate: len(_record(head[first:], candidate, dialect)[0]) for candidate in separators
    }
    splitting = [separator for separator, width in widths.items() if width > 1]
    if len(splitting) != 1 and not dialect.separator:
        raise InputError(f"without a header, {file.name!r} needs --separator")
    separator = dialect.separator or splitting[0]
    return _Header([f"column_{i + 1}" for i in range(widths[separator])], separator, 0, 0)


def _has_row_names(head: Sequence[str], header: _Header, dialect: Dialect) -> bool:
    """R's write.table starts each row with its number, quoted, and leaves that column unnamed.

    Any other unnamed column could as well be the last, and is refused.
    """
    rows = [line for line in head[header.stop :] if line.strip()]
    records = [_record([line], header.separator, dialect)[0] for line in rows]
    return (
        all(len(record) == len(header.names) + 1 for record in records)
        and any(record[-1] for record in records)
        and all(r[0].isdecimal() and line[0] == '"' for line, r in zip(rows, records, strict=True))
        and 0 < len(records) == len({record[0] for record in records})
    )


def _record(lines: Sequence[str], separator: str, dialect: Dialect) -> tuple[list[str], int]:
    """The fields of the record that starts on the first line, and how many lines it takes."""
    reader = dialect.reader(iter(lines), separator)
    try:
        return [field.strip() for field in next(reader)], reader.line_num
    except csv.Error:
        return [], 1
