"""The manual's examples run, and its generated parts are current."""

import doctest
import re
import runpy
import shutil

import fairlearn.metrics
import numpy as np
import pytest
import sklearn.metrics
from sklearn.calibration import calibration_curve

from polars_clfmetrics.cli.app import COMMANDS
from tests.helpers import ROOT, cli, scored

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
CALLS = re.findall(
    r"^\| `(.+)` \| `(clf\..+)` \|$", (ROOT / "docs/from-sklearn.md").read_text(), re.M
)


@pytest.fixture(autouse=True)
def _beside_the_example(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if "```pycon" in p.read_text() or p.name == "cli.md"],
    ids=lambda p: p.name,
)
def test_examples(page):
    names, runner = {}, doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for kind, block in re.findall(r"^```(pycon|console)\n(.*?)^```", page.read_text(), re.M | re.S):
        if kind == "pycon":
            # A blank line is part of the output here, which spares readers doctest's marker.
            marked = block.replace("\n\n", "\n<BLANKLINE>\n")
            test = doctest.DocTestParser().get_doctest(marked, names, page.name, str(page), 0)
            assert runner.run(test, clear_globs=False).failed == 0
            names = test.globs
        for example in block.split("$ clfmetrics ")[1:] if kind == "console" else ():
            line, shown = example.split("\n", 1)
            done = cli(line, as_json=False)
            assert (done.code, done.err) == (0, "")
            assert done.out == shown or not shown


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_in_the_help_run(command, monkeypatch):
    monkeypatch.chdir("examples")
    for example in COMMANDS[command].examples:
        assert cli(f"{command} {example}", as_json=False).code == 0


@pytest.mark.parametrize(("theirs", "ours"), CALLS)
def test_call_by_call(theirs, ours):
    df = scored(0, 300)
    names = (
        vars(sklearn.metrics)
        | vars(fairlearn.metrics)
        | {column.name: column.to_numpy() for column in df}
    )
    names |= {"calibration_curve": calibration_curve, "clf": df.clf}
    expected, found = eval(theirs, names), eval(ours, names)
    if isinstance(expected, str):
        assert found == expected
    else:
        assert found.to_numpy().ravel() == pytest.approx(np.ravel(expected), abs=1e-9)


@pages
def test_generated_parts_are_current_and_links_lead_somewhere(page):
    text = page.read_text()
    assert runpy.run_path(str(ROOT / "docs/generate.py"))["refreshed"](text) == text
    assert all((page.parent / link).exists() for link in re.findall(r"\]\(([\w./-]+)", text))
