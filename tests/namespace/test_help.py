"""`help()` is enough to call a method."""

import inspect
import pydoc
import re

import pytest

from polars_clfmetrics import Clf, ClfExpr, count_parquet

METHODS = [count_parquet] + [
    method
    for namespace in (Clf, ClfExpr)
    for name, method in inspect.getmembers(namespace, inspect.isfunction)
    if not name.startswith("_")
]


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.__qualname__)
def test_it_explains_every_argument_and_shows_short_types(method):
    text = pydoc.render_doc(method, renderer=pydoc.plaintext)
    names = inspect.signature(method).parameters.keys() - {"self"}
    if "options" in names:
        names = names - {"options"} | {"labels", "positive", "weight", "count", "nulls"}
    assert names <= {*re.findall(r"(?m)^ {4}(\w+)\n {8}\S", text)}
    assert not re.search(r"polars\.expr|collections\.abc|typing\.", text)
