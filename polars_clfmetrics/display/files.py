"""Writing a file: in the format that its name says, and so that a failure leaves the old one."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from polars_clfmetrics.errors import InputError

PAGE_FORMATS = ["html", "htm"]


def format_of(path: Path | None, formats: Sequence[str]) -> str:
    """What the name ends in. Without an ending, or with .txt, the first of the formats."""
    suffix = path.suffix.lower().removeprefix(".") if path else ""
    if suffix not in ("", "txt", *formats):
        raise InputError(f"cannot write .{suffix} files; the formats are {', '.join(formats)}")
    return suffix if suffix in formats else formats[0]


def write_atomically(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        path.write_bytes(content)
        return
    target = path.resolve()
    draft = target.with_name(f".clfmetrics-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
