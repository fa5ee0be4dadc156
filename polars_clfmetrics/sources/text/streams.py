"""A file's text, without its compression and in UTF-8, as often as it is needed."""

import errno
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa

from polars_clfmetrics.errors import ClfError, InputError
from polars_clfmetrics.sources.files import File
from polars_clfmetrics.sources.readers import refuse_other_format

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_POLARS_READS = (None, "gzip", "zstd")  # and only in UTF-8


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
    def of(cls, file: File, encoding: str | None, copies: ExitStack) -> "Plain":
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
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise ClfError(
                f"{tempfile.gettempdir()!r} has no room to unpack {file.name!r}; "
                "free some, or point TMPDIR at a larger disk"
            ) from error
        raise InputError(f"cannot read {file.name!r}: {error}") from error


def _codec(file: File) -> str | None:
    return _CODECS.get(PurePosixPath(file.path).suffix.lower())
