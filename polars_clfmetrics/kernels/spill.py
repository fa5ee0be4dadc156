"""Arrays kept in a temporary file, for rows that do not fit in memory."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.errors import ClfError

# So many bytes stay in memory before a file is made.
MOST_UNSPILLED = 64 << 20


class Spill:
    """The file is the user's alone and has no name, so even a killed process leaves nothing."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MOST_UNSPILLED)  # noqa: SIM115 - see `close`
        self._lock, self._end = Lock(), 0

    def close(self) -> None:
        with suppress(OSError):  # on a full disk it fails to flush, and closes all the same
            self._file.close()

    def reserve(self, dtype: np.dtype[Any], size: int) -> "Stored":
        with self.at(0) as file:
            stored = Stored(self, self._end, dtype, size)
            self._end += dtype.itemsize * size
            if self._end > MOST_UNSPILLED:
                file.rollover()
        return stored

    def put(self, values: Array) -> "Stored":
        stored = self.reserve(values.dtype, len(values))
        stored.write(values)
        return stored

    @contextmanager
    def at(self, offset: int) -> Iterator[Any]:
        """The file at this byte, for one thread at a time."""
        try:
            with self._lock:
                self._file.seek(offset)
                yield self._file
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise ClfError(
                f"the rows do not fit in memory, and {tempfile.gettempdir()!r} has no room for "
                f"them after {self._end / 1e6:,.0f} MB; free some, or point TMPDIR at a larger disk"
            ) from error


@dataclass(frozen=True)
class Stored:
    """One array in a spill."""

    spill: Spill
    offset: int
    dtype: np.dtype[Any]
    size: int
    # What is added to each value as it is read.
    shift: int = 0

    def read(self) -> Array:
        return self.read_into(np.empty(self.size, self.read_as))

    @property
    def read_as(self) -> np.dtype[Any]:
        return np.dtype(np.int64) if self.shift else self.dtype

    def read_into(self, values: Array, start: int = 0) -> Array:
        """The array may be of a wider dtype."""
        raw = values if values.dtype == self.dtype else np.empty(len(values), self.dtype)
        with self.spill.at(self.offset + start * self.dtype.itemsize) as file:
            file.readinto(raw.data.cast("B"))
        if raw is not values:
            values[:] = raw
        if self.shift:
            values += self.shift
        return values

    def write(self, values: Array, start: int = 0) -> None:
        with self.spill.at(self.offset + start * self.dtype.itemsize) as file:
            file.write(np.ascontiguousarray(values, self.dtype).data.cast("B"))
