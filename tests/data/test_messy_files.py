"""A file as people save it reads as the clean one does, or says what would settle it."""

import gzip

import numpy as np
import pytest

from nsc import Dataset
from nsc.errors import DataError, NscWarning
from tests.data.readable import facts, queries

CLEAN = "id,amount,note\nZoë,1234.5,x\n007,-0.25,y\n"
EXPECTED = [{"f(Zoë)": 1234.5, "f(007)": -0.25}]


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def load(path, **options):
    return facts(Dataset().add_facts("f", path, terms="id", values="amount", **options))


VARIANTS = {
    "semicolons": "id;amount;note, long\nZoë;1234,5;x\n007;-0,25;y\n",
    "thousands": "id;amount\nZoë;1.234,50\n007;-0,25\n",
    "quoted thousands": 'id,amount\nZoë,"1,234.5"\n007,\u22120.25\n',
    "spaced thousands": "id|amount\nZoë|1\u00a0234,5\n007|-2,5e-1\n",
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "joined files": CLEAN.replace("x\n", "x\n\ufeffid,amount,note\n").encode("utf-8-sig"),
    "header as a comment": '# 5" disks, all\n# ' + CLEAN,
    "count in the header": '# of items,"a, b",id,amount\n1,x,Zoë,1234.5\n2,y,007,-0.25\n',
    "line break in the header": CLEAN.replace("id,amount,note", 'id,amount,"a\nb",c,d'),
    "long cell": CLEAN.replace("x", '"' + "x" * 140_000 + '"'),
    "long cell in a ragged file": CLEAN.replace("x", "x" * 2_000_000 + ",,"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "title": 'Amount\n"Sales, 2024",,\n\n' + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "header case": CLEAN.replace("id,amount", "ID,Amount"),
    "padding": 'id , amount\n"Zoë", 1234.5 \n 007 , -.25\n',
    "ragged": "id,amount,note\nZoë,1234.5\n007,-0.25,y,,\n",
    "quoted line break": CLEAN.replace("x", '"x\n""z"""'),
    "repeated header": CLEAN.replace("x\n", "x\nid,amount,note\n"),
    "unused twins": "id,n,amount,n\nZoë,1,1234.5,2\n007,3,-0.25,4\n",
    "equal twins": "id,amount,id\nZoë,1234.5,Zoë\n007,-0.25,007\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_read_as_the_clean_file(file, variant):
    assert load(file(VARIANTS[variant])) == EXPECTED


@pytest.mark.parametrize(
    ("content", "words", "options", "value"),
    [
        ("id;amount\né;1.234\n", r"(?s)line 2.*'1.234'.*decimal=", {"decimal": ","}, 1234),
        ('id,amount\né,"1,234"\n', r"(?s)'1,234'.*decimal=", {"decimal": ","}, 1.234),
        (b"id,amount\n\xe9,1\n", r"(?s)line 2.*encoding=", {"encoding": "cp1252"}, 1),
        ("id:amount\né:1\n", "no column 'id'", {"delimiter": ":"}, 1),
    ],
)
def test_ambiguity_names_the_argument_that_settles_it(file, content, words, options, value):
    with pytest.raises((DataError, ValueError), match=words):
        load(file(content))
    assert load(file(content), **options) == [{"f(é)": value}]


def test_another_column_can_settle_the_decimal_mark(file):
    for other, value in ("0,5", 1234), ("0.5", 1.234):
        path = file(f"id;amount;other\na;1.234;{other}\n")
        with pytest.warns(NscWarning, match=f"(?s)'{other}' in row 1, column 'other'.*decimal="):
            assert load(path) == [{"f(a)": value}]
        both = Dataset().add_facts("f", path, terms="id", values=["amount", "other"])
        assert facts(both) == [{"f(a)": [value, 0.5]}]


def test_a_single_column_keeps_its_commas_and_its_gaps(file):
    data = Dataset().add_sequence("x", file("Title\nv\n1,5\n\n2\n"), values="v")
    assert facts(data) == [{"x(1)": 1.5, "x(2)": 2}]
    with pytest.raises(DataError, match=r"row 2 \(line 3\).*missing"):
        Dataset().add_sequence("x", file('v\n1\n""\n2\n'), values="v")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            "Title\n\nid,amount\na,1\n\nb,\n",
            r"table.csv, row 2 \(line 6\), column 'amount'.*missing",
        ),
        ("id,amount\na,1\nb,N/A\n", r"line 3.*missing \('N/A'\)"),
        ("id,amount\na,1\n ,2\n", r"line 3.*'id'.*missing"),
        ("id,amount\na,inf\n", "line 2.*not a number"),
        ("id,amount\na,1e999\n", "line 2.*not finite"),
        ("id,amount\na,12%\n", "'12%' is not a number"),
        ("id,amount\na,1,5\n", "line 2.*3 cells"),
        ("id;amount\na;1.5\nb;2,5\n", "line 3.*different decimal marks"),
        ('id,amount\na,1\n"b,2\nc,3\n', "line 3.*quoted cell"),
        ("id,amount\na,1\nSource: us\n", "line 3.*holds only"),
        ("id,amount,amount\na,1,2\n", "(?s)two columns.*1 or 2"),
        ("\n\n", "empty"),
        ('[{"id": "a", "amount": 1}]', "is JSON"),
        ('{\n  "id": ["a"],\n  "amount": [1]\n}', "is JSON"),
        ('{"id": "a", "amount": 1}\n{"id": "b", "amount": 2}\n', "is JSON"),
        ("[[1, 2], [3, 4]]", "is JSON"),
        ("<table><tr><td>id</td></tr></table>", "is HTML"),
        (b"SQLite format 3\0\x10\0\xff", "binary file"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1\x15 cut short", "as Parquet"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot read"),
    ],
)
def test_faults_name_their_place(file, content, words):
    with pytest.raises(DataError, match=words):
        load(file(content))


def test_only_files_are_read(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv", "a\0b", f"file://{tmp_path}/absent.csv"):
        with pytest.raises(DataError, match=r"cannot read|not a local file"):
            load(path)


@pytest.mark.parametrize("rows", ["a,1\na ,2\n", "é,1\ne\u0301,2\n", "a,1\nTotal,1\n"])
def test_likely_slips_are_kept_and_pointed_out(file, rows):
    with pytest.warns(NscWarning, match="line 3"):
        assert len(load(file("id,amount\n" + rows))[0]) == 2


def test_a_stray_word_does_not_turn_numbers_into_classes(file):
    path = file("y,z\n1,TRUE\n3+,false\n")
    with pytest.raises(DataError, match=r"(?s)'3\+'.*classes=True"):
        Dataset().add_queries("y", path, target="y")
    data = Dataset().add_queries("y", path, target="y", classes=True)
    data.add_queries("z", path, target="z")
    assert [target for _, _, target in queries(data)] == ["1", "3+", 1, 0]


def moments(cells, **options):
    (bundle,) = Dataset().add_queries("y", {"t": cells}, time="t", **options).columns().queries
    return np.round(bundle.times * 1000).astype(np.int64).astype("datetime64[ms]")


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        (
            ["2024-03-04", "2024/3/4", "04.03.2024", "4. 3. 2024", "4 March 2024", "04-Mar-24"],
            "2024-03-04",
        ),
        (["Mar 4, 2024", "Monday, March 4th 2024", " 2024-03-04T00:00 "], "2024-03-04"),
        (["3/25/2024 2:05 PM", "03/25/2024 14:05:00.000"], "2024-03-25T14:05"),
        (["25/03/24 12:05:07,5 am"], "2024-03-25T00:05:07.5"),
        (["2024-03-04T01:30:00+02:00", "2024-03-03 18:00 -0530"], "2024-03-03T23:30"),
        (["2024-03-04T00:00:00Z", "2024-03-04 00:00:00 UTC"], "2024-03-04"),
        (["1949-01", "Jan 1949", "01/1949", "1949-jan"], "1949-01-01"),
        (["01.1949"], "1949-01-01"),
        (["20240304"], "2024-03-04"),
        (["05/05/2024"], "2024-05-05"),
        (["9999-12-31"], "9999-12-31"),
    ],
)
def test_spellings_of_a_date(cells, meant):
    assert (moments(cells) == np.datetime64(meant)).all()


def test_day_and_month_are_told_apart_by_the_column_or_an_argument():
    with pytest.raises(DataError, match=r"(?s)row 2.*'03/04/2024' is ambiguous.*dayfirst="):
        moments(["01/01/2024", "03/04/2024"])
    april, march = np.datetime64("2024-04-03"), np.datetime64("2024-03-04")
    assert moments(["03/04/2024", "13/04/2024"])[0] == april
    assert moments(["03/04/2024", "04/13/2024"])[0] == march
    assert moments(["03/04/2024"], dayfirst=True)[0] == april
    assert moments(["03/04/2024"], dayfirst=False)[0] == march
    assert moments(["03/04/2024"], date_format="%m/%d/%Y")[0] == march
    assert moments([20240304], date_format="%Y%m%d")[0] == march


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["2024-02-28", "2024-02-30"], "row 2.*not a date"),
        (["2024-02-28 25:00"], "not a date"),
        (["2024-02-28 10:00 EST"], "not a date"),
        (["13/01/2024", "01/14/2024"], "row 2.*order of day and month"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], "time zone"),
        (["24-03-25"], "ambiguous"),
        (["31.12.68", "01.01.69"], "century"),
        (["2024-01-01", "NaT"], "row 2.*missing"),
        (["soon"], "date_format="),
        (["12.2023", "1.2024"], '(?s)ambiguous.*date_format="%m.%Y"'),
        (["15012024", "01022024"], '(?s)ambiguous.*date_format="%d%m%Y"'),
    ],
)
def test_what_is_no_single_date_is_refused(cells, words):
    with pytest.raises(DataError, match=words):
        moments(cells)


def test_an_argument_says_whether_digits_are_dates_or_numbers():
    assert moments(["12.2023", "1.2024"], date_format="%m.%Y")[1] == np.datetime64("2024-01-01")
    assert moments(["15012024", "01022024"], date_format="%d%m%Y")[1] == np.datetime64("2024-02-01")
    assert moments(["12.2023", "1.2024"], decimal=".").astype(int).tolist() == [12202, 1202]
