"""The ranking kernel: exact counts at each distinct score, in each slice, from one integer sort.

Sorting indices by score is several times slower than sorting integers. So each row becomes one
64-bit key, (slice, score, row number, truth), and the keys are sorted. Where the score's low bits
do not fit, the few rows that then look tied are put in order afterwards.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks, in_threads, sum_by
from polars_clfmetrics.counting.slices import Slices
from polars_clfmetrics.errors import check_limit

MOST_ROWS = 2**31
_Result = TypeVar("_Result")


class Steps(NamedTuple):
    """A run of distinct scores, falling within each slice. A step is the rows of one score."""

    # The slices that the run touches, and the step at which each begins.
    slices: Array
    starts: Array
    new_tp: Array
    new_fp: Array
    # The rows in order, and the step of each (None if each row is a step). Only on request.
    rows: Array | None
    step: Array | None

    def spread(self, values: Array) -> Array:
        """From a value for each touched slice to one for each step."""
        return np.repeat(values, np.diff(self.starts, append=len(self.new_tp)))


@dataclass(frozen=True)
class Ranking:
    runs: list[Steps]
    # Pairs of positives and negatives: those of each slice, those that lie before each run in its
    # first slice, and those that lie after each run in its last.
    totals: Array
    before: list[Array]
    after: list[Array]

    def map(
        self, work: Callable[[Steps, dict[str, Array]], _Result], *, below: bool = False
    ) -> list[_Result]:
        """Call `work` on each run, with its counts. They exist a run at a time.

        The counts are `new_tp`, `new_fp`, `tp` and `fp`, and with `below` also `fn` and `tn`.
        """

        def visit(i: int) -> _Result:
            steps = self.runs[i]
            sizes = np.diff(steps.starts, append=len(steps.new_tp))
            counts = {"new_tp": steps.new_tp, "new_fp": steps.new_fp}
            for side, (hit, miss) in enumerate([("tp", "fn"), ("fp", "tn")]):
                new = counts[f"new_{hit}"]
                counts[hit] = _running(new, sizes, self.before[i][side])
                if below:
                    # Summed from the far end: the total less `hit` would drown light rows.
                    following = np.append(new[1:], new[:1] * 0)
                    following[steps.starts[1:] - 1] = 0
                    counts[miss] = _running(following[::-1], sizes[::-1], self.after[i][side])[::-1]
            return work(steps, counts)

        return in_threads(visit, range(len(self.runs)))


def _running(values: Array, sizes: Array, carried: float) -> Array:
    """Running sums that start again in each slice. The first slice starts from `carried`."""
    if values.dtype.kind == "f" and len(sizes) > 1:
        # Subtracting one slice's weights from another's would drown the smaller.
        table = pl.DataFrame({"value": values, "slice": np.repeat(np.arange(len(sizes)), sizes)})
        running = table.select(pl.col("value").cum_sum().over("slice")).to_series()
        sums = running.to_numpy(writable=True)
    else:
        sums = np.cumsum(values, dtype=float if values.dtype.kind == "f" else np.int64)
        if len(sizes) > 1:
            starts = np.cumsum(sizes) - sizes
            sums -= np.repeat(sums[starts] - values[starts], sizes)
    sums[: sizes[0]] += carried
    return sums


def rank(
    slices: Slices, truth: Array, score: Array, weight: Array | None, *, keep_rows: bool = False
) -> Ranking:
    """`truth` is 0 or 1. No score is NaN and no weight is zero."""
    check_limit(len(score), MOST_ROWS, "rows ranked", "round the scores, and pass their counts")
    totals = np.zeros((2, slices.size), np.int64 if weight is None else weight.dtype)
    if not len(score):
        return Ranking([], totals, [], [])
    layout = _Layout.of(slices, score, needs_rows=keep_rows or weight is not None)
    keys = np.empty(len(score), f"u{layout.width // 8}")
    in_threads(lambda rows: layout.pack(keys, rows, slices, truth, score), blocks(len(score)))
    _sort(keys)

    # Runs end between scores, so that no tie is split.
    cuts = np.searchsorted(keys, keys[:: 2 * BLOCK] >> layout.low_bits << layout.low_bits)
    parts = [keys[start:stop] for start, stop in pairwise([*np.unique(cuts), len(keys)])]

    def summarise(part: Array) -> tuple[Steps, Array]:
        steps = _steps(part, layout, score, weight, keep_rows)
        new = steps.new_tp, steps.new_fp
        return steps, np.array([np.add.reduceat(n, steps.starts, dtype=totals.dtype) for n in new])

    summaries = in_threads(summarise, parts)
    before, after, later = [], [], np.zeros_like(totals)
    for steps, sums in summaries:
        before.append(totals[:, steps.slices[0]].copy())
        totals[:, steps.slices] += sums
    for steps, sums in reversed(summaries):
        after.append(later[:, steps.slices[-1]].copy())
        later[:, steps.slices] += sums
    return Ranking([steps for steps, _ in summaries], totals, before, after[::-1])


class _Layout(NamedTuple):
    """How a key's bits are shared out."""

    width: int
    top: int
    lost_bits: int
    low_bits: int  # the row number, if it is needed, and the truth
    slice_shift: int
    signed: bool

    @classmethod
    def of(cls, slices: Slices, score: Array, *, needs_rows: bool) -> "_Layout":
        ends = np.array(in_threads(lambda extreme: extreme(), [score.min, score.max]))
        bottom, top = map(int, _ordered(ends, signed=True))
        slice_bits, score_bits = (slices.size - 1).bit_length(), (top - bottom).bit_length()
        # Keys of half the width sort twice as fast, and Float32 probabilities fit them.
        width = 32 if not needs_rows and slice_bits + score_bits < 32 else 64
        slice_shift, low_bits = width - slice_bits, 1
        if needs_rows or score_bits + low_bits > slice_shift:
            low_bits += (len(score) - 1).bit_length()
        lost_bits = max(0, score_bits + low_bits - slice_shift)
        return cls(width, top, lost_bits, low_bits, slice_shift, bottom < 0)

    def pack(self, keys: Array, rows: slice, slices: Slices, truth: Array, score: Array) -> None:
        key = keys[rows]
        ordered = _ordered(score[rows], signed=self.signed)
        np.subtract(
            key.dtype.type(self.top % 2**self.width),
            ordered,
            out=key,
            dtype=key.dtype,
            casting="unsafe",
        )
        if self.lost_bits:
            key >>= self.lost_bits
        key <<= self.low_bits
        if self.low_bits > 1:
            key |= np.arange(2 * rows.start, 2 * rows.stop, 2, dtype=np.uint64)
        key |= truth[rows]
        if slices.size > 1:
            key |= np.left_shift(
                slices.ids[rows], self.slice_shift, dtype=key.dtype, casting="unsafe"
            )

    def rows(self, keys: Array) -> Array:
        return ((keys & (1 << self.low_bits) - 1) >> 1).view(np.int64)


def _ordered(score: Array, *, signed: bool) -> Array:
    """Integers in the same order as the scores."""
    if score.dtype.kind != "f":
        return score
    bits: Array = (score + score.dtype.type(0)).view(
        f"i{score.itemsize}"
    )  # adding 0 makes -0.0 into 0.0
    if signed:
        bits ^= (bits >> 8 * score.itemsize - 1) & np.iinfo(bits.dtype).max
    return bits


def _sort(keys: Array) -> None:
    """In place: halve around medians until each thread has a part, then sort the parts."""
    parts = [keys]
    while len(parts) < pl.thread_pool_size() and len(parts[0]) > BLOCK:
        in_threads(lambda part: part.partition(len(part) // 2), parts)
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    in_threads(lambda part: part.sort(), parts)


def _steps(
    keys: Array, layout: _Layout, score: Array, weight: Array | None, keep_rows: bool
) -> Steps:
    prefix = keys >> layout.low_bits
    begins = np.ones(len(keys), bool)
    np.not_equal(prefix[1:], prefix[:-1], out=begins[1:])
    if layout.lost_bits and not begins.all():
        _settle(keys, begins, lambda tied: score[layout.rows(tied)])

    truth = keys.astype(np.uint8) & 1
    rows = layout.rows(keys) if keep_rows or weight is not None else None
    weights = None if weight is None else weight[rows]
    step = None
    if begins.all():
        new_tp, new_fp = (
            side if weights is None else side * weights for side in (truth, 1 - truth)
        )
    elif rows is None:
        firsts = np.flatnonzero(begins)
        before = np.cumsum(truth, dtype=np.int32)
        new_tp = np.diff((before - truth)[firsts], append=before[-1])
        new_fp = np.diff(firsts, append=len(keys)) - new_tp
    else:
        step = np.cumsum(begins) - 1
        new_fp, new_tp = sum_by(2 * step + truth, weights, 2 * step[-1] + 2).reshape(-1, 2).T

    first, last = (int(key) >> layout.slice_shift for key in (keys[0], keys[-1]))
    slices, starts = np.array([first]), np.zeros(1, np.int64)
    if first < last:
        edges = np.searchsorted(
            keys, np.arange(first, last + 1, dtype=keys.dtype) << layout.slice_shift
        )
        present = np.flatnonzero(np.diff(edges, append=len(keys)))
        slices, starts = first + present, edges[present]
        if len(new_tp) < len(keys):
            starts = np.searchsorted(np.flatnonzero(begins), starts)
    return Steps(slices, starts, new_tp, new_fp, *((rows, step) if keep_rows else (None, None)))


def _settle(keys: Array, begins: Array, scores_of: Callable[[Array], Array]) -> None:
    """Order the rows whose keys tie by their whole scores, and mark where those differ."""
    tied = ~begins
    tied[:-1] |= tied[1:]
    places = np.flatnonzero(tied)
    exact, inside = scores_of(keys[places]), ~begins[places[1:]]
    if (inside & (exact[1:] != exact[:-1])).any():
        order = np.lexsort((~_ordered(exact, signed=True), np.cumsum(begins[places])))
        keys[places], exact = keys[places[order]], exact[order]
        begins[places[1:]] |= exact[1:] != exact[:-1]
