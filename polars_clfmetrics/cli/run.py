"""One run of a command: read, call the method, write, then check the requirements."""

import inspect
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from typing import Any

import polars as pl

from polars_clfmetrics import Clf, InputError
from polars_clfmetrics.cli import arguments, output
from polars_clfmetrics.cli.inputs import Input, read_input
from polars_clfmetrics.display.files import PAGE_FORMATS, format_of
from polars_clfmetrics.errors import notes
from polars_clfmetrics.inputs.conditions import lost_to_null, note_lost
from polars_clfmetrics.methods.require import Verdict, raise_failures
from polars_clfmetrics.sources.dataset import prune
from polars_clfmetrics.sources.files import Listing, scan_table
from polars_clfmetrics.sources.frames import FrameSource, Origin, Source
from polars_clfmetrics.sources.parquet import Parquet


def run_command(
    method: str, sources: Sequence[str], flags: dict[str, Any], *, from_counts: bool
) -> None:
    if {"-", "/dev/stdin"} & {*sources}:
        raise InputError("standard input cannot be read twice, as types need; save it to a file")
    conditions, among = flags.pop("require", []), flags.pop("require_where", None)
    if among is not None and not conditions:
        raise InputError("--require-where chooses the rows for a --require, and none is given")
    address = flags.pop("dask", None)
    origin = Origin(sources, flags.get("filter", ()), flags.get("threshold"))
    takes = inspect.signature(getattr(Clf, method)).parameters
    formats = PAGE_FORMATS if "path" in takes else ["table", "csv", "json", "parquet"]

    with ExitStack() as stack:
        table = scan_table(sources[0]) if len(sources) == 1 else None
        files = stack.enter_context(Listing.from_paths(sources).steady()) if table is None else []
        tables = [] if table is None else sources
        destination = output.Destination.check(flags.pop("output", None), files, tables)
        form = flags.pop("format", None) or format_of(destination.path, formats)
        source = read_input(
            files if table is None else table, flags, stack, from_counts=from_counts
        )
        stack.enter_context(_unless_empty(source))
        given = arguments.for_method(method, flags, source)
        rows: Source[pl.DataFrame]
        if source.dataset is not None:
            executor = stack.enter_context(_dask(address)) if address else None
            dataset, where = prune(source.dataset, source.where, source.dataset.partition_schema)
            rows = Parquet(dataset, where, executor, origin=origin)
        elif address:
            raise InputError("--dask reads Parquet files only")
        else:
            rows = FrameSource(source.rows(), collects=True, origin=origin)
            if source.where is not None:
                note_lost(lost_to_null(source.scan(), source.where), source.where)
        if "require" in takes:
            page = getattr(Clf(rows), method)(**given, require=conditions, require_where=among)
            content, checks = page.encode(), [each.verdict for each in page.findings.checks]
        else:
            result = getattr(Clf(rows), method)(**given)
            checks = [Verdict.from_table(result, condition, among) for condition in conditions]
            if result.is_empty():
                notes.info("the result has no rows")
            content = output.render(result, form, destination)
    destination.write(content)
    raise_failures(checks)


@contextmanager
def _unless_empty(source: Input) -> Iterator[None]:
    """Text without rows has no types, so an error would blame the type of a column."""
    try:
        yield
    except InputError as error:
        if source.dataset is None and source.scan().head(1).collect().is_empty():
            raise InputError("the input has no rows") from error
        raise


@contextmanager
def _dask(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--dask needs the dask extra: pip install '.[dask]' in the project's folder"
        ) from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address!r}: {error}") from error
    with client:
        if not client.nthreads():
            notes.info("the Dask scheduler at %r has no workers; waiting for one", address)
        yield client.get_executor(pure=False)
