"""`worst_slices`: searching conjunctions of conditions for rows that are worse than the rest."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks, grouped, relative
from polars_clfmetrics.errors import Message, check_limit, refusal
from polars_clfmetrics.evaluation.units import Slices, Units
from polars_clfmetrics.inference.estimate import estimate
from polars_clfmetrics.inference.excess import (
    Harm,
    cluster_share_inside,
    harm_of,
    is_worse,
    shared_variance,
)
from polars_clfmetrics.inference.statistic import Statistic
from polars_clfmetrics.inputs.columns import Roles
from polars_clfmetrics.inputs.fields import as_expr
from polars_clfmetrics.kernels.dense import count_block
from polars_clfmetrics.methods.features import Feature, check_features, make_feature
from polars_clfmetrics.methods.summary import asked_or
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Options, as_list, check_fraction, check_whole, least_rows
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_metrics
from polars_clfmetrics.pipeline.sample import Sample, check_group_metrics, check_listed_average
from polars_clfmetrics.pipeline.tables import wide_table
from polars_clfmetrics.reserved import KEY, MEASURES
from polars_clfmetrics.sources.frames import Out, Source
from polars_clfmetrics.threads import in_threads

MOST_SLICES = 10_000_000
MOST_COMBINATIONS = 10_000
_MOST_SUMS = 100_000_000
_MOST_REJECTED = 30
_TOO_MANY = Message("pass fewer features, or a smaller {depth}")
_FINDING = pl.Struct(
    {"slice": pl.String, "n": pl.Int64}
    | dict.fromkeys(
        ["value", "value_low", "value_high", "rest", "difference", "p_adjusted"], pl.Float64
    )
)


class Candidate(NamedTuple):
    """Which features, and which condition on each."""

    features: tuple[int, ...]
    conditions: tuple[int, ...]


@dataclass(frozen=True)
class SearchRows:
    """The rows under search. Sums over them are shaped (measure, ..., level), as `Harm` tests."""

    features: Sequence[Feature]
    # Each row's level of harm, such as right or wrong. Rows past the last level do not count.
    level: Array
    levels: int
    measures: Mapping[str, Array]
    # For each way of clustering: `shared_variance`, and each feature's `cluster_share_inside`.
    shared: Sequence[Array] = ()
    inside_shares: Sequence[Sequence[tuple[Array, Array]]] = ()

    @classmethod
    def from_features(
        cls, features: Sequence[Feature], harm: Harm, whole: Statistic, units: Units
    ) -> "SearchRows":
        if not units.clusters:
            return cls(features, harm.level, harm.levels, units.measures)
        weight, shared, inside_shares = units.weight * (harm.level < harm.levels), [], []
        for cluster, (variance, _) in zip(units.clusters[:2], whole.clustered.by_way, strict=False):
            design_effect = whole.clustered.design_effect(variance).item()
            shared.append(shared_variance(units, cluster, weight, design_effect))
            inside = partial(cluster_share_inside, units, cluster, weight)
            inside_shares.append([inside(feature.codes, feature.members) for feature in features])
        measures = dict(zip(MEASURES, [units.n, units.weight, units.squares], strict=True))
        return cls(features, harm.level, harm.levels, measures, shared, inside_shares)

    @property
    def width(self) -> int:
        """How many measures a sum has. The row count is always the first."""
        return len({"n", *self.measures})

    def take(self, index: Array) -> "SearchRows":
        features = [replace(f, codes=f.codes[index]) for f in self.features]
        measures = {name: values[index] for name, values in self.measures.items()}
        shared = [values[index] for values in self.shared]
        return SearchRows(
            features, self.level[index], self.levels, measures, shared, self.inside_shares
        )

    def sums(self, combination: tuple[int, ...]) -> Array:
        """The sums for every choice of one condition from each of these features."""
        features = [self.features[i] for i in combination]
        keys = [*(feature.codes for feature in features), self.level]
        spans = [*(range(feature.members.shape[1]) for feature in features), range(self.levels + 1)]
        measures = [*self.measures.values(), *self.shared]
        sums: Array = np.zeros((self.width + len(self.shared), *map(len, spans)))
        for rows in blocks(len(self.level), 2 * max(BLOCK, sums.size)):
            parts = [key[rows] for key in keys], spans, [measure[rows] for measure in measures]
            sums += count_block(*parts, _MOST_SUMS)[-len(sums) :]
        sums = sums[..., :-1]
        for axis, feature in enumerate(features, 1):
            sums = np.moveaxis(np.tensordot(feature.members, sums, (1, axis)), 0, axis)
        # A slice differs from the rest by its clusters only as far as it takes them whole.
        for shared, of_features in zip(sums[self.width :], self.inside_shares, strict=True):
            if_inside, share = np.array(1.0), np.array(1.0)
            for feature_inside, feature_share in (of_features[i] for i in combination):
                if_inside = np.multiply.outer(if_inside, feature_inside)
                share = np.multiply.outer(share, feature_share)
            shared *= relative(if_inside - share, 1 - share).clip(0, 1)[..., None]
        return sums

    def mask(self, candidate: Candidate) -> Array:
        mask = np.ones(len(self.level), bool)
        for i, condition in zip(*candidate, strict=True):
            mask &= self.features[i].members[condition].astype(bool)[self.features[i].codes]
        return mask

    def predicate(self, candidate: Candidate) -> str:
        return " AND ".join(self.features[i].conditions[c] for i, c in zip(*candidate, strict=True))


@dataclass(frozen=True)
class Search:
    rows: SearchRows
    # From inner and outer sums: ln p that the inner rows are worse than the rest of the outer.
    test: Callable[[Array, Array], Array]
    # The other rows and these, if these are indeed worse. It is too slow to run on every slice.
    confirmed: Callable[[Array], Sample | None]
    least: float
    alpha: float

    def findings(self, depth: int) -> Iterator[tuple[str, Sample, float]]:
        """Distinct slices, the most significant first: predicate, rows, corrected p-value."""
        candidates, log_p, tried = self._significant(depth)
        bar = math.log(self.alpha / max(tried, 1))
        # Each finding claims its rows. A later slice must be mostly new and stand out among the
        # unclaimed rows, or lie within an earlier finding and stand out there. Others repeat one.
        owner = np.zeros(len(self.rows.level), np.int16)
        parts = [self._sums(self.rows, candidates)]
        sizes = parts[0][0, 1:].sum(axis=-1)
        strength, open_ = log_p.copy(), np.ones(len(candidates), bool)
        masks: list[Array] = []
        rejected = 0
        while rejected < _MOST_REJECTED and len(left := np.flatnonzero(open_ & (strength <= bar))):
            best = left[np.lexsort((sizes[left], strength[left].round(6)))[0]]
            open_[best] = False
            mask = self.rows.mask(candidates[best])
            if any(
                2 * np.count_nonzero(mask & old) > np.count_nonzero(mask | old) for old in masks
            ):
                continue
            if (split := self.confirmed(mask)) is None:
                rejected += 1
                continue
            yield self.rows.predicate(candidates[best]), split, math.exp(log_p[best]) * tried
            masks.append(mask)
            source = int(np.bincount(owner[mask]).argmax())
            claimed = np.flatnonzero(mask & (owner == source))
            parts.append(self._sums(self.rows.take(claimed), candidates))
            parts[source] = np.maximum(parts[source] - parts[-1], 0)
            owner[claimed] = len(masks)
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
        total = slices_tried(self.rows.features, depth)
        check_limit(total, MOST_SLICES, "slices tried", _TOO_MANY)
        check_limit(total * self.rows.levels * self.rows.width, _MOST_SUMS, "sums", _TOO_MANY)
        sums = dict(zip(groups, in_threads(self.rows.sums, groups), strict=True))
        whole = sums.pop(())[:, None]

        def large(table: Array) -> Array:
            enough: Array = table[0].sum(axis=-1) >= max(self.least, 1)
            return enough

        tried = sum(int(large(table).sum()) for table in sums.values())
        candidates, log_ps, bar = [], [np.zeros(0)], math.log(self.alpha / max(tried, 1))
        for group, table in sums.items():
            index = np.argwhere(large(table))
            log_p = self.test(table[:, *index.T], whole)
            keep = log_p <= bar
            for drop in range(len(group)) if len(group) > 1 else ():
                index, log_p = index[keep], log_p[keep]
                parent = sums[group[:drop] + group[drop + 1 :]][:, *np.delete(index, drop, 1).T]
                # A slice may be bad only because its parent is. So against that it is corrected
                # for every condition that could have been added.
                tests = np.where(self.test(parent, whole) <= bar, sum(sizes), 1)
                keep = self.test(table[:, *index.T], parent) <= np.log(self.alpha / tests)
            candidates += [Candidate(group, tuple(row)) for row in index[keep].tolist()]
            log_ps.append(log_p[keep])
        return candidates, np.concatenate(log_ps), tried

    @staticmethod
    def _sums(rows: SearchRows, candidates: Sequence[Candidate]) -> Array:
        """The sums of all the rows, then of each candidate."""
        parts = [
            rows.sums(features)[:, *np.array([candidate.conditions for candidate in group]).T]
            for features, group in grouped(candidates, lambda candidate: candidate.features).items()
        ]
        return np.concatenate([rows.sums(())[:, None], *parts], axis=1)


def slices_tried(features: Sequence[Feature], depth: int) -> int:
    sizes = [len(feature.conditions) for feature in features]
    return sum(math.prod(group) for k in range(depth + 1) for group in combinations(sizes, k))


def most_levels(features: Sequence[Feature], depth: int) -> int:
    """How many levels of row a search can tell apart, and still be quick."""
    return _MOST_SUMS // 10 // slices_tried(features, depth)


def check_combinations(features: int, depth: int) -> None:
    total = sum(math.comb(features, k) for k in range(1, depth + 1))
    check_limit(total, MOST_COMBINATIONS, "combinations of features", _TOO_MANY)


@dataclass(frozen=True)
class Settings:
    depth: int
    min_size: float
    top: int
    alpha: float

    def __post_init__(self) -> None:
        check_whole("depth", self.depth, least=1, most=4)
        check_whole("top", self.top, least=1, most=1000)
        check_fraction("alpha", self.alpha, 0.05)


def worst_slices(
    source: Source[Out], roles: Roles, settings: Settings, options: Options
) -> pl.DataFrame:
    if not all(as_expr("features", f).meta.is_column_selection() for f in as_list(roles.features)):
        raise refusal(
            "{features} must be columns, since findings are predicates on them; "
            "add a derived column with `with_columns` first"
        )
    inputs = source.describe(roles, options)
    metric: Metric = asked_or(inputs, ["accuracy"])[0]
    check_group_metrics([metric], inputs, "worst_slices")
    metric.check_has_direction("no slice is worst in it")
    metric.check_for_any_size()
    check_combinations(len(inputs.features.names), settings.depth)
    check_features(inputs)

    def table(whole: Sample) -> pl.DataFrame:
        """One row, which holds the list of findings."""
        check_listed_average([metric], whole)
        findings = (
            [[*islice(_findings(whole, metric, settings), settings.top)]]
            if len(whole.table)
            else []
        )
        return wide_table(np.arange(len(findings)), pl.Series("found", findings, pl.List(_FINDING)))

    def finish(table: pl.DataFrame) -> pl.DataFrame:
        findings = table["found"].explode().drop_nulls().struct.unnest().fill_nan(None)
        return findings.sort("value", descending=not metric.higher_is_better, maintain_order=True)

    plan = partial(for_metrics, [metric], keeps_rows=True)
    return run(source.eager(), inputs, plan, table, finish=finish)


def _findings(whole: Sample, metric: Metric, settings: Settings) -> Iterator[dict[str, Any]]:
    least = float(least_rows(settings.min_size, whole.denominator(metric))[0])
    n, bins = whole.table.get_column("n", default=None), 10 if settings.depth <= 2 else 5
    # An id column has no value that two rows share, and so offers nothing to try.
    features = in_threads(
        lambda key: make_feature(
            whole.table[key].alias(key.removeprefix(KEY)), n, bins, max(least, 2)
        ),
        whole.inputs.features.names,
    )
    overall = whole.statistic(metric)
    useful_p = settings.alpha / max(slices_tried(features, 1) - 1, 1)
    harm = harm_of(overall, most_levels(features, settings.depth), useful_p)

    def confirmed(mask: Array) -> Sample | None:
        split = whole.over(Slices(mask.astype(np.int64), 2))
        return split if is_worse(split.statistic(metric), settings.alpha) else None

    rows = SearchRows.from_features(features, harm, overall, whole.units)
    search = Search(rows, harm.test, confirmed, least, settings.alpha)
    for predicate, split, p in search.findings(settings.depth):
        sides = estimate(split.statistic(metric), whole.options.tail)
        (rest, value), (_, low), (_, high) = sides
        row = [predicate, split.denominator(metric)[1], value, low, high, rest, value - rest, p]
        yield {field.name: cell for field, cell in zip(_FINDING.fields, row, strict=True)}
