"""Text files as people save them give the clean file's result, or a message with the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random

import numpy as np
import polars as pl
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
    "wrapped header": CLEAN.replace("score", '"the\r\nnotes",score').replace(",0.", ",,0."),
    "a table in a value": HEAD
    + ",notes\n"
    + BODY.replace("\n", ',"see\nshop|truth|guess|score|more\nx|1|0|1|2"\n'),
    "row names": '"shop","truth","guess","score"\n'
    + "".join(f'"{i}",{line}\n' for i, line in enumerate(BODY.splitlines(), 7)),
    "joined files": CLEAN.replace("Oslo,0", f"\ufeff{HEAD}\nOslo,0"),
    "accents in two forms": CLEAN.replace("Köln,0", "Ko\u0308ln,0"),
    "appended by pandas": "".join(
        f"{i % 4 or ''},{line}\n"
        for i, line in enumerate(CLEAN.replace("Oslo,0", HEAD.title() + "\nOslo,0").splitlines())
    ),
    "header saved again as a row": "".join(
        f"{i or ''},{line}\n"
        for i, line in enumerate(CLEAN.replace("Oslo,0", f"{HEAD}\nOslo,0").splitlines())
    ),
    "index column": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", ["--pred guess", "--score score --threshold 0.5"])
def test_same_result(run, form, options):
    assert run(FORMS[form], options).rows == EXPECTED


def test_a_nan_score_costs_only_its_own_row(run):
    options = "--score score --threshold 0.5 --nulls drop"
    assert run(CLEAN + "Oslo,1,1,NaN\n", options).rows == EXPECTED


def test_compressed_files(run):
    for ending, module in {"gz": gzip, "bz2": bz2}.items():
        assert run(module.compress(CLEAN.encode()), name=f"in.csv.{ending}").rows == EXPECTED
        assert (
            run(module.compress(CLEAN.encode()), name=f"IN.CSV.{ending.upper()}").rows == EXPECTED
        )
    assert "save it as CSV" in run(lzma.compress(CLEAN.encode()), name="in.csv.xz").err


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("clean", ""),
        ("empty rows", ""),
        ("titles", "lines 1, 3 of FILE, as text above the header"),
        ("units", "line 2 of FILE, as a row of units"),
        ("header again", "line 5 of FILE, as the header again"),
    ],
)
def test_what_is_set_aside_is_said(run, form, note, tmp_path):
    said = run(FORMS[form]).err.replace(repr(str(tmp_path / "in.csv")), "FILE")
    assert said == (note and f"note: set aside {note}\n")


@pytest.mark.parametrize(
    ("content", "message", "fix"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8", "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "not UTF-8", "--encoding utf-16"),
        (CLEAN + "Total,,,\n", "a 'Total' row", "--nulls drop"),
        (CLEAN + "Total,3,3,2.5\n", "a 'Total' row", "--nulls drop"),
        (CLEAN + "Exported by hand\n", "null or NaN in 1 row; pass --nulls drop", "--nulls drop"),
        (CLEAN.replace("Oslo,0", "Köln Total,,,\nOslo,0"), "line 5 of", "--nulls drop"),
        (CLEAN.replace(",", ":"), "see also --separator", "--separator :"),
        (
            "notes\t"
            + FORMS["tabs"]
            .replace("\nK", '\n"a\tK', 1)
            .replace("\nK", "\nb\tK")
            .replace("\nO", '\nc"\tO', 1)
            .replace("\nO", "\nd\tO"),
            "a quote on line 2",
            "--no-quotes",
        ),
        (
            HEAD + ",notes\n" + BODY.replace("\n", ',5" disk\n'),
            "stray quote on line 2",
            "--no-quotes",
        ),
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
        (CLEAN + "Oslo, Norway,1,1,0.5\n", "", "line 7 of"),
        (CLEAN + "Oslo,1,1,0.5,,,7\n", "", "more fields than the header"),
        (HEAD + "\n1,1,1,0.5,7\n2,1,0,0.5,8\n", "", "more fields than the header"),
        (CLEAN + "Total,5,5,\n", "--nulls drop", "could be a total or data"),
        (CLEAN + "Köln Total,2,1,\nOslo Total,1,1,\n", "--nulls drop", "could be a total or data"),
        (CLEAN + "Total,5,60%,\n", "", "could be a total or data"),
        (CLEAN + "shop,guess,truth,score\nOslo,1,0,1\n", "", "columns in another order"),
        ("id,shop,truth,guess\na,b,x,x\nKey,shop,truth,guess\n", "", "could be the header again"),
        ("Oslo,1,1,0.5\n" + CLEAN, "", "could be a title or data"),
        ("shop,truth,guess\n(name),(class),(class)\na,x,x\n", "", "could be a row of units or"),
        ("shop,truth,guess\n,-,-\na,1,1\n", "", "could be a row of units"),
        ("shop,truth,guess\na,x,x\nshop,truth,guess\n", "", "could be the header again or data"),
        (CLEAN + "Exported by hand\n", "--nulls wrong", "could be a footer or data"),
        (HEAD + "\na,yes,yes.,1\n", "", "'yes', 'yes.' in 'truth' and 'guess' differ only in"),
        (CLEAN + "\uff2fslo,1,1,1\n", "", "differ only in spaces, a full stop or Unicode form"),
        (HEAD + "\n02/01/18,1,1,1\n", "--where \"shop > '2018-01-10'\"", "with --date-format"),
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


@pytest.fixture
def accuracy(tmp_path):
    """The rows and the accuracy of a file with the columns y and p, or else the error."""

    def call(content, options="--true y --pred p"):
        (tmp_path / "in.csv").write_text(content, newline="")
        done = cli(f"summary {tmp_path}/in.csv --metrics accuracy {options}")
        return tuple(done.rows[0].values()) if done.code == 0 else done.err

    return call


@pytest.mark.parametrize("nulls", ["raise", "drop"])
@pytest.mark.parametrize(
    "content",
    [
        "y,p\n(i),(ii)\n(ii),(ii)\n(iii),(iii)\n(i),(i)\n",
        "y,p\n[X],[Y]\n[Y],[Y]\n[Z],[Z]\n[X],[X]\n",
        "y,p\n-,-\n+,-\n+,+\n-,-\n",
        "y,p\nmin,min\nmax,max\nmax,max\nsum,min\n",
        "op,y,p\nmin,1,1\nmax,1,1\nmean,0,0\nsum,0,1\n",
        "op,y,p\nTotal,1,1\nTotal,0,0\nNorth,1,1\nNorth,0,1\n",
        "text,y,p\nhi,0,0\nwhat is the total,3,3\nbye,1,1\nyes,1,0\n",
        "y,p,n2\ny,p,1\ny,y,2\np,p,3\np,p,4\n",
        'y,p,text\n1,1,"well,\nyes, no, maybe"\n0,0,\n1,1,\n0,1,\n',
    ],
)
def test_rows_that_look_like_something_else_are_rows(accuracy, content, nulls):
    assert accuracy(content, f"--true y --pred p --nulls {nulls}") == (4, 0.75)


def test_a_class_may_be_named_as_its_column(accuracy):
    content = "cat,s\ncat,0.9\ndog,0.2\ncat,0.3\ncat,0.1\n"
    assert accuracy(content, "--true cat --pred \"'cat' AS p\"") == (4, 0.75)


def test_quotes_can_be_vouched_for(accuracy):
    content = 'y,p,text\n1,1,"a\n0,1,b"\n0,0,c\n'
    assert "--no-quotes" in accuracy(content)
    assert accuracy(content, "--true y --pred p --quotes") == (2, 1)
    assert accuracy(content, "--true y --pred p --no-quotes") == (3, 2 / 3)


@pytest.mark.parametrize("separator", ",\t ")
def test_a_quote_may_be_a_token(accuracy, separator):
    tokens = 'word y p\nHe O O\n" O O\nRome LOC O\nAda PER O\n" O O\n'.replace(" ", separator)
    options = f"--true y --pred p --separator '{separator}'"
    assert "--no-quotes" in accuracy(tokens, options)
    assert accuracy(tokens, f"{options} --no-quotes") == (5, 0.6)


def test_without_a_header(accuracy):
    columns = "--no-header --true column_2 --pred column_3"
    tokens = "EU B B\n; O O\n\nsaid O B\n. O O\n"
    assert accuracy(tokens, f"{columns} --separator ' '") == (4, 0.75)
    assert accuracy(tokens.replace(" ", "\t"), columns) == (4, 0.75)
    assert accuracy(tokens.replace(" ", "\t"), columns + r" --separator '\t'") == (4, 0.75)
    assert "needs --separator" in accuracy(tokens, columns)


def written(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


TAGS = [(["x", "it's"], ["it's", "x"]), (["x"], ["x", "z"]), ([], []), (["z"], ["z"])]


@pytest.mark.parametrize(
    ("spell", "option"),
    [
        (repr, ""),
        (json.dumps, ""),
        (lambda tags: repr(tuple(tags)), ""),
        (lambda tags: repr(set(tags)), ""),
        (lambda tags: str(np.array(tags)), ""),
        (lambda tags: str([len(tag) + (tag == "z") for tag in tags]), ""),
        (lambda tags: str(np.isin(["x", "z", "it's"], tags).astype(int)), ""),
        (lambda tags: str(tuple(len(tag) + (tag == "z") for tag in tags)), ""),
        (lambda tags: str(list(np.array(tags))), ""),
        (", ".join, "--label-separator ,"),
        ("|".join, "--label-separator '|'"),
        (lambda tags: f"[{', '.join(tags)}]", "--label-separator ,"),
    ],
)
def test_lists_of_labels(accuracy, spell, option):
    content = written([("id", "y", "p"), *((1, spell(y), spell(p)) for y, p in TAGS)])
    options = "--true y --pred p --metrics f1_micro"
    assert accuracy(content, f"{options} {option}") == pytest.approx((4, 0.75, 8 / 9))
    if option:
        assert option in accuracy(content)


def test_joined_labels_can_stay_whole_and_an_empty_row_is_not_guessed_at(accuracy):
    content = 'y,p\n"a,b","b,a"\na,a\nb,b\n'
    assert accuracy(content, "--true y --pred p --label-separator ''") == (3, 2 / 3)
    assert accuracy('y,p\n"Smith, Jo","Smith, Jo"\nSmith,Lee\n') == (2, 0.5)
    assert "--label-separator ," in accuracy('y,p\n"[a, b]","[a, c]"\n')
    assert "--label-separator ," in accuracy("y\tp\n3,5\t3\n5\t5\n3\t3\n")
    assert "--label-separator ''" in accuracy("y,p\n[1],[1]\n[2],Answer: [1]\n")
    split = "--true y --pred p --label-separator ,"
    assert "line 5 of" in accuracy(content + ",\n", split)
    assert accuracy(content + "\n[],[]\n", split) == (4, 1)


@pytest.mark.parametrize("vector", ['"[{}, {}]"', "[{} {}]"])
def test_vectors_of_scores(run, vector):
    rows = [(0, 0.9, 0.1), (1, 0.4, 0.6), (0, 0.3, 0.7), (1, 1e-05, 0.99999)]
    content = "shop,truth,s\n" + "".join(f"a,{y},{vector.format(*s)}\n" for y, *s in rows)
    assert run(content, "--score s --labels 0,1", "scores").rows[0]["roc_auc_macro"] == 0.75


@pytest.mark.parametrize("time", ["{} 09:15", "{} 21:15:30", "{} 9:15 PM"])
def test_times_with_the_day_first(run, time):
    days = ["03/01/2022", "25/01/2022", "01/03/2022"]
    content = HEAD + "\n" + "".join(f"{time.format(day)},1,1,1\n" for day in days)
    assert len(run(content, "--pred guess --where \"shop >= DATE '2022-01-20'\"").rows) == 2


def test_times_keep_their_nanoseconds(run):
    content = HEAD + "\n" + "".join(f"2024-01-01 10:00:00.00000000{i},1,1,1\n" for i in (1, 2))
    assert len(run(content).rows) == 2


AWKWARD = [
    *["y", "p", "Total", "sum", "grand total", "-", "–", "%", "(A)", "(B)", "[x]", "[]", "NA"],
    *["0", "1", "2", "07", "1.0", "true", "a", "b", "a,b", "a;b", "a|b", "a\tb", "a\nb", "a\r\nb"],
    *['"', '"a', 'a"', '5" disk', "'", "#", "# y,p", "\\", " a", "y,p", "1,0\n0,1", "é", "=1+1"],
]


@pytest.mark.parametrize("seed", range(300))
def test_a_random_table_comes_back_whole_or_is_refused(seed, tmp_path):
    rng = random.Random(seed)
    labels = rng.sample(AWKWARD, rng.randint(1, 4))
    names = ["y", "p", *rng.sample(["id", "text"], rng.randint(0, 2))]
    rng.shuffle(names)

    def value(name, i):
        return i if name == "id" else rng.choice(AWKWARD if name == "text" else labels)

    rows = [[value(name, i) for name in names] for i in range(rng.randint(1, 8))]
    dialect = {
        "delimiter": rng.choice(",;\t|"),
        "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "lineterminator": rng.choice(["\n", "\r\n"]),
    }
    (tmp_path / "in.csv").write_text(written([names, *rows], **dialect), newline="")
    done = cli(f"counts {tmp_path}/in.csv --true y --pred p")
    if done.code:
        assert (done.code, done.out, "Traceback" in done.err) == (2, "", False)
    else:
        assert sum(row["n"] for row in done.rows) == len(rows)


@pytest.mark.parametrize(
    ("first", "late"), [(1, 1.5), (1, "x"), (None, 2), ("a", 7), (0.5, "x"), (True, 2), (True, "x")]
)
def test_a_type_that_shows_only_late_in_json_lines_is_read_whole(first, late, tmp_path):
    rows = [{"y": 1, "p": 1, "g": first}] * 500 + [{"y": 1, "p": 0, "g": late}]
    (path := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    found = cli(f"summary {path} --true y --pred p --by g").rows
    assert {row["n"]: str(row["g"]) for row in found}[1] == str(late)
    assert sorted((row["n"], row["accuracy"]) for row in found) == [(1, 0), (500, 1)]


@pytest.mark.parametrize("kind", ["csv", "ndjson"])
def test_answers_that_are_folded_to_one_case_are_not_refused(kind, tmp_path):
    df = pl.DataFrame({"y": ["no", "no", "yes"], "a": ["NO", "no", "no"]})
    getattr(df, f"write_{kind}")(path := tmp_path / f"rows.{kind}")
    assert cli(f"summary {path} --true y --pred 'LOWER(a)'").rows[0]["accuracy"] == 2 / 3
    assert "letter case" in cli(f"summary {path} --true y --pred 'LOWER(a)' --by a").err


@pytest.mark.parametrize("yes", ["1", "TRUE"])
@pytest.mark.parametrize("stray", ["?", "-", "unknown", "1?", "0/1"])
def test_a_stray_word_does_not_make_classes_of_missing_labels(yes, stray, tmp_path):
    no = {"1": "0", "TRUE": "FALSE"}[yes]
    rows = [(yes, yes), (no, yes), ("NA", no), ("NA", no), ("NA", no), (stray, no)]
    (path := tmp_path / "a.csv").write_text("y,p\n" + "".join(f"{y},{p}\n" for y, p in rows))
    line = f"summary {path} --true y --pred p --positive {yes} --metrics fpr --nulls drop"
    assert f"{stray!r} in 'y' may be classes or stray words" in cli(line).err
    assert cli(f"{line} --labels {no},{yes},{stray}").rows == [{"n": 3, "fpr": 0.5}]
    assert cli(f"{line} --labels {no},{yes},NA").rows == [{"n": 6, "fpr": 0.2}]


@pytest.mark.parametrize("classes", [["1", "2", "3+"], ["747", "car", "bus"], ["01", "02", "V1"]])
def test_classes_may_be_codes_or_have_a_number_among_them(classes, tmp_path):
    pl.DataFrame({"y": classes, "p": classes}).write_csv(path := tmp_path / "a.csv")
    assert [row["label"] for row in cli(f"report {path} --true y --pred p").rows] == sorted(classes)


@pytest.mark.parametrize("nulls", ["raise", "drop"])
def test_a_listed_class_called_total_is_a_row(accuracy, nulls):
    options = f"--true y --pred p --nulls {nulls} --labels 1,2,total"
    assert accuracy("y,p\n1,1\n2,2\n2,2\ntotal,1\n", options) == (4, 0.75)


@pytest.mark.parametrize(
    ("weights", "total"),
    [
        (["1,079.36", "12.5", "2,000"], 3091.86),
        (["1.079,36", "12,5", "2.000"], 3091.86),
        (["1,079", "12.5", "NA"], 1091.5),
        (["1,234,567", "2,000", "3"], 1236570),
        (["1.234.567", "2.000", "3"], 1236570),
        (["1\u202f079,36", "1 000", "0,5"], 2079.86),
        (["1'079.36", "1'000", "0.5"], 2079.86),
    ],
)
@pytest.mark.parametrize("separator", [",", ";"])
def test_weights_with_their_thousands_marked(weights, total, separator, tmp_path):
    df = pl.DataFrame({"y": 1, "p": 1, "w": weights})
    df.write_csv(path := tmp_path / "a.csv", separator=separator)
    line = f"report {path} --true y --pred p --nulls drop"
    assert cli(f"{line} --weight w").rows[0]["support"] == pytest.approx(total)
    if {*",."} <= {*weights[0]}:
        assert cli(f"{line} --where 'w > 1000'").rows[0]["support"] == 2


@pytest.mark.parametrize(
    "weights", [["1,079.36", "1.079,36"], ["1.079,36", "0.5", "9.000"], ["1,07.5"], ["1,079", "2"]]
)
def test_weights_whose_marks_are_in_doubt(weights, tmp_path):
    pl.DataFrame({"y": 1, "p": 1, "w": weights}).write_csv(path := tmp_path / "a.csv")
    done = cli(f"report {path} --true y --pred p --weight w --nulls drop")
    assert (done.code, "column 'w'" in done.err) == (2, True)


@pytest.mark.parametrize("option", ["--time-zone UTC", "--date-format %d/%m/%Y"])
def test_an_idle_option_lists_only_the_users_columns(option, tmp_path):
    (path := tmp_path / "a.csv").write_text("y,p\n1,1\n")
    message = cli(f"report {path} --true y --pred p {option}").err
    assert ("of the columns 'p', 'y'" in message, "rows" in message) == (True, False)
