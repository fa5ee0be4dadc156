import pytest

from polars_clfmetrics.kernels import group


@pytest.fixture(autouse=True)
def _kernels_on_any_machine(monkeypatch):
    """With many cores the kernels step aside, and would go untested."""
    monkeypatch.setattr(group, "MOST_THREADS", 10_000)
    monkeypatch.setattr(group, "MOST_THREADS_ON_TEXT", 10_000)
