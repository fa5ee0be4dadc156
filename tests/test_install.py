"""The package installs and runs away from this checkout."""

import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.helpers import ROOT


def run(*words, cwd):
    return subprocess.run(words, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installs_and_reports(tmp_path, route):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if route == "wheel":
        run(*pip, "wheel", "--no-deps", ROOT, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
        with zipfile.ZipFile(package) as wheel:
            assert "polars_clfmetrics/py.typed" in wheel.namelist()
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")

    # The new environment borrows this one's dependencies, but has its own copy of the package.
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    python = tmp_path / "env/bin/python"
    run(*pip, "--python", python, "install", "--no-deps", package, cwd=tmp_path)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = run(python, "-c", "import polars_clfmetrics as m; print(m.__file__)", cwd=tmp_path)
    assert Path(where.strip()).is_relative_to(site)

    example = [ROOT / "examples/predictions.csv", "--true", "diagnosis", "--pred", "forest"]
    table = run(python.with_name("clfmetrics"), "report", *example, "--by", "size", cwd=tmp_path)
    assert sum(int(line.split()[-1]) for line in table.splitlines()[2:]) == 569


def test_import_loads_nothing_heavy(tmp_path):
    code = "import sys, polars_clfmetrics; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = run(sys.executable, "-c", code, cwd=tmp_path).split()
    assert {"pyarrow", "scipy", "typer", "rich", "altair", "jinja2"}.isdisjoint(loaded)
