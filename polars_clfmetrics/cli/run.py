"""One run of a command: read, call the method, write, then check the requirements."""

import inspect
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from polars_clfmetrics import Clf, InputError
from polars_clfmetrics.audit.require import Verdict, raise_failures
from polars_clfmetrics.cli import arguments, output
from polars_clfmetrics.cli.inputs import Input, read_input
from polars_clfmetrics.counting.columns import COUNTS_COLUMNS
from polars_clfmetrics.counting.files import steady_files
from polars_clfmetrics.counting.group import collected
from polars_clfmetrics.counting.parquet import Query, count_dataset
from polars_clfmetrics.errors import notes
from polars_clfmetrics.options import Options


def run(method: str, sources: Sequence[str], flags: dict[str, Any], *, from_counts: bool) -> None:
    if {"-", "/dev/stdin"} & {*sources}:
        raise InputError("standard input cannot be read twice, as types need; save it to a file")
    conditions, among = flags.pop("require", []), flags.pop("require_where", None)
    if among is not None and not conditions:
        raise InputError("--require-where chooses the rows for a --require, and none is given")
    address = flags.pop("dask", None)
    takes = inspect.signature(getattr(Clf, method)).parameters
    formats = ["html", "htm"] if "path" in takes else ["table", "csv", "json", "parquet"]

    with ExitStack() as stack:
        files = stack.enter_context(steady_files(sources))
        destination = output.Destination.check(flags.pop("output", None), files)
        form = flags.pop("format", None) or destination.format(formats)
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="clfmetrics-")))
        source = read_input(files, flags, scratch, from_counts=from_counts)
        given = arguments.for_method(flags, source, takes)
        if from_counts and _is_countable(source, given):
            executor = stack.enter_context(_dask(address)) if address else None
            frame, given = _counted(source, given, executor)
        elif address:
            raise InputError("--dask counts the --true and --pred columns of Parquet files only")
        else:
            frame = source.rows()
        if "require" in takes:
            page = getattr(Clf(frame), method)(**given, require=conditions, require_where=among)
            content, checks = page.encode(), page.findings.verdicts
        else:
            table = collected(getattr(Clf(frame), method)(**given))
            checks = [Verdict.of(table, condition, among) for condition in conditions]
            if table.is_empty():
                notes.info("the result has no rows")
            content = output.render(table, form, destination)
    destination.write(content)
    raise_failures(checks)


def _is_countable(source: Input, given: dict[str, Any]) -> bool:
    if source.dataset is None or given.get("y_true") is None or "y_pred" not in given:
        return False
    return not any(key.meta.output_name() in COUNTS_COLUMNS for key in _keys(given))


def _keys(given: dict[str, Any]) -> list[pl.Expr]:
    return [*given.get("by", []), *given.get("groups", [])]


def _counted(
    source: Input, given: dict[str, Any], executor: Executor | None
) -> tuple[pl.LazyFrame, dict[str, Any]]:
    """The counts of a Parquet dataset, and the arguments that evaluate them."""
    assert source.dataset is not None
    options = replace(Options.pick(given), margins=False)
    query = Query(given["y_true"], given["y_pred"], source.where, options, given.get("groups"))
    # The method sees only counts, so its own options are checked against the rows' columns here.
    replace(query, options=Options.pick(given)).labels(source.empty())
    counts = count_dataset(source.dataset, query, executor, progress=None)
    renamed: dict[str, Any] = {"y_true": "y_true", "y_pred": "y_pred", "count": "n"}
    renamed |= {"weight": "weight"} if "weight" in given else {}
    for role in {"by", "groups"} & given.keys():
        renamed[role] = [key.meta.output_name() for key in given[role]]
    return counts.lazy(), given | renamed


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
