"""What was audited, and by which methods: the files, the rows, the columns and the citations."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import urlsplit

import polars as pl

from polars_clfmetrics.arrays import grouped
from polars_clfmetrics.display.page.request import Findings
from polars_clfmetrics.display.text import as_text, series, spoken
from polars_clfmetrics.errors import plural
from polars_clfmetrics.expressions import spelled
from polars_clfmetrics.inference import citations
from polars_clfmetrics.inference.citations import Citation
from polars_clfmetrics.inference.difference import cited_for_gaps
from polars_clfmetrics.inference.estimate import method_for
from polars_clfmetrics.metrics import find_metrics, is_metric
from polars_clfmetrics.options import Scores, as_list

_MOST_NAMED = 6


def rows(found: Findings) -> Iterator[str]:
    origin, used = found.origin, found.overall["summary"]["n"].item()
    files = f" from {_some([_file(name) for name in origin.files])}" if origin.files else ""
    yield f"{plural(used, 'row')}{files}."
    if origin.filters:
        conditions = series([_quoted(spelled(each)) for each in origin.filters])
        yield f"This is a subset: only rows where {conditions} were read."
    if dropped := found.rows - used:
        yield f"A missing value left out {plural(dropped, 'more row')}."
    fewer = {what: n for what, n in _rows_in_parts(found) if n != used}
    for what, n in fewer.items():
        yield f"For lack of a value, the figures {what} use {plural(n, 'row')}."
    if not (dropped or fewer):
        yield "None was dropped."


def _rows_in_parts(found: Findings) -> Iterator[tuple[str, int]]:
    """The parts of the page that read further columns, and the rows that had those."""
    if (scores := found.overall.get("score_summary")) is not None:
        yield "on scores", scores["n"].item()
    if (windows := found.overall.get("monitor")) is not None:  # its first metric counts every row
        yield "over time", int(windows.filter(metric=windows["metric"][0])["n"].sum())


def columns(found: Findings) -> Iterator[str]:
    request, options, threshold = found.request, found.options, found.origin.threshold
    if found.has_truth:
        yield f"The truth is {_named(request.y_true)}."
    else:
        yield "There is no truth to compare with, so only selection rates are audited."
    if threshold is not None and request.y_score is not None:
        score = _named(request.y_score)
        yield f"A row is predicted positive if {score} is at least {threshold:.15g}."
    else:
        scored = "" if request.y_score is None else f", and the score is {_named(request.y_score)}"
        yield f"The prediction is {_named(request.y_pred)}{scored}."
    if options.positive is not None:
        yield f"The positive class is {_quoted(as_text(options.positive))}."
    if options.labels is not None:
        yield f"The classes shown are {_some([as_text(label) for label in options.labels])}."
    roles = {
        "Groups are set by {}.": found.groups,
        "Slices are set by {}.": options.by,
        "Rows are weighted by {}.": options.weight,
        "Each line of the data stands for {} rows.": options.count,
    }
    yield from (text.format(_named(given)) for text, given in roles.items() if as_list(given))
    if clusters := [_named(column) for column in as_list(options.cluster)]:
        yield f"Rows that share {' or '.join(clusters)} are not taken for independent."
    if options.nulls == "wrong":
        yield "A missing prediction counts as an error."


def _named(given: Scores | None) -> str:
    return _some([spelled(column) for column in as_list(given)])


def _some(names: list[str]) -> str:
    more = [f"{len(names) - _MOST_NAMED:,} more"] if len(names) > _MOST_NAMED else []
    return series([*map(_quoted, names[:_MOST_NAMED]), *more])


def _quoted(text: str) -> str:
    return f"“{as_text(text)}”"


def _file(name: str) -> str:
    """A page gets sent on, so it has no credentials, and of a long path only the end."""
    url = urlsplit(name)
    if url.netloc:
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    path = PurePath(name)
    return (
        path.name if path.suffix and "*" not in path.name else PurePath(*path.parts[-2:]).as_posix()
    )


class _Use(NamedTuple):
    citation: Citation
    what: str
    lead: str = ""


def cited(found: Findings) -> dict[Citation, str]:
    """Each method that was used, and what for."""
    uses = grouped([*dict.fromkeys(_uses(found))], lambda use: use.citation)

    def phrase(own: list[_Use]) -> str:
        by_lead = grouped(own, lambda use: use.lead).items()
        return "; for ".join(lead + series([use.what for use in each]) for lead, each in by_lead)

    return {citation: phrase(own) for citation, own in uses.items()}


def _uses(found: Findings) -> Iterator[_Use]:
    design, tables = found.design, [*found.overall.items(), *found.sliced.items()]
    for name, table in tables:
        for metric in find_metrics(named) if (named := _with_intervals(table)) else ():
            yield _Use(method_for(metric, design).citation, spoken(metric.name))
            for citation in cited_for_gaps(metric, design) if "p_value" in table else ():
                yield _Use(citation, spoken(metric.name), "gaps in ")
        if name == "calibration":
            (observed,) = find_metrics("precision")
            yield _Use(method_for(observed, design).citation, "calibration bins")
    if any("p_value" in table for _, table in tables):
        yield _Use(citations.HOLM, "all the gaps of a table")
    if "monitor" in found.overall:
        yield _Use(citations.SHEWHART, "alerts")
        yield _Use(citations.EWMA, "sustained changes")
    if "worst_slices" in found.overall:
        yield _Use(citations.FISHER, "the worst slices, with the Bonferroni correction")
    for citation in design.citations:
        yield _Use(citation, "rows that share a cluster")


def _with_intervals(table: pl.DataFrame) -> list[str]:
    if "metric" in table and "value_low" in table:
        return table["metric"].drop_nulls().unique(maintain_order=True).to_list()
    return [name for name in table.columns if f"{name}_low" in table and is_metric(name)]
