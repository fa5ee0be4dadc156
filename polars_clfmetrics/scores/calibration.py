"""`calibration`: mean score against observed rate, in bins that close on the right."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, blocks, compact, divide, nullable, sum_by
from polars_clfmetrics.counting.group import finish
from polars_clfmetrics.counting.slices import Slices, in_runs, per_slice
from polars_clfmetrics.errors import InputError, check_choice, check_limit
from polars_clfmetrics.options import Columns, Frame, Options, Scores, as_numbers, check_whole
from polars_clfmetrics.scores.columns import ScoreColumns, Scored
from polars_clfmetrics.scores.ranked import Ranked
from polars_clfmetrics.tables.estimate import Share

Strategy: TypeAlias = Literal["uniform", "quantile"]
MOST_BINS = 10_000
MOST_QUANTILES = 100_000_000


def calibration(
    frame: Frame,
    y_true: Columns,
    y_score: Scores,
    bins: int | Sequence[float],
    strategy: Strategy,
    options: Options,
) -> Frame:
    check_choice("strategy", strategy, ["uniform", "quantile"])
    edges = _edges(bins, strategy)
    scores = ScoreColumns.read(frame, y_true, y_score, options, (float(edges[0]), float(edges[-1])))

    def bin_of(scored: Scored) -> pl.Expr:
        # Given edges are met in the score's own precision; even bins follow scikit-learn.
        return _bin(scored.score, edges if isinstance(bins, Integral) else scored.rounded(edges))

    def by_quantile(rows: pl.DataFrame, slices: Slices) -> pl.DataFrame:
        binned = (_by_quantile(rows, slices, place, edges) for place in scores.reported())
        return scores.stacked([_bins_table(*each, options) for each in binned], slices)

    def table(cells: pl.DataFrame, slices: Slices) -> pl.DataFrame:
        if strategy == "quantile":
            size = slices.size * len(scores.reported()) * len(edges)
            check_limit(size, MOST_QUANTILES, "quantiles", "pass fewer `bins` or slices")
            return in_runs(cells, slices, len(edges), by_quantile)
        limits = np.broadcast_to(edges.round(15), (slices.size, len(edges)))
        parts = scores.of_each_class(cells, slices)
        return scores.stacked([_bins_table(c, s.ids, limits, options) for c, s in parts], slices)

    def derive(counted: pl.DataFrame) -> pl.DataFrame:
        cells = scores.clean(counted)
        return per_slice(cells, counted, scores.selection, lambda slices: table(cells, slices))

    if strategy == "quantile":
        scores.gather(scores.reported())
        return finish(scores.selection.read(frame), derive)
    return finish(scores.count_bins(frame, bin_of, sum_scores=True), derive)


def uniform_bin(score: pl.Expr, bins: int) -> pl.Expr:
    return _bin(score, _edges(bins, "uniform"))


def _bin(score: pl.Expr, edges: Array) -> pl.Expr:
    return score.cast(pl.Float64).bin_intervals(
        pl.Series(edges[1:-1]), labels=False, right_closed=True
    )


def _edges(bins: int | Sequence[float], strategy: Strategy) -> Array:
    if isinstance(bins, Integral):
        check_whole("bins", bins, least=1, most=MOST_BINS)
        return np.linspace(0, 1, int(bins) + 1)
    edges = as_numbers("bins", bins)
    if strategy == "quantile":
        raise InputError('strategy="quantile" finds its own edges; give `bins` as a number')
    if len(edges) < 2 or edges[0] < 0 or edges[-1] > 1 or (np.diff(edges) <= 0).any():
        raise InputError("the edges in `bins` must rise, from 0 or more to 1 or less")
    return edges


def _by_quantile(
    rows: pl.DataFrame, slices: Slices, place: int, shares: Array
) -> tuple[pl.DataFrame, Array, Array]:
    """Bins with equal numbers of rows in each slice, cut where NumPy's percentiles fall."""
    ranked = Ranked.of(rows, slices, place)
    n = rows["n"].to_numpy() if "n" in rows else np.ones(rows.height, np.int64)
    ids, scores, counts = replace(ranked, weight=n if "n" in rows else None).curve()
    sizes = sum_by(slices.ids, n, slices.size)
    ends = np.cumsum(sizes)
    reached = counts["tp"] + counts["fp"] + (ends - sizes)[ids]

    def nth_smallest(nth: Array) -> Array:
        found = np.searchsorted(reached, ends[:, None] - nth)
        values: Array = np.append(scores, np.nan).take(found, mode="clip")  # a slice may be empty
        return values

    position = (sizes[:, None] - 1) * (shares * 100 / 100)  # NumPy's own rounding
    below, fraction = nth_smallest(np.floor(position)), position % 1
    above = nth_smallest(np.ceil(position))
    gap = above - below
    limits = np.where(fraction < 0.5, below + gap * fraction, above - gap * (1 - fraction))

    bins = _bisect(limits[:, 1:-1], slices.ids, ranked.score)
    score = ranked.score.astype(float) * (n if ranked.weight is None else ranked.weight)
    weights = {name: rows[name] for name in ("weight", "weight_sq") if name in rows}
    cells = pl.DataFrame({"n": n, "bin": bins, "truth": ranked.truth, "score": score, **weights})
    return cells, slices.ids, limits


def _bisect(edges: Array, ids: Array, score: Array) -> Array:
    """How many of its slice's edges lie below each score. `edges` is shaped (slice, edge)."""
    steps = edges.shape[1].bit_length()
    padding = (0, 0), (1, 2**steps - 1 - edges.shape[1])
    padded = np.pad(edges, padding, constant_values=np.inf).ravel()
    found = ids << steps
    for rows in blocks(len(score)):
        for step in reversed(range(steps)):
            found[rows] += (padded[found[rows] + 2**step] < score[rows]) << step
    bins: Array = found - (ids << steps)
    return bins


def _bins_table(cells: pl.DataFrame, ids: Array, limits: Array, options: Options) -> pl.DataFrame:
    bins = limits.shape[1] - 1
    present, index = compact(ids * bins + cells["bin"].to_numpy(), len(limits) * bins)
    slice_ids, place = np.divmod(present, bins)

    def total(name: str, factor: Array | int = 1) -> Array:
        return sum_by(
            index, cells[name if name in cells else "n"].to_numpy() * factor, len(present)
        )

    share = Share(total("weight", cells["truth"].to_numpy()), total("weight"), total("weight_sq"))
    columns = {
        "slice": slice_ids,
        "bin_low": limits[slice_ids, place],
        "bin_high": limits[slice_ids, place + 1],
        "n": total("n"),
        "mean_score": divide(total("score"), share.whole),
        "observed": divide(share.part, share.whole),
    }
    if options.confidence is not None:
        _, columns["observed_low"], columns["observed_high"] = share.wilson(options.confidence)
    return pl.DataFrame([nullable(name, values) for name, values in columns.items()])
