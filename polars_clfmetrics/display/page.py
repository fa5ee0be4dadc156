"""Laying the report's tables out as one HTML page."""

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

from polars_clfmetrics.display.charts import MOST_ROWS, Plot
from polars_clfmetrics.display.findings import Findings
from polars_clfmetrics.display.marks import Chart
from polars_clfmetrics.display.results import EVERYTHING, Result, as_text, left_out, slice_names
from polars_clfmetrics.errors import plural

SMALL = 30
_MOST_LEADS = 5
_TITLES = {
    "f1": "F1",
    "roc_auc": "ROC AUC",
    "mcc": "MCC",
    "fpr": "False positive rate",
    "n": "Rows",
    "support": "Rows",
}


class Cell(NamedTuple):
    text: str
    detail: str = ""


class Table(NamedTuple):
    head: list[str]
    rows: list[list[Cell]]
    note: str = ""


class Figure(NamedTuple):
    title: str
    notes: Sequence[str]
    spec: int
    least_width: int


@dataclass
class Figures:
    """The charts' specifications, which the page draws when they come into view."""

    specs: list[dict[str, Any]] = field(default_factory=list)

    def add(self, chart: Chart, title: str | None = None, columns: int = 0) -> Figure:
        spec = chart.to_dict(validate=False)
        heading = spec.pop("title")  # as a caption, it can wrap on a phone
        fit = {"width": "container", "autosize": {"type": "fit-x", "contains": "padding"}}
        self.specs.append(spec | fit | {"background": "transparent"})
        least = 150 + 32 * columns if columns > 5 else 0
        return Figure(
            title or heading["text"], heading.get("subtitle", []), len(self.specs) - 1, least
        )


def render(found: Findings, title: str) -> str:
    figures, overall = Figures(), found.overall
    scores = overall.get("score_summary")
    panels = [_panel(EVERYTHING, overall, figures)]
    for key, name in zip(found.shown.iter_slices(1), slice_names(found.shown, 0), strict=True):
        tables = {
            kind: table.join(
                key, on=found.keys, how="semi", nulls_equal=True, maintain_order="left"
            ).drop(found.keys)
            for kind, table in found.sliced.items()
            if kind not in ("fairness", "disparity")
        }
        panels.append(_panel(name, tables, figures))
    context: dict[str, Any] = {
        "title": title,
        "today": date.today(),
        "version": version("polars-clfmetrics"),
        "level": f"{found.options.level * 100:g}%",
        "options": found.options,
        "positive": None if found.options.positive is None else as_text(found.options.positive),
        "rows": found.rows,
        "used": overall["summary"]["n"].item(),
        "scored": None if scores is None else scores["n"].sum(),
        "classes": plural(overall["report"].height, "class"),
        "small": SMALL,
        "panels": panels,
        "failed": [verdict.lines() for verdict in found.verdicts if verdict.lines()],
        "met": [str(verdict) for verdict in found.verdicts if not verdict.lines()],
    }
    if found.keys:
        context |= _slices(found, figures)
    if "worst_slices" in overall:
        names = {"slice": "name", "value": "accuracy", "rest": "other_rows"}
        names |= {f"value_{end}": f"accuracy_{end}" for end in ("low", "high")}
        worst = overall["worst_slices"].rename(names)
        worst = worst.with_columns(pl.Series("name", map(as_text, worst["name"]), pl.String))
        context["worst"] = _table(worst, "Rows where", ["n", "accuracy", "other_rows"])
    if "fairness" in overall:
        context |= _fairness(overall, figures)
    loader = jinja2.PackageLoader("polars_clfmetrics.display", "page")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return templates.get_template("page.html").render(context, specs=figures.specs, vega=_vega())


def _panel(name: str, tables: dict[str, pl.DataFrame], figures: Figures) -> dict[str, Any]:
    """What the slice switch shows for one slice."""
    cards = []
    for kind in ("summary", "score_summary"):
        if kind in tables and tables[kind].height:
            row = tables[kind].row(0, named=True)
            cards += [(_title(m), _cell(row, m)) for m in Result(tables[kind], []).metrics()]
    charts = []
    if "confusion_matrix" in tables:
        matrix = tables["confusion_matrix"]
        charts.append(
            figures.add(Plot(matrix).confusion_matrix(), columns=min(matrix.width - 1, 12))
        )
    if "curve" in tables and tables["curve"].height:
        charts += [
            figures.add(draw(Plot(tables["curve"]))) for draw in (Plot.roc, Plot.precision_recall)
        ]
    if "calibration" in tables and tables["calibration"].height:
        charts.append(figures.add(Plot(tables["calibration"]).calibration()))
    report = tables["report"]
    names = pl.Series("name", map(as_text, report["label"]), pl.String)
    columns = ["support", *Result(report, []).metrics()]
    classes = _table(report.with_columns(names), "Class", columns, "f1_high", "classes")
    return {
        "name": name,
        "n": tables["summary"]["n"].item(),
        "cards": cards,
        "classes": classes,
        "charts": charts,
    }


def _slices(found: Findings, figures: Figures) -> dict[str, Any]:
    summary = found.sliced["summary"]
    table = summary.with_columns(Result(summary, found.keys).names().alias("name:"))
    columns = ["n", *Result(summary, found.keys).metrics()]
    if "score_summary" in found.sliced:
        scores = found.sliced["score_summary"]
        columns += Result(scores, found.keys).metrics()[:1]
        table = table.join(
            scores.drop("n"), on=found.keys, how="left", nulls_equal=True, maintain_order="left"
        )
    table = table.drop(found.keys).rename({"name:": "name"})
    weakest = table.sort("accuracy_high", nulls_last=True, maintain_order=True).head(_MOST_LEADS)
    classes = found.sliced["report"]
    return {
        "slice_count": table.height,
        "weakest": _table(weakest, "Slice", ["n", "accuracy"]),
        "slices": _table(table, "Slice", columns, "accuracy_high", "slices"),
        "slice_charts": [
            figures.add(Plot(summary).summary(), "Accuracy by slice"),
            figures.add(
                Plot(classes).report(),
                "F1 by slice and class",
                min(classes["label"].n_unique(), 12),
            ),
        ],
    }


def _fairness(overall: dict[str, pl.DataFrame], figures: Figures) -> dict[str, Any]:
    result = Result.of(overall["fairness"], "fairness")
    table = result.table.drop(result.keys).with_columns(result.names())
    # How far the interval lies from no difference at all.
    sure = pl.max_horizontal(pl.col("difference_low"), -pl.col("difference_high"))
    gaps = table.filter(pl.col("p_adjusted") < 0.05, ~pl.col("is_small")).sort(
        sure, descending=True
    )
    rows = [
        [
            Cell(row["name"], _title(row["metric"])),
            Cell(f"{row['value']:.3f}", f"reference {row['value'] - row['difference']:.3f}"),
            _cell(row, "ratio", digits=2),
        ]
        for row in gaps.head(_MOST_LEADS).iter_rows(named=True)
    ]
    more = f"{gaps.height - len(rows):,} more gaps are significant." * (gaps.height > len(rows))
    context: dict[str, Any] = {
        "gaps": Table(["Group", "Rate", "Ratio"], rows, more),
        "rates": _rates(table),
        "references": table.filter("is_reference")["name"]
        .unique(maintain_order=True)
        .to_list()[:8],
        "fairness_charts": [
            figures.add(Plot(part).fairness(), f"{_title(str(metric))}: ratio to the reference")
            for (metric,), part in result.table.group_by("metric", maintain_order=True)
        ],
    }
    if "disparity" in overall:
        table = overall["disparity"]
        names = pl.Series("name", map(_title, table["criterion"]))
        if "grouping" in table.columns:
            names = (names + ": " + table["grouping"]).alias("name")
        context["disparity"] = _table(table.with_columns(names), "Criterion", table.columns[-6:])
    return context


def _rates(fairness: pl.DataFrame) -> Table:
    """A row for each group, with its rates side by side. The largest groups come first."""
    groups: dict[str, dict[str, Any]] = {}
    for row in fairness.iter_rows(named=True):
        # The first metric is over all of a group's rows.
        group = groups.setdefault(row["name"], {"name": row["name"], "n": row["n"]})
        group |= {row["metric"] + end: row["value" + end] for end in ("", "_low", "_high")}
    table = pl.DataFrame(list(groups.values()), infer_schema_length=None)
    columns = ["n", *fairness["metric"].unique(maintain_order=True)]
    largest = table.sort("n", descending=True, maintain_order=True).head(MOST_ROWS)
    note = left_out(MOST_ROWS, table.height, "largest groups")
    return _table(largest, "Group", columns)._replace(note=note)


def _table(
    table: pl.DataFrame,
    first: str,
    columns: Sequence[str],
    weakest: str | None = None,
    noun: str = "",
) -> Table:
    note = ""
    if weakest and table.height > MOST_ROWS:
        note = left_out(MOST_ROWS, table.height, f"weakest {noun}")
        table = table.sort(weakest, nulls_last=True, maintain_order=True).head(MOST_ROWS)
    rows = [
        [Cell(row["name"]), *(_cell(row, name) for name in columns)]
        for row in table.iter_rows(named=True)
    ]
    weighted = table.schema.get("support") == pl.Float64
    head = ["Weight" if name == "support" and weighted else _title(name) for name in columns]
    return Table([first, *head], rows, note)


def _cell(row: dict[str, Any], name: str, digits: int = 3) -> Cell:
    value, low, high = (row.get(name + end) for end in ("", "_low", "_high"))
    if value is None or value != value:
        return Cell("undefined")
    if isinstance(value, int):
        return Cell(f"{value:,}", "small" if name in ("n", "support") and value < SMALL else "")
    interval = "" if low is None or high is None else f"{low:.{digits}f}–{high:.{digits}f}"
    return Cell(f"{value:,.{1 if name == 'support' else digits}f}", interval)


def _title(name: str) -> str:
    stem = name.removesuffix("_macro")
    title = _TITLES.get(stem) or stem.replace("_", " ").capitalize()
    return title if stem == name else f"{title}, macro"


@cache
def _vega() -> str:
    """Vega, Vega-Lite and Vega-Embed, made safe to stand inside a script element."""
    release = ".".join(alt.SCHEMA_VERSION.removeprefix("v").split(".")[:2])
    bundle: str = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;", release)
    return bundle.replace("</script", "<\\/script").replace("<!--", "\\x3C!--")
