"""`score_summary` and `score_report`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks, divide, sum_by
from polars_clfmetrics.counting.group import count, finish
from polars_clfmetrics.counting.slices import Slices, per_slice
from polars_clfmetrics.errors import InputError, check_limit
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Columns, Frame, Options, Scores
from polars_clfmetrics.scores import losses
from polars_clfmetrics.scores.calibration import uniform_bin
from polars_clfmetrics.scores.columns import ScoreColumns
from polars_clfmetrics.scores.ranked import Ranked, merge_ties
from polars_clfmetrics.stats.intervals import Estimate, auc_interval
from polars_clfmetrics.tables.estimate import as_columns
from polars_clfmetrics.tables.evaluate import apply
from polars_clfmetrics.tables.report import per_class, result

MOST_OVO_CLASSES = 100
_DEFAULT = ("roc_auc", "average_precision")
_ECE_BINS = 10
# The place that stands for all of a row's scores together.
_ALL = -1


def score_summary(frame: Frame, y_true: Columns, y_score: Scores, options: Options) -> Frame:
    scores = _read(frame, y_true, y_score, options)
    averaged = not scores.binary and options.positive is None
    metrics = options.metrics_or(*(name + "_macro" * averaged for name in _DEFAULT))

    def table(found: _Evaluation) -> pl.DataFrame:
        values = {metric.name: found.of_slice(metric) for metric in metrics}
        bounds = {
            m.name: found.interval(m, _places(scores, m), values[m.name])
            for m in _bounded(metrics, options)
        }
        n = pl.Series("n", found.total("n"))
        return result(np.arange(len(n)), n, *as_columns(values, bounds))

    return _evaluate(frame, scores, {m: _places(scores, m) for m in metrics}, table)


def score_report(frame: Frame, y_true: Columns, y_score: Scores, options: Options) -> Frame:
    scores = _read(frame, y_true, y_score, options)
    metrics = per_class(options.metrics_or(*_DEFAULT), "score_summary")
    places = scores.reported()

    def table(found: _Evaluation) -> pl.DataFrame:
        def part(i: int) -> pl.DataFrame:
            values = {metric.name: found.of_class(metric, i) for metric in metrics}
            bounds = {
                m.name: found.interval(m, [i], values[m.name]) for m in _bounded(metrics, options)
            }
            label = scores.classes.gather(np.full(found.slices.size, i))
            columns = as_columns(values | {"support": found.support(i)}, bounds)
            return result(np.arange(found.slices.size), label, *columns)

        return pl.concat(map(part, places)).sort("slice", maintain_order=True)

    return _evaluate(frame, scores, dict.fromkeys(metrics, places), table)


def _read(frame: Frame, y_true: Columns, y_score: Scores, options: Options) -> ScoreColumns:
    metrics = options.metrics_or(*_DEFAULT)
    for metric in metrics:
        if not metric.reads_scores:
            raise InputError(
                f"{metric.name!r} needs a threshold; use summary on labels, or use curve"
            )
        if (
            options.confidence is not None
            and options.metrics is not None
            and not _has_interval(metric)
        ):
            raise InputError(
                f"{metric.name!r} has no confidence interval: among score metrics only 'roc_auc' "
                "and its macro average do; ask for it in a call without `confidence`"
            )
    probabilities = any(m.scope != "ranking" and m.needs != "classes" for m in metrics)
    return ScoreColumns.read(frame, y_true, y_score, options, (0, 1) if probabilities else None)


def _has_interval(metric: Metric) -> bool:
    return metric.computes("roc_auc") and metric.average in ("positive", "macro")


def _bounded(metrics: Sequence[Metric], options: Options) -> list[Metric]:
    return [m for m in metrics if _has_interval(m) and options.confidence is not None]


def _places(scores: ScoreColumns, metric: Metric) -> list[int]:
    """The score columns behind one number for a slice."""
    is_about_rows = metric.average == "ovo" or metric.needs == "classes"
    if is_about_rows and scores.binary:
        raise InputError(f"{metric.name!r} needs one true class a row, and a score for each class")
    if metric.average == "ovo":
        check_limit(len(scores.shown), MOST_OVO_CLASSES, "classes paired", "use the macro average")
    if metric.is_averaged:
        return scores.shown
    # Among multilabel columns, `positive` picks one label's own loss.
    has_pick = scores.labels.multilabel and scores.selection.options.positive is not None
    together = is_about_rows or not (scores.binary or has_pick or metric.scope == "ranking")
    return [_ALL] if together else [scores.positive()]


def _evaluate(
    frame: Frame,
    scores: ScoreColumns,
    wanted: dict[Metric, list[int]],
    table: Callable[["_Evaluation"], pl.DataFrame],
) -> Frame:
    """Losses add up as the rows stream by. For anything else the rows are gathered."""
    if scores.selection.options.positive is not None:
        scores.positive()
    columns = scores.selection.columns
    sums: dict[str, pl.Expr] = {}
    gathers = any(metric.scope != "loss" for metric in wanted)
    for metric, places in wanted.items():
        if places == [_ALL] or metric.average == "ovo":
            scores.check_one_class(metric.name)
        if places == [_ALL] and metric.scope == "loss" and metric.needs != "classes":
            scores.check_sums()
        if metric.average == "ovo":
            columns["place"] = scores.true_place()
        for i in places:
            terms = losses.of_all(scores) if i == _ALL else losses.of_class(scores.scored[i])
            if metric.scope == "loss":
                sums[f"{metric.name}:{i}"] = scores.weighted(losses.loss(metric, terms))
            elif i == _ALL:
                columns[f"truth:{i}"], columns[f"score:{i}"] = terms["truth"], terms["score"]
            if i != _ALL and gathers:
                scores.gather([i])
            elif metric.per_class or metric.average == "weighted":
                sums[f"support:{i}"] = scores.weighted(terms["truth"].cast(pl.Int64))
    columns |= sums

    def derive(gathered: pl.DataFrame) -> pl.DataFrame:
        given = gathered if sums else merge_ties(gathered)
        cells = scores.clean(given)
        return per_slice(
            cells, given, scores.selection, lambda s: table(_Evaluation(cells, s, scores, wanted))
        )

    if gathers:
        return finish(scores.selection.read(frame), derive)
    # Even for an eager frame: streaming keeps the losses' intermediate columns in cache.
    plan = count(scores.selection.read(frame.lazy()), ["weight", *sums])
    return derive(plan.collect()) if isinstance(frame, pl.DataFrame) else finish(plan, derive)


@dataclass(frozen=True)
class _Evaluation:
    rows: pl.DataFrame
    slices: Slices
    scores: ScoreColumns
    wanted: dict[Metric, list[int]]

    def total(self, name: str) -> Array:
        """A column's sum in each slice. `weight` defaults to `n`, and `n` to 1."""
        if name in self.rows:
            column = self.rows[name]
            values = column.cast(pl.Int64) if column.dtype.is_integer() else column
            return sum_by(self.slices.ids, values.to_numpy(), self.slices.size)
        return self.total("n") if name == "weight" else self.slices.sizes()

    def support(self, i: int) -> Array:
        name = f"support:{i}"
        support = self.total(name) if name in self.rows else self._ranked(i).class_sizes()[0][:, 1]
        return support.astype(float if "weight" in self.rows else np.int64)

    def of_class(self, metric: Metric, i: int) -> Array:
        if metric.scope == "loss":
            return divide(self.total(f"{metric.name}:{i}"), self.total("weight"))
        return self._binned(metric, i) if metric.scope == "bins" else self._rankings[metric, i]

    def of_slice(self, metric: Metric) -> Array:
        """An average leaves out the classes for which the metric is undefined."""
        places = self.wanted[metric]
        if metric.average == "ovo":
            return self._paired(metric, places)
        values = np.array([self.of_class(metric, i) for i in places])
        shares = ~np.isnan(values) * (
            [*map(self.support, places)] if metric.average == "weighted" else np.ones(1)
        )
        return divide(np.nansum(values * shares, axis=0), shares.sum(axis=0))

    def interval(self, metric: Metric, places: Sequence[int], value: Array) -> Estimate:
        """DeLong's variance, of one class's AUC or of the mean of several."""
        aucs = {i: self.of_class(metric, i) for i in places}
        defined = sum(~np.isnan(auc) for auc in aucs.values())
        influence = np.zeros(self.rows.height)
        smallest = np.full(self.slices.size, np.inf)
        for i, auc in aucs.items():
            ranked = self._ranked(i)
            influence += np.nan_to_num(ranked.influence(auc), posinf=0, neginf=0)
            sizes = ranked.class_sizes()[1].min(axis=1)
            smallest = np.where(np.isnan(auc), smallest, np.minimum(smallest, sizes))
        variance = divide(ranked.variance(influence), np.square(defined))
        return auc_interval(value, variance, smallest, self.scores.selection.options.level)

    def _ranked(self, i: int) -> Ranked:
        return Ranked.of(self.rows, self.slices, i)

    @cached_property
    def _rankings(self) -> dict[tuple[Metric, int], Array]:
        """Each class is sorted once, for all of its metrics."""
        asked: dict[int, list[Metric]] = {}
        for metric, places in self.wanted.items():
            for i in places if metric.scope == "ranking" and metric.average != "ovo" else ():
                asked.setdefault(i, []).append(metric)
        return {
            (metric, i): values
            for i, metrics in asked.items()
            for metric, values in zip(metrics, self._ranked(i).metrics(metrics), strict=True)
        }

    def _paired(self, metric: Metric, places: Sequence[int]) -> Array:
        """The mean over pairs of classes, each ranked on the rows of those two alone."""
        place = self.rows["place"].to_numpy()
        total, pairs = np.zeros((2, self.slices.size))
        for i in places:
            ranked, others = self._ranked(i), np.array([j for j in places if j != i])
            own = np.flatnonzero(place == i)
            # Many pairs go in one sort, as slices: class i's rows stand in each of them.
            for block in blocks(len(others), BLOCK // max(len(own), self.slices.size, 1) + 1):
                rivals = others[block]
                rival_of = np.full(len(self.scores.scored), -1)
                rival_of[rivals] = np.arange(len(rivals))
                theirs = np.flatnonzero(rival_of[place] >= 0)
                pair = np.append(np.repeat(rival_of[rivals], len(own)), rival_of[place[theirs]])
                rows = ranked.take(np.append(np.tile(own, len(rivals)), theirs))
                size = self.slices.size
                rows = replace(
                    rows, slices=Slices(pair * size + rows.slices.ids, len(rivals) * size)
                )
                defined = rows.class_sizes()[0].all(axis=1)
                values = np.where(defined, rows.metrics([metric])[0], 0)
                total += values.reshape(len(rivals), size).sum(axis=0)
                pairs += defined.reshape(len(rivals), size).sum(axis=0)
        return divide(total, pairs)

    def _binned(self, metric: Metric, i: int) -> Array:
        rows = self._ranked(i)
        bins = self.rows.select(uniform_bin(pl.col(f"score:{i}"), _ECE_BINS)).to_series().to_numpy()
        cell, weight = self.slices.ids * _ECE_BINS + bins, 1 if rows.weight is None else rows.weight
        total, truth, score = (
            np.bincount(cell, values, self.slices.size * _ECE_BINS).reshape(-1, _ECE_BINS)
            for values in (rows.weight, rows.truth * weight, rows.score * weight)
        )
        (gaps,) = apply(
            {"observed": divide(truth, total), "mean_score": divide(score, total)}, [metric.formula]
        )
        return divide(np.nansum(gaps * total, axis=1), total.sum(axis=1))
