"""Finding a dataset's live files and Hive partitions, and opening Delta and Iceberg tables."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

import polars as pl
from wcmatch import glob

from polars_clfmetrics.errors import InputError, notes
from polars_clfmetrics.sources.parse import find_parser, parse
from polars_clfmetrics.sources.stores import Bucket, Disk, Entry, Store

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

PARQUET_ENDINGS = (".parquet", ".parq", ".pq")
_SIDE_ENDINGS = (".crc", "_$folder$", "._copying_", ".dvc", ".md", ".rst", ".yaml", ".yml")
_DOCUMENTS = ("readme", "license", "licence")
# These may hold rows, but beside Parquet they are notes and manifests.
_NOTES = (".txt", ".json", ".log")
_COPIES = ("~", ".bak", ".old", ".orig", ".tmp", ".part", ".inprogress")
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


@dataclass(frozen=True)
class File:
    store: Store
    path: str
    size: int
    version: object

    @property
    def name(self) -> str:
        return self.store.url(self.path)

    def open(self) -> Any:
        return self.store.open(self.path, self.size)

    def partition(self) -> dict[str, str | None]:
        """The `key=value` folders on its path."""
        return {
            _unquoted(key): None if value == "__HIVE_DEFAULT_PARTITION__" else _unquoted(value)
            for key, equals, value in (part.partition("=") for part in self.path.split("/")[:-1])
            if key and equals
        }


@dataclass(frozen=True)
class Listing:
    """Every data file under some files, folders and globs."""

    files: list[File]
    stores: Mapping[str, tuple[Store, str]]

    @classmethod
    def from_paths(
        cls, source: Paths, storage_options: Mapping[str, Any] | None = None
    ) -> "Listing":
        items = [source] if isinstance(source, str | os.PathLike) else source
        names = [os.fspath(item) for item in items]
        if not names:
            raise InputError("the source names no file")
        stores = _stores(names, storage_options or {})
        return cls(_each_once(_find(stores, first=True)), stores)

    @contextmanager
    def steady(self) -> Iterator[list[File]]:
        """None of the files may have changed by the time that they have been used."""
        try:
            yield self.files
        except Exception:
            self._check()  # a file that changed is the likelier cause
            raise
        self._check()

    def _check(self) -> None:
        versions = {file.name: file.version for file in _find(self.stores, first=False)}
        for file in self.files:
            if versions.get(file.name) != file.version:
                raise InputError(
                    f"{file.name!r} changed while it was being read; open the files again"
                )


def partitions(files: Sequence[File]) -> pl.DataFrame:
    """A row for each file, with a column for each `key=value` folder that they all have."""
    rows = [file.partition() for file in files]
    shared = [key for key in rows[0] if all(key in row for row in rows)]
    return pl.DataFrame(
        [_typed(pl.Series(key, [row[key] for row in rows], pl.String)) for key in shared]
    )


def _typed(texts: pl.Series) -> pl.Series:
    if parser := find_parser(texts.unique()):
        values = parse(texts, parser)
        # Two folders never become one value, and version 1.10 is not 1.1.
        is_respelled = values.dtype.is_float() and texts.str.contains(r"\.\d+0$").any()
        if values.n_unique() == texts.n_unique() and not is_respelled:
            return values
    return texts


def _unquoted(name: str) -> str:
    try:
        return unquote(name, errors="strict")
    except UnicodeDecodeError:  # it is not UTF-8, and as written it stays apart from the others
        return name


def _stores(names: Sequence[str], options: Mapping[str, Any]) -> dict[str, tuple[Store, str]]:
    """For each name, its store and its path. The names of one bucket share a store."""
    shared: dict[Store, Store] = {}
    located = {name: Store.locate(name, options) for name in names}
    return {
        name: (shared.setdefault(store, store), path) for name, (store, path) in located.items()
    }


def _find(stores: Mapping[str, tuple[Store, str]], *, first: bool) -> list[File]:
    """The `first` listing also checks that the files are fit to count."""
    listers: dict[Store, Disk | Bucket] = {}
    files = []
    for name, (store, path) in stores.items():
        lister = listers.setdefault(store, Bucket(store) if store.is_remote else Disk())
        with _listing(name):
            entries = sorted(_expand(lister, path))
            if first and not entries:
                raise InputError(f"no data file at {name!r}; check the path")
            if first and (lost := [entry.path for entry in entries if entry.version is None]):
                raise InputError(
                    f"{lost[0]!r} is a link to nothing; restore its file, or remove it"
                )
            if first:
                refuse_tables(store, lister, [entry.path for entry in entries])
        files += [File(store, entry.path, entry.size, entry.version) for entry in entries]
    return files


@contextmanager
def _listing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot list {name!r}: {error}") from error


def _each_once(files: Sequence[File]) -> list[File]:
    """Without second names for a file, unless they give it another partition.

    Links to a file outside the dataset are files in their own right: a cache stores equal
    files once.
    """
    folders = {folder: os.path.realpath(folder) for folder in {_folder(file) for file in files}}
    locations = [
        file.name
        if file.store.is_remote
        else f"{folders[_folder(file)]}/{file.path.rpartition('/')[2]}"
        for file in files
    ]
    known, kept = set(locations), dict[str, list[File]]()
    # Those with more partitions come first, so that `latest` gives way to `day=2`.
    for file, location in sorted(
        zip(files, locations, strict=True), key=lambda f: -len(f[0].partition())
    ):
        if not file.store.is_remote:
            location = [location, *(hop for hop in _hops(Path(location)) if hop in known)][-1]
        twins, partition = kept.setdefault(location, []), file.partition()
        if all(
            any(partition.get(k, v) != v for k, v in twin.partition().items()) for twin in twins
        ):
            twins.append(file)
    return [file for twins in kept.values() for file in twins]


def _hops(path: Path) -> Iterator[str]:
    """Where a link leads, a step at a time."""
    while path.is_symlink():
        target = path.parent / path.readlink()
        path = target.parent.resolve() / target.name
        yield path.as_posix()


def _folder(file: File) -> str:
    return file.path.rpartition("/")[0] or "/"


def _expand(lister: Disk | Bucket, pattern: str) -> list[Entry]:
    parts, entry = pattern.split("/"), lister.entry(pattern)
    wild = [i for i, part in enumerate(parts) if set(part) & set("*?[")]
    if entry and not entry.is_folder:
        return [entry]
    if not (entry or wild):
        if isinstance(lister, Bucket) and len(parts) > 1:
            lister.file(pattern)  # no folder either, so a denial is the cause to report
        return []
    start, rest = (pattern, ["**"]) if entry else ("/".join(parts[: wild[0]]), parts[wild[0] :])
    entries = list(_walk(lister, start or "/", rest))
    if any(entry.path.lower().endswith(PARQUET_ENDINGS) for entry in entries):
        entries = [entry for entry in entries if not entry.path.lower().endswith(_NOTES)]
    paths = {entry.path for entry in entries}
    for path in sorted(paths):
        stem = path.rpartition(".")[0]
        below = path.removeprefix(start).lower().split("/")
        is_twin = stem in paths and PurePosixPath(stem).suffix  # a.csv.gz beside a.csv
        if is_twin or any(name.endswith(_COPIES) and "=" not in name for name in below):
            raise InputError(
                f"{path!r} may be a copy, or half written; move it, or name the files to read"
            )
    return entries


def _walk(lister: Disk | Bucket, start: str, parts: Sequence[str]) -> Iterator[Entry]:
    """The data files below a folder that match the pattern, or lie in a folder that does."""
    pattern = "/".join(parts)
    matches = _matcher([pattern, f"{pattern}/**"])
    leads_on = _matcher(["/".join(parts[:end]) for end in range(1, len(parts))])
    is_asked_for = _matcher([part for part in parts if part.startswith("_")])  # as by `_*`

    def below(folder: str) -> Iterator[Entry]:
        for entry in lister.children(folder):
            if _is_side_file(entry) and not is_asked_for(entry.name):
                continue
            path = entry.path.removeprefix(start).lstrip("/")
            may_be_folder = entry.is_folder or (entry.version is None and "." not in entry.name)
            if matches(path) or (may_be_folder and leads_on(path)):
                yield from below(entry.path) if entry.is_folder else [entry]

    return below(start)


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """In a pattern, as in a path, a backslash is a letter like any other."""
    plain = [pattern.replace("\\", "\\\\") for pattern in patterns]
    return glob.compile(plain, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX).match


def _is_side_file(entry: Entry) -> bool:
    """What lies beside the data: _SUCCESS, _temporary, checksums, half-made copies, documents."""
    name = entry.name.lower()
    if name.startswith(".") or (name.startswith("_") and "=" not in name):
        return True
    is_document = name.removesuffix(".txt") in _DOCUMENTS
    return not entry.is_folder and (is_document or name.endswith(_SIDE_ENDINGS))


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
    """Only a table's own log says which of its files are live. Look in every folder above."""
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
