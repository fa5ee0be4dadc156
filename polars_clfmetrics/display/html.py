"""`html_report`."""

import os
from pathlib import Path

import polars as pl

from polars_clfmetrics.display.atomic import write_atomically
from polars_clfmetrics.display.extra import need
from polars_clfmetrics.display.findings import Findings, Request, gather


class Page(str):
    """The page's HTML. The command line also needs its findings, for the exit code."""

    findings: Findings


def html_report(
    frame: pl.DataFrame | pl.LazyFrame,
    request: Request,
    title: str,
    path: str | os.PathLike[str] | None,
) -> Page:
    need("altair", "jinja2", "vl_convert")
    from polars_clfmetrics.display.page import render

    findings = gather(frame, request)
    page = Page(render(findings, title))
    page.findings = findings
    if path is not None:
        write_atomically(Path(path).expanduser(), page.encode())
    return page
