"""Seeded resampling of a tally's cells: a Bayesian bootstrap whose cost ignores the rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, blocks, divide, in_threads
from polars_clfmetrics.counting.slices import Slices
from polars_clfmetrics.errors import check_limit
from polars_clfmetrics.options import Options
from polars_clfmetrics.tables.tally import Tally

MOST_DRAWN_CELLS = 2_000_000_000
_DRAWN_AT_ONCE = 1 << 18
# Imagined rows in each slice, half right and half wrong, so that "no errors yet" is not certainty.
_PRIOR_ROWS = 1.0


def resample(
    tally: Tally,
    statistic: Callable[[Tally], Callable[[Array], Array]],
    options: Options,
    predictions: Sequence[str] = ("y_pred",),
) -> Iterator[Array]:
    """Draws of a statistic, for a run of slices at a time, shaped (metric, draw, slice).

    `statistic(part)` gives the function that takes sets of weights for the cells of `part`.
    Every slice starts from the same seed, so its draws do not depend on the other slices.
    """
    draws = max(1000, math.ceil(round(50 / (1 - options.level))))
    way_out = "ask for fewer slices, or for metrics with closed-form intervals"
    check_limit(tally.cells.height * draws, MOST_DRAWN_CELLS, "resampled cells", way_out)
    cells = _with_prior(tally, predictions)
    ids = cells["slice"].to_numpy()
    starts = np.searchsorted(ids, np.arange(tally.slices.size + 1))
    cuts = [0]
    while cuts[-1] < tally.slices.size:
        reach = int(np.searchsorted(starts, starts[cuts[-1]] + _DRAWN_AT_ONCE // draws, "right"))
        cuts.append(max(cuts[-1] + 1, reach - 1))

    def draw(run: tuple[int, int]) -> Array:
        first, stop = run
        rows = slice(starts[first], starts[stop])
        part = Tally(cells[rows], Slices(ids[rows] - first, stop - first), tally.classes)
        measure = statistic(part)
        return np.concatenate([measure(w) for w in _weights(part, draws, options.seed)], axis=1)

    runs = list(pairwise(cuts))
    for some in blocks(len(runs), 16):  # a few at a time, so that memory stays bounded
        yield from in_threads(draw, runs[some])


def percentiles(draws: Array, confidence: float) -> tuple[Array, Array]:
    """The central interval along the draw axis, over the draws that are defined."""
    ordered = np.sort(draws, axis=-2)  # NaN sorts last
    last = np.maximum((~np.isnan(ordered)).sum(axis=-2, keepdims=True) - 1, 0)
    tail = np.floor(last * (1 - confidence) / 2).astype(int)
    low, high = (np.take_along_axis(ordered, i, axis=-2).squeeze(-2) for i in (tail, last - tail))
    return low, high


def _weights(part: Tally, draws: int, seed: int) -> Iterator[Array]:
    """Dirichlet weights: a gamma draw for each cell, with the cell's mean and variance."""
    scale = part.weight_sq / part.weight
    # Rounded, because the last bit of a sum can switch the sampler to another algorithm.
    shapes = np.split(
        (part.weight / scale).round(9), np.searchsorted(part.slices.ids, range(1, part.slices.size))
    )
    streams = [np.random.default_rng(seed) for _ in shapes]
    total = part.total(part.cells["observed"].to_numpy())
    for block in blocks(draws, max(1, _DRAWN_AT_ONCE // max(len(scale), 1))):
        count = block.stop - block.start
        pairs = zip(streams, shapes, strict=True)
        drawn = np.hstack([rng.standard_gamma(shape, (count, len(shape))) for rng, shape in pairs])
        drawn *= scale
        drawn *= divide(total, part.total(drawn))[:, part.slices.ids]
        yield drawn


def _with_prior(tally: Tally, predictions: Sequence[str]) -> pl.DataFrame:
    """The cells in a fixed order, with imagined rows spread over each slice's true classes."""
    labels = ["y_true", *predictions]
    cells = (
        tally.cells.select(labels)
        .with_columns(
            slice=tally.slices.ids,
            weight=tally.weight.astype(float),
            weight_sq=tally.weight_sq.astype(float),
        )
        .filter(pl.col("weight") > 0, pl.col("weight_sq") > 0)
        .with_columns(observed="weight")
    )
    if tally.multilabel:
        cells = cells.with_columns(pl.col(labels).list.unique().list.sort())

    def classes_in(column: str) -> pl.DataFrame:
        found = cells.select("slice", label=column, is_true=pl.lit(column == "y_true"))
        return found.explode("label").drop_nulls() if tally.multilabel else found

    label = pl.col("label")
    # An imagined error goes halfway round the classes: a typical distance, for weighted kappa.
    following = label.gather((pl.int_range(pl.len()) + pl.len() // 2) % pl.len()).over("slice")
    classes = (
        pl.concat(map(classes_in, labels))
        .filter(label != tally.classes.missing)
        .group_by("slice", "label")
        .agg(pl.col("is_true").any())
        .sort("slice", "label")
        .with_columns(
            other=pl.when(following != label).then(following).otherwise(tally.classes.missing)
        )
        .filter("is_true")
    )
    # An imagined row weighs what a typical row of its slice weighs.
    unit = divide(tally.total(tally.weight_sq), tally.total(tally.weight))[classes["slice"]]
    rows = _PRIOR_ROWS / 2 / classes.select(pl.len().over("slice")).to_series().to_numpy()

    def imagined(wrong: str | None) -> pl.DataFrame:
        codes = [pl.col("other" if name == wrong else "label").alias(name) for name in labels]
        return classes.select(
            *(map(pl.concat_list, codes) if tally.multilabel else codes),
            "slice",
            weight=rows * unit,
            weight_sq=rows * unit**2,
            observed=0.0,
        )

    # One model is imagined right and wrong; of two, each is wrong where the other is right.
    kinds = [None, *predictions] if len(predictions) == 1 else predictions
    merged = pl.concat([cells, *map(imagined, kinds)]).group_by("slice", *labels).sum()
    return merged.sort("slice", *labels).with_columns(n=1)
