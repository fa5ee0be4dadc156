"""Names, numbers and metrics in the words that a reader sees."""

from collections.abc import Iterator, Sequence
from datetime import time
from itertools import takewhile

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import grouped
from polars_clfmetrics.errors import printable
from polars_clfmetrics.metrics import TABLE, find_metrics, is_metric
from polars_clfmetrics.values import exact_values

UNDEFINED = "undefined"
_NAMES = {
    "f1": "F1",
    "roc_auc": "ROC AUC",
    "mcc": "MCC",
    "ece": "calibration error",
    "fpr": "false positive rate",
    "fnr": "false negative rate",
    "lr_positive": "positive likelihood ratio",
    "lr_negative": "negative likelihood ratio",
    "npv": "negative predictive value",
    "ppv": "positive predictive value",
    "n": "rows",
    "support": "rows",
}
_MEANINGS = {
    "accuracy": "the share of rows that were predicted correctly",
    "precision": "of the rows predicted positive, the share that truly are",
    "recall": "of the rows that truly are positive, the share that were found",
    "f1": "a balance of precision and recall, which is high only if both are",
    "selection_rate": "the share of rows that were predicted positive, or selected",
    "fpr": "of the rows that truly are negative, the share wrongly predicted positive",
    "fnr": "of the rows that truly are positive, the share that were missed",
    "specificity": "of the rows that truly are negative, the share that were predicted so",
    "npv": "of the rows predicted negative, the share that truly are",
    "lr_positive": "how many times likelier a positive prediction is for a truly positive row",
    "lr_negative": "how many times as likely a negative prediction is for a truly positive row",
    "answer_rate": "the share of rows that got a usable prediction",
    "roc_auc": "how often a positive row has a higher score than a negative one; 0.5 is chance",
    "average_precision": "precision, averaged over all the thresholds",
    "ece": "how far a score lies, on average, from the real rate among rows with such a score",
    "demographic_parity": "whether groups are selected at the same rate",
    "equal_opportunity": "whether groups have the same recall",
    "equalized_odds": "whether groups have the same recall and the same false positive rate",
    "predictive_parity": "whether groups have the same precision",
}


def as_text(value: object) -> str:
    return "(null)" if value is None else printable(str(value))


def without_midnights(values: pl.Series) -> pl.Series:
    """Times that all begin a day in their own zone are that day."""
    is_daily = values.dtype == pl.Datetime and (values.dt.time() == time(0)).all()
    return values.dt.date() if is_daily else values


def texts(values: pl.Series) -> pl.Series:
    values = without_midnights(values)
    distinct = values.unique(maintain_order=True)
    spelled = pl.Series([as_text(value) for value in exact_values(distinct)], dtype=pl.String)
    places = pl.DataFrame({"value": distinct}).with_row_index()
    found = values.to_frame("value").join(
        places, "value", "left", nulls_equal=True, maintain_order="left"
    )
    return spelled.gather(found["index"])


def shortened(names: pl.Series, most: int) -> pl.Series:
    """To about so many letters. Names that differ still do."""
    distinct = names.unique(maintain_order=True).to_list()
    short: dict[str, str] = {}
    for label, alike in grouped(distinct, lambda name: _without_middle(name, most)).items():
        labels = [label] if len(alike) == 1 else _where_they_differ(alike, most)
        short.update(zip(alike, labels, strict=True))
    for label, alike in grouped(distinct, short.__getitem__).items():
        if len(alike) > 1:
            short |= {name: f"{label} ({place})" for place, name in enumerate(alike, 1)}
    return names.replace_strict(short, return_dtype=pl.String)


def _without_middle(name: str, most: int) -> str:
    """Long names often share their start or their end, so both stay."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def _where_they_differ(names: Sequence[str], most: int) -> list[str]:
    pairs = zip(min(names), max(names), strict=False)
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    start, length = max(shared - most // 6, 0), most // 2
    return [
        f"{name[: most // 4]}…{name[start : start + length]}…{name[-most // 6 :]}" for name in names
    ]


def count(whole: pl.Expr) -> pl.Expr:
    """1,234,567."""

    def spell(numbers: pl.Series) -> pl.Series:
        return pl.Series(
            [None if n is None else f"{n:,}" for n in numbers.to_list()], dtype=pl.String
        )

    return whole.map_batches(spell, pl.String, is_elementwise=True)


def figure(
    value: pl.Expr, low: pl.Expr, high: pl.Expr, apart_from: Sequence[float] = ()
) -> tuple[pl.Expr, pl.Expr]:
    """A value as text, and its interval, which is null if there is none."""

    def values(columns: Sequence[pl.Series]) -> pl.Series:
        found = _with_places(columns, apart_from)
        return _signed([f"{v:z,.{p}f}" if v == v else UNDEFINED for v, _, _, p in found])

    def intervals(columns: Sequence[pl.Series]) -> pl.Series:
        return _signed([
            f"{low:z,.{p}f}{' to ' if low < 0 else '–'}{high:z,.{p}f}" if low <= high else None
            for _, low, high, p in _with_places(columns, apart_from)
        ])  # fmt: skip

    text, interval = (
        pl.map_batches([value, low, high], spell, pl.String, is_elementwise=True)
        for spell in (values, intervals)
    )
    return text, interval


def _signed(numbers: Sequence[str | None]) -> pl.Series:
    return pl.Series(numbers, dtype=pl.String).str.replace_all("-", "−", literal=True)


def _with_places(
    columns: Sequence[pl.Series], apart_from: Sequence[float]
) -> Iterator[tuple[float, float, float, int]]:
    """Three decimal places, or enough to tell the limits apart, and the value from its marks."""
    value, low, high = np.broadcast_arrays(*(c.cast(pl.Float64).to_numpy() for c in columns))
    # Where the interval takes in 0 or 1, the value is near it only by chance.
    distances = [np.where((low < end) & (end < high), 1, np.abs(value - end)) for end in (0, 1)]
    distances += [np.abs(value - mark) for mark in apart_from]
    finest = [np.where(each < 1e-3, each / 10, 1) for each in distances]
    with np.errstate(invalid="ignore"):
        steps = np.array([*finest, high - low])
    places = np.ceil(-np.log10(np.where(steps > 1e-13, steps, 1).clip(max=1e-3).min(axis=0)))
    return zip(*(each.tolist() for each in (value, low, high, places.astype(int))), strict=True)


def spoken(name: str) -> str:
    """As it stands within a sentence."""
    stem = name.removesuffix("_macro")
    said = _NAMES.get(stem) or stem.replace("_", " ")
    return said if stem == name else f"macro {said}"


def title(name: str) -> str:
    said = spoken(name)
    return said[0].upper() + said[1:]


def meaning(name: str) -> str:
    if (stem := name.removesuffix("_macro")) != name:
        return f"{spoken(stem)} for each class in turn, averaged so that all classes count alike"
    if name in _MEANINGS or not is_metric(name):
        return _MEANINGS.get(name, "")
    own = next((metric.name for metric in TABLE if name in metric.aliases), name)
    return _MEANINGS.get(own) or find_metrics(name)[0].about


def spoken_in(table: pl.DataFrame, column: str) -> pl.Expr:
    """For a column of names."""
    names = {name: spoken(name) for name in table[column].unique()}
    return pl.col(column).replace_strict(names, return_dtype=pl.String)


def shown(
    table: pl.DataFrame, name: str, apart_from: Sequence[float] = ()
) -> tuple[pl.Expr, pl.Expr]:
    """A column as text, and its interval where the table has one."""
    column, nothing = pl.selectors.by_name(name).as_expr(), pl.lit(None, pl.Float64)
    dtype = table.schema[name]
    if not dtype.is_float():
        text = count(column) if dtype.is_integer() else column.cast(pl.String)
        return text.fill_null(UNDEFINED), nothing.cast(pl.String)
    low, high = (
        pl.col(n) if n in table.columns else nothing for n in (f"{name}_low", f"{name}_high")
    )
    return figure(column, low, high, apart_from)


def shown_beside_value(name: str) -> pl.Expr:
    """A column with as many digits as `value` needs."""
    return figure(pl.col(name), pl.col("value_low"), pl.col("value_high"))[0]


def counted(column: str, noun: str) -> pl.Expr:
    """`1 row`, `2,000 rows`."""
    ending = pl.when(pl.col(column) == 1).then(pl.lit("")).otherwise(pl.lit("s"))
    return count(pl.col(column)) + f" {noun}" + ending


def series(items: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def shares_note(name: str) -> str:
    """`explain_change` gives shares of the metric's denominator."""
    share = find_metrics(name)[0].as_proportion
    if share is None or share.is_of_all_rows:  # without one, it is a mean of each row's loss
        return "A share is of all rows."
    return f"A share is only of the rows that count in {spoken(name)}, and not of all rows."
