"""Requirements in sentences: what each was checked on, and where it fails."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_clfmetrics.display.page import gaps, tables
from polars_clfmetrics.display.page.request import Checked, Findings
from polars_clfmetrics.display.text import counted, series, shown, spoken, spoken_in, texts
from polars_clfmetrics.errors import plural
from polars_clfmetrics.expressions import bounds_of, is_row_wise
from polars_clfmetrics.inputs.conditions import as_condition
from polars_clfmetrics.methods.require import holds_in
from polars_clfmetrics.methods.require_scope import ROW_NAMES

_OF_GROUPS = ("fairness", "score_fairness")
# The columns that the sentence for a row of each table tells in any case.
_TOLD = {
    **dict.fromkeys(_OF_GROUPS, ("n", "value", "ratio", "is_reference")),
    "disparity": ("lowest", "highest", "lowest_group", "highest_group"),
    "monitor": ("n", "value", "alert", "sustained"),
}
_SENTENCE, _IS_CLEAR = "sentence:", "is_clear:"


class Told(NamedTuple):
    condition: str
    is_met: bool
    about: str
    # The failures, the clearest first: each as a sentence, and all as a table.
    sentences: list[str]
    failures: tables.Table | None


def told(found: Findings, check: Checked) -> Told:
    verdict = check.verdict
    condition, scope = str(verdict), _scope(check)
    if verdict.absence:
        return Told(condition, False, f"Nothing could be checked: {verdict.absence}.", [], None)
    if verdict.failing.is_empty():
        about = f"Checked on {scope}. {_values(found, check)} {_in_groups(found, check)}"
        return Told(condition, True, about.strip(), [], None)
    rows = _failures(found, check)
    about = f"Checked on {scope}"
    about += f", and fails in {rows.height:,}." if verdict.checked.height > 1 else "."
    table = tables.table_of(rows, [tables.words("What fails", pl.col(_SENTENCE))], "clearest")
    return Told(condition, False, about, rows[_SENTENCE].head(3).to_list(), table)


def _scope(check: Checked) -> str:
    rows, within = check.verdict.checked, " within the slices" if check.is_sliced else ""
    if check.table in ("summary", "score_summary"):
        return plural(rows.height, "slice") if check.is_sliced else "all rows together"
    if check.table == "report":
        return plural(rows.height, "class") + within
    if check.table == "disparity":
        return plural(rows.height, "widest gap") + f" between groups{within}"
    metrics = series([spoken(name) for name in rows["metric"].unique(maintain_order=True)])
    where = "groups"
    if check.table == "monitor":
        rows, where = rows.filter(~pl.col("is_reference")), "windows outside the reference"
    return f"{plural(rows.height, 'figure')} for {where}{within} ({metrics})"


def _read(check: Checked) -> list[str]:
    return [*dict.fromkeys(as_condition(check.verdict.condition).meta.root_names())]


def _limits(check: Checked) -> dict[str, list[float]]:
    """The numbers that the condition sets each column beside."""
    condition = as_condition(check.verdict.condition)
    return {name: bounds_of(name, condition) for name in _read(check)}


def _ends(rows: pl.DataFrame, name: str, names: pl.Series, limits: list[float]) -> str:
    """`is 0.8`, or `runs from 0.7 (for a) to 0.9 (for b)`."""
    rows = rows.with_columns(names.alias(gaps.NAME)).drop_nulls(name).sort(name)
    said = rows.select(shown(rows, name, limits)[0].alias("text"), gaps.NAME).rows()
    if len(said) <= 1:
        return f"is {said[0][0] if said else 'undefined'}"
    return "runs from {} ({}) to {} ({})".format(*said[0], *said[-1])


def _values(found: Findings, check: Checked) -> str:
    """With several columns, some rows may be excused, and a range would mislead."""
    rows, (name, *others) = check.verdict.checked, _read(check) or [""]
    if others or not name or not rows.schema[name].is_numeric():
        return ""
    return (
        f"There, {spoken(name)} {_ends(rows, name, _subjects(found, rows), _limits(check)[name])}."
    )


def _in_groups(found: Findings, check: Checked) -> str:
    if not found.groups or check.table not in ("summary", "score_summary", "report"):
        return ""
    groups, said = gaps.all_groups(found), "It was not checked for each group"
    for name in _read(check):
        if (rows := groups.filter(pl.col("n") >= tables.SMALL, metric=name)).height:
            ends = _ends(rows, "value", rows[gaps.NAME], [])
            return f"{said}. Among groups that are not tiny, {spoken(name)} {ends}."
    return f"{said}."


def _subjects(found: Findings, rows: pl.DataFrame) -> pl.Series:
    names = found.names(rows)
    if "label" not in rows.columns or "label" in found.keys_of(rows):
        return names
    return "class " + texts(rows["label"]) + (" in " + names if found.keys_of(rows) else "")


def _failures(found: Findings, check: Checked) -> pl.DataFrame:
    rows, limits = check.verdict.failing, _limits(check)
    if check.table in _OF_GROUPS:  # the reference may be among the rows that pass
        whole = (found.sliced if check.is_sliced else found.overall)[check.table]
        same = ["metric", *found.keys_of(rows)]
        rows = gaps.described(found, whole).join(
            rows, same, "semi", nulls_equal=True, maintain_order="left"
        )
        sentence = gaps.sentence(rows, limits)
    else:
        rows = rows.with_columns(_subjects(found, rows).alias(gaps.NAME))
        sentence = _opening(check.table, rows)
    known = (*_TOLD.get(check.table, ()), *ROW_NAMES, *found.keys_of(rows))
    others = [
        pl.lit(f"{'the number of rows' if name in ('n', 'support') else spoken(name)} is ")
        + shown(rows, name, limits[name])[0]
        for name in limits
        if name not in known
    ]
    if others:
        lead = " Its " if check.table in _TOLD else " "
        sentence = sentence + lead + pl.concat_str(others, separator=" and ") + "."
    is_defined = pl.all_horizontal(pl.lit(True), *(pl.col(name).is_not_null() for name in limits))
    doubt = (
        pl.when(~is_defined)
        .then(pl.lit(" A figure that is undefined counts as failing."))
        .when(~pl.col(_IS_CLEAR))
        .then(pl.lit(" This could be chance."))
        .otherwise(pl.lit(""))
    )
    rows = rows.with_columns(_is_clear(check, rows)).with_columns(
        (sentence + doubt).alias(_SENTENCE)
    )
    sizes = pl.selectors.by_name("n", "support", require_all=False).as_expr()
    order = [~pl.col(_IS_CLEAR), pl.selectors.by_name("p_value", require_all=False), -sizes]
    if check.table == "monitor":
        order = [-(pl.col("value") - pl.col("expected")).abs()]
    return rows.sort(order, nulls_last=True, maintain_order=True)


def _opening(table: str, rows: pl.DataFrame) -> pl.Expr:
    if table == "disparity":
        ends = (
            c
            for end in ("lowest", "highest")
            for c in (shown(rows, end)[0], pl.col(f"{end}_group").fill_null("no group"))
        )
        criterion = spoken_in(rows, "criterion")
        return pl.format(
            "For “{}”, the rate behind {} runs from {} ({}) to {} ({}).",
            gaps.NAME,
            criterion,
            *ends,
        )
    if table == "monitor":
        figures = (
            spoken_in(rows, "metric"),
            *(shown(rows, name)[0] for name in ("value", "expected")),
        )
        lasting = pl.format(
            " The change is sustained, at {} when smoothed.", shown(rows, "smoothed")[0]
        )
        return pl.format(
            "For “{}” from {}, {} is {}, where {} is expected.{}",
            gaps.NAME,
            pl.lit(texts(rows["window"])),
            *figures,
            pl.when("sustained").then(lasting).otherwise(pl.lit("")),
        )
    size = "n" if "n" in rows.columns else "support"
    if rows.schema[size].is_float():
        return pl.format("For “{}”,", gaps.NAME)
    return pl.format("For “{}” ({}),", gaps.NAME, counted(size, "row"))


def _is_clear(check: Checked, rows: pl.DataFrame) -> pl.Series:
    """Whether a row would fail wherever in their intervals its figures truly lie."""
    condition = as_condition(check.verdict.condition)
    bounded = [name for name in _read(check) if f"{name}_low" in rows.columns]
    is_clear = pl.repeat(True, rows.height, eager=True).alias(_IS_CLEAR)
    if not (bounded and is_row_wise(condition, rows.schema)):
        return is_clear
    for share in np.linspace(0, 1, 9):
        moved = {
            name: (1 - share) * pl.col(f"{name}_low")
            + share * pl.col(f"{name}_high").clip(None, 1e9)
            for name in bounded
        }
        is_clear &= ~holds_in(rows.with_columns(**moved), condition).fill_null(True)
    return is_clear
