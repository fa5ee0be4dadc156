import pytest

from polars_clfmetrics.kernels import spill
from polars_clfmetrics.sources import parquet


@pytest.fixture
def spilling(monkeypatch):
    """A few hundred rows are sorted as billions are: in many runs and ranges, on disk."""
    monkeypatch.setattr(parquet, "MOST_SCORES_HELD", 0)
    monkeypatch.setattr(parquet, "SCORES_IN_SHARD", 300)
    monkeypatch.setattr(spill, "CHUNK_ROWS", 150)
    monkeypatch.setattr(spill, "MOST_UNSPILLED", 1000)
