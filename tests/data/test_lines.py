"""Every data line of a text table becomes a fact, or the user is told."""

import csv
import io
import random
import re
import warnings

import pandas as pd
import pytest

from nsc import Dataset
from nsc.errors import ArgumentError, DataError, NscError, NscWarning
from tests.data.readable import facts


@pytest.fixture
def load(tmp_path):
    def atoms(text, terms=(0, 1), **options):
        path = tmp_path / "table.txt"
        path.write_bytes(text.encode())
        (sample,) = facts(Dataset().add_facts("f", path, terms=terms, **options))
        return [atom[2:-1] for atom in sample]

    return atoms


SLIPS = [
    lambda row: [*row, ""],
    lambda row: [*row, "spare"],
    lambda row: row[:-1],
    lambda row: row[:1],
    lambda row: ["#" + row[0], *row[1:]],
    lambda row: [*row[:-1], '"' + row[-1]],
    lambda row: [*row[:-1], row[-1] + '"'],
    lambda row: [*row[:-1], '"two\nlines"'],
    lambda row: [*row[:-1], f'"{row[-1]}" said'],
    lambda row: [*row[:-1], "\\"],
    lambda row: ["\n" + row[0], *row[1:]],
]


@pytest.mark.parametrize("seed", range(8))
def test_every_line_is_a_fact_or_is_named(load, seed):
    rng, loaded = random.Random(seed), 0
    for _ in range(40):
        delimiter, by_name = rng.choice([*",;\t|", "::", "whitespace"]), rng.random() < 0.5
        rows = [[f"key{n}x", str(n), "note"] for n in range(rng.randint(3, 9))]
        for n in rng.sample(range(len(rows)), rng.randint(0, 2)):
            rows[n] = rng.choice(SLIPS)(rows[n])
        above = rng.choice(["", "", "Report\n\n", "# made by hand, in 2024\n"])
        rows = [["id", "n", "text"], *rows] if by_name or rng.random() < 0.5 else rows
        gap = "  " if delimiter == "whitespace" else delimiter
        text = above + "".join(gap.join(row) + "\n" for row in rows)
        options = {"delimiter": delimiter} if len(delimiter) > 1 else {}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                found = "".join(load(text, "id" if by_name else 0, **options))
            except NscError as error:
                assert re.search(r"line \d", str(error)), text
                continue
        loaded += 1
        told = " ".join(str(warning.message) for warning in caught)
        named = {n for end in re.findall(r"line (\d+) is taken", told) for n in range(int(end) + 1)}
        for first, last in re.findall(r"lines (\d+) to (\d+)", told):
            named.update(range(int(first), int(last) + 1))
        for number, line in enumerate(text.split("\n"), 1):
            for key in re.findall(r"(?<!#)key\d+x" if number < 3 else r"key\d+x", line):
                assert key in found or number in named, text
    assert loaded >= 15


@pytest.mark.parametrize("seed", range(4))
def test_what_the_csv_module_writes_comes_back(load, seed):
    rng = random.Random(seed)
    for _ in range(20):
        cells = ["".join(rng.choices('ab ,;\t|"\n#é', k=rng.randint(0, 5))) for _ in range(12)]
        rows = [[f"{cell}{n}x", rng.choice(cells), str(n)] for n, cell in enumerate(cells)]
        file = io.StringIO()
        quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        writer = csv.writer(file, delimiter=rng.choice(",;\t|"), quoting=quoting)
        writer.writerows([["id", "note", "n"], *rows])
        assert load(file.getvalue(), ["id", "n"], quote='"') == [f"{a},{n}" for a, _, n in rows]


def test_a_wide_line_is_not_the_header(load):
    text = "a,b\n1,2\n3,4\n5,6,\n7,8"
    with pytest.warns(NscWarning, match="line 1 is taken for the header: a, b"):
        assert load(text) == ["1,2", "3,4", "5,6", "7,8"]
    with pytest.raises(DataError, match=r"line 4.*3 cells"):
        load(text.replace("6,", "6,0"), header=True)


def test_header_says_whether_the_first_row_is_data(load):
    triples = "a\tr\tb\nb\tr\tc\nc\tr\ta"
    assert load(triples, [0, 2], header=False) == ["a,b", "b,c", "c,a"]
    assert load(triples, [0, 2], header=True) == ["b,c", "c,a"]
    with pytest.warns(NscWarning, match=r"(?s)line 1 .*a, r, b.*header=False"):
        assert load(triples, [0, 2]) == ["b,c", "c,a"]
    with pytest.raises(ArgumentError, match="no column 'a'"):
        load(triples, "a", header=False)


def test_rows_above_the_header_are_pointed_out(load):
    with pytest.warns(NscWarning, match="line 2 is taken for the header"):
        assert load("a,1\nid,n\nz,2\n", "id") == ["z"]


def test_quotes_that_swallow_rows(load):
    text = 'id\tw\n1\t"Hello\n2\tthere\n3\tfriend"'
    assert load(text, ["id", "w"], quote=None) == ['1,"Hello', "2,there", '3,friend"']
    assert load(text, "id", quote='"') == ["1"]
    with pytest.warns(NscWarning, match=r"(?s)lines 2 to 4.*quote=None"):
        load(text, "id")
    with pytest.raises(DataError, match=r"(?s)line 2.*quote=None"):
        load(text[:-1], "id")
    assert load('id,address\n1,"1 Main St\nLeeds, UK"\n', "id") == ["1"]
    assert load("id,w\n'a,b',1\n", "id", quote="'") == ["a,b"]


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [
        ("1::a:b\n2::c, d\n", "::"),
        ('1::a:b\n"2"::"c, d"\n', "::"),
        ('  1    a:b \n  2\t"c, d"\n', "whitespace"),
        ("1§a:b\n2§c, d\n", "§"),
    ],
)
def test_other_delimiters(load, text, delimiter):
    assert load(text, header=False, delimiter=delimiter) == ["1,a:b", "2,c, d"]


def test_a_gap_among_aligned_columns_is_refused(load):
    with pytest.raises(DataError, match=r"line 3.*2 cells"):
        load("a  b  c\n1  2  3\n4     6\n", "b", delimiter="whitespace")


@pytest.mark.parametrize("options", [{}, {"header": False}], ids=["plain", "headerless"])
@pytest.mark.parametrize("gap", ["\t", ",", " "], ids=["tab", "comma", "space"])
@pytest.mark.parametrize(
    "comments",
    [
        "# Directed graph\n# Nodes: 3 Edges: 3\n# From{gap}To\n",
        "# a, b, c; d | e\tf\tg\n",
        '% sym "unweighted\n%\n',
        "#from{gap}to\n",
        "# licence\n" * 150,
    ],
    ids=["snap", "delimiters", "quote", "bare", "long"],
)
def test_every_edge_below_comments_is_kept(load, comments, gap, options):
    text = (comments + "0{gap}1\n1{gap}2\n2{gap}0\n").format(gap=gap)
    spaces = {"delimiter": "whitespace"} if gap == " " else {}
    assert load(text, **options, **spaces) == ["0,1", "1,2", "2,0"]


def test_a_hashtag_is_no_comment(load):
    assert load("#ai,x\n#ml,y\nplain,z\n", header=False) == ["#ai,x", "#ml,y", "plain,z"]


def test_two_delimiters_that_fit_are_pointed_out(load):
    with pytest.warns(NscWarning, match=r"(?s)split at ';'.*delimiter="):
        assert load("a;1,5\nb;2,5\n", 0, header=False) == ["a", "b"]


def test_markers_of_missing_ids(load):
    text = "id,n\nNA,1\n\\N,2\n"
    with pytest.warns(NscWarning, match=r"(?s)line 3.*missing value.*null="):
        assert load(text, "id") == ["NA", "\\N"]
    assert load(text, "id", null=[]) == ["NA", "\\N"]
    with pytest.raises(DataError, match=r"line 3.*'id'.*missing"):
        load(text, "id", null="\\N")
    with pytest.raises(DataError, match=r"line 3.*'n'.*missing"):
        load("id,n\na,1\nb,-999.0\n", "id", values="n", null=[-999])
    with pytest.raises(DataError, match=r"row 2.*missing"):
        Dataset().add_facts("f", {"n": [1, -999]}, terms="n", null=-999)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_path_means_what_it_does_to_open(tmp_path, suffix):
    (tmp_path / "real/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "real/inner")
    for folder, name in (tmp_path, "wrong"), (tmp_path / "real", "right"):
        getattr(pd.DataFrame({"id": [name]}), f"to_{suffix}")(folder / f"z.{suffix}")
    data = Dataset().add_facts("f", f"{tmp_path}/link/../z.{suffix}", terms="id")
    assert facts(data) == [{"f(right)": None}]
