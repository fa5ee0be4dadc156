"""Where files live, on a disk or in an object store: listing, opening and naming them."""

import errno
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR
from typing import Any, NamedTuple

import pyarrow as pa

from polars_clfmetrics.sources.object_stores import RemoteFile, connect, requesting
from polars_clfmetrics.threads import cached_property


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
    """The disk, or one bucket. A path in a bucket starts with the bucket's name."""

    scheme: str = ""
    bucket: str = ""
    options: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, name: str, options: Mapping[str, Any]) -> tuple["Store", str]:
        """The store that a path or URL is in, and the path there."""
        scheme, separator, path = name.partition("://")
        if separator and scheme != "file":
            return cls(scheme, path.partition("/")[0], options), path.rstrip("/")
        if separator:
            from urllib.request import url2pathname  # it is slow to import

            name = url2pathname(path.removeprefix("localhost"))
        return cls(), Path(name).expanduser().absolute().as_posix()

    def __reduce__(self) -> tuple[Any, ...]:
        """Each worker makes a client of its own."""
        return Store, (self.scheme, self.bucket, self.options)

    @cached_property
    def client(self) -> Any:
        return connect(self.scheme, self.bucket, self.options)

    @property
    def is_remote(self) -> bool:
        return bool(self.scheme)

    def url(self, path: str) -> str:
        return f"{self.scheme}://{path}" if self.is_remote else path

    def open(self, path: str, size: int) -> Any:
        if self.is_remote:
            return pa.PythonFile(RemoteFile(self.client, _key(path), size), "r")
        return pa.OSFile(path)


class Disk:
    """Lists local folders as they are asked for."""

    def entry(self, path: str) -> Entry | None:
        try:
            found = os.stat(path)  # noqa: PTH116 - making a Path takes longer than the call
        except OSError as error:
            # To Windows, a name with a `*` in it is not absent, but invalid.
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EINVAL):
                raise
            return Entry(path, False) if os.path.islink(path) else None  # noqa: PTH114
        version = found.st_ino, found.st_size, found.st_mtime_ns
        return Entry(path, S_ISDIR(found.st_mode), found.st_size, version)

    def children(self, folder: str) -> list[Entry]:
        if not Path(folder).is_dir():
            return []
        found = (self.entry(child.as_posix()) for child in Path(folder).iterdir())
        return [e for e in found if e and not (e.is_folder and _leads_back(Path(e.path)))]


class Bucket:
    """Lists all the keys below a folder in one go, as a request for each folder would be slow."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folders: dict[str, dict[str, Entry]] = {}

    def entry(self, path: str) -> Entry | None:
        if (folder := path.rpartition("/")[0]) in self._folders:
            return self._folders[folder].get(path)
        found = None
        # Access to `runs/*` does not take in the key `runs`. The listing then decides.
        with suppress(PermissionError):
            found = self.file(path) if _key(path) else None
        # Some tools mark a folder with an empty object of the same name.
        return Entry(path, True) if not (found and found.size) and self.children(path) else found

    def children(self, folder: str) -> list[Entry]:
        if folder not in self._folders:
            self._list(folder)
        return list(self._folders[folder].values())

    def _list(self, root: str) -> None:
        with requesting():
            entries = [*map(self._entry, self._store.client.list(_key(root) or None).collect())]
        folders: dict[str, dict[str, Entry]] = {root: {}}
        for entry in entries:
            while entry.path.startswith(f"{root}/"):  # enter it, and each folder above it
                folder = entry.path.rpartition("/")[0]
                siblings = folders.setdefault(folder, {})
                if entry.is_folder or entry.path not in siblings:
                    siblings[entry.path] = entry
                entry = Entry(folder, True)
        # A listing drops the slash from the key `a/` that marks an empty folder. Data that is
        # empty has to be reported, so only what might be taken for data is looked up.
        for path in {e.path for e in entries if not e.size and e.name[:1] not in "_."} - {*folders}:
            if self.file(path) is None:
                del folders[path.rpartition("/")[0]][path]
        self._folders |= folders

    def file(self, path: str) -> Entry | None:
        """The object with just this key. It raises if access is denied."""
        with suppress(FileNotFoundError), requesting():
            return self._entry(self._store.client.head(_key(path)))._replace(path=path)
        return None

    def _entry(self, found: Mapping[str, Any]) -> Entry:
        size = found["size"]
        return Entry(f"{self._store.bucket}/{found['path']}", False, size, (size, found["e_tag"]))


def _key(path: str) -> str:
    return path.partition("/")[2]


def _leads_back(path: Path) -> bool:
    """Whether it is a link to a folder that it lies in, which a walk would follow for ever."""
    return path.is_symlink() and path.resolve() in (folder.resolve() for folder in path.parents)
