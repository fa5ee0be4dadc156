"""`worst_slices`: the metric's side of the search, and the table of findings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, blocks, divide, in_threads, sum_by
from polars_clfmetrics.audit.features import check_feature, make_feature
from polars_clfmetrics.audit.search import Rows, Search, check_combinations
from polars_clfmetrics.counting.columns import KEY, Selection, as_expr
from polars_clfmetrics.counting.group import collected
from polars_clfmetrics.counting.labels import LabelColumns
from polars_clfmetrics.counting.slices import Slices
from polars_clfmetrics.errors import InputError, check_limit
from polars_clfmetrics.metrics import Metric, find_metrics
from polars_clfmetrics.options import (
    Columns,
    Frame,
    Options,
    as_list,
    check_fraction,
    check_whole,
    least_rows,
)
from polars_clfmetrics.stats.significance import log_excess_bound, log_tail
from polars_clfmetrics.tables.estimate import (
    Share,
    cell_shares,
    estimate,
    refuse_counts,
    rows_behind,
)
from polars_clfmetrics.tables.evaluate import check_label_metrics, check_order, evaluate
from polars_clfmetrics.tables.tally import Tally

MOST_CELLS = 20_000
_LEVELS = 16
_SCHEMA = {"slice": pl.String, "n": pl.Int64} | dict.fromkeys(
    ["value", "value_low", "value_high", "rest", "difference", "p_adjusted"], pl.Float64
)
_MEASURES = ("n", "weight", "weight_sq")


@dataclass(frozen=True)
class Limits:
    depth: int
    min_size: float
    top: int
    alpha: float

    def __post_init__(self) -> None:
        check_whole("depth", self.depth, least=1, most=4)
        check_whole("top", self.top, least=1, most=1000)
        check_fraction("alpha", self.alpha, 0.05)


def worst_slices(
    frame: Frame,
    y_true: Columns,
    y_pred: Columns,
    features: Columns,
    name: str | Metric,
    limits: Limits,
    options: Options,
) -> pl.DataFrame:
    (metric,) = find_metrics([name])
    refuse_counts([metric], "worst_slices")
    if metric.higher_is_better is None:
        raise InputError(f"{metric.name!r} is neither good nor bad, so no slice is worst in it")
    labels = _read(frame, y_true, y_pred, features, limits.depth, options)
    check_label_metrics([metric], multilabel=labels.multilabel)
    rows = labels.clean(collected(labels.selection.read(frame)))
    rows, classes = labels.encode(rows, positive=metric.is_binary)

    cells = Slices.of(rows, ["y_true", "y_pred"])
    measures = {name: rows[name].to_numpy() for name in _MEASURES if name in rows}

    def tally(side: Array, sides: int) -> Tally:
        """The cells, with a slice for each side that rows can be on."""
        ids, size = side * cells.size + cells.ids, sides * cells.size
        sums = {"n": np.bincount(ids, minlength=size)}
        sums |= {name: sum_by(ids, values, size) for name, values in measures.items()}
        table = pl.concat([pl.DataFrame(cells.keys)] * sides).with_columns(**sums)
        used = sums["n"] > 0
        return Tally(table.filter(used), Slices(np.flatnonzero(used) // cells.size, sides), classes)

    findings = []
    if rows.height:
        whole = tally(np.zeros(1, np.int64), 1)
        check_order(whole, [metric])
        search = _search(rows.select(labels.selection.keys), measures, cells, whole, metric, limits)
        for predicate, mask, p in islice(search.findings(limits.depth), 2 * limits.top):
            split = tally(mask.astype(np.int64), 2)
            if _is_worse(split, metric):
                findings.append(_finding(predicate, p, split, metric, options))
            if len(findings) == limits.top:
                break
    table = pl.DataFrame(findings, _SCHEMA, orient="row").fill_nan(None)
    return table.sort("value", descending=not metric.higher_is_better, maintain_order=True)


def _read(
    frame: Frame, y_true: Columns, y_pred: Columns, features: Columns, depth: int, options: Options
) -> LabelColumns:
    if not all(as_expr("features", f).meta.is_column_selection() for f in as_list(features)):
        raise InputError(
            "`features` must be columns, since findings are predicates on them; "
            "add a derived column with `with_columns` first"
        )
    selection = Selection.start(frame, options)
    if not selection.add_keys("features", features):
        raise InputError("`features` must name at least one column")
    check_combinations(len(selection.keys), depth)
    for key, dtype in selection.source.select(selection.key_columns).collect_schema().items():
        check_feature(key.removeprefix(KEY), dtype)
    return LabelColumns.add(selection, {"y_true": y_true, "y_pred": y_pred})


def _search(
    columns: pl.DataFrame,
    measures: dict[str, Array],
    cells: Slices,
    whole: Tally,
    metric: Metric,
    limits: Limits,
) -> Search:
    least = float(least_rows(limits.min_size, rows_behind(whole, metric))[0])
    n = pl.Series("n", measures["n"]) if "n" in measures else None
    bins = 10 if limits.depth <= 2 else 5
    features = in_threads(
        lambda column: make_feature(column.alias(column.name.removeprefix(KEY)), n, bins, least),
        columns.get_columns(),
    )
    test: Callable[[Array, Array], Array]
    if metric.is_proportion:
        share = cell_shares(whole, metric)
        bad = (share.part > 0) != metric.higher_is_better
        kinds, count, test = np.where(share.whole > 0, bad, 2), 2, _fisher
    else:
        kinds, harms = _harms(whole, metric)
        count, test = len(harms), partial(_chernoff, harms)
    weights = [measures[name] for name in ("weight", "weight_sq") if name in measures]
    rows = Rows(features, kinds.astype(np.uint8)[cells.ids], count, measures.get("n"), weights)
    return Search(rows, test, least, limits.alpha)


def _fisher(inner: Array, outer: Array) -> Array:
    """One-sided, on good and bad rows. Slices that are plainly not significant are spared it."""

    def share(sums: Array) -> Share:
        weight, squares = (sums[1], sums[2]) if len(sums) > 1 else (sums[0], sums[0])
        return Share(weight[:, 1], weight.sum(axis=1), squares.sum(axis=1))

    bad, size = share(inner).rounded()
    other_bad, other_size = share(outer).without(share(inner)).rounded()
    marked, total = bad + other_bad, size + other_size
    mean = divide(size * marked, total)
    spread = mean * divide((total - marked) * other_size, total**2)
    likely = np.flatnonzero((bad > mean) & ((bad - mean) ** 2 > spread / 4))
    log_p = np.zeros(len(bad))
    log_p[likely] = log_tail(bad[likely], marked[likely], size[likely], total[likely])
    return log_p


def _chernoff(harms: Array, inner: Array, outer: Array) -> Array:
    outer = np.broadcast_to(outer, inner.shape)
    if len(inner) > 1:  # weights become effective counts, by the slice's own spread of weights
        scale = np.nan_to_num(divide(inner[1].sum(axis=1), inner[2].sum(axis=1)), posinf=0)[:, None]
        inner, outer = inner[1:2] * scale, outer[1:2] * scale
    rest = outer[0] - inner[0]
    means = [divide(part @ harms, part.sum(axis=1)) for part in (inner[0], rest)]
    worse = np.flatnonzero(means[0] > means[1])
    log_p = np.zeros(inner.shape[1])
    log_p[worse] = log_excess_bound(inner[0, worse], outer[0, worse], harms)
    return log_p


def _harms(whole: Tally, metric: Metric) -> tuple[Array, Array]:
    """Sort cells into a few kinds, by how much one more row of each would harm the metric."""
    size, weight = whole.cells.height, whole.weight.astype(float)
    check_limit(size, MOST_CELLS, "pairs of true and predicted class", "search on 'accuracy'")
    base, step = evaluate(whole, [metric], None)[metric.name], 1e-7 * weight.sum()

    def change(block: slice) -> Array:
        nudged = weight + step * np.eye(block.stop - block.start, size, block.start)
        return evaluate(whole, [metric], None, nudged)[metric.name][:, 0]

    gains = np.concatenate([change(block) for block in blocks(size, 2**20 // size)]) - base
    harm = np.nan_to_num(-gains if metric.higher_is_better else gains) * (weight > 0)
    harm = (harm - harm.min()) / (np.ptp(harm) or 1)
    _, kinds = np.unique(
        harm.round(4) if size <= _LEVELS else np.rint(harm * _LEVELS), return_inverse=True
    )
    return kinds, np.bincount(kinds, harm) / np.bincount(kinds)


def _is_worse(split: Tally, metric: Metric) -> bool:
    """At equal total weight, since a user's metric may be a sum, such as a cost."""
    equal = np.nan_to_num(divide(split.weight, split.total(split.weight)[split.slices.ids]))
    rest, value = evaluate(split, [metric], None, equal)[metric.name]
    return bool(value < rest if metric.higher_is_better else value > rest)


def _finding(predicate: str, p: float, split: Tally, metric: Metric, options: Options) -> list[Any]:
    (rest, value), (_, low), (_, high) = estimate(split, [metric], options)[metric.name]
    return [predicate, rows_behind(split, metric)[1], value, low, high, rest, value - rest, p]
