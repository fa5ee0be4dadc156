"""The `plot` extra."""

from importlib.util import find_spec

from polars_clfmetrics.errors import ClfError


class MissingExtraError(ClfError, ImportError):
    """A package of an optional extra is not installed."""


def need(*modules: str) -> None:
    if absent := [module for module in modules if find_spec(module) is None]:
        raise MissingExtraError(
            f"drawing needs {', '.join(absent)}; install the plot extra, "
            'as with pip install ".[plot]" in the project\'s folder'
        )
