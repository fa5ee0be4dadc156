"""Writing a result as a table, CSV, JSON or Parquet, to standard output or to a file."""

import io
import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from rich.cells import cell_len

from polars_clfmetrics import InputError
from polars_clfmetrics.display.files import write_atomically
from polars_clfmetrics.errors import CONTROL, printable
from polars_clfmetrics.sources.files import File

_FORMULA = re.compile(r"\s*(?![+-]?\d+(\.\d+)?$)[=+\-@]")


@dataclass(frozen=True)
class Destination:
    path: Path | None

    @classmethod
    def check(
        cls, name: str | None, inputs: Sequence[File], tables: Sequence[str]
    ) -> "Destination":
        """Refuse a bad --output before the work, not after it."""
        if name is None or name == "-":
            return cls(None)
        path = Path(name).expanduser()
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise InputError(f"--output {name!r} must name a file in a folder that exists")
        if path.exists() and any(not f.store.is_remote and path.samefile(f.path) for f in inputs):
            raise InputError(f"--output {name!r} is also an input; write to another file")
        for table in (Path(each).expanduser().resolve() for each in tables):
            # A metadata file lies in a folder of its own, beside that of the data.
            root = table if table.is_dir() else table.parent.parent
            if path.exists() and path.resolve().is_relative_to(root):
                raise InputError(f"--output {name!r} lies in the table; write to another file")
        return cls(path)

    def write(self, content: bytes) -> None:
        if self.path is not None:
            return write_atomically(self.path, content)
        try:
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
        except BrokenPipeError:  # the reader has seen enough; Python must not flush again at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return None


def render(table: pl.DataFrame, form: str, destination: Destination) -> bytes:
    if form == "parquet":
        if destination.path is None and sys.stdout.isatty():
            raise InputError("Parquet is binary; name a file with --output")
        buffer = io.BytesIO()
        table.write_parquet(buffer)
        return buffer.getvalue()
    return {"table": _table, "csv": _csv, "json": _json}[form](table).encode()


def _json(table: pl.DataFrame) -> str:
    return CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", table.write_json()) + "\n"


def _csv(table: pl.DataFrame) -> str:
    """A leading apostrophe makes a spreadsheet show a formula as text."""

    def inert(value: object) -> str:
        text = _text(value)
        return "'" + text if _FORMULA.match(text) else text

    def cells(column: pl.Series) -> pl.Series:
        if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime):
            return column
        return pl.Series(
            column.name, [None if v is None else inert(v) for v in column.to_list()], pl.String
        )

    header = pl.DataFrame([[inert(name)] for name in table.columns], orient="col")
    body = pl.DataFrame([cells(column) for column in table])
    return header.write_csv(include_header=False) + body.write_csv(include_header=False)


def _table(table: pl.DataFrame) -> str:
    columns = []
    for column in table:
        cells = [printable(column.name), *_cells(column)]
        width = max(map(cell_len, cells))
        cells.insert(1, "-" * width)
        right = column.dtype.is_numeric()
        pads = (" " * (width - cell_len(cell)) for cell in cells)
        columns.append(
            [p + cell if right else cell + p for p, cell in zip(pads, cells, strict=True)]
        )
    return "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))


def _cells(column: pl.Series) -> list[str]:
    def cell(value: object) -> str:
        if value is None:
            return "null"
        if not isinstance(value, float):
            return _text(value)
        if column.name == "threshold":  # in full, since it is there to be copied
            return repr(value)
        return f"{value:.1e}" if 0 < abs(value) < 0.00005 else f"{value:.4f}"

    return [cell(value) for value in column.to_list()]


def _text(value: object) -> str:
    if isinstance(value, bool | list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return printable(str(value))
