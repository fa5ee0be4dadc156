"""Groups beside their reference: in sentences, and in tables."""

import polars as pl

from polars_clfmetrics.display.page import tables
from polars_clfmetrics.display.page.request import Findings
from polars_clfmetrics.display.page.tables import Table
from polars_clfmetrics.display.text import (
    counted,
    meaning,
    shown,
    shown_beside_value,
    spoken_in,
    title,
)

# The columns that `described` adds.
NAME, AGAINST, THEIRS = "name:", "against:", "theirs:"
EVERYONE = "all rows together"


def described(found: Findings, fairness: pl.DataFrame) -> pl.DataFrame:
    """With the name of each group and of its reference, and the reference's value."""
    apart = ["metric", *(key for key in found.keys_of(fairness) if key not in found.groups)]

    def of_reference(name: str) -> pl.Expr:
        return pl.col(name).filter("is_reference").first().over(apart)

    is_overall = pl.col("difference").is_not_null() & ~pl.col("is_reference").any().over(apart)
    return fairness.with_columns(found.names(fairness).alias(NAME)).with_columns(
        pl.when(is_overall).then(pl.lit(EVERYONE)).otherwise(of_reference(NAME)).alias(AGAINST),
        of_reference("value").fill_null(pl.col("value") - pl.col("difference")).alias(THEIRS),
    )


def sentence(rows: pl.DataFrame, limits: dict[str, list[float]]) -> pl.Expr:
    """For `described` rows. `limits` has the columns that a condition reads, and its numbers."""
    value, ratio = (shown(rows, name, limits.get(name, ()))[0] for name in ("value", "ratio"))
    theirs = shown_beside_value(THEIRS)
    own = pl.format(
        "For “{}”, {} is {} ({})", NAME, spoken_in(rows, "metric"), value, counted("n", "row")
    )
    if limits and not any(name.startswith(("ratio", "difference", "p_")) for name in limits):
        return own + "."
    times = pl.when(pl.col("ratio").is_not_null()).then(pl.format(", a ratio of {}", ratio))
    against = pl.format(", against {} for “{}”", theirs, AGAINST) + times.fill_null("")
    against = pl.when("is_reference").then(pl.lit(", and this is the reference")).otherwise(against)
    return own + against.fill_null(", and it has no reference") + "."


def clearest(rows: pl.DataFrame) -> pl.DataFrame:
    """The gaps that chance is unlikely to explain, by how far their interval lies from none."""
    sure = pl.max_horizontal(pl.col("difference_low"), -pl.col("difference_high"))
    significant = rows.filter(pl.col("p_adjusted") < 0.05, ~pl.col("is_small"))
    return significant.sort(sure, descending=True, maintain_order=True)


def all_groups(found: Findings) -> pl.DataFrame:
    parts = (
        found.overall[name] for name in ("fairness", "score_fairness") if name in found.overall
    )
    return pl.concat(described(found, part) for part in parts)


def group_tables(found: Findings, rows: pl.DataFrame) -> dict[str, Table]:
    """A row for each group, with its metrics side by side."""
    metrics = rows["metric"].unique(maintain_order=True).to_list()
    # Each metric has a row for each group, in one order. The first is over all of a group's rows.
    parts = rows.partition_by("metric", maintain_order=True)
    wide = parts[0].select(NAME, "n", *(["grouping"] if len(found.groups) > 1 else []))
    if not found.has_truth:
        selected = found.overall["selected"]
        wide = wide.with_columns(selected["tp"], applicants=selected["tp"] + selected["tn"])
    for metric, part in zip(metrics, parts, strict=True):
        own = part.select(r"^(value|ratio)(_low|_high)?$", "is_reference", AGAINST)
        wide = wide.hstack(own.select(pl.all().name.prefix(f"{metric} ")))
    if len(found.groups) > 1:  # each column by itself comes before the crossings
        crossings = pl.col("grouping").str.count_matches(" & ", literal=True)
        wide = wide.sort(crossings, "grouping", maintain_order=True)

    def ratio(metric: str, head: str) -> tables.Column:
        is_reference = pl.when(f"{metric} is_reference").then(pl.lit("reference"))
        return tables.numbers(wide, f"{metric} ratio", head, is_reference)

    group = tables.words("Group", pl.col(NAME))
    references = pl.concat_list(f"{metric} {AGAINST}" for metric in metrics).list.drop_nulls()
    against = tables.words(
        "Compared with", references.list.unique(maintain_order=True).list.join("; ")
    )
    values = [tables.numbers(wide, f"{metric} value", title(metric)) for metric in metrics]
    if not found.has_truth:
        heads = {"n": "Applicants", "tp": "Selected"}
        if found.options.weight is not None:
            heads = {"n": "Applicants", "applicants": "Their weight", "tp": "Selected, by weight"}
        sizes = [tables.numbers(wide, name, head) for name, head in heads.items()]
        columns = [group, *sizes, *values, ratio(metrics[0], "Impact ratio"), against]
        return {"Selections and impact ratios": tables.table_of(wide, columns, "first groups")}
    ratios = [ratio(metric, title(metric)) for metric in metrics]
    return {
        "Each group's figures": tables.table_of(
            wide, [group, tables.numbers(wide, "n"), *values], "first groups"
        ),
        "As ratios to the reference": tables.table_of(
            wide, [group, *ratios, against], "first groups"
        ),
    }


def widest(found: Findings) -> Table:
    rows = found.overall["disparity"]
    names = pl.Series([title(name) for name in rows["criterion"]])
    names = names + ", by " + rows["grouping"] if len(found.groups) > 1 else names
    about = pl.Series([meaning(name) for name in rows["criterion"]])
    rows = rows.with_columns(names.alias(NAME), about.alias("about:"))
    ends = [
        tables.numbers(rows, end, detail=pl.col(f"{end}_group")) for end in ("lowest", "highest")
    ]
    gaps = [tables.numbers(rows, name) for name in ("difference", "ratio")]
    return tables.table_of(
        rows, [tables.words("Criterion", pl.col(NAME), pl.col("about:")), *ends, *gaps]
    )
