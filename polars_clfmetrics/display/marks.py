"""The three drawings that every chart is one of: dots with intervals, a grid, and lines."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import altair as alt
import polars as pl

Chart: TypeAlias = alt.LayerChart | alt.FacetChart

# Okabe and Ito's palette, which every common form of colour blindness can tell apart.
PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
BLUE, ORANGE, GREY, INK = PALETTE[0], PALETTE[1], "#8a939b", "#1f2933"
WIDTH = 420
# Long names often share their start or their end, so the middle goes.
_SHORTENED = (
    "length(datum.label) > 25 ? slice(datum.label, 0, 13) + '…' + slice(datum.label, -11) "
    ": datum.label"
)
_DRAWING_ONLY = {"panel", "colour", "shade", "text", "order", "note"}


class Heading(NamedTuple):
    title: str
    notes: Sequence[str] = ()


def dots(
    data: pl.DataFrame, heading: Heading, axis: str, lines: Sequence[float] = (), **scale: Any
) -> Chart:
    """A row for each `name`: its `value` between `low` and `high`, and a tick at any `rest`.

    Names stand above their rows, where a long one has the whole width.
    """
    shown = pl.col("value").map_elements(lambda value: f"{value:.3f}", pl.String)
    data = data.with_columns(text=shown.fill_null("undefined"))
    if "colour" not in data.columns:
        data = data.with_columns(colour=pl.lit(BLUE))
    if "note" in data.columns:
        data = data.with_columns(
            text=pl.concat_str("note", "text", separator=" · ", ignore_nulls=True)
        )
    row = alt.Chart().encode(y=alt.Y("name:N", sort=None, axis=None), tooltip=_tooltip(data))
    scale = {"zero": False, "nice": True, "padding": 8} | scale
    x_scale = alt.Scale(**scale)
    colour = alt.Color("colour:N", scale=None)

    def x(field: str) -> alt.X:
        return alt.X(
            f"{field}:Q", title=axis, scale=x_scale, axis=alt.Axis(tickCount=5, grid=False)
        )

    def having(field: str) -> alt.Chart:
        return row.transform_filter(f"isValid(datum.{field})")

    room = alt.ExprRef(
        f"width - {16 + 6.5 * max(data['text'].str.len_chars().to_list(), default=0)}"
    )
    layers = [
        row.mark_rule(color="#dfe4e8", yOffset=-19).encode(x=alt.value(0), x2=alt.value("width")),
        *(_rule(at, x("at")) for at in lines),
        row.mark_text(align="left", dy=-8, limit=room, color=INK, fontSize=12).encode(
            x=alt.value(0), text="name:N"
        ),
        row.mark_text(align="right", dy=-8, color=INK, fontSize=12).encode(
            x=alt.value("width"), text="text:N"
        ),
        having("low")
        .mark_rule(strokeWidth=2.5, yOffset=7, clip=True, opacity=0.55)
        .encode(x("low"), x2="high:Q", color=colour),
        having("value")
        .mark_circle(size=75, yOffset=7, opacity=1, clip=True)
        .encode(x("value"), color=colour),
    ]
    if "rest" in data.columns:
        layers.append(
            having("rest").mark_tick(color=INK, thickness=2, size=13, yOffset=7).encode(x("rest"))
        )
    return _finish(
        alt.layer(*layers).properties(width=WIDTH, height=38 * max(data["name"].n_unique(), 1)),
        data,
        heading,
    )


def grid(
    data: pl.DataFrame, heading: Heading, titles: tuple[str | None, str | None], form: str
) -> Chart:
    """A cell for each `row` and `column`, showing its `value` and tinted by `shade` (0 to 1)."""
    text = pl.col("value").map_elements(lambda value: format(value, form), pl.String)
    data = data.with_columns(text=text.fill_null("n/a"))
    columns = data["column"].unique()
    tilted = max(columns.str.len_chars()) * len(columns) > 36
    axis: dict[str, Any] = {
        "labelExpr": _SHORTENED,
        "ticks": False,
        "domain": False,
        "labelPadding": 6,
    }
    cell = alt.Chart().encode(
        x=alt.X("column:N", sort=None, title=titles[1]).axis(
            labelAngle=-40 if tilted else 0, **axis
        ),
        y=alt.Y("row:N", sort=None, title=titles[0]).axis(**axis),
        tooltip=_tooltip(data),
    )
    blues = alt.Scale(domain=[0, 1], scheme=alt.SchemeParams("blues", extent=[-0.15, 1]))
    tinted = cell.transform_filter("isValid(datum.shade)").mark_rect(stroke="white", strokeWidth=2)
    blank = cell.transform_filter("!isValid(datum.shade)")
    ink = alt.when("datum.shade > 0.6").then(alt.value("white")).otherwise(alt.value(INK))
    layers = [
        cell.mark_rect(opacity=0),  # every cell, so that undefined ones keep their place
        tinted.encode(color=alt.Color("shade:Q", scale=blues, legend=None)),
        blank.mark_rect(fill="white", stroke="#c5ccd3", strokeDash=[3, 3]),
        cell.mark_text(fontSize=12 if len(columns) <= 6 else 10).encode(text="text:N", color=ink),
    ]
    rows = data["row"].n_unique()
    height = rows * max(28, min(80, 240 // rows))
    width = max(40 * len(columns), min(90 * len(columns), 360))
    return _finish(alt.layer(*layers).properties(width=width, height=height), data, heading)


def lines(
    data: pl.DataFrame,
    heading: Heading,
    x: alt.X,
    y: alt.Y,
    *,
    diagonal: bool = False,
    points: bool = False,
    interpolate: Any = "linear",
) -> Chart:
    """A line for each `name`, through its rows in order, with any `low` to `high` around it."""
    data = data.with_row_index("order")
    several = data["name"].n_unique() > 1
    legend = alt.Legend(
        title=None, orient="bottom", direction="vertical", labelLimit=280, symbolOpacity=1
    )
    colour = alt.Color(
        "name:N", sort=None, scale=alt.Scale(range=PALETTE), legend=legend if several else None
    )
    base = alt.Chart().encode(x, color=colour)
    layers = []
    if diagonal:
        ends = alt.Chart(alt.InlineData(values=[{"at": 0}, {"at": 1}]))
        layers.append(
            ends.mark_line(color=GREY, strokeDash=[4, 4], strokeWidth=1).encode(x="at:Q", y="at:Q")
        )
    if "low" in data.columns and data["low"].is_not_null().any():
        band = base.mark_rule(opacity=0.6) if diagonal else base.mark_area(opacity=0.15)
        layers.append(band.encode(alt.Y("low:Q"), y2="high:Q"))
    layers += [
        base.mark_line(strokeWidth=2, interpolate=interpolate).encode(y, order="order:Q"),
        base.mark_circle(size=45, opacity=1 if points else 0).encode(y, tooltip=_tooltip(data)),
    ]
    return _finish(alt.layer(*layers).properties(width=WIDTH, height=300), data, heading)


def _rule(at: float, x: alt.X) -> alt.Chart:
    dashes = [] if at in (0, 1) else [4, 3]
    rule = alt.Chart().transform_aggregate(rows="count()").transform_calculate(at=str(at))
    marked: alt.Chart = rule.mark_rule(
        color=ORANGE if dashes else GREY, strokeDash=dashes, opacity=0.8
    ).encode(x)
    return marked


def _tooltip(data: pl.DataFrame) -> list[alt.Tooltip]:
    def tip(name: str, dtype: pl.DataType) -> alt.Tooltip:
        if dtype.is_numeric():
            return alt.Tooltip(f"{name}:Q", format=",.0f" if dtype.is_integer() else ",.4~f")
        return alt.Tooltip(f"{name}:{'T' if dtype.is_temporal() else 'N'}")

    told = [c for c in data if c.name not in _DRAWING_ONLY and c.null_count() < len(c)]
    return [tip(column.name, column.dtype) for column in told]


def _finish(layers: Any, data: pl.DataFrame, heading: Heading) -> Chart:
    """Attach the data, with a facet for each `panel` if there are several."""
    data = data.with_columns(pl.selectors.float().cast(pl.Float64).round_sig_figs(6))
    if "panel" in data.columns and data["panel"].n_unique() > 1:
        header = alt.Header(
            labelFontSize=12, labelFontWeight="bold", labelAnchor="start", labelLimit=WIDTH
        )
        panel = alt.Facet("panel:N", sort=None, title=None, header=header)
        chart = layers.facet(panel, data=data, columns=2, spacing=32).resolve_scale(
            x="independent", y="independent"
        )
    else:
        chart = layers.properties(data=data)
    title = alt.Title(
        heading.title,
        subtitle=list(heading.notes) or alt.Undefined,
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
