"""What is worst, in sentences."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from polars_clfmetrics.display.page import gaps
from polars_clfmetrics.display.page.request import Findings
from polars_clfmetrics.display.page.slices import confused
from polars_clfmetrics.display.text import (
    counted,
    meaning,
    series,
    shares_note,
    shown,
    shown_beside_value,
    spoken,
    texts,
    title,
)
from polars_clfmetrics.errors import plural
from polars_clfmetrics.inference.baseline import FEW_STEPS

_MOST = 3


class Lead(NamedTuple):
    # The section that has the details.
    section: str
    title: str
    sentences: Sequence[str]
    note: str = ""


def leads(found: Findings) -> Iterator[Lead]:
    if found.groups:
        yield _gaps(found)
    if "monitor" in found.overall:
        yield _alerts(found)
    if "explain_change" in found.overall:
        yield _change(found)
    if "against_all" in found.sliced:
        yield _slices(found)
    if "worst_slices" in found.overall:
        yield _search(found.overall["worst_slices"])
    if "counts" in found.overall:
        yield _errors(found.overall["counts"])


def _said(rows: pl.DataFrame, sentence: pl.Expr) -> list[str]:
    return rows.head(_MOST).select(sentence).to_series().to_list()


def _meanings(metrics: pl.Series) -> str:
    return " ".join(f"{title(m)}: {meaning(m)}." for m in metrics.unique(maintain_order=True))


def _gaps(found: Findings) -> Lead:
    heading, every = "Largest gaps between groups", gaps.all_groups(found)
    if not every["p_value"].count():
        return Lead("groups", heading, ["No two groups could be compared, for lack of rows."])
    clear = gaps.clearest(every)
    if clear.is_empty():
        none = "Among the groups with enough rows, no gap is too large to be chance."
        return Lead("groups", heading, [none])
    rows = clear.unique(gaps.NAME, keep="first", maintain_order=True).head(_MOST)
    note = _meanings(rows["metric"])
    note += f" In all, chance does not explain {plural(clear.height, 'gap')}."
    return Lead("groups", heading, _said(rows, gaps.sentence(rows, {})), note)


def _alerts(found: Findings) -> Lead:
    table, sentences = found.overall["monitor"], []
    watched = table.filter(~pl.col("is_reference"))
    if not watched["alert"].count():
        return Lead("time", "Over time", ["No window outside the reference could be tested."])
    parts = watched.filter("alert").partition_by("metric", maintain_order=True)
    for rows in sorted(parts, key=len, reverse=True):
        windows, metric = texts(rows["window"]), rows["metric"][0]
        when = f"starting {windows[0]}" if len(rows) == 1 else f"from {windows[0]} to {windows[-1]}"
        worst = rows.top_k(1, by=(pl.col("value") - pl.col("expected")).abs())
        value, usual = worst.select(shown(rows, n)[0].alias(n) for n in ("value", "expected")).row(
            0
        )
        sentences.append(
            f"{title(metric)} raised an alert in {plural(len(rows), 'window')}, {when}. "
            f"At the furthest it was {value}, where {usual} is expected."
        )
    sentences = sentences or ["Over all rows together, no window raised an alert."]
    for rows in watched.filter("sustained").partition_by("metric", maintain_order=True):
        last = rows.tail(1)
        smoothed = last.select(shown(rows, "smoothed")[0]).item()
        sentences.append(
            f"{title(rows['metric'][0])} showed a sustained change in {plural(len(rows), 'window')}"
            f". In the last of them, starting {texts(last['window'])[0]}, it was {smoothed} when "
            "smoothed."
        )
    if (sliced := found.sliced.get("monitor")) is not None:
        if alerts := int(sliced["alert"].sum()):
            sentences.append(f"Single slices raised {plural(alerts, 'alert')}.")
        if lasting := int(sliced["sustained"].sum()):
            sentences.append(f"Single slices showed a sustained change {plural(lasting, 'time')}.")
    if empty := table.group_by("window").agg(pl.max("n")).filter(n=0).height:
        sentences.append(f"There are no usable rows in {plural(empty, 'window')}.")
    note = ""
    if table.filter("is_reference")["window"].n_unique() < FEW_STEPS:
        note = "The reference has so few windows that only a great change can raise an alert."
    return Lead("time", "Over time", sentences, note)


def _change(found: Findings) -> Lead:
    rows = found.overall["explain_change"]
    rows = rows.with_columns(
        texts(rows["value"]).alias("value"), texts(rows["feature"]).alias("feature")
    )
    figures = (shown(rows, name)[0] for name in ("before", "after", "share_before", "share_after"))
    sentence = pl.format(
        "Where {} is {}, it went from {} to {}, and the share of such rows from {} to {}.",
        "feature",
        "value",
        *figures,
    )
    note = "The windows from the first alert to the last are set against all the others. "
    note += shares_note(found.changed)
    return Lead("time", f"What changed in {spoken(found.changed)}", _said(rows, sentence), note)


def _slices(found: Findings) -> Lead:
    table = found.sliced["against_all"]
    metrics = series([spoken(name) for name in table["metric"].unique(maintain_order=True)])
    rows = table.with_columns(
        found.names(table).alias(gaps.NAME),
        pl.lit(gaps.EVERYONE).alias(gaps.AGAINST),
        (pl.col("value") - pl.col("difference")).alias(gaps.THEIRS),
    )
    rows = gaps.clearest(rows.filter(pl.col("difference") < 0))
    rows = rows.unique(gaps.NAME, keep="first", maintain_order=True)
    if rows.is_empty():
        none = f"No slice is worse than the whole in {metrics} by more than chance explains."
        return Lead("slices", "Weakest slices", [none])
    note = f"In all, {plural(rows.height, 'slice')} fell short of the whole by more than chance."
    return Lead("slices", "Weakest slices", _said(rows, gaps.sentence(rows, {})), note)


def _search(rows: pl.DataFrame) -> Lead:
    rows = rows.with_columns(texts(rows["slice"]).alias("slice"))
    figures = shown(rows, "value")[0], counted("n", "row"), shown_beside_value("rest")
    sentence = pl.format("Where {}, accuracy is {} ({}), against {} elsewhere.", "slice", *figures)
    none = "No combination of up to two features, with 30 rows or more, was found to be worse."
    return Lead("search", "Problem areas found by search", _said(rows, sentence) or [none])


def _errors(counts: pl.DataFrame) -> Lead:
    rows = confused(counts, [])
    sentence = pl.format(
        "{} of the class “{}” got the prediction “{}”.", counted("n", "row"), "y_true", "y_pred"
    )
    return Lead("classes", "Most common errors", _said(rows, sentence) or ["There are no errors."])
