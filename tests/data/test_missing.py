"""Missing cells are skipped or flagged alike in every kind of table."""

import datetime as dt
import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import nsc
from nsc import Dataset
from nsc.data.tables.sources import open_table
from nsc.errors import ArgumentError, DataError, NscWarning
from tests.data.readable import facts, queries, seen
from tests.data.test_sources import workbook
from tests.data.test_tables import table  # noqa: F401

GAPS = {
    "id": ["a", None, "c", "d", "e"],
    "n": [1, 2, None, 4, 5],
    "v": [0.5, 1.5, 2.5, None, 4.5],
    "day": [dt.datetime(2024, 1, day) for day in (1, 2, 3, 4)] + [None],
}


def csv(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    return tmp_path / "t.csv"


def check_gaps(make):
    def skipped(**columns):
        return facts(Dataset().add_facts("f", make(GAPS), missing="skip", **columns))[0]

    assert list(skipped(terms="id")) == ["f(a)", "f(c)", "f(d)", "f(e)"]
    assert skipped(terms="n", values="v") == {"f(1)": 0.5, "f(2)": 1.5, "f(5)": 4.5}
    assert skipped(terms=["id", "n"], values="v", time="day") == {"f(a,1)": 0.5}
    data = Dataset().add_sequence("x", make(GAPS), values=["n", "v"], missing="flag")
    assert list(facts(data)[0].values())[1:4] == [[2, 1.5, 0, 0], [0, 2.5, 1, 0], [4, 0, 0, 1]]


def test_every_kind_of_table(table):  # noqa: F811
    check_gaps(table)


def test_a_sheet(tmp_path):
    rows = [list(GAPS), *zip(*GAPS.values(), strict=True)]
    check_gaps(lambda _: workbook(tmp_path / "t.xlsx", one=rows))


def test_masked_arrays():
    def masked(cells):
        return np.ma.masked_array([cell or cells[0] for cell in cells], [not c for c in cells])

    check_gaps(lambda columns: {name: masked(cells) for name, cells in columns.items()})


def test_intervals_in_parquet(tmp_path):
    select = "SELECT * FROM (VALUES (1, INTERVAL 2 DAY), (2, NULL), (3, INTERVAL 1 DAY)) t(v, gap)"
    duckdb.sql(select).write_parquet(path := str(tmp_path / "t.parquet"))
    data = Dataset().add_sequence("x", path, time="gap", values="v", elapsed=True, missing="skip")
    assert facts(data) == [{"x(1)": [3, 0], "x(2)": [1, 86400]}]


def test_the_default_is_an_error_that_names_the_argument():
    with pytest.raises(DataError, match=r'(?s)row 4.*missing="skip".*missing="flag"'):
        Dataset().add_facts("f", GAPS, terms=[], values="v")
    with pytest.raises(DataError, match=r"row 2.*'id': the value is missing"):
        Dataset().add_facts("f", GAPS, terms="id", values="v", missing="flag")
    with pytest.raises(DataError, match=r"row 5.*'day': the value is missing"):
        Dataset().add_sequence("x", GAPS, time="day", values="v", missing="flag")
    with pytest.raises(ArgumentError, match="wrong target"):
        Dataset().add_queries("y", GAPS, target="v", missing="flag")
    for add in Dataset().add_sequence, Dataset().add_queries:
        with pytest.raises(ArgumentError, match="missing must be one of"):
            add("y", GAPS, missing="mask")


def test_fewer_words_are_missing_among_ids(tmp_path):
    path = csv(tmp_path, "id,v\nNA,1\n\\N,2\nb,NA\nc, - \nd,-999.0\n \u00a0,3\n")

    def load(**options):
        return facts(Dataset().add_facts("f", path, terms="id", values="v", **options))[0]

    assert load(missing="skip") == {"f(NA)": 1, "f(d)": -999}
    assert load(missing="skip", null=[-999]) == {"f(NA)": 1, "f(\\N)": 2}
    assert load(missing="skip", null=["NA", "\\N"]) == {"f(d)": -999}
    mixed = {"n": [1, 2, 3], "v": [1.5, "n/a", -999]}
    data = Dataset().add_facts("f", mixed, terms="n", values="v", missing="flag", null=-999)
    assert facts(data) == [{"f(1)": [1.5, 0], "f(2)": [0, 1], "f(3)": [0, 1]}]


@pytest.mark.parametrize("missing", ["skip", "flag"])
@pytest.mark.parametrize("cell", ["12x", "inf", "1e999"])
def test_an_unreadable_cell_stays_an_error_on_its_own_line(tmp_path, missing, cell):
    path = csv(tmp_path, f"id,v,w\na,,1\n\nb,1,1\nc,{cell},\n")
    with pytest.raises(DataError, match=r"row 3 \(line 5\), column 'v': .* not (a number|finite)"):
        Dataset().add_facts("f", path, terms="id", values=["v", "w"], missing=missing)


def test_later_errors_name_the_right_line(tmp_path):
    path = csv(tmp_path, "id,v\n,0\na,\na,1\na,2\n")
    data = Dataset().add_facts("f", path, terms="id", values="v", missing="skip")
    data.add_queries("f", {"id": ["a"]}, terms="id")
    with pytest.raises(DataError, match=r"(?s)line 4.*line 5"):
        nsc.compile(nsc.Template()).ground(data)
    with pytest.raises(DataError, match=r"line 5.*'2' is not among"):
        data.add_queries("y", path, terms="id", target="v", classes=[1], missing="skip")


def test_skipped_rows_still_settle_how_a_column_is_read(tmp_path):
    path = csv(tmp_path, "id;day;v;w\n;13/04/2024;0,5;\na;03/04/2024;1.234;2.500\nb;;;\n")
    data = Dataset().add_facts("f", path, terms="id", values=["v", "w"], time="day", missing="skip")
    data.add_queries("y", {"on": ["2024-04-02", "2024-04-03"]}, as_of="on")
    assert seen(data) == [{}, {"f(a)": [1234, 2500]}]


def test_whole_floats_with_gaps_are_integer_ids(tmp_path):
    data = Dataset().add_facts(
        "f", csv(tmp_path, "a,b\n1,2.0\n3,\n"), terms=["a", "b"], missing="skip"
    )
    assert facts(data) == [{"f(1,2)": None}]


VECTORS = [[1.0, 2.0], None, [None, 4.0]]
NAN = np.array([[1, 2], [np.nan, np.nan], [np.nan, 4]])


@pytest.mark.parametrize(
    "column",
    [
        VECTORS,
        pd.Series([np.array([1.0, 2]), np.nan, NAN[2]]),
        pa.array(VECTORS),
        pl.Series(VECTORS, dtype=pl.Array(pl.Float64, 2)),
        NAN,
        np.nan_to_num(NAN, nan=-1),
        np.ma.masked_invalid(NAN),
        torch.tensor(NAN),
        [torch.tensor(NAN[0]), None, torch.tensor(NAN[2])],
    ],
    ids=lambda column: type(column).__name__,
)
def test_vectors(column):
    rows = {"n": [1, 2, 3], "v": column, "w": [7, 8, None]}
    data = Dataset().add_facts("f", rows, terms="n", values="v", missing="skip", null=-1)
    data.add_facts("g", rows, terms="n", values=["v", "w"], missing="flag", null=-1)
    assert facts(pickle.loads(pickle.dumps(data))) == [
        {"f(1)": [1, 2], "g(1)": [1, 2, 7, 0, 0], "g(2)": [0, 0, 8, 1, 0], "g(3)": [0, 4, 0, 1, 1]}
    ]
    data.add_queries("y", rows, terms="n", target="v", missing="skip", null=-1)
    np.testing.assert_equal(queries(data), [(0, "y(1)", [1, 2]), (0, "y(3)", [np.nan, 4])])


def test_a_column_with_nothing_in_it():
    def flagged(column):
        return facts(Dataset().add_sequence("x", {"v": column}, values="v", missing="flag"))

    assert flagged([None]) == flagged(pa.nulls(1)) == flagged([""]) == [{"x(1)": [0, 1]}]
    assert flagged(pa.nulls(1, pa.list_(pa.float32(), 2))) == [{"x(1)": [0, 0, 1]}]
    with pytest.raises(DataError, match="length is unknown"):
        flagged(pa.nulls(1, pa.list_(pa.float32())))
    rows = {"k": ["a"], "t": ["2024-01-01"], "v": [None]}
    data = Dataset().add_facts("f", rows, terms="v", time="t", missing="skip")
    more = {"elapsed": "days", "last": "last", "categories": "k", "missing": "skip"}
    data.add_sequence("x", rows, key="k", time="t", values="v", **more)
    data.add_queries("y", rows, terms="k", target="v", step_of="x", ahead=1, end=0, missing="skip")
    assert (facts(data), queries(data)) == ([{}], [])


@pytest.mark.parametrize("missing", ["skip", "flag"])
def test_a_tensor_with_gaps_stays_live(missing):
    source = torch.tensor([[1.0, 2], [torch.nan, 4], [5, 6]], requires_grad=True)
    rows = {"n": [0, 1, 2], "v": source}
    data = Dataset().add_facts("f", rows, terms="n", values="v", missing=missing)
    data.add_queries("y", {"n": [0]})
    model = nsc.compile(nsc.Template.parse("y :- f(X). [aggregation=sum]"))
    ground = model.ground(data)
    with torch.no_grad():
        source[0, 0] = 10
    (total,) = model(ground)
    total.square().sum().backward()
    second = 12 if missing == "flag" else 8
    assert total[:2].tolist() == [15, second]
    middle = [0, 2 * second * (missing == "flag")]
    assert source.grad.tolist() == [[30, 2 * second], middle, [30, 2 * second]]


def test_indicators_are_named_and_precede_elapsed():
    rows = {"t": [1, 3], "v": np.array([5, 6], np.float32)}

    def load(missing):
        data = Dataset().add_sequence(
            "x", rows, time="t", values="v", elapsed=True, missing=missing
        )
        return data.add_queries("y", {"n": [0]})

    columns = load("flag").columns()
    assert facts(load("flag")) == [{"x(1)": [5, 0, 0], "x(2)": [6, 0, 2]}]
    assert columns.facts[0].values.dtype == np.float32
    assert [own.values for (own,) in columns.layouts.values()] == [("v", "v (missing)", "elapsed")]
    model = nsc.compile(nsc.Template.parse("y :- x(T)."))
    model.ground(load("flag"))
    with pytest.warns(NscWarning, match=r"v \(missing\)"):
        model.ground(load("skip"))


def test_labels(tmp_path):
    path = csv(tmp_path, "id,kind,y,z,w\na,none,1,,1\nb,,NA,2,1\nc,NA,,,1\nd,mild,4,5,\n")

    def targets(**more):
        data = Dataset().add_queries("y", path, terms="id", missing="skip", **more)
        return {atom: target for _, atom, target in queries(data)}

    assert targets(target="kind") == {"y(a)": "none", "y(c)": "NA", "y(d)": "mild"}
    assert targets(target="y") == {"y(a)": 1, "y(d)": 4}
    assert targets(target="y", importance="w") == {"y(a)": 1}
    assert targets(target="z", classes=True) == {"y(b)": "2", "y(d)": "5"}
    several = {"y(a)": [1, np.nan], "y(b)": [np.nan, 2], "y(d)": [4, 5]}
    np.testing.assert_equal(targets(target=["y", "z"]), several)


def test_a_query_of_a_skipped_event_is_told():
    rows = {"k": ["a", "a"], "v": [None, 1], "y": [0, 1]}
    data = Dataset().add_sequence("x", rows, key="k", values="v", missing="skip")
    with pytest.raises(DataError, match=r"row 1.*skipped that event"):
        data.add_queries("y", rows, terms="k", target="y", step_of="x")


def maybe(values):
    return st.sampled_from([None, *values, *values])


LOG = st.lists(
    st.tuples(maybe("ab"), maybe([1, 2, 3]), maybe([0.5]), maybe("pq"), maybe([1.0])),
    min_size=1,
    max_size=8,
)


@settings(max_examples=60)
@given(LOG, st.booleans(), st.integers(0, 2), st.sampled_from(["same", "lists", "sorted", "kept"]))
def test_skipping_is_dropping_the_rows_first(log, timed, ahead, asked):
    frame = pd.DataFrame(log, columns=["k", "t", "v", "c", "y"]).astype({"y": float})
    frame["y"] *= np.arange(len(frame))
    kept = frame.dropna(subset=["k", "v", *["t"] * timed])
    shape = {"key": "k", "time": "t" if timed else None, "values": "v", "last": "last"}
    shape["elapsed"] = timed
    expected = Dataset().add_sequence("x", kept.fillna({"c": "gap"}), categories="c", **shape)
    data = Dataset().add_sequence("x", frame, categories="c", missing="skip", **shape)
    assert facts(data) == [{a: v for a, v in facts(expected)[0].items() if "gap" not in a}]

    rows = {
        "same": frame,
        "lists": frame.to_dict("list"),
        "sorted": frame.sort_values("k", kind="stable").to_dict("list"),
        "kept": kept.reset_index(drop=True),
    }[asked]
    more = {"terms": "k", "target": "y", "step_of": "x", "ahead": ahead}
    more["end"] = 99 if ahead == 2 else None
    expected.add_queries("y", kept.fillna({"y": -1}), **more)
    data.add_queries("y", rows, missing="skip", **more)
    assert sorted(queries(data)) == sorted(query for query in queries(expected) if query[2] != -1)


def test_a_part_of_a_table_keeps_its_places(tmp_path):
    whole = open_table(csv(tmp_path, "k,v\na,1\n\nb,\nNA,3\nd,4\n"), "f", ["k", "v"], {})
    part = whole.take(np.array([3, 1, 2])).take(np.array([2, 0, 1]))
    assert part.missing(["v"]).tolist() == [False, False, True]
    assert (part.missing(["k"]).sum(), part.missing(["k"], ids=True).sum()) == (1, 0)
    assert part.values(["v"], zeros=True)[0].tolist() == [[3], [4], [0]]
    assert part.origin.describe(0).endswith("row 3 (line 5)")
    for read in part.values, part.times:
        with pytest.raises(DataError, match=r"row 2 \(line 4\), column 'v': the value is missing"):
            read(["v"])


def test_columns_of_one_name_must_have_the_same_gaps():
    same, other = (pd.DataFrame([[None, last], [1, 1]], columns=["v", "v"]) for last in (None, 2))
    assert facts(Dataset().add_sequence("x", same, values="v", missing="skip")) == [{"x(1)": 1}]
    with pytest.raises(DataError, match="two columns"):
        Dataset().add_sequence("x", other, values="v", missing="skip")
