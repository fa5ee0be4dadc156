"""Folders whose files are not all live. Only the table's own log says which rows count."""

from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import polars as pl

from polars_clfmetrics.errors import InputError, notes
from polars_clfmetrics.sources.stores import Bucket, Disk, Store

# The folder that marks each format, what the format is, and the way to its live rows.
_FORMATS = {
    "_delta_log": (
        "a Delta table",
        "use pl.scan_delta(...).clf, or give the command only its root's path",
    ),
    "metadata": (
        "an Iceberg table",
        "use pl.scan_iceberg(...).clf, or give the command only its metadata file",
    ),
    ".hoodie": ("a Hudi table", "read it with a Hudi reader, or export a snapshot to Parquet"),
    "_spark_metadata": ("a Spark streaming sink", "read it with Spark, and pass its counts"),
}


class Table(NamedTuple):
    name: str
    rows: pl.LazyFrame


def scan_table(name: str) -> Table | None:
    """The live rows, if this is the root of a local Delta table or an Iceberg metadata file."""
    path = Path(name).expanduser().absolute()
    if (path / "_delta_log").is_dir():
        extra, libraries, scan = "delta", ["deltalake"], partial(pl.scan_delta, str(path))
    elif ".metadata.json" in path.name and path.is_file():
        extra, scan = "iceberg", partial(pl.scan_iceberg, str(path))
        libraries = ["pyiceberg", "polars_iceberg"]
    else:
        return None
    if not all(map(find_spec, libraries)):
        way_out = f"pip install '.[{extra}]' in the project's folder"
        raise InputError(f"reading {name!r} needs the {extra} extra: {way_out}")
    try:
        rows = scan()
        rows.collect_schema()
    except Exception as error:  # each library has errors of its own
        raise InputError(f"cannot read {name!r} as a table: {error}") from error
    return Table(name, rows)


def refuse_tables(store: Store, lister: Disk | Bucket, paths: Sequence[str]) -> None:
    """Look in every folder that holds one of these files, however far up."""
    folders = {path.rpartition("/")[0] for path in paths}
    if not store.is_remote:  # a link may lead into a table
        links = (Path(path) for path in paths if Path(path).is_symlink())
        folders |= {Path(folder or "/").resolve().as_posix() for folder in folders}
        folders |= {link.resolve().parent.as_posix() for link in links}
    above = {f.rsplit("/", up)[0] for f in folders for up in range(f.count("/") + 1)}
    unseen = []
    for folder in sorted(above):
        for marker, (kind, way_out) in _FORMATS.items():
            try:
                is_table = _is_marked(lister, f"{folder}/{marker}")
            except PermissionError:  # access may well stop short of the folders above
                unseen.append(store.url(folder))
                continue
            if is_table:
                raise InputError(
                    f"{store.url(folder)!r} is {kind}, whose files also hold rows that were "
                    f"replaced or never committed; {way_out}"
                )
    for url in unseen[-1:]:
        notes.info("may not look in %r to see whether it is a table", url)


def _is_marked(lister: Disk | Bucket, marker: str) -> bool:
    entry = lister.entry(marker)
    if entry and entry.name == "metadata":
        return any(".metadata.json" in child.name for child in lister.children(marker))
    return entry is not None and entry.is_folder
