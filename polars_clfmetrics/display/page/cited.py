"""The statistical methods behind the page's tables, for a reader to cite."""

from collections.abc import Iterator

import polars as pl

from polars_clfmetrics.display.page.request import Findings
from polars_clfmetrics.display.page.words import spoken
from polars_clfmetrics.inference import citations
from polars_clfmetrics.inference.citations import Citation
from polars_clfmetrics.inference.contrast import cited_for_gaps
from polars_clfmetrics.inference.estimate import method_for
from polars_clfmetrics.metrics import find_metrics, is_metric


def cited(found: Findings) -> dict[Citation, list[str]]:
    """Each method that was used, and what for."""
    uses: dict[Citation, dict[str, None]] = {}
    for citation, use in _uses(found):
        uses.setdefault(citation, {})[use] = None
    return {citation: list(named) for citation, named in uses.items()}


def _uses(found: Findings) -> Iterator[tuple[Citation, str]]:
    design, tables = found.design, [*found.overall.items(), *found.sliced.items()]
    for name, table in tables:
        for metric in find_metrics(named) if (named := _with_intervals(table)) else ():
            yield method_for(metric, design).citation, spoken(metric.name)
            for citation in cited_for_gaps(metric, design) if "p_value" in table else ():
                yield citation, f"gaps in {spoken(metric.name)}"
        if name == "calibration":
            yield method_for(find_metrics("precision")[0], design).citation, "calibration bins"
    if any("p_value" in table for _, table in tables):
        yield citations.HOLM, "all the gaps of a table"
    if "worst_slices" in found.overall:
        yield citations.FISHER, "the worst slices, with Bonferroni's correction"
    for citation in design.citations:
        yield citation, "rows that share a cluster"


def _with_intervals(table: pl.DataFrame) -> list[str]:
    if "metric" in table and "value_low" in table:
        return table["metric"].drop_nulls().unique(maintain_order=True).to_list()
    return [name for name in table.columns if f"{name}_low" in table and is_metric(name)]
