"""What all the charts share: colours, titles, tooltips, and keeping names from being markup."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import altair as alt
import polars as pl

from polars_clfmetrics.display.text import shortened

Chart: TypeAlias = alt.LayerChart | alt.FacetChart

# Okabe and Ito's palette, which every common form of colour blindness can tell apart.
PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
BLUE, ORANGE, GREY, INK = PALETTE[0], PALETTE[1], "#8a939b", "#1f2933"
WIDTH = 420
MOST_ROWS, MOST_PANELS, MOST_LINES = 20, 6, len(PALETTE)
_DRAWING_ONLY = {
    *("panel", "colour", "shade", "text", "detail", "order", "note", "x", "bottom", "top"),
    *("label", "row_label", "column_label", "is_alone"),
}
# Altair saves a chart's JSON inside a script element, which `</` or `<!` could end. An invisible
# word joiner parts those two signs, and the chart takes it out of its data again when it draws.
_MARKUP, _JOINER = "<([/!])", "\u2060"


class Heading(NamedTuple):
    title: str
    notes: Sequence[str] = ()


def inert(text: str | None) -> Any:
    return text and re.sub(_MARKUP, f"<{_JOINER}\\1", text)


def tooltip(data: pl.DataFrame) -> list[alt.Tooltip]:
    def tip(name: str, dtype: pl.DataType) -> alt.Tooltip:
        if dtype.is_numeric():
            return alt.Tooltip(f"{name}:Q", format=",.0f" if dtype.is_integer() else ",.6~r")
        return alt.Tooltip(f"{name}:N")

    told = [c for c in data if c.name not in _DRAWING_ONLY and c.null_count() < len(c)]
    return [tip(column.name, column.dtype) for column in told]


def finish(layers: Any, data: pl.DataFrame, heading: Heading) -> Chart:
    """Attach the data, with a facet for each `panel` if there are several."""
    data = data.with_columns(pl.selectors.float().cast(pl.Float64).round_sig_figs(9))
    has_panels = "panel" in data.columns and data["panel"].n_unique() > 1
    data = data.with_columns(panel=shortened(data["panel"], 60)) if has_panels else data
    marked = [c.name for c in data if c.dtype == pl.String and c.str.contains(_MARKUP).any()]
    data = data.with_columns(pl.col(marked).str.replace_all(_MARKUP, f"<{_JOINER}$1"))
    if has_panels:
        header = alt.Header(labelFontSize=12, labelFontWeight="bold", labelAnchor="start")
        panel = alt.Facet("panel:N", sort=None, title=None, header=header)
        chart = layers.facet(panel, data=data, columns=2, spacing=32)
        chart = chart.resolve_scale(x="independent", y="independent")
    else:
        chart = layers.properties(data=data)
    for name in marked:
        restored = f"datum.{name} && replace(datum.{name}, regexp('<{_JOINER}', 'g'), '<')"
        chart = chart.transform_calculate(**{name: restored})
    title = alt.Title(
        inert(heading.title),
        subtitle=[*map(inert, heading.notes)] or alt.Undefined,
        anchor="start",
        subtitleColor="#52606d",
        offset=12,
    )
    styled: Chart = (
        chart.properties(title=title)
        .configure_view(stroke=None)
        .configure_axis(
            gridColor="#edf0f2",
            domainColor="#c5ccd3",
            tickColor="#c5ccd3",
            labelColor="#3e4c59",
            labelFontSize=11,
            titleColor="#3e4c59",
            titleFontWeight="normal",
            titleFontSize=12,
        )
    )
    return styled
