"""Laying the findings out as one HTML page."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import altair as alt
import jinja2
import polars as pl
import vl_convert

from polars_clfmetrics.display.charts.marks import Chart
from polars_clfmetrics.display.charts.plot import Plot
from polars_clfmetrics.display.page import audited, gaps, slices, tables
from polars_clfmetrics.display.page.audited import cited
from polars_clfmetrics.display.page.findings import MOST_MATRIX_CLASSES
from polars_clfmetrics.display.page.leads import leads
from polars_clfmetrics.display.page.request import Findings
from polars_clfmetrics.display.page.row_findings import MOST_SLICES_DRAWN
from polars_clfmetrics.display.page.verdicts import told
from polars_clfmetrics.display.results import Result
from polars_clfmetrics.display.text import as_text, meaning, shares_note, shown, texts, title
from polars_clfmetrics.threads import in_threads


class Figure(NamedTuple):
    title: str
    notes: Sequence[str]
    spec: int


@dataclass
class Figures:
    """The charts' specifications, which the page's script draws."""

    specs: list[dict[str, Any]] = field(default_factory=list)

    def add(self, chart: Chart, name: str) -> Figure:
        spec = chart.to_dict(validate=False)
        heading = spec.pop("title")  # as a caption, it can wrap on a phone
        if isinstance(spec["height"], dict):  # Vega-Lite cannot fit a chart that has steps
            rows: Any = chart.data
            spec["height"] = spec["height"]["step"] * rows["name"].n_unique()
        fit = {"autosize": {"type": "fit-x", "contains": "padding"}, "background": "transparent"}
        self.specs.append(spec | fit)
        return Figure(name, heading.get("subtitle", []), len(self.specs) - 1)


def render(found: Findings) -> str:
    figures, overall = Figures(), found.overall
    cards = [
        card
        for name in ("summary", "score_summary")
        if name in overall
        for card in _cards(overall[name])
    ]
    context: dict[str, Any] = {
        "found": found,
        "request": found.request,
        "today": date.today(),
        "version": version("polars-clfmetrics"),
        "level": f"{found.options.level * 100:g}%",
        "limits": {
            "matrix": MOST_MATRIX_CLASSES,
            "small": tables.SMALL,
            "drawn": MOST_SLICES_DRAWN,
        },
        "verdicts": sorted((told(found, check) for check in found.checks), key=lambda v: v.is_met),
        "audited": [" ".join(audited.rows(found)), " ".join(audited.columns(found))],
        "leads": list(leads(found)),
        "cards": cards,
        "cited": cited(found),
        "curves": _curves(overall, figures, ""),
    }
    if found.has_truth:
        context["classes"] = slices.whole_panel(found)
    if "monitor" in overall:
        context["time"] = _time(found, figures)
    if found.groups:
        context["groups"] = _groups(found, figures)
    if found.keys:
        context["slices"] = _slices(found, figures)
    if "worst_slices" in overall:
        context["search"] = _search(overall["worst_slices"])
    page = _templates().get_template("page.html")
    return page.render(context, specs=figures.specs, vega=_vega() if figures.specs else "")


def _cards(summary: pl.DataFrame) -> list[tuple[str, ...]]:
    """For each metric: its title, its value, its interval and its meaning."""

    def card(name: str) -> tuple[str, ...]:
        value, interval = shown(summary, name)
        return title(name), *summary.select(a=value, b=interval.fill_null("")).row(0), meaning(name)

    return [card(name) for name in Result(summary, []).metrics()]


def _curves(found: dict[str, pl.DataFrame], figures: Figures, ending: str) -> list[Figure]:
    drawn = {
        "ROC curve": ("curve", Plot.roc),
        "Precision against recall": ("curve", Plot.precision_recall),
        "Calibration": ("calibration", Plot.calibration),
    }
    return [
        figures.add(draw(Plot(found[table])), name + ending)
        for name, (table, draw) in drawn.items()
        if table in found and found[table].height
    ]


def _each_metric(table: pl.DataFrame) -> list[tuple[str, Plot]]:
    parts = table.partition_by("metric", maintain_order=True)
    return [(title(part["metric"][0]), Plot(part)) for part in parts]


def _time(found: Findings, figures: Figures) -> dict[str, Any]:
    table = found.overall["monitor"]
    reference = texts(table.filter("is_reference")["window"])
    context = {
        "reference": (reference[0], reference[-1]),
        "charts": [
            figures.add(plot.monitor(), name)._replace(notes=())
            for name, plot in _each_metric(table)
        ],
    }
    if (rows := found.overall.get("explain_change")) is not None:
        name = texts(rows["feature"]) + ": " + texts(rows["value"])
        rows = rows.with_columns(name.alias(gaps.NAME))
        heads = {"share_before": "Share of the others", "share_after": "Share in the alerts"}
        heads |= {"before": "In the others", "after": "In the alerts"}
        heads |= {"mix": "Change from its share", "within": "Change within it"}
        columns = [tables.numbers(rows, name, head) for name, head in heads.items()]
        parts = tables.table_of(rows, [tables.words("Rows where", pl.col(gaps.NAME)), *columns])
        note = shares_note(found.changed)
        return context | {"changed": title(found.changed), "parts": parts, "note": note}
    return context


def _groups(found: Findings, figures: Figures) -> dict[str, Any]:
    rows = gaps.all_groups(found)
    charts = [
        figures.add(plot.fairness(), f"{name}, as a ratio to the reference")
        for name, plot in _each_metric(found.overall["fairness"])
    ]
    for name, table in found.calibrations.items():
        charts += _curves({"calibration": table}, figures, f" by {as_text(name)}")
    return {
        "meanings": {
            title(name): meaning(name) for name in rows["metric"].unique(maintain_order=True)
        },
        "tables": gaps.group_tables(found, rows),
        "widest": gaps.widest(found) if "disparity" in found.overall else None,
        "charts": charts,
    }


def _slices(found: Findings, figures: Figures) -> dict[str, Any]:
    (rows, metrics), summary = slices.slice_rows(found), found.sliced["summary"]
    is_dated = any(summary.schema[key] in (pl.Date, pl.Datetime) for key in found.keys)
    drawn = Result(summary, found.keys).metrics()[: 4 if is_dated else 1]
    charts = [figures.add(Plot(summary).summary(name), f"{title(name)} by slice") for name in drawn]
    panels = list(slices.panels(found, rows)) if found.has_truth else []
    macros: Any = _templates().get_template("parts.html").module
    return {
        "size": rows.height,
        "table": slices.slice_table(rows, metrics),
        "charts": charts + _curves(found.sliced, figures, " by slice"),
        "names": [panel.name for panel in panels],
        "panels": in_threads(_packed, [macros.panel(panel.tables) for panel in panels]),
    }


def _packed(html: str) -> str:
    """The details of a thousand slices would be tens of megabytes. The script unpacks one."""
    return base64.b64encode(zlib.compress(html.encode(), 3)).decode()


def _search(rows: pl.DataFrame) -> tables.Table:
    rows = rows.with_columns(slice=texts(rows["slice"]))
    heads = {"n": "", "value": "Accuracy", "rest": "On all other rows"}
    columns = [tables.numbers(rows, name, head) for name, head in heads.items()]
    return tables.table_of(rows, [tables.words("Rows where", pl.col("slice")), *columns])


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("polars_clfmetrics.display.page", "templates")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


@cache
def _vega() -> str:
    """Vega, Vega-Lite and Vega-Embed, made safe to stand inside a script element."""
    release = ".".join(alt.SCHEMA_VERSION.removeprefix("v").split(".")[:2])
    bundle: str = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;", release)
    return bundle.replace("</script", "<\\/script").replace("<!--", "\\x3C!--")
