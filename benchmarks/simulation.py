"""Seeded simulations of the statistical promises. Run `python -m benchmarks.simulation`."""

from itertools import product

import numpy as np
import polars as pl

import polars_clfmetrics  # noqa: F401
from benchmarks.data import planted

TRIALS = 1000
SETTINGS = [
    (rows, accuracy, classes)
    for rows, accuracy, classes in product(
        [30, 100, 300, 1000, 10_000], [0.6, 0.8, 0.9, 0.97, 0.99], [2, 3, 5, 10]
    )
    if rows / classes >= 10
]
COVERED = """accuracy precision recall f1 f2 lift f1_macro precision_macro f1_weighted
balanced_accuracy mcc kappa kappa_quadratic""".split()  # noqa: SIM905


def errors(classes, accuracy):
    """P(prediction | truth), with the errors spread evenly."""
    return np.where(np.eye(classes), accuracy, (1 - accuracy) / (classes - 1))


def sample(chances, names, rows, rng, trials=TRIALS):
    """Counts drawn from these cell probabilities, with a slice for each trial."""
    counts = rng.multinomial(rows, chances.ravel(), trials).reshape(trials, *chances.shape)
    cells = dict(zip(["trial", *names], np.nonzero(counts), strict=True))
    return pl.DataFrame(cells | {"n": counts[counts > 0]})


def coverage(rng):
    shares = []
    for rows, accuracy, classes in SETTINGS:
        chances, options = errors(classes, accuracy) / classes, {"metrics": COVERED, "positive": 1}
        y, p = np.nonzero(chances)
        population = pl.DataFrame({"y": y, "p": p, "w": chances.ravel()})
        truth = population.clf.summary("y", "p", weight="w", **options)
        cells = sample(chances, "yp", rows, rng)
        found = cells.clf.summary("y", "p", by="trial", count="n", confidence=0.95, **options)
        inside = {
            m: pl.lit(truth[m].item()).is_between(f"{m}_low", f"{m}_high").mean() for m in COVERED
        }
        shares.append(found.select(**inside))
    print("| 95% interval on | Mean | Lowest | At rows, accuracy, classes |\n|---|---|---|---|")
    for column in pl.concat(shares):
        worst = ", ".join(map(str, SETTINGS[column.arg_min()]))
        print(f"| `{column.name}` | {column.mean():.1%} | {column.min():.1%} | {worst} |")


def equal_models(rng):
    rejected = []
    for rows, accuracy, classes in [s for s in SETTINGS if s[0] <= 1000 and s[2] <= 5][::5]:
        given = errors(classes, accuracy)
        # Half the time the models give one answer, and otherwise independent ones.
        pairs = (given[:, :, None] * np.eye(classes) + given[:, :, None] * given[:, None, :]) / 2
        cells = sample(pairs / classes, "yab", rows, rng, 4 * TRIALS)
        metrics = ["accuracy", "precision", "f1_macro", "mcc"]
        found = cells.clf.compare("y", "a", "b", by="trial", count="n", metrics=metrics, positive=1)
        rejected.append(
            found.group_by("metric", maintain_order=True).agg((pl.col("p_value") < 0.05).mean())
        )
    print("\n| `compare` on equal models | Rejects, mean | Highest |\n|---|---|---|")
    for (metric,), shares in pl.concat(rejected).group_by("metric", maintain_order=True):
        print(f"| `{metric}` | {shares['p_value'].mean():.1%} | {shares['p_value'].max():.1%} |")


def searches(tables=200):
    print("\n| `worst_slices` on | Finds something in noise | Planted slice first |\n|---|---|---|")
    for metric in ("accuracy", "f1_macro"):
        false = first = 0
        for seed in range(tables):
            noise, features, _ = planted([500, 5000, 50_000][seed % 3], seed, times=1)
            false += noise.clf.worst_slices("y", "p", features=features, metric=metric).height > 0
            df, _, inside = planted(50_000, seed)
            for found in df.clf.worst_slices("y", "p", features=features, metric=metric)["slice"][
                :1
            ]:
                first += (df.select(pl.sql_expr(found)).to_series().to_numpy() == inside).all()
        print(f"| `{metric}` | {false / tables:.1%} | {first / tables:.1%} |")


if __name__ == "__main__":
    coverage(np.random.default_rng(0))
    equal_models(np.random.default_rng(1))
    searches()
