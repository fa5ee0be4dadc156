"""Searching conjunctions of conditions for rows that are worse than their surroundings."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import BLOCK, Array, blocks, in_threads
from polars_clfmetrics.audit.features import Feature
from polars_clfmetrics.counting.dense import count_block
from polars_clfmetrics.errors import check_limit

MOST_SLICES = 10_000_000
MOST_COMBINATIONS = 10_000
_MOST_SUMS = 100_000_000
_TOO_MANY = "pass fewer features, or a smaller `depth`"


class Candidate(NamedTuple):
    """Which features, and which condition on each."""

    features: tuple[int, ...]
    conditions: tuple[int, ...]


@dataclass(frozen=True)
class Rows:
    """The rows under search. Sums over them are shaped (measure, ..., kind).

    The measures are the row count and, when weighted, the weights and their squares.
    """

    features: Sequence[Feature]
    # Each row's kind of outcome, such as right or wrong. Rows of kind `kinds` do not count.
    kind: Array
    kinds: int
    n: Array | None
    weights: Sequence[Array]

    def take(self, index: Array) -> "Rows":
        features = [Feature(f.codes[index], f.conditions, f.members) for f in self.features]
        n = None if self.n is None else self.n[index]
        return Rows(features, self.kind[index], self.kinds, n, [w[index] for w in self.weights])

    def sums(self, combination: tuple[int, ...]) -> Array:
        """The sums for every choice of one condition from each of these features."""
        features = [self.features[i] for i in combination]
        keys = [*(feature.codes for feature in features), self.kind]
        spans = [*(range(feature.members.shape[1]) for feature in features), range(self.kinds + 1)]
        measures = [*([] if self.n is None else [self.n]), *self.weights]
        sums: Array = np.zeros((1 + len(self.weights), *map(len, spans)))
        for rows in blocks(len(self.kind), 2 * max(BLOCK, sums.size)):
            parts = [key[rows] for key in keys], spans, [measure[rows] for measure in measures]
            sums += count_block(*parts, _MOST_SUMS)[-len(sums) :]
        sums = sums[..., :-1]
        for axis, feature in enumerate(features, 1):
            sums = np.moveaxis(np.tensordot(feature.members, sums, (1, axis)), 0, axis)
        return sums

    def mask(self, candidate: Candidate) -> Array:
        mask = np.ones(len(self.kind), bool)
        for i, condition in zip(*candidate, strict=True):
            mask &= self.features[i].members[condition].astype(bool)[self.features[i].codes]
        return mask

    def predicate(self, candidate: Candidate) -> str:
        return " AND ".join(self.features[i].conditions[c] for i, c in zip(*candidate, strict=True))


@dataclass(frozen=True)
class Search:
    rows: Rows
    # From inner and outer sums: ln p that the inner rows are worse than the rest of the outer.
    test: Callable[[Array, Array], Array]
    least: float
    alpha: float

    def findings(self, depth: int) -> Iterator[tuple[str, Array, float]]:
        """Distinct slices, the most significant first: predicate, rows, corrected p-value."""
        candidates, log_p, tried = self._significant(depth)
        bar = math.log(self.alpha / max(tried, 1))
        # Each finding claims its rows. A later slice must be mostly new and stand out among the
        # unclaimed rows, or lie within an earlier finding and stand out there. Others are echoes.
        owner = np.zeros(len(self.rows.kind), np.int16)
        parts = [self._sums(self.rows, candidates)]
        sizes = parts[0][0, 1:].sum(axis=-1)
        strength, open_ = log_p.copy(), np.ones(len(candidates), bool)
        found: list[Array] = []
        while len(left := np.flatnonzero(open_ & (strength <= bar))):
            best = left[np.lexsort((sizes[left], strength[left].round(6)))[0]]
            open_[best] = False
            mask = self.rows.mask(candidates[best])
            if any(
                2 * np.count_nonzero(mask & old) > np.count_nonzero(mask | old) for old in found
            ):
                continue
            yield self.rows.predicate(candidates[best]), mask, math.exp(log_p[best]) * tried
            found.append(mask)
            source = int(np.bincount(owner[mask]).argmax())
            claimed = np.flatnonzero(mask & (owner == source))
            parts.append(self._sums(self.rows.take(claimed), candidates))
            parts[source] = np.maximum(parts[source] - parts[-1], 0)
            owner[claimed] = len(found)
            mostly_new = parts[0][0, 1:].sum(axis=-1) >= 2 / 3 * sizes
            strength = np.where(mostly_new, self.test(parts[0][:, 1:], parts[0][:, :1]), 0)
            for part in parts[1:]:
                nested = np.flatnonzero(part[0, 1:].sum(axis=-1) >= 0.9 * sizes)
                within = self.test(part[:, 1 + nested], part[:, :1])
                strength[nested] = np.minimum(strength[nested], within)

    def _significant(self, depth: int) -> tuple[list[Candidate], Array, int]:
        """The slices that pass every test, their ln p against all other rows, and how many ran."""
        sizes = [len(feature.conditions) for feature in self.rows.features]
        usable = [i for i, size in enumerate(sizes) if size]
        groups = [group for k in range(depth + 1) for group in combinations(usable, k)]
        total = sum(math.prod(sizes[i] for i in group) for group in groups)
        check_limit(total, MOST_SLICES, "slices tried", _TOO_MANY)
        check_limit(
            total * self.rows.kinds * (1 + len(self.rows.weights)), _MOST_SUMS, "sums", _TOO_MANY
        )
        sums = dict(zip(groups, in_threads(self.rows.sums, groups), strict=True))
        whole = sums.pop(())[:, None]

        def large(table: Array) -> Array:
            enough: Array = table[0].sum(axis=-1) >= max(self.least, 1)
            return enough

        tried = sum(int(large(table).sum()) for table in sums.values())
        candidates, log_ps = [], [np.zeros(0)]
        for group, table in sums.items():
            index = np.argwhere(large(table))
            log_p = self.test(table[:, *index.T], whole)
            keep = log_p <= math.log(self.alpha / max(tried, 1))
            for drop in range(len(group)) if len(group) > 1 else ():
                index, log_p = index[keep], log_p[keep]
                parent = sums[group[:drop] + group[drop + 1 :]][:, *np.delete(index, drop, 1).T]
                # Corrected for every condition that could have been added to the parent.
                keep = self.test(table[:, *index.T], parent) <= math.log(self.alpha / sum(sizes))
            candidates += [Candidate(group, tuple(row)) for row in index[keep].tolist()]
            log_ps.append(log_p[keep])
        return candidates, np.concatenate(log_ps), tried

    @staticmethod
    def _sums(rows: Rows, candidates: Sequence[Candidate]) -> Array:
        """The sums of all the rows, then of each candidate."""
        groups: dict[tuple[int, ...], list[tuple[int, ...]]] = {}
        for features, conditions in candidates:
            groups.setdefault(features, []).append(conditions)
        parts = [rows.sums(group)[:, *np.array(index).T] for group, index in groups.items()]
        return np.concatenate([rows.sums(())[:, None], *parts], axis=1)


def check_combinations(features: int, depth: int) -> None:
    total = sum(math.comb(features, k) for k in range(1, depth + 1))
    check_limit(total, MOST_COMBINATIONS, "combinations of features", _TOO_MANY)
