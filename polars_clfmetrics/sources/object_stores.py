"""Requests to an object store. obstore makes them all, with its own credentials and retries."""

import io
import os
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import obstore
from obstore import exceptions

from polars_clfmetrics.errors import InputError

# Polars and obstore are built on one library, and so share the names of its options. But obstore
# wants those of the HTTP client apart, and those of retries too.
_OF_CLIENT = {
    *("allow_http", "allow_invalid_certificates", "connect_timeout", "read_timeout", "timeout"),
    *("http1_only", "http2_only", "pool_idle_timeout", "pool_max_idle_per_host", "user_agent"),
    *("proxy_url", "proxy_ca_certificate", "proxy_excludes", "randomize_addresses"),
}
_FORBIDDEN = "status code: 403 Forbidden"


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
