"""Rows that come in clusters, whose errors go together."""

from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy.special import expit, ndtr, ndtri, stdtrit

from benchmarks.simulation import rivals
from benchmarks.simulation.harness import alarms, coverage, family, holm_alarms, population, power
from benchmarks.simulation.labels import confusions
from benchmarks.simulation.scores import losses

OPTIONS = {"by": "trial", "cluster": "c", "confidence": 0.95}


def sizes_of(clusters, size, is_unequal, rng):
    """Unequal sizes are lognormal, with about the same mean."""
    sizes = size * rng.lognormal(-0.5, 1, clusters) if is_unequal else np.full(clusters, size)
    return np.ceil(sizes).astype(int)


def rates_of(clusters, rate, correlation, rng):
    """A rate for each cluster, which gives two of its rows this correlation."""
    if not correlation:
        return np.full(clusters, rate)
    return rng.beta(rate * (1 / correlation - 1), (1 - rate) * (1 / correlation - 1), clusters)


def clustered(clusters, size, is_unequal, correlation, error, rng, trials):
    """Counts by cluster, with 40% positives."""
    total = clusters * trials
    wrong = rates_of(total, error, correlation, rng)[:, None]
    chances = np.hstack([0.6 * (1 - wrong), 0.6 * wrong, 0.4 * wrong, 0.4 * (1 - wrong)])
    counts = rng.multinomial(sizes_of(total, size, is_unequal, rng), chances)
    counts = counts.reshape(trials, clusters, 2, 2)
    cells = dict(zip(["trial", "c", "y", "p"], np.nonzero(counts), strict=True))
    return pl.DataFrame(cells | {"n": counts[counts > 0]})


def totals(df, *values):
    """The sum of each value in each cluster, shaped (trial, cluster)."""
    shape = df["trial"].max() + 1, df["c"].max() + 1
    index = (df["trial"] * shape[1] + df["c"]).to_numpy()
    return [
        np.bincount(index, each, np.prod(shape)).reshape(shape) for each in map(np.asarray, values)
    ]


def obuchowski(df, *scores):
    """One AUC, or the first less the second, with its variance and df."""
    auc, errors = [], []
    for table in df.partition_by("trial"):
        own = [rivals.placements(*(table[x].to_numpy()[None] for x in ("y", s))) for s in scores]
        auc.append(own[0][0] - sum(each[0] for each in own[1:]))
        errors.append((own[0][1] - sum(each[1] for each in own[1:]))[0])
    errors, y = np.concatenate(errors), df["y"].to_numpy()
    *sums, positives, negatives = totals(df, errors * y, errors * ~y, y, ~y)
    variance = rivals.obuchowski_variance(*sums, positives > 0, negatives > 0)
    return np.concatenate(auc), variance, positives.shape[1] - 1


def _name(clusters, size, is_unequal, correlation):
    return f"{clusters} clusters of {'about ' * is_unequal}{size}, correlation {correlation}"


@family
def cluster_labels():
    def run(shape, error, rng, trials):
        cells = clustered(*shape, error, rng, trials)
        tp, fp, fn, tn = 0.4 * (1 - error), 0.6 * error, 0.4 * error, 0.6 * (1 - error)
        truths = {"accuracy": 1 - error, "f1": 2 * tp / (2 * tp + fp + fn)}
        truths["mcc"] = (tp * tn - fp * fn) / np.sqrt(0.24 * (tp + fp) * (tn + fn))
        truths["f1_macro"] = (truths["f1"] + 2 * tn / (2 * tn + fp + fn)) / 2
        names = list(truths)[: 1 if shape[0] > 1000 else 4]
        found = cells.clf.summary("y", "p", count="n", metrics=names, **OPTIONS)
        is_sparse = shape[0] * shape[1] * error < 5
        right, sizes = totals(cells, cells["n"] * (cells["y"] == cells["p"]), cells["n"])
        theirs = {"accuracy": rivals.korn_graubard(*rivals.cr2(right, sizes), sizes.sum(axis=1))}
        for name in names:
            yield from coverage(
                found, name, truths[name], is_sparse=is_sparse, rival=theirs.get(name)
            )
        if not shape[-1] and shape[0] >= 100:
            plain = cells.clf.summary(
                "y", "p", count="n", metrics=names, by="trial", confidence=0.95
            )
            for name in names:
                widths = [(t[f"{name}_high"] - t[f"{name}_low"]).median() for t in (found, plain)]
                yield f"{name}: width over that without", widths[0] / widths[1], {"most": 1.15}

    shapes = [*product([10, 30, 100], [20], [False, True], [0, 0.1, 0.3, 0.5])]
    shapes += [
        (1000, 20, True, 0.3),
        (1000, 5, True, 0),
        (100, 3, True, 0.5),
        (30, 200, True, 0.05),
    ]
    for shape, error in product(shapes, [0.15, 0.03]):
        yield f"{_name(*shape)}, errors {error}", partial(run, shape, error)
    yield f"{_name(10_000, 5, True, 0.3)}, errors 0.15", partial(run, (10_000, 5, True, 0.3), 0.15)


@family
def cluster_tails():
    def run(classes, clusters, size, rng, trials):
        """All the rows of a cluster have one true class, as the frames of a video do."""
        shares, recalls = 1 / np.arange(1, classes + 1), np.linspace(0.92, 0.5, classes)
        shares, total = shares / shares.sum(), clusters * trials
        y = np.repeat(rng.choice(classes, total, p=shares), size)

        def predicted():
            shared = np.repeat(rng.random(total), size)
            luck = np.where(rng.random(len(y)) < 0.6, shared, rng.random(len(y)))
            return np.where(luck < recalls[y], y, (y + rng.integers(1, classes, len(y))) % classes)

        p = predicted()
        cluster = np.repeat(np.arange(total), size)
        df = pl.DataFrame({"trial": cluster // clusters, "c": cluster % clusters, "y": y, "p": p})
        names = ["f1_macro", "precision_macro", "balanced_accuracy"]
        people = population(confusions(shares, recalls))
        truth = people.clf.summary("y", "p", weight="w", metrics=names)
        found = df.clf.summary("y", "p", metrics=names, **OPTIONS)
        for name in names:
            yield from coverage(found, name, truth[name].item())
        tested = df.with_columns(q=predicted()).clf.compare("y", "p", "q", metrics=names, **OPTIONS)
        for name in names:
            yield alarms(f"compare {name}", tested.filter(metric=name), pl.col("p_value") < 0.05)

    for shape in [(50, 200, 5), (20, 100, 10), (100, 1000, 3)]:
        yield "{} Zipf classes, {} clusters of {}".format(*shape), partial(run, *shape)


def scored(clusters, size, is_unequal, correlation, rng, trials, *, has_one_class=False, gain=0):
    """Two models, equal but for `gain`. Each cluster is easy or hard, and favours one of them."""
    sizes = sizes_of(clusters * trials, size, is_unequal, rng)
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    y = (rng.random(len(sizes))[cluster] if has_one_class else rng.random(len(cluster))) < 0.3

    def noise():
        shared = rng.normal(size=len(sizes))[cluster]
        return correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=len(y))

    common = noise()
    a, b = (expit((2 * y - 1) * (0.9 + more + (common + noise()) / 2**0.5)) for more in (0, gain))
    columns = {"trial": cluster // clusters, "c": cluster % clusters, "y": y, "a": a, "b": b}
    return pl.DataFrame(columns)


@family
def cluster_scores():
    def run(shape, has_one_class, rng, trials):
        df = scored(*shape, rng, trials, has_one_class=has_one_class)
        metrics = ["roc_auc", "average_precision", "log_loss", "brier"]
        many = scored(500_000, 1, False, 0, rng, 1)
        truth = many.clf.score_summary("y", "a", metrics=metrics).row(0, named=True)
        truth["roc_auc"] = ndtr(1.8 / 2**0.5)
        found = df.clf.score_summary("y", "a", metrics=metrics, **OPTIONS)
        auc, variance, freedom = obuchowski(df, "a")
        theirs = {"roc_auc": rivals.on_logit(auc, variance, stdtrit(freedom, 0.975))}
        for name in ("log_loss", "brier"):
            loss = losses(name, df["y"].to_numpy(), df["a"].to_numpy())
            theirs[name] = rivals.t_interval(*rivals.cr2(*totals(df, loss, np.ones(len(df)))))
        for name in metrics:
            most = 1.25 if name == "roc_auc" else 1.1
            yield from coverage(found, name, truth[name], rival=theirs.get(name), most=most)
        tested = df.clf.compare("y", "a", "b", metrics=["roc_auc", "brier"], **OPTIONS)
        for name in ("roc_auc", "brier"):
            yield alarms(f"paired {name}", tested.filter(metric=name), pl.col("p_value") < 0.05)

    shapes = [(10, 20, True, 0.3), (30, 10, False, 0.5), (100, 5, True, 0.3), (100, 5, True, 0)]
    for shape, has_one_class in product(shapes, [False, True]):
        name = _name(*shape) + ", one class each" * has_one_class
        yield name, partial(run, shape, has_one_class)


@family
def cluster_tests():
    def run(shape, rng, trials):
        df = scored(*shape, rng, trials).with_columns(pl.col("a", "b") >= 0.5)
        names = ["accuracy", "f1", "mcc"]
        tested = df.clf.compare("y", "a", "b", metrics=names, **OPTIONS)
        for name in names:
            yield alarms(f"compare {name}", tested.filter(metric=name), pl.col("p_value") < 0.05)
        for where, group in {"between": pl.col("c") % 2, "within": pl.row_index() % 2}.items():
            options = {"groups": "g", "metrics": names, **OPTIONS}
            found = df.with_columns(g=group).clf.fairness("y", "a", **options)
            for name in names:
                rows = found.filter(metric=name, is_reference=False)
                yield holm_alarms(f"fairness {where} clusters, {name}", rows)
            rows = found.filter(metric="accuracy", is_reference=False)
            yield from coverage(rows, "difference", 0, what=f"fairness {where} clusters")

    shapes = [*product([10, 30], [20], [False, True], [0.1, 0.5]), (100, 10, True, 0.3)]
    for shape in shapes:
        yield _name(*shape), partial(run, shape)

    def one_sided(shape, rng, trials):
        sizes = sizes_of(shape[0] * trials, *shape[1:3], rng)
        cluster = np.repeat(np.arange(len(sizes)), sizes)
        rates = {"a": rates_of(len(sizes), 0.1, shape[3], rng)[cluster], "b": 0.1}
        right = {name: rng.random(len(cluster)) > rate for name, rate in rates.items()}
        df = pl.DataFrame(
            right | {"trial": cluster // shape[0], "c": cluster % shape[0], "y": True}
        )
        found = df.clf.compare("y", "a", "b", **OPTIONS)
        yield alarms("compare", found, pl.col("p_value") < 0.05, is_weak_spot=True)

    for shape in [
        (10, 20, False, 0.5),
        (30, 20, True, 0.3),
        (30, 20, True, 0.5),
        (100, 20, True, 0.5),
    ]:
        yield f"{_name(*shape)}, in one model only", partial(one_sided, shape)


@family
def cluster_power():
    def paired(shape, name, gain, rng, trials, **more):
        def tests(is_null):
            df = scored(*shape, rng, trials, gain=0 if is_null else gain, **more)
            if name == "accuracy":
                df = df.with_columns(pl.col("a", "b") >= 0.5)
            ours = df.clf.compare("y", "a", "b", metrics=name, **OPTIONS)["p_value"]
            if name == "roc_auc":
                return ours, rivals.t_test(*obuchowski(df, "a", "b"))
            gains = (df["b"] == df["y"]).cast(int) - (df["a"] == df["y"]).cast(int)
            return ours, rivals.t_test(*rivals.cr2(*totals(df, gains, np.ones(len(df)))))

        yield from power(f"paired {name}", tests)

    for shape, name in product(
        [(20, 25, True, 0.3), (30, 4, False, 0.3), (100, 10, True, 0.1)], ["accuracy", "roc_auc"]
    ):
        yield (
            f"{_name(*shape)}, {name}",
            partial(paired, shape, name, 8 / (shape[0] * shape[1]) ** 0.55),
        )

    run = partial(paired, (30, 4, False, 0.3), "roc_auc", 0.4, has_one_class=True)
    yield "30 clusters of 4, one class each, roc_auc", run

    def hard_for_both(rng, trials):
        def tests(is_null):
            sizes = sizes_of(20 * trials, 25, True, rng)
            cluster = np.repeat(np.arange(len(sizes)), sizes)
            errors = rates_of(len(sizes), 0.15, 0.3, rng)[cluster]
            a, b = (
                rng.random(len(cluster)) > errors * times for times in (1, 1 if is_null else 0.7)
            )
            df = pl.DataFrame(
                {"trial": cluster // 20, "c": cluster % 20, "y": True, "a": a, "b": b}
            )
            theirs = rivals.t_test(*rivals.cr2(*totals(df, 1.0 * b - a, np.ones(len(df)))))
            return df.clf.compare("y", "a", "b", **OPTIONS)["p_value"], theirs

        yield from power("paired accuracy", tests)

    yield "20 clusters of about 25, hard for both models", hard_for_both

    def groups(shape, is_within, rng, trials):
        def tests(is_null):
            sizes = sizes_of(shape[0] * trials, *shape[1:3], rng)
            cluster = np.repeat(np.arange(len(sizes)), sizes)
            g = (np.arange(len(cluster)) if is_within else cluster) % 2
            errors = rates_of(len(sizes), 0.25, shape[3], rng)[cluster]
            p = rng.random(len(g)) > errors * np.where(g & (not is_null), 0.55, 1)
            df = pl.DataFrame(
                {"trial": cluster // shape[0], "c": cluster % shape[0], "g": g, "p": p}
            )
            found = df.clf.fairness(None, "p", groups="g", **OPTIONS).filter(is_reference=False)
            sides = [totals(df, p * (g == side), g == side) for side in (0, 1)]
            return found["p_value"], rivals.t_test(*rivals.cr2_of_groups(*sides))

        yield from power("groups", tests)

    for shape, is_within in product([(20, 25, True, 0.1), (60, 10, False, 0.3)], [False, True]):
        name = f"{_name(*shape)}, groups {'within' if is_within else 'between'} them"
        yield name, partial(groups, shape, is_within)


@family
def crossed_clusters():
    def run(items, readers, rng, trials):
        def draw(margin):
            """Items differ in how hard they are, readers in skill, and each favours a model."""
            shapes = [(trials, items, 1), (trials, 1, readers), (trials, items, readers)]
            common = sum(
                k * rng.normal(size=shape) for k, shape in zip([0.5, 0.3, 0.5], shapes, strict=True)
            )
            own = (
                sum(
                    k * rng.normal(size=shape)
                    for k, shape in zip([0.2, 0.1, 0.6], shapes, strict=True)
                )
                for _ in "ab"
            )
            a, b = (
                ndtri(0.8) + more + common + x > 0 for more, x in zip((0, margin), own, strict=True)
            )
            keys = dict(
                zip(["trial", "item", "reader"], np.indices(a.shape).reshape(3, -1), strict=True)
            )
            return pl.DataFrame(keys | {"y": True, "a": a.ravel(), "b": b.ravel()}), a, b

        options = OPTIONS | {"cluster": ["item", "reader"]}
        df, a, _ = draw(0)
        found = df.clf.summary("y", "a", metrics="accuracy", **options)
        yield from coverage(found, "accuracy", 0.8, rival=rivals.t_interval(*rivals.two_way(a)))

        def tests(is_null):
            df, a, b = draw(0 if is_null else 0.2)
            theirs = rivals.t_test(*rivals.two_way(1.0 * b - a))
            return df.clf.compare("y", "a", "b", **options)["p_value"], theirs

        yield from power("paired accuracy", tests)

    for items, readers in [(100, 5), (50, 10), (30, 30)]:
        yield f"{items} items × {readers} readers", partial(run, items, readers)


@family
def repeated_folds():
    def run(rows, repeats, rng, trials):
        """The nearest neighbour, in five folds. The truth is its mean accuracy on new rows."""
        y = rng.random((trials, rows)) < 0.5
        x = y + rng.normal(size=y.shape)
        distances, parts = np.abs(x[:, :, None] - x[:, None, :]), []
        for _ in range(repeats):
            fold = rng.permutation(rows) % 5
            nearest = (distances + 99 * (fold[:, None] == fold)).argmin(axis=2)
            keys = dict(zip(["trial", "c"], np.indices(y.shape).reshape(2, -1), strict=True))
            p = np.take_along_axis(y, nearest, axis=1)
            parts.append(pl.DataFrame(keys | {"y": y.ravel(), "p": p.ravel()}))
        found = pl.concat(parts).clf.summary("y", "p", metrics="accuracy", **OPTIONS)
        yield from coverage(found, "accuracy", found["accuracy"].mean(), is_weak_spot=True)

    yield "an unstable learner, 100 rows, 10 repeats", partial(run, 100, 10)


@family
def needless_clusters():
    def run(clusters, prevalence, rng, trials):
        sizes = sizes_of(clusters * trials, 10, True, rng)
        cluster = np.repeat(np.arange(len(sizes)), sizes)
        y = rng.random(len(cluster)) < prevalence
        columns = {"trial": cluster // clusters, "c": cluster % clusters, "y": y}
        df = pl.DataFrame(columns | {"s": expit(2.6 * y + rng.normal(size=len(y)) - 1.6)})
        names = ["mcc", "balanced_accuracy", "roc_auc", "average_precision", "log_loss"]
        options = {"y_pred": pl.col("s") >= 0.5, "y_score": "s", "metrics": names, **OPTIONS}
        tables = df.clf.summary("y", **options), df.clf.summary("y", **options | {"cluster": None})
        for name in names:
            widths = [(t[f"{name}_high"] - t[f"{name}_low"]).median() for t in tables]
            yield f"{name}: width over that without", widths[0] / widths[1], {"most": 1.15}

    for clusters, prevalence in [(100, 0.05), (100, 0.3), (300, 0.02)]:
        yield f"{clusters} clusters, prevalence {prevalence}", partial(run, clusters, prevalence)
