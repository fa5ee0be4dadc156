"""Keys that pack several numbers lose none of them, on generated inputs at the edges of dtypes."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

from polars_clfmetrics.kernels import dense, group, sorted_keys

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
seeds = pytest.mark.parametrize("seed", range(60))


@pytest.fixture(autouse=True)
def _tiny_blocks(monkeypatch):
    """So that a few hundred rows cross the joints between blocks, runs and threads."""
    for module in (dense, group, sorted_keys):
        monkeypatch.setattr(module, "BLOCK", 16)
    monkeypatch.setattr(group, "_SAMPLE", 256)


def integers(rng, rows, span):
    """A few neighbouring values, at either end of some dtype or around zero."""
    limits = np.iinfo(rng.choice(INTEGERS))
    low = [limits.min, limits.max - span + 1, max(limits.min, -(span // 2))][rng.integers(3)]
    return np.array([low + int(step) for step in rng.integers(0, span, rows)], limits.dtype)


def floats(rng, rows):
    """Clusters of values that differ in their last bits, of any size and sign."""
    dtype = rng.choice([np.float32, np.float64])
    centres = np.array(
        [0.0, -0.0, np.inf, -np.inf, *rng.normal(size=6) * 10.0 ** rng.integers(-30, 30, 6)], dtype
    )
    centres = rng.choice(centres if rng.random() < 0.5 else np.abs(centres), rng.integers(1, 8))
    values = rng.choice(centres, rows)
    for _ in range(3):
        values = np.where(rng.random(rows) < 0.3, np.nextafter(values, dtype(np.inf)), values)
    return values


@seeds
def test_the_dense_grid_counts_each_row_in_its_own_cell(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(1, 400))
    spans = rng.choice([1, 2, 3, 4, 8, 16], rng.integers(1, 4))
    df = pl.DataFrame({f"k{i}": integers(rng, rows, int(span)) for i, span in enumerate(spans)})
    if spans.prod() <= 1024:
        df = df.with_columns(pl.when(pl.Series(rng.random(rows) < 0.9)).then("k0"))
    df = pl.concat(df.sort("k0").iter_slices(50)) if seed % 2 else df
    cells = dense.count_dense(df, df.columns, [])
    assert {row[:-1]: row[-1] for row in cells.rows()} == Counter(df.rows())
    assert cells.drop("n").schema == df.schema


@seeds
def test_lookup_codes_give_back_the_values(seed):
    rng = np.random.default_rng(seed)
    common = floats(rng, 20) if seed % 2 else rng.integers(-(2**63), 2**63 - 1, 20)
    values = rng.choice(common, 3000)
    values[rng.integers(0, 3000, 30)] = rng.normal(size=30) * 1e6  # too rare for the sample
    column = pl.Series(values)
    codes, known = group.lookup_codes(column, group.known_values(column))
    # Adding zero leaves every bit but the sign of a zero, which no group-by keeps either.
    assert (known.to_numpy()[codes] + 0).tobytes() == (values + 0).tobytes()


@pytest.mark.parametrize("seed", range(150))
def test_sorted_keys_give_the_counts_at_every_distinct_score(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(1, 300))
    score = floats(rng, rows) if seed % 3 else integers(rng, rows, int(rng.choice([1, 5, 100])))
    if seed % 9 == 0:  # both ends of a dtype at once, which leave no bit to spare
        limits = np.iinfo(rng.choice(INTEGERS))
        score = rng.choice(np.array([limits.min, limits.min + 1, limits.max], limits.dtype), rows)
    size = int(rng.choice([1, 2, 5, 256, 70_000]))
    slices = rng.choice(rng.integers(0, size, 4), rows)
    truth, weight = rng.integers(0, 2, rows), rng.integers(1, 4, rows) if seed % 2 else None

    chunk = sorted_keys.sort_scores(slices, size, truth.astype(np.uint8), score, weight)
    runs = chunk.map(
        lambda s, counts: zip(s.slices.repeat(s.sizes), counts["tp"], counts["fp"], strict=True)
    )
    sizes = np.ones(rows, int) if weight is None else weight
    assert [tuple(map(int, step)) for run in runs for step in run] == [
        (key, *(sizes[(slices == key) & (score >= at) & (truth == side)].sum() for side in (1, 0)))
        for key in np.unique(slices)
        for at in np.unique(score[slices == key])[::-1]
    ]


@seeds
def test_lists_of_labels_intersect_as_sets_do(seed):
    rng = np.random.default_rng(seed)
    labels = int(rng.choice([2, 3, 4, 14, 15, 16, 17, 254, 255, 256]))  # around powers of two
    pool = [0, labels - 1, *rng.integers(0, labels, 3)]
    truth, pred = ([rng.choice(pool, rng.integers(0, 4)).tolist() for _ in range(40)] for _ in "yp")
    df = pl.DataFrame({"y": truth, "p": pred}, schema=dict.fromkeys("yp", pl.List(pl.Int64)))
    table = df.clf.report("y", "p", labels=range(labels), metrics=["tp", "fp", "fn"])
    pairs = [(set(y), set(p)) for y, p in zip(truth, pred, strict=True)]
    assert table.drop("support").rows() == [
        (
            c,
            *(
                sum(c in part(y, p) for y, p in pairs)
                for part in (set.__and__, set.__rsub__, set.__sub__)
            ),
        )
        for c in range(labels)
    ]
