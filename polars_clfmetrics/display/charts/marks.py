"""The three drawings that every chart is one of (dots, a grid, lines), and their shared style."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import altair as alt
import polars as pl

from polars_clfmetrics.display.text import figure, shortened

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
# For each of monitor's verdicts: the value that it marks, and how.
_SIGNAL_MARKS: dict[str, tuple[str, dict[str, Any]]] = {
    "sustained": ("smoothed", {"shape": "square", "size": 36, "color": INK}),
    "alert": ("value", {"shape": "diamond", "size": 80, "color": ORANGE}),
}
_DAY = 86_400_000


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


class Axis(NamedTuple):
    title: str | None
    # By default, one that fits the values.
    domain: Sequence[float] | None = None


def dots(data: pl.DataFrame, heading: Heading, axis: Axis, lines: Sequence[float] = ()) -> Chart:
    """A row for each `name`: its `value` between `low` and `high`, and a tick at any `rest`.

    Names stand above their rows, where a long one has the whole width.
    """
    text, _ = figure(pl.col("value"), pl.col("low"), pl.col("high"))
    data = data.with_columns(text=text, label=shortened(data["name"], 44))
    if "note" in data.columns:
        noted = pl.concat_str("label", "note", separator=" · ", ignore_nulls=True)
        data = data.with_columns(noted)
    if "colour" not in data.columns:
        data = data.with_columns(colour=pl.lit(BLUE))
    row = alt.Chart().encode(y=alt.Y("name:N", sort=None, axis=None), tooltip=tooltip(data))
    scale = alt.Scale(domain=axis.domain) if axis.domain else alt.Scale(zero=False)
    scale.padding, scale.nice = 6, False
    colour = alt.Color("colour:N", scale=None)

    def x(field: str) -> alt.X:
        ticks = alt.Axis(tickCount=5, grid=False)
        return alt.X(f"{field}:Q", title=inert(axis.title), scale=scale, axis=ticks)

    def having(field: str) -> alt.Chart:
        return row.transform_filter(f"isValid(datum.{field})")

    words: dict[str, Any] = {"align": "left", "color": INK, "fontSize": 12}
    interval = having("low").mark_rule(strokeWidth=2.5, yOffset=7, clip=True, opacity=0.55)
    dot = having("value").mark_circle(size=75, yOffset=7, opacity=1, clip=True)
    layers = [
        row.mark_rule(color="#dfe4e8", yOffset=-19).encode(x=alt.value(0), x2=alt.value("width")),
        *(_rule(at, x("at")) for at in lines),
        row.mark_text(dy=-8, **words).encode(x=alt.value(0), text="label:N"),
        row.mark_text(dx=8, dy=7, **words).encode(x=alt.value("width"), text="text:N"),
    ]
    # Vega warns of a layer that has nothing to draw.
    if data["low"].count():
        layers.append(interval.encode(x("low"), x2="high:Q", color=colour))
    if data["value"].count():
        layers.append(dot.encode(x("value"), color=colour))
    if not axis.domain and data.height:
        data = _with_ranges(data, ["value", "low", "high", "rest"], lines)
        layers.append(row.mark_rule(opacity=0).encode(x("bottom"), x2="top:Q"))
    if "rest" in data.columns:
        tick = having("rest").mark_tick(color=INK, thickness=2, size=13, yOffset=7)
        layers.append(tick.encode(x("rest")))
    return finish(alt.layer(*layers).properties(width=WIDTH, height=alt.Step(38)), data, heading)


def grid(data: pl.DataFrame, heading: Heading, titles: tuple[str | None, str | None]) -> Chart:
    """A cell for each `row` and `column`, tinted by `shade` (0 to 1), with `text` over `detail`."""
    data = data.with_columns(
        pl.col("text").fill_null("n/a"),
        row_label=shortened(data["row"], 26),
        column_label=shortened(data["column"], 26),
    )
    has_detail, columns = data["detail"].is_not_null().any(), data["column_label"].unique()
    letters = max(pl.concat([data["text"], data["detail"].drop_nulls()]).str.len_chars(), default=0)
    width = max(14 + 7 * letters, 40, min(90, 360 // len(columns)))
    is_tilted = 7 * max(columns.str.len_chars()) > width
    axis: dict[str, Any] = {"ticks": False, "domain": False, "labelPadding": 6, "labelLimit": 0}
    across = alt.X("column_label:N", sort=None, title=titles[1])
    cell = alt.Chart().encode(
        x=across.axis(labelAngle=-40 if is_tilted else 0, **axis),
        y=alt.Y("row_label:N", sort=None, title=titles[0]).axis(**axis),
        tooltip=tooltip(data),
    )
    blues = alt.Scale(domain=[0, 1], scheme=alt.SchemeParams("blues", extent=[-0.15, 1]))
    tinted = cell.transform_filter("isValid(datum.shade)").mark_rect(stroke="white", strokeWidth=2)
    blank = cell.transform_filter("!isValid(datum.shade)")
    ink = alt.when("datum.shade > 0.6").then(alt.value("white")).otherwise(alt.value(INK))
    layers = [
        cell.mark_rect(opacity=0),  # every cell, so that undefined ones keep their place
        tinted.encode(color=alt.Color("shade:Q", scale=blues, legend=None)),
        blank.mark_rect(fill="white", stroke="#c5ccd3", strokeDash=[3, 3]),
        cell.mark_text(fontSize=12, dy=-6 * has_detail).encode(text="text:N", color=ink),
    ]
    if has_detail:
        detail = cell.transform_filter("isValid(datum.detail)").mark_text(fontSize=10, dy=8)
        layers.append(detail.encode(text="detail:N", color=ink))
    height = max(36 if has_detail else 28, min(80, 240 // data["row"].n_unique()))
    sized = alt.layer(*layers).properties(width=alt.Step(width), height=alt.Step(height))
    return finish(sized, data, heading)


def lines(
    data: pl.DataFrame,
    heading: Heading,
    across: Axis,
    up: Axis,
    *,
    diagonal: bool = False,
    points: bool = False,
    interpolate: Any = "linear",
) -> Chart:
    """A line for each `name`, through its `x` and `value`, with any `low` to `high` around it.

    With `expected_low` and `expected_high` it has a grey band too, and a mark at each `alert`.
    `smoothed` adds a dark line, with a mark where it is `sustained`.
    """
    data, x = _along(data.with_row_index("order"), across)
    data = data.with_columns(label=shortened(data["name"], 40))
    several, is_watched = data["name"].n_unique() > 1, "alert" in data.columns
    legend = alt.Legend(
        title=None, orient="bottom", direction="vertical", labelLimit=0, symbolOpacity=1
    )
    colour = alt.Color(
        "label:N", sort=None, scale=alt.Scale(range=PALETTE), legend=legend if several else None
    )
    scale = alt.Scale(domain=up.domain) if up.domain else alt.Scale(zero=False)

    def y(field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", title=inert(up.title), scale=scale)

    base, layers = alt.Chart().encode(x), []
    if not up.domain:
        data = _with_ranges(data, ["value"])
        layers.append(base.mark_rule(opacity=0).encode(y("bottom"), y2="top:Q"))
    if diagonal:
        ends = alt.Chart(alt.InlineData(values=[{"at": 0}, {"at": 1}]))
        layers.append(
            ends.mark_line(color=GREY, strokeDash=[4, 4], strokeWidth=1).encode(x="at:Q", y="at:Q")
        )
    if is_watched:
        band = base.mark_area(color=GREY, opacity=0.22)
        layers.append(band.encode(y("expected_low"), y2="expected_high:Q"))
    base = base.encode(color=colour)
    if data["low"].is_not_null().any():
        band = (
            base.mark_rule(opacity=0.45)
            if points
            else base.mark_area(opacity=0.15, interpolate=interpolate)
        )
        layers.append(band.encode(y("low"), y2="high:Q"))
    line = base.mark_line(
        strokeWidth=2, interpolate=interpolate, invalid="break-paths-show-domains"
    )
    # A line of one point is invisible.
    is_seen = alt.when("datum.is_alone").then(alt.value(1)).otherwise(alt.value(int(points)))
    data = data.with_columns(is_alone=pl.col("value").count().over("name") == 1)
    layers += [
        line.encode(y("value"), order="order:Q"),
        base.mark_circle(size=36).encode(y("value"), opacity=is_seen, tooltip=tooltip(data)),
    ]
    if "smoothed" in data and data["smoothed"].count():
        trend = alt.Chart().mark_line(
            color=INK, strokeWidth=1.5, invalid="break-paths-show-domains"
        )
        layers.append(trend.encode(x, y("smoothed")))
    for signal, (height_of, look) in _SIGNAL_MARKS.items():
        if signal in data and height_of in data and data[signal].any():
            raised = alt.Chart().transform_filter(f"datum.{signal}")
            marked = raised.mark_point(filled=True, opacity=1, **look)
            layers.append(marked.encode(x, y(height_of), tooltip=tooltip(data)))
    height = 200 if is_watched else 300
    return finish(alt.layer(*layers).properties(width=WIDTH, height=height), data, heading)


def _fitted(values: Sequence[float | None]) -> list[float]:
    """A range for an axis. It is never so narrow that a trifle looks like a great deal."""
    known = [v for v in values if v is not None and math.isfinite(v)] or [0.0, 1.0]
    low, high = min(known), max(known)
    # Near 0 and 1, a small difference can be a large share of the errors.
    middle = (low + high) / 2
    least = 0.2 * min(abs(middle), abs(1 - middle)) or 0.1
    pad = max(least - (high - low), 0) / 2
    lowest, highest = 0 if low >= 0 else -math.inf, 1 if high <= 1 else math.inf
    return [max(low - pad, lowest), min(high + pad, highest)]


def _with_ranges(
    data: pl.DataFrame, names: Sequence[str], marks: Sequence[float] = ()
) -> pl.DataFrame:
    """With `bottom` and `top`. An invisible line between them sets the axis of each panel."""
    shown = pl.selectors.by_name(names, require_all=False)

    def ranged(panel: pl.DataFrame) -> pl.DataFrame:
        ends = _fitted([*marks, *pl.concat(panel.select(shown))])
        return panel.with_columns(bottom=float(ends[0]), top=float(ends[1]))

    rows = data.with_row_index("place:")
    panels = rows.partition_by("panel") if "panel" in data.columns and data.height else [rows]
    return pl.concat(map(ranged, panels)).sort("place:").drop("place:")


def _along(data: pl.DataFrame, axis: Axis) -> tuple[pl.DataFrame, alt.X]:
    """Times are drawn as their own clock shows them, whatever the reader's zone."""
    x, title = data["x"], inert(axis.title)
    if not x.dtype.is_temporal():
        scale = alt.Scale(domain=axis.domain) if axis.domain else alt.Scale(zero=False)
        return data, alt.X("x:Q", title=title, scale=scale)
    clock = x.cast(pl.Datetime) if x.dtype == pl.Date else x.dt.replace_time_zone(None)
    ticks = clock.dt.epoch("ms")
    is_daily, first, last = bool((ticks % _DAY == 0).all()), min(ticks), max(ticks)
    marked: dict[str, Any] = {"tickCount": 4, "labelBound": True}
    if is_daily:  # Vega's own ticks may fall within days, or leave two months with one label
        known = ticks.unique().sort()
        values = known.gather([round(k * (len(known) - 1) / 3) for k in range(4)]).unique().sort()
        marked = {"format": "%-d %b %Y", "values": values.to_list(), "labelFlush": 10}
    pad = _DAY if first == last else 0
    scale = alt.Scale(type="utc", domain=[first - pad, last + pad], padding=8)
    data = data.with_columns(x=ticks, time=clock.dt.to_string("%F" if is_daily else "%F %T"))
    labels = alt.Axis(labelOverlap="greedy", labelSeparation=8, **marked)
    return data, alt.X("x:T", title=title, scale=scale, axis=labels)


def _rule(at: float, x: alt.X) -> alt.Chart:
    dashes = [] if at in (0, 1) else [4, 3]
    rule = alt.Chart().transform_aggregate(rows="count()").transform_calculate(at=str(at))
    marked: alt.Chart = rule.mark_rule(
        color=ORANGE if dashes else GREY, strokeDash=dashes, opacity=0.8
    ).encode(x)
    return marked
