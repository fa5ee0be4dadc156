"""The statistical methods behind the page's tables, for a reader to cite."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from polars_clfmetrics.arrays import grouped
from polars_clfmetrics.display.page.request import Findings
from polars_clfmetrics.display.page.words import series, spoken
from polars_clfmetrics.inference import citations
from polars_clfmetrics.inference.citations import Citation
from polars_clfmetrics.inference.difference import cited_for_gaps
from polars_clfmetrics.inference.estimate import method_for
from polars_clfmetrics.metrics import find_metrics, is_metric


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
    if "worst_slices" in found.overall:
        yield _Use(citations.FISHER, "the worst slices, with the Bonferroni correction")
    for citation in design.citations:
        yield _Use(citation, "rows that share a cluster")


def _with_intervals(table: pl.DataFrame) -> list[str]:
    if "metric" in table and "value_low" in table:
        return table["metric"].drop_nulls().unique(maintain_order=True).to_list()
    return [name for name in table.columns if f"{name}_low" in table and is_metric(name)]
