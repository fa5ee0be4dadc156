"""One endpoint, region and set of credentials for every library that reads from S3."""

import os
from collections.abc import Mapping
from typing import Any

from pyarrow import fs

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.messages import listing

# Polars' names for the settings, without their optional "aws_", and pyarrow's.
_PYARROW_NAMES = {
    "access_key_id": "access_key",
    "secret_access_key": "secret_key",
    "session_token": "session_token",
    "region": "region",
    "endpoint_url": "endpoint_override",
    "skip_signature": "anonymous",
    "allow_http": None,  # pyarrow follows the endpoint's scheme
}
_ALIASES = {"token": "session_token", "default_region": "region", "endpoint": "endpoint_url"}
_CREDENTIALS = ("access_key_id", "secret_access_key", "session_token")
_VARIABLES = {
    "endpoint_url": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    **{name: (f"AWS_{name.upper()}",) for name in (*_CREDENTIALS, "skip_signature")},
}


def settings(bucket: str, options: Mapping[str, Any]) -> dict[str, str]:
    """The user's options, and then the environment's, under Polars' names."""
    given = {}
    for key, value in options.items():
        name = key.lower().removeprefix("aws_")
        if _ALIASES.get(name, name) not in _PYARROW_NAMES:
            known = ", ".join(_PYARROW_NAMES)
            raise InputError(f"unknown `storage_options` {listing([key])}; use {known}")
        if value is not None:
            given[_ALIASES.get(name, name)] = (
                str(value).lower() if value in (True, False) else value
            )

    has_keys = "access_key_id" in given  # a token from elsewhere would not go with them
    for name, variables in _VARIABLES.items():
        values = [os.environ[variable] for variable in variables if os.environ.get(variable)]
        if values and not (has_keys and name in _CREDENTIALS):
            given.setdefault(name, values[0])
    if "endpoint_url" in given:
        given.setdefault("region", "us-east-1")  # to look it up would be to ask AWS
        given.setdefault("allow_http", str(given["endpoint_url"].startswith("http://")).lower())
    elif "region" not in given:
        given["region"] = fs.resolve_s3_region(bucket)
    return {f"aws_{name}": value for name, value in given.items()}


def file_system(settings: Mapping[str, str]) -> Any:
    named = {_PYARROW_NAMES[key.removeprefix("aws_")]: value for key, value in settings.items()}
    arguments: dict[str, Any] = {name: value for name, value in named.items() if name}
    if _is_anonymous(settings):
        arguments = {k: v for k, v in arguments.items() if k in ("region", "endpoint_override")}
    return fs.S3FileSystem(**arguments | {"anonymous": _is_anonymous(settings)})


def download(path: str, settings: Mapping[str, str]) -> bytes:
    """For the keys that only boto3 will ask for."""
    try:
        import boto3
        from botocore import UNSIGNED, config, exceptions
    except ImportError:
        raise InputError(
            f"'s3://{path}' has '//' in its key; install boto3 to read it, or rename it"
        ) from None
    client = boto3.session.Session().client(
        "s3",
        region_name=settings["aws_region"],
        endpoint_url=settings.get("aws_endpoint_url"),
        config=config.Config(signature_version=UNSIGNED if _is_anonymous(settings) else None),
        **{f"aws_{name}": settings.get(f"aws_{name}") for name in _CREDENTIALS},
    )
    bucket, _, key = path.partition("/")
    try:
        return bytes(client.get_object(Bucket=bucket, Key=key)["Body"].read())
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise OSError(str(error)) from error


def _is_anonymous(settings: Mapping[str, str]) -> bool:
    return settings.get("aws_skip_signature", "").lower() == "true"
