"""The ranking kernel: exact counts at each distinct score, in each slice, from one integer sort.

Sorting indices by score is several times slower than sorting integers. So each row becomes one
key, and the keys are sorted:

    | slice | highest score − score | row number | truth |
            ^ slice_shift           ^ low_bits   ^ 1     ^ 0

The row number is there only if it is needed. Where the score's low bits do not fit, the few rows
that then look tied are put in order afterwards.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks, sum_by
from polars_clfmetrics.errors import check_limit
from polars_clfmetrics.kernels.codes import sort_in_threads
from polars_clfmetrics.threads import in_threads

MOST_ROWS = 2**31
_Result = TypeVar("_Result")


class Block(NamedTuple):
    """Neighbouring thresholds, falling within each slice. A threshold is a distinct score."""

    # The slices that the block touches, and the threshold at which each begins.
    slices: Array
    starts: Array
    # The positives and the negatives that have exactly each threshold's score.
    new_tp: Array
    new_fp: Array
    # Only on request: the rows in order, and the threshold of each (None if no two rows tie).
    rows: Array | None
    threshold: Array | None

    @property
    def sizes(self) -> Array:
        """How many thresholds each of its slices has."""
        return np.diff(self.starts, append=len(self.new_tp))

    def repeated(self, values: Array) -> Array:
        """From a value for every slice, to one for each threshold, or one for them all."""
        touched: Array = values[self.slices]
        return touched if len(touched) == 1 else np.repeat(touched, self.sizes)


@dataclass(frozen=True)
class Chunk:
    """Rows that were sorted together: all of them, or those between two scores."""

    truth: Array
    blocks: list[Block]
    # The weight of the positives and of the negatives, shaped (2, slice).
    totals: Array
    # The same two, for each block: before it in its first slice, and after it in its last.
    before: list[Array]
    after: list[Array]
    # Where there are other chunks: the `totals` of those above it, and of those below.
    outside: tuple[Array, Array] | None = None

    def map(
        self, work: Callable[[Block, dict[str, Array]], _Result], *, below: bool = False
    ) -> list[_Result]:
        """Call `work` on each block, with the counts at its thresholds, which are then let go.

        The counts are `new_tp`, `new_fp`, `tp` and `fp`, and with `below` also `fn` and `tn`.
        """

        def visit(i: int) -> _Result:
            block = self.blocks[i]
            counts, sizes = {"new_tp": block.new_tp, "new_fp": block.new_fp}, block.sizes
            for side, (hit, miss) in enumerate([("tp", "fn"), ("fp", "tn")]):
                new = counts[f"new_{hit}"]
                counts[hit] = running_sums(new, sizes, self.before[i][side])
                if below:
                    # Summed from the far end: the total less `hit` would drown light rows.
                    following = np.append(new[1:], new[:1] * 0)
                    following[block.starts[1:] - 1] = 0
                    upwards = running_sums(following[::-1], sizes[::-1], self.after[i][side])
                    counts[miss] = upwards[::-1]
                for name, others in zip([hit, miss], self.outside or (), strict=False):
                    if name in counts:
                        counts[name] += block.repeated(others[side])
            return work(block, counts)

        return in_threads(visit, range(len(self.blocks)))


def running_sums(values: Array, sizes: Array, carried: float = 0) -> Array:
    """Running sums that start again in each slice. The first slice starts from `carried`."""
    if values.dtype.kind == "f" and len(sizes) > 1:
        # Subtracting one slice's weights from another's would drown the smaller.
        table = pl.DataFrame({"value": values, "slice": np.repeat(np.arange(len(sizes)), sizes)})
        running = table.select(pl.col("value").cum_sum().over("slice")).to_series()
        sums = running.to_numpy(writable=True)
    else:
        sums = values.astype(float if values.dtype.kind == "f" else np.int64)
        np.cumsum(sums, out=sums)
        if len(sizes) > 1:
            starts = np.cumsum(sizes) - sizes
            sums -= np.repeat(sums[starts] - values[starts], sizes)
    sums[: sizes[:1].sum()] += carried
    return sums


def sort_scores(
    ids: Array,
    slices: int,
    truth: Array,
    score: Array,
    weight: Array | None,
    *,
    keep_rows: bool = False,
    whole_slices: bool = False,
    joins_negatives: bool = False,
) -> Chunk:
    """`ids` is each row's slice, and `truth` 0 or 1. No score is NaN and no weight is zero.

    With `joins_negatives`, neighbouring thresholds that have no positive may come as one. That
    leaves the ROC curve as it is, and saves most of the work where positives are rare.
    """
    check_limit(len(score), MOST_ROWS, "rows ranked", "round the scores, and pass their counts")
    totals = np.zeros((2, slices), np.int64 if weight is None else weight.dtype)
    if not len(score):
        return Chunk(truth, [], totals, [], [])
    layout = _Layout.fitting(slices, score, needs_rows=keep_rows or weight is not None)
    keys = np.empty(len(score), f"u{layout.width // 8}")
    in_threads(
        lambda rows: layout.pack(keys, rows, ids, truth, score),
        blocks(len(score)),
        needs_polars=False,
    )
    sort_in_threads(keys)

    # Blocks end between scores, so that no tie is split, or on request between slices.
    ignored = layout.slice_shift if whole_slices else layout.low_bits
    cuts = np.searchsorted(keys, (keys[:: 2 * BLOCK] >> ignored) << ignored)
    parts = [keys[start:stop] for start, stop in pairwise([*np.unique(cuts), len(keys)])]

    def summarise(part: Array) -> tuple[Block, Array]:
        block = _around_positives(part, layout) if joins_negatives else None
        block = block or _block(part, layout, score, weight, keep_rows)
        new = block.new_tp, block.new_fp
        return block, np.array([np.add.reduceat(n, block.starts, dtype=totals.dtype) for n in new])

    summaries = in_threads(summarise, parts, needs_polars=False)
    before, after, later = [], [], np.zeros_like(totals)
    for block, sums in summaries:
        before.append(totals[:, block.slices[0]].copy())
        totals[:, block.slices] += sums
    for block, sums in reversed(summaries):
        after.append(later[:, block.slices[-1]].copy())
        later[:, block.slices] += sums
    return Chunk(truth, [block for block, _ in summaries], totals, before, after[::-1])


def rising_order(score: Array) -> Array:
    """As `np.argsort`, though several times faster."""
    layout, keys = _Layout.fitting(1, score, needs_rows=True), np.empty(len(score), np.uint64)
    zeros = np.broadcast_to(np.uint8(0), score.shape)
    for rows in blocks(len(score)):
        layout.pack(keys, rows, zeros, zeros, score)
    keys.sort()
    _beginnings(keys, layout, score)
    return layout.rows(keys[::-1])


class _Layout(NamedTuple):
    """How a key's bits are shared out."""

    width: int
    # The highest score, as an integer in the scores' order.
    top: int
    # The score's low bits that do not fit.
    lost_bits: int
    low_bits: int  # the row number, if it is needed, and the truth
    slice_shift: int
    signed: bool

    @classmethod
    def fitting(cls, slices: int, score: Array, *, needs_rows: bool) -> "_Layout":
        ends = in_threads(
            lambda rows: (score[rows].min(), score[rows].max()),
            blocks(len(score), 8 * BLOCK),
            needs_polars=False,
        )
        bottom, top = map(int, _ordered(np.array([np.min(ends), np.max(ends)]), signed=True))
        slice_bits, score_bits = (slices - 1).bit_length(), (top - bottom).bit_length()
        # Keys of half the width sort twice as fast, and Float32 probabilities fit them.
        width = 32 if not needs_rows and slice_bits + score_bits < 32 else 64
        slice_shift, low_bits = width - slice_bits, 1
        if needs_rows or score_bits + low_bits > slice_shift:
            low_bits += (len(score) - 1).bit_length()
        lost_bits = max(0, score_bits + low_bits - slice_shift)
        return cls(width, top, lost_bits, low_bits, slice_shift, bottom < 0)

    def pack(self, keys: Array, rows: slice, ids: Array, truth: Array, score: Array) -> None:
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
        if self.slice_shift < self.width:
            key |= np.left_shift(ids[rows], self.slice_shift, dtype=key.dtype, casting="unsafe")

    def rows(self, keys: Array) -> Array:
        rows = keys & ((1 << self.low_bits) - 1)
        rows >>= 1
        return rows.view(np.int64)


def _ordered(score: Array, *, signed: bool) -> Array:
    """Integers in the same order as the scores."""
    if score.dtype.kind != "f":
        return score
    without_minus_zero = score + score.dtype.type(0)
    bits: Array = without_minus_zero.view(f"i{score.itemsize}")
    if signed:  # the bits of a negative float grow as it falls, so they are flipped
        bits ^= (bits >> (8 * score.itemsize - 1)) & np.iinfo(bits.dtype).max
    return bits


def _block(
    keys: Array, layout: _Layout, score: Array, weight: Array | None, keep_rows: bool
) -> Block:
    begins = _beginnings(keys, layout, score)
    truth = keys.astype(np.uint8) & 1
    rows = layout.rows(keys) if keep_rows or weight is not None else None
    weights = None if weight is None else weight[rows]
    threshold = None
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
        threshold = np.cumsum(begins) - 1
        new_fp, new_tp = (
            sum_by(2 * threshold + truth, weights, 2 * threshold[-1] + 2).reshape(-1, 2).T
        )

    slices, starts = _slices_in(keys, layout)
    if len(slices) > 1 and len(new_tp) < len(keys):
        starts = np.searchsorted(np.flatnonzero(begins), starts)
    return Block(
        slices, starts, new_tp, new_fp, *((rows, threshold) if keep_rows else (None, None))
    )


def _around_positives(keys: Array, layout: _Layout) -> Block | None:
    """A threshold for each positive's score, and one for all the rows between two of those."""
    is_positive = (keys.astype(np.uint8) & 1).view(bool)
    if layout.low_bits > 1 or np.count_nonzero(is_positive) > len(keys) // 20:
        return None
    positives = np.flatnonzero(is_positive)
    slices, starts = _slices_in(keys, layout)
    positive_keys = keys[positives]  # the negatives of the same score have the key before
    ties = np.searchsorted(keys, positive_keys - 1), np.searchsorted(keys, positive_keys, "right")
    edges = np.sort(np.concatenate([starts, *ties, [len(keys)]]))
    edges = edges[np.append(True, edges[1:] != edges[:-1])]
    new_tp = np.diff(np.searchsorted(positives, edges))
    return Block(
        slices, np.searchsorted(edges, starts), new_tp, np.diff(edges) - new_tp, None, None
    )


def _slices_in(keys: Array, layout: _Layout) -> tuple[Array, Array]:
    """The slices that have keys here, and the index of each one's first."""
    first, last = (int(key) >> layout.slice_shift for key in (keys[0], keys[-1]))
    if first == last:
        return np.array([first]), np.zeros(1, np.int64)
    lowest = np.arange(first, last + 1, dtype=keys.dtype) << layout.slice_shift
    edges = np.searchsorted(keys, lowest)
    present = np.flatnonzero(np.diff(edges, append=len(keys)))
    return first + present, edges[present]


def _beginnings(keys: Array, layout: _Layout, score: Array) -> Array:
    """Where a new score begins. Keys that tie only for their lost bits are put in order."""
    prefix = keys >> layout.low_bits
    begins = np.ones(len(keys), bool)
    np.not_equal(prefix[1:], prefix[:-1], out=begins[1:])
    if layout.lost_bits and not begins.all():
        _settle(keys, begins, lambda tied: score[layout.rows(tied)])
    return begins


def _settle(keys: Array, begins: Array, scores_of: Callable[[Array], Array]) -> None:
    """Order the rows whose keys tie by their whole scores, and mark where those differ."""
    tied = ~begins
    tied[:-1] |= tied[1:]
    indices = np.flatnonzero(tied)
    exact, inside = scores_of(keys[indices]), ~begins[indices[1:]]
    if (inside & (exact[1:] != exact[:-1])).any():
        order = np.lexsort((~_ordered(exact, signed=True), np.cumsum(begins[indices])))
        keys[indices], exact = keys[indices[order]], exact[order]
        begins[indices[1:]] |= exact[1:] != exact[:-1]
