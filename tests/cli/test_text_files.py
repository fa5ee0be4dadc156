"""Text files as people save them give the clean file's result, or a message with the cause."""

import gzip

import pytest

from tests.helpers import cli

CLEAN = """shop,truth,guess,score
Köln,1,1,0.75
Köln,0,0,0.125
Köln,1,0,0.25
Oslo,0,1,0.5
Oslo,1,1,0.875
"""
HEAD, BODY = CLEAN.split("\n", 1)
EXPECTED = [{"shop": "Köln", "n": 3, "recall": 0.5}, {"shop": "Oslo", "n": 2, "recall": 1}]


@pytest.fixture
def run(tmp_path):
    def call(content, options="--pred guess", command="summary --metrics recall", name="in.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return cli(f"{command} {path} --true truth --by shop {options}")

    return call


FORMS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", ", "),
    "quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "titles": 'Results, "week 9\n\nsep=,\n' + CLEAN,
    "header case": " Shop,TRUTH ,Guess,Score\n" + BODY,
    "units": HEAD + "\n,-,-,(0 to 1)\n" + BODY,
    "empty rows": CLEAN.replace("Oslo,0", ",,,\n\n , ,,\nOslo,0") + "\n\n",
    "trailing separator": HEAD + "\n" + BODY.replace("\n", ",\n"),
    "header again": CLEAN.replace("Oslo,0", HEAD + "\nOslo,0"),
    "floats": CLEAN.replace("n,1,", "n,1.0,"),
    "booleans": CLEAN.replace("n,1,", "n,TRUE,").replace("o,1,", "o,True,"),
    "index column": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", ["--pred guess", "--score score --threshold 0.5"])
def test_same_result(run, form, options):
    assert run(FORMS[form], options).rows == EXPECTED


def test_a_nan_score_costs_only_its_own_row(run):
    options = "--score score --threshold 0.5 --nulls drop"
    assert run(CLEAN + "Oslo,1,1,NaN\n", options).rows == EXPECTED


def test_gzip(run):
    assert run(gzip.compress(CLEAN.encode()), name="in.csv.gz").rows == EXPECTED


@pytest.mark.parametrize(
    ("content", "message", "fix"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8", "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "not UTF-8", "--encoding utf-16"),
        (CLEAN + "Total,,,\n", "a 'Total' row", "--nulls drop"),
        (CLEAN + "Total,3,3,2.5\n", "a 'Total' row", "--nulls drop"),
        (CLEAN + "Oslo,,,\n", "null or NaN in 1 row; pass --nulls drop", "--nulls drop"),
        (CLEAN + "Oslo,1,NA,\n", "null or NaN in 1 row", "--nulls drop"),
    ],
)
def test_message_then_fix(run, content, message, fix):
    refused = run(content)
    assert (refused.code, message in refused.err) == (2, True)
    assert run(content, f"--pred guess {fix}").rows == EXPECTED


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", "", "empty"),
        (CLEAN.replace("truth", "actual"), "", "no column 'truth'; it has 'shop', 'actual'"),
        (CLEAN.replace("score", "truth"), "", "more than one column 'truth'"),
        (CLEAN + "Oslo, Norway,1,1,0.5\n", "", "more fields than the header"),
        (CLEAN + "OSLO,1,1,0.5\n", "", "'OSLO', 'Oslo' in 'shop' differ only in letter case"),
        (HEAD + "\na,cat,cat,1\na,dog,Dog,1\n", "", "'Dog', 'dog'"),
        (HEAD + "\na,1,yes,1\na,0,no,1\n", "", "is text"),
        (CLEAN + "Oslo,1,1,high\n", "--weight score", "must hold numbers, but has 'high'"),
        (HEAD + '\na,1,1,"1,234"\n', "--weight score", "'1,234', where the comma may mark"),
        (HEAD + "\n01/02/2024,1,1,1\n", "", "--date-format %d/%m/%Y or %m/%d/%Y"),
        (CLEAN.encode() * 3000 + b"K\xf6ln,1,1,1\n", "", "not UTF-8"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_refused(run, content, options, message):
    done = run(content, f"--pred guess {options}")
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_types_come_from_every_row(run):
    late = HEAD + "\n" + "1.1,7,7,1\n" * 500 + "1.10,07,7.0,1\n"
    assert [tuple(row.values()) for row in run(late, command="counts").rows] == [
        ("1.1", "7", "7", 500),
        ("1.10", "07", "7", 1),
    ]


def test_text_that_looks_missing_or_differs_in_case_can_stay(run):
    rows = run(HEAD + "\nNA,1,1,1\nEU,1,1,1\neu,1,1,1\n", "--pred guess --keep-case").rows
    assert [row["shop"] for row in rows] == ["EU", "NA", "eu"]


@pytest.mark.parametrize(
    ("day", "options"),
    [
        ("2024-03-14", ""),
        ("2024/3/14", ""),
        ("14.03.2024", ""),
        ("3/14/2024", ""),
        ('"Mar 14, 2024"', ""),
        ("14-03-24", "--date-format %d-%m-%y"),
    ],
)
def test_date_spellings(run, day, options):
    assert run(f"{HEAD}\n{day},1,1,1\n", f"--pred guess {options}").rows[0]["shop"] == "2024-03-14"
