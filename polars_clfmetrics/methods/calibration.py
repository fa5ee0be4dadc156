"""`calibration`: mean score against observed rate, in bins that close on the right."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, nullable
from polars_clfmetrics.errors import Message, check_choice, check_limit, refusal
from polars_clfmetrics.evaluation.clusters import ways_of
from polars_clfmetrics.evaluation.confusion.outcomes import Outcomes, bin_moments
from polars_clfmetrics.evaluation.formulas import Counts
from polars_clfmetrics.evaluation.scores import OneVsRest, bin_of
from polars_clfmetrics.evaluation.sorted_scores.in_memory import ScoresInMemory
from polars_clfmetrics.evaluation.sorted_scores.quantiles import bisect, nth_smallest
from polars_clfmetrics.evaluation.units import Slices, Units
from polars_clfmetrics.inference.estimate import estimates
from polars_clfmetrics.inputs.columns import Inputs, Model, Roles
from polars_clfmetrics.inputs.scores import Scored
from polars_clfmetrics.kernels.codes import compact
from polars_clfmetrics.metrics import find_metrics
from polars_clfmetrics.options import Columns, Numbers, Options, Scores, as_numbers, check_whole
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_bins, for_ranking
from polars_clfmetrics.pipeline.sample import Sample, design_of
from polars_clfmetrics.pipeline.tables import for_each_class, metric_columns, wide_table
from polars_clfmetrics.sources.frames import Out, Source

Strategy: TypeAlias = Literal["uniform", "quantile"]
MOST_BINS = 10_000
MOST_QUANTILES = 100_000_000
# A bin's observed rate is the precision of predicting the class for all of its rows.
_OBSERVED = replace(find_metrics("precision")[0], name="observed")


def calibration(
    source: Source[Out],
    y_true: Columns,
    y_score: Scores,
    bins: int | Numbers,
    strategy: Strategy,
    options: Options,
) -> Out:
    check_choice("strategy", strategy, ["uniform", "quantile"])
    edges = _edges(bins, strategy)
    span = float(edges[0]), float(edges[-1])
    inputs = source.describe(Roles(y_true, [Model.from_scores(y_score)]), options)

    def in_bins(sample: Sample, _: int) -> pl.DataFrame:
        limits = np.broadcast_to(edges.round(15), (sample.slices.size, len(edges)))
        bins, truth, score = (sample.table[name].to_numpy() for name in ("bin", "truth", "score"))
        return _bins_table(sample.units, bins, truth, score, limits, inputs)

    def by_quantile(sample: Sample) -> pl.DataFrame:
        size = sample.slices.size * len(inputs.scores["y_pred"].reported()) * len(edges)
        check_limit(size, MOST_QUANTILES, "quantiles", Message("pass fewer {bins} or slices"))
        return sample.in_blocks(len(edges), partial(for_each_class, partial(_by_quantile, edges)))

    if strategy == "quantile":
        return run(source, inputs, partial(for_ranking, span), by_quantile)
    is_given = not isinstance(bins, Integral)
    binning = partial(_bin, edges, is_given=is_given)
    plan = partial(
        for_bins, binning, span, sum_scores=True, bounds=edges.tolist() if is_given else []
    )
    return run(source, inputs, plan, partial(for_each_class, in_bins))


def _bin(edges: Array, scored: Scored, *, is_given: bool) -> pl.Expr:
    """Given edges are met in the score's own precision; even bins follow scikit-learn."""
    return bin_of(scored.score, scored.rounded(edges) if is_given else edges)


def _edges(bins: int | Numbers, strategy: Strategy) -> Array:
    if isinstance(bins, Integral):
        check_whole("bins", bins, least=1, most=MOST_BINS)
        return np.linspace(0, 1, int(bins) + 1)
    edges = as_numbers("bins", bins)
    if strategy == "quantile":
        raise refusal("{strategy:quantile} finds its own edges; give {bins} as a number")
    if len(edges) < 2 or edges[0] < 0 or edges[-1] > 1 or (np.diff(edges) <= 0).any():
        raise refusal("the edges in {bins} must rise, from 0 or more to 1 or less")
    return edges


def _by_quantile(shares: Array, sample: Sample, index: int) -> pl.DataFrame:
    """Bins with equal numbers of rows in each slice, cut where NumPy's percentiles fall."""
    ranked, sizes = OneVsRest(sample.scores, index).sorted(), sample.units.rows()
    position = (sizes[:, None] - 1) * (shares * 100 / 100)  # NumPy's own rounding
    below, above = nth_smallest(ranked, np.array([np.floor(position), np.ceil(position)]))
    gap, fraction = above - below, position % 1
    limits = np.where(fraction < 0.5, below + gap * fraction, above - gap * (1 - fraction))

    def bin_of_rows(rows: ScoresInMemory) -> Array:
        return bisect(limits[:, 1:-1], rows.units.slices.ids, rows.score)

    return _bins_table(*ranked.in_bins(bin_of_rows), limits, sample.inputs)


def _bins_table(
    units: Units, bins: Array, truth: Array, scores: Array, limits: Array, inputs: Inputs
) -> pl.DataFrame:
    """From each unit's bin, truth and weighted sum of scores, and each slice's edges."""
    width, design = limits.shape[1] - 1, design_of(inputs)
    present, index = compact(units.slices.ids * width + bins, len(limits) * width)
    slice_ids, position = np.divmod(present, width)
    units = replace(units, slices=Slices(index, len(present)))

    def counts(weight: Array) -> Counts:
        tp, fp = (units.total(weight * (truth == side)) for side in (1, 0))
        return {"tp": tp, "fp": fp, "fn": 0 * tp, "tn": 0 * tp}

    squares = counts(units.squares) if units.has_squares else None
    moments = [bin_moments(clusters, truth) for clusters in ways_of(units)]
    outcomes = Outcomes(counts(units.weight), squares, moments=moments, rows=units.rows())
    observed = estimates(outcomes, [_OBSERVED], design)
    return wide_table(
        slice_ids,
        nullable("bin_low", limits[slice_ids, position]),
        nullable("bin_high", limits[slice_ids, position + 1]),
        pl.Series("n", units.rows()),
        nullable("mean_score", divide(units.total(scores), units.total(units.weight))),
        *metric_columns(observed, inputs.options),
    )
