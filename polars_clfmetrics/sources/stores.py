"""Where files live: on a disk, or in an object store, to which obstore makes every request."""

import errno
import io
import os
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from stat import S_ISDIR
from typing import Any, NamedTuple

import obstore
import pyarrow as pa
from obstore import exceptions

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.threads import cached_property

# Polars and obstore are built on one library, and so share the names of its options. But obstore
# wants those of the HTTP client apart, and those of retries too.
_OF_CLIENT = {
    *("allow_http", "allow_invalid_certificates", "connect_timeout", "read_timeout", "timeout"),
    *("http1_only", "http2_only", "pool_idle_timeout", "pool_max_idle_per_host", "user_agent"),
    *("proxy_url", "proxy_ca_certificate", "proxy_excludes", "randomize_addresses"),
}
_FORBIDDEN = "status code: 403 Forbidden"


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
    def locate(cls, name: str, options: Mapping[str, Any]) -> tuple["Store", str]:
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
            stat = os.stat(path)  # noqa: PTH116 - making a Path takes longer than the call
        except OSError as error:
            # To Windows, a name with a `*` in it is not absent, but invalid.
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EINVAL):
                raise
            return Entry(path, False) if os.path.islink(path) else None  # noqa: PTH114
        version = stat.st_ino, stat.st_size, stat.st_mtime_ns
        return Entry(path, S_ISDIR(stat.st_mode), stat.st_size, version)

    def children(self, folder: str) -> list[Entry]:
        if not Path(folder).is_dir():
            return []
        entries = (self.entry(child.as_posix()) for child in Path(folder).iterdir())
        return [e for e in entries if e and not (e.is_folder and _leads_back(Path(e.path)))]


class Bucket:
    """Lists all the keys below a folder in one go, as a request for each folder would be slow."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folders: dict[str, dict[str, Entry]] = {}

    def entry(self, path: str) -> Entry | None:
        if (folder := path.rpartition("/")[0]) in self._folders:
            return self._folders[folder].get(path)
        file = None
        # Access to `runs/*` does not take in the key `runs`. The listing then decides.
        with suppress(PermissionError):
            file = self.file(path) if _key(path) else None
        # Some tools mark a folder with an empty object of the same name.
        return Entry(path, True) if not (file and file.size) and self.children(path) else file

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

    def _entry(self, meta: Mapping[str, Any]) -> Entry:
        size = meta["size"]
        return Entry(f"{self._store.bucket}/{meta['path']}", False, size, (size, meta["e_tag"]))


def _key(path: str) -> str:
    return path.partition("/")[2]


def _leads_back(path: Path) -> bool:
    """Whether it is a link to a folder that it lies in, which a walk would follow for ever."""
    return path.is_symlink() and path.resolve() in (folder.resolve() for folder in path.parents)


def connect(scheme: str, bucket: str, storage_options: Mapping[str, Any]) -> Any:
    """A client for the bucket. It sends nothing yet."""
    url = f"{scheme}://{bucket}"
    options = {key.lower(): value for key, value in storage_options.items() if value is not None}
    options.pop("file_cache_ttl", None)  # nothing is cached
    client: Any = {"allow_http": True}  # as in Polars: an endpoint's own scheme decides
    client |= _taken(options, _OF_CLIENT)
    try:
        shared: dict[str, Any] = {"client_options": client, "retry_config": _retries(options)}
        if scheme not in ("s3", "s3a"):
            return obstore.store.from_url(url, **shared, **options)
        for endpoint in _taken(options, {"endpoint", "endpoint_url"}).values():
            # Under those names, it would give way to AWS_ENDPOINT_URL_S3 in the environment.
            options.setdefault("aws_endpoint_url_s3", endpoint)
        credentials = _profile(options)
        return obstore.store.S3Store(bucket, credential_provider=credentials, **shared, **options)
    except (exceptions.BaseError, TypeError, ValueError) as error:
        fault = f"cannot open {url!r}: {_cause(error)}; see `storage_options`"
        raise InputError(fault) from error


def _taken(options: dict[str, Any], names: Set[str]) -> dict[str, Any]:
    """Those of these names, with or without `aws_`. They are taken out of `options`."""
    keys = [key for key in options if key.removeprefix("aws_") in names]
    return {key.removeprefix("aws_"): options.pop(key) for key in keys}


def _retries(options: dict[str, Any]) -> dict[str, Any]:
    """Polars' options for retries are taken out of `options`. The defaults are obstore's."""

    def time(key: str, default: int) -> timedelta:
        return timedelta(milliseconds=float(options.pop(key, default)))

    backoff = {
        "init_backoff": time("retry_init_backoff_ms", 100),
        "max_backoff": time("retry_max_backoff_ms", 15_000),
        "base": float(options.pop("retry_base_multiplier", 2)),
    }
    most, timeout = int(options.pop("max_retries", 10)), time("retry_timeout_ms", 180_000)
    return {"max_retries": most, "retry_timeout": timeout, "backoff": backoff}


def _profile(options: dict[str, Any]) -> Any:
    """Only AWS's own library reads the profiles in `~/.aws`."""
    name = _taken(options, {"profile"}).get("profile")
    says_who = any(key.endswith(("access_key_id", "skip_signature")) for key in options)
    if not (name or (os.environ.get("AWS_PROFILE") and not says_who)):
        return None
    try:
        import boto3
        from botocore.exceptions import BotoCoreError
        from obstore.auth.boto3 import Boto3CredentialProvider
    except ImportError:
        raise InputError("an AWS profile needs boto3; install it, or give the keys") from None
    try:
        return Boto3CredentialProvider(boto3.Session(profile_name=name))
    except BotoCoreError as error:
        raise InputError(f"cannot use the AWS profile: {error}") from error


@contextmanager
def requesting() -> Iterator[None]:
    """Raise what a disk would: FileNotFoundError, PermissionError, or another OSError."""
    try:
        yield
    except FileNotFoundError as error:
        raise FileNotFoundError(_cause(error)) from error
    except exceptions.BaseError as error:
        # A listing that is forbidden has no error class of its own.
        is_denied = isinstance(error, exceptions.PermissionDeniedError) or _FORBIDDEN in str(error)
        raise (PermissionError if is_denied else OSError)(_cause(error)) from error


def _cause(error: Exception) -> str:
    return " ".join(str(error).partition("\n\nDebug source")[0].split())


class RemoteFile(io.RawIOBase):
    """An object as a file for pyarrow. Each read is one request for a range of bytes."""

    def __init__(self, client: Any, key: str, size: int) -> None:
        self._client, self._key, self._size, self._position = client, key, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        self._position = self._size if size < 0 else min(start + size, self._size)
        if self._position <= start:
            return b""
        with requesting():
            return bytes(self._client.get_range(self._key, start=start, end=self._position))
