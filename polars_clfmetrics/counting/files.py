"""Finding a dataset's files, locally or in an object store, and their Hive partitions."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
from pyarrow import fs

from polars_clfmetrics.counting.parse import find_parser, parse
from polars_clfmetrics.errors import InputError, listing

Source: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

# Polars' names for S3 settings, without their optional "aws_", and pyarrow's.
_S3_SETTINGS = {
    "access_key_id": "access_key",
    "secret_access_key": "secret_key",
    "session_token": "session_token",
    "token": "session_token",
    "region": "region",
    "default_region": "region",
    "endpoint_url": "endpoint_override",
    "endpoint": "endpoint_override",
    "skip_signature": "anonymous",
    "allow_http": None,  # pyarrow follows the endpoint's scheme
}


@dataclass(frozen=True)
class File:
    system: Any
    scheme: str  # such as "s3://", or empty
    path: str
    size: int

    @property
    def name(self) -> str:
        return self.scheme + self.path


def find_files(source: Source, storage_options: Mapping[str, Any] | None = None) -> list[File]:
    """Every data file under these files, folders and globs, each once."""
    found: dict[str, File] = {}
    for item in [source] if isinstance(source, str | os.PathLike) else source:
        name = os.fspath(item)
        try:
            system, scheme, path = _open_store(name, storage_options or {})
            infos = sorted(_expand(system, path), key=lambda info: info.path)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"cannot list {name!r}: {error}") from error
        if not infos:
            raise InputError(f"no data file at {name!r}; check the path")
        for info in infos:
            file = File(system, scheme, info.path, info.size or 0)
            found.setdefault(file.name if scheme else os.path.realpath(file.path), file)
    if not found:
        raise InputError("the source names no file")
    return list(found.values())


def partitions(files: Sequence[File]) -> pl.DataFrame:
    """A row for each file, with a column for each `key=value` folder on its path."""
    rows = [
        {
            unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, equals, value in (part.partition("=") for part in file.path.split("/")[:-1])
            if key and equals
        }
        for file in files
    ]
    shared = [key for key in rows[0] if all(key in row for row in rows)]
    return pl.DataFrame(
        [_typed(pl.Series(key, [row[key] for row in rows], pl.String)) for key in shared]
    )


def _typed(texts: pl.Series) -> pl.Series:
    if parser := find_parser(texts.unique()):
        values = parse(texts, parser)
        if values.n_unique() == texts.n_unique():  # two folders never become one value
            return values
    return texts


def _open_store(name: str, options: Mapping[str, Any]) -> tuple[Any, str, str]:
    scheme, separator, path = name.partition("://")
    if not separator or scheme == "file":
        local = Path(unquote(path) if separator else name).expanduser().absolute()
        return fs.LocalFileSystem(), "", local.as_posix()
    if scheme in ("s3", "s3a"):
        return _s3(path.partition("/")[0], options), "s3://", path.rstrip("/")
    if options:
        raise InputError(
            f"`storage_options` is for S3; give {scheme} credentials in the environment"
        )
    system, inner = fs.FileSystem.from_uri(name)
    return system, name.rstrip("/").removesuffix(inner.rstrip("/")), inner.rstrip("/")


def _s3(bucket: str, options: Mapping[str, Any]) -> Any:
    given = {key.lower().removeprefix("aws_"): value for key, value in options.items()}
    if unknown := given.keys() - _S3_SETTINGS.keys():
        raise InputError(
            f"unknown `storage_options` {listing(unknown)}; use {', '.join(_S3_SETTINGS)}"
        )
    settings = {name: value for key, value in given.items() if (name := _S3_SETTINGS[key])}
    settings["anonymous"] = str(settings.get("anonymous")).lower() == "true"
    located = {
        "AWS_REGION",
        "AWS_DEFAULT_REGION",
        "AWS_ENDPOINT_URL",
        "region",
        "endpoint_override",
    }
    if located.isdisjoint([*settings, *os.environ]):
        settings["region"] = fs.resolve_s3_region(bucket)
    return fs.S3FileSystem(**settings)


def _expand(system: Any, pattern: str) -> Iterator[Any]:
    info = system.get_file_info(pattern)
    if info.type == fs.FileType.File:
        yield info
    elif info.type == fs.FileType.Directory:
        yield from _walk(system, pattern, ["**"])
    else:
        parts = pattern.split("/")
        wild = [i for i, part in enumerate(parts) if set(part) & set("*?[")]
        if wild:
            yield from _walk(system, "/".join(parts[: wild[0]]) or "/", parts[wild[0] :])


def _walk(system: Any, folder: str, pattern: Sequence[str]) -> Iterator[Any]:
    """The data files below a folder that match the pattern, or lie in a folder that does."""
    for info in system.get_file_info(fs.FileSelector(folder, allow_not_found=True)):
        name = info.base_name
        if name == "_delta_log":
            raise InputError(
                f"{folder!r} is a Delta table, whose folder keeps deleted rows; "
                "use pl.scan_delta(...).clf instead"
            )
        if _is_side_file(name):
            continue
        rests = [pattern[1:]] if pattern[0] != "**" and fnmatchcase(name, pattern[0]) else []
        if pattern[0] == "**":
            rests = [pattern if len(pattern) > 1 else []]
            rests += [pattern[2:]] if len(pattern) > 1 and fnmatchcase(name, pattern[1]) else []
        for rest in rests:
            if info.type == fs.FileType.Directory:
                yield from _walk(system, info.path, rest or ["**"])
            elif not rest:
                yield info


def _is_side_file(name: str) -> bool:
    """What writers leave beside the data: _SUCCESS, _temporary, checksums, S3 folder markers."""
    if name.startswith("_"):
        return "=" not in name and not name.endswith(".parquet")
    return name.startswith(".") or name.endswith((".crc", "_$folder$"))
