"""Where files live, on a disk or in an object store: listing, opening and naming them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.sources import s3


class Entry(NamedTuple):
    """A file or a folder."""

    path: str
    is_folder: bool
    size: int = 0
    # It differs once the file is written again. A link that leads nowhere has none.
    version: object = None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass(frozen=True)
class Store:
    """Two libraries read a file: pyarrow by its path on `system`, and Polars by its URL."""

    system: Any
    # A URL is this origin, then the path less its `lead`, which is the bucket or the container.
    origin: str = ""
    lead: str = ""
    # For Polars. They hold the same endpoint and credentials as `system`.
    options: dict[str, str] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, name: str, options: Mapping[str, Any]) -> tuple["Store", str]:
        """The store that a path or URL is in, and the path there."""
        scheme, separator, path = name.partition("://")
        if not separator or scheme == "file":
            local = Path(unquote(path) if separator else name).expanduser().absolute()
            return cls(fs.LocalFileSystem()), local.as_posix()
        if scheme in ("s3", "s3a"):
            settings = s3.settings(path.partition("/")[0], options)
            return cls(s3.file_system(settings), "s3://", "", settings), path.rstrip("/")
        if options:
            raise InputError(
                f"`storage_options` is for S3; give {scheme} credentials in the environment"
            )
        system, inner = fs.FileSystem.from_uri(name)
        url, inner = urlsplit(name), inner.rstrip("/")
        lead = f"{inner}/".removesuffix((unquote(url.path).strip("/") + "/").lstrip("/"))
        return cls(system, f"{scheme}://{url.netloc}/", lead), inner

    @property
    def is_remote(self) -> bool:
        return bool(self.origin)

    def url(self, path: str) -> str:
        return self.origin + path.removeprefix(self.lead)

    def has_url(self, path: str) -> bool:
        """S3 allows `//` in a key, but neither pyarrow nor Polars will ask for one."""
        return self.options is None or "//" not in path

    def open(self, path: str) -> Any:
        if self.options is not None and not self.has_url(path):
            return pa.BufferReader(s3.download(path, self.options))
        return self.system.open_input_file(path)


class Disk:
    """Lists local folders as they are asked for."""

    def entry(self, path: str) -> Entry | None:
        try:
            found = os.stat(path)  # noqa: PTH116 - making a Path takes longer than the call
        except (FileNotFoundError, NotADirectoryError):
            return Entry(path, False) if Path(path).is_symlink() else None
        version = found.st_ino, found.st_size, found.st_mtime_ns
        return Entry(path, S_ISDIR(found.st_mode), found.st_size, version)

    def children(self, folder: str) -> list[Entry]:
        if not Path(folder).is_dir():
            return []
        found = (self.entry(child.as_posix()) for child in Path(folder).iterdir())
        return [e for e in found if e and not (e.is_folder and _leads_back(Path(e.path)))]


class Bucket:
    """Lists all the keys below a folder in one go, as a request for each folder would be slow."""

    def __init__(self, system: Any) -> None:
        self._system = system
        self._folders: dict[str, dict[str, Entry]] = {}

    def entry(self, path: str) -> Entry | None:
        folder = path.rpartition("/")[0]
        if folder in self._folders or "//" in path:
            return next((entry for entry in self.children(folder) if entry.path == path), None)
        info = self._system.get_file_info(path)
        # Some tools mark a folder with an empty object of the same name.
        if info.type == fs.FileType.Directory or (info.size == 0 and self.children(path)):
            return Entry(path, True)
        return _entry(info) if info.type == fs.FileType.File else None

    def children(self, folder: str) -> list[Entry]:
        if folder not in self._folders:
            self._list(f"{folder}/".partition("//")[0].rstrip("/"))
        return list(self._folders.get(folder, {}).values())

    def _list(self, root: str) -> None:
        self._folders[root] = {}
        selector = fs.FileSelector(root, recursive=True, allow_not_found=True)
        for info in self._system.get_file_info(selector):
            entry = _entry(info)
            while entry.path.startswith(f"{root}/"):  # enter it, and each folder above it
                folder = entry.path.rpartition("/")[0]
                siblings = self._folders.setdefault(folder, {})
                if entry.is_folder or entry.path not in siblings:
                    siblings[entry.path] = entry
                entry = Entry(folder, True)


def _entry(info: Any) -> Entry:
    if info.type == fs.FileType.Directory:
        return Entry(info.path, True)
    return Entry(info.path, False, info.size, (info.size, info.mtime_ns))


def _leads_back(path: Path) -> bool:
    """Whether it is a link to a folder that it lies in, which a walk would follow for ever."""
    return path.is_symlink() and path.resolve() in (folder.resolve() for folder in path.parents)
