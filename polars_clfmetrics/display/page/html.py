"""`html_report`."""

import os
from pathlib import Path

import polars as pl

from polars_clfmetrics.display.extra import need
from polars_clfmetrics.display.files import PAGE_FORMATS, format_of, write_atomically
from polars_clfmetrics.display.page.findings import gather
from polars_clfmetrics.display.page.request import Findings, Request
from polars_clfmetrics.sources.frames import Source


class Page(str):
    """The page's HTML. The command line also needs its findings, for the exit code."""

    findings: Findings


def html_report(
    source: Source[pl.DataFrame],
    request: Request,
    path: str | os.PathLike[str] | None,
) -> Page:
    need("altair", "jinja2", "vl_convert")
    from polars_clfmetrics.display.page.render import render

    target = None if path is None else Path(path).expanduser()
    format_of(target, PAGE_FORMATS)
    findings = gather(source, request)
    page = Page(render(findings))
    page.findings = findings
    if target is not None:
        write_atomically(target, page.encode())
    return page
