"""Every kind of table gives the same facts and queries."""

import datetime
import sqlite3
from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from nsc import Dataset, R, Sample
from nsc.errors import ArgumentError, DataError
from tests.data.readable import facts, queries

IN_MEMORY = {
    "lists": dict,
    "arrays": lambda columns: {name: np.array(cells) for name, cells in columns.items()},
    "records": lambda c: [dict(zip(c, row, strict=True)) for row in zip(*c.values(), strict=True)],
    "pandas": pd.DataFrame,
    "pandas-nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas-arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas-category": lambda columns: pd.DataFrame(columns).astype("category"),
    "polars": pl.DataFrame,
    "polars-lazy": pl.LazyFrame,
    "arrow": pa.table,
}


@pytest.fixture(params=[*IN_MEMORY, "csv", "tsv", "parquet", "cursor"])
def table(request, tmp_path):
    kind, path = request.param, tmp_path / f"table.{request.param}"

    def make(columns):
        if kind in IN_MEMORY:
            return IN_MEMORY[kind](columns)
        if kind == "cursor":
            pd.DataFrame(columns).to_sql("t", database, index=False, if_exists="replace")
            return database.execute("SELECT * FROM t")
        if kind == "parquet":
            pq.write_table(pa.table(columns), path)
        else:
            pd.DataFrame(columns).to_csv(path, index=False, sep="," if kind == "csv" else "\t")
        return path

    with closing(sqlite3.connect(":memory:")) as database:
        yield make


def test_ids_come_back_exactly_as_written(table):
    ids = ["C003", "aB", "Ab", "007", "7", "a b", "NA", "null", "Müller", "1.0", "t:a", 'q"', "x,y"]
    data = Dataset().add_facts("f", table({"id": ids, "v": range(13)}), terms="id", values="v")
    assert facts(data) == [{f"f({name})": value for value, name in enumerate(ids)}]


def test_whole_numbers_are_one_id_whatever_their_type(table):
    columns = {"int": [1, -2], "float": [1.0, -2.0], "text": ["1", "-2"]}
    data = Dataset([Sample([], R.g(np.int64(1)))])
    data.add_facts("f", table(columns), terms=list(columns))
    assert list(data.columns().constants) == ["-2", "1"]
    assert facts(data, "f") == [{"f(1,1,1)": None, "f(-2,-2,-2)": None}]


def test_one_value_column_is_a_scalar_and_several_a_column(table):
    columns = {"a": [2**62 + 1, 5], "x": [0.1, -2.5], "y": [3, 4], "z": [True, False]}
    data = Dataset().add_facts("f", table(columns), terms=["a"], values=["x"])
    data.add_facts("_g", table(columns), terms=[0], values=["y", "x", "z"])
    big = 2**62 + 1
    assert facts(data) == [
        {f"f({big})": 0.1, "f(5)": -2.5, f"g({big})": [3, 0.1, 1], "g(5)": [4, -2.5, 0]}
    ]


@pytest.mark.parametrize("cells", [["a", "b", None], [1.0, 2.0, None]], ids=["id", "value"])
def test_a_missing_cell_names_its_column_and_row(table, cells):
    terms, values = ([], "gap") if cells[0] == 1 else ("gap", [])
    with pytest.raises(DataError, match=r"table.*row 3 .*column 'gap': the value is missing"):
        Dataset().add_facts("f", table({"k": [1, 2, 3], "gap": cells}), terms=terms, values=values)


def test_dates_and_text_labels(table):
    moments = [datetime.datetime(2024, 1, day, 12) for day in (3, 1)]
    data = Dataset().add_queries("y", table({"t": moments, "c": ["b", "A"]}), target="c", time="t")
    (bundle,) = data.columns().queries
    assert (bundle.classes, bundle.targets.tolist()) == (("A", "b"), [[1], [0]])
    assert bundle.times.tolist() == [m.replace(tzinfo=datetime.UTC).timestamp() for m in moments]


def parquet(columns, path):
    pq.write_table(pa.table(columns), path)
    return path


@pytest.mark.parametrize("kind", ["lists", "pandas", "polars", "arrow", "parquet"])
def test_richer_types(kind, tmp_path):
    def make(columns):
        return parquet(columns, tmp_path / "t") if kind == "parquet" else IN_MEMORY[kind](columns)

    zone = datetime.timezone(datetime.timedelta(hours=2))
    columns = {
        "day": [datetime.date(2024, 1, 2), datetime.date(2024, 1, 1)],
        "at": [datetime.datetime(1970, 1, 1, hour, tzinfo=zone) for hour in (2, 3)],
        "price": [Decimal("1.250"), Decimal("2.000")],
        "vector": [[1.0, 2.0], [3.0, 4.0]],
        "matrix": [[[1, 2]], [[3, 4]]],
    }
    data = Dataset().add_facts("f", make(columns), terms="day", values=["vector", "price"])
    data.add_queries("y", make(columns), target="matrix", time="at")
    assert facts(data) == [{"f(2024-01-02)": [1, 2, 1.25], "f(2024-01-01)": [3, 4, 2]}]
    data.add_queries("z", make(columns), target="price")
    assert [target for _, _, target in queries(data)] == [[[1, 2]], [[3, 4]], 1.25, 2]
    assert data.columns().queries[0].times.tolist() == [0, 3600]
    for bad in ([[1.0], [2.0, 3.0]], [[1.0], [None]], [[1.0], None]):
        with pytest.raises(DataError, match="row 2"):
            data.add_facts("g", make({"v": bad}), terms=[], values="v")


def test_arrays_are_copied_and_keep_their_shape_and_precision():
    ids, cube = np.arange(2), np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    data = Dataset().add_facts("m", {"n": ids, "v": cube}, terms="n", values="v")
    data.add_facts("e", np.array([[0, 1], [1, 0]]), terms=[1, 0])
    expected = {"m(0)": cube[0].tolist(), "m(1)": cube[1].tolist(), "e(1,0)": None, "e(0,1)": None}
    ids[:], cube[:] = 9, 9
    assert facts(data) == [expected]
    assert data.columns().facts[0].values.dtype == np.float32


def test_a_tensor_column_keeps_its_gradient():
    source = torch.ones(3, 2, requires_grad=True)
    columns = {"n": torch.arange(3), "v": source, "w": [7.0, 8.0, 9.0]}
    data = Dataset().add_facts("f", columns, terms="n", values=["w", "v"])
    probe = torch.arange(9.0).reshape(3, 3)
    for _ in range(2):
        (data.columns().facts[0].values() * probe).sum().backward()
    assert torch.equal(source.grad, 2 * probe[:, 1:])
    with torch.no_grad():
        source[1, 0] = torch.nan
    with pytest.raises(DataError, match="row 2"):
        data.columns()


@pytest.mark.parametrize("scale", [1, 3, 10**15])
def test_integer_ids_are_numbered_in_increasing_order(scale):
    edges = np.random.default_rng(0).integers(-50, 50, (2, 300)) * scale
    data = Dataset().add_facts("e", {"a": edges[0], "b": edges[1]}, terms=["a", "b"])
    columns = data.columns()
    numbers = np.array([int(spelling) for spelling in columns.constants])
    assert np.array_equal(numbers, np.unique(edges))
    assert np.array_equal(numbers[columns.facts[0].terms], edges)


def test_a_pandas_index_is_a_column_too():
    series = pd.Series([1.5], pd.Index(["a"], name="id"), name="v")
    assert facts(Dataset().add_facts("f", series, terms="id", values="v")) == [{"f(a)": 1.5}]


def test_sample_splits_rows_and_other_facts_are_shared():
    data = Dataset().add_facts("f", {"s": [9, 2, 9], "n": [1, 2, 3]}, terms="n", sample="s")
    data.add_facts("g", {"n": [0]}, terms="n")
    data.add_queries("y", {"s": ["2", "new", "9"]}, sample="s")
    assert [sorted(sample) for sample in facts(data)] == [
        ["f(1)", "f(3)", "g(0)"],
        ["f(2)", "g(0)"],
        ["g(0)"],
    ]
    assert [sample for sample, _, _ in queries(data)] == [1, 2, 0]
    assert data.columns().sample_names == ("9", "2", "new")
    with pytest.raises(DataError, match="sample="):
        data.add_queries("y", {"n": [1]}, terms="n").columns()


def test_classes_are_shared_by_the_tables_of_a_predicate():
    data = Dataset().add_queries("y", {"c": ["z", "m"]}, target="c")
    data.add_queries("y", {"c": [3, 10]}, target="c", classes=True)
    data.add_queries("y", {"c": ["m"]}, target="c", classes=["m", "k"])
    assert [target for _, _, target in queries(data)] == ["z", "m", "3", "10", "m"]
    assert {bundle.classes for bundle in data.columns().queries} == {("m", "k", "3", "10", "z")}
    with pytest.raises(DataError, match=r"row 2.*'q' is not among"):
        data.add_queries("y", {"c": ["m", "q"]}, target="c", classes=["m"])


def test_queries_carry_names_importance_and_several_targets():
    rows = {"Who": ["a"], "p": [1], "q": [2], "w": [0.5]}
    data = Dataset().add_queries("y", rows, terms="Who", target=["p", "q"], importance="w")
    (bundle,) = data.columns().queries
    assert (queries(data), bundle.names) == ([(0, "y(a)", [1, 2])], ("Who",))
    assert bundle.importance.tolist() == [0.5]


def test_vocabulary_lists_a_position():
    data = Dataset().add_facts("f", {"a": [1, 1, 2, 2], "b": ["x", "10", "B", "9"]}, terms=[0, 1])
    assert (data.vocabulary("f"), data.vocabulary("f", 0)) == (["9", "10", "B", "x"], ["1", "2"])
    for arguments in (("g",), ("f", 2)):
        with pytest.raises(ArgumentError):
            data.vocabulary(*arguments)


def test_vocabulary_leaves_out_rare_constants():
    data = Dataset().add_facts("f", {"n": [1, 2, 3], "c": ["x", "y", "y"]}, terms=["n", "c"])
    data.add_facts("f", {"n": [4, 5], "c": ["x", "z"]}, terms=["n", "c"])
    assert [data.vocabulary("f", min_count=n) for n in (2, 3)] == [["x", "y"], []]
    with pytest.raises(ArgumentError, match="min_count"):
        data.vocabulary("f", min_count=0.01)


def test_vocabulary_of_one_arity():
    data = Dataset().add_facts("f", {"a": ["x"]}, terms="a")
    data.add_facts("f", {"a": ["y"], "b": ["z"]}, terms=["a", "b"])
    assert data.vocabulary("f", 0) == ["x", "y"]
    assert (data.vocabulary(R.f / 2, 0), data.vocabulary(R.f / 2, 1)) == (["y"], ["z"])
    with pytest.raises(ArgumentError, match="no facts or queries of f/3"):
        data.vocabulary(R.f / 3)
    with pytest.raises(ArgumentError, match="f/1 has no position 1"):
        data.vocabulary("f", 1)


def test_a_table_without_rows_adds_nothing(tmp_path):
    (tmp_path / "t.csv").write_text("k,t,v\n")
    for rows in ({"k": [], "t": [], "v": []}, pd.DataFrame(columns=[*"ktv"]), tmp_path / "t.csv"):
        data = Dataset().add_facts("f", rows, terms="k", values="v", sample="k")
        data.add_sequence("x", rows, key="k", time="t", values="v", elapsed="days", last="last")
        data.add_queries("y", rows, terms="k", target="v", step_of="x", as_of="t", ahead=1)
        assert (facts(data), queries(data)) == ([{}], [])


def test_a_failing_call_leaves_the_dataset_as_it_was():
    data = Dataset().add_facts("f", {"a": ["old"]}, terms="a")
    rows = {"k": ["new", "newer"], "c": ["x", None]}
    with pytest.raises(DataError):
        data.add_sequence("x", rows, key="k", sample="k", categories="c")
    data.add_sequence("x", {"k": ["newer"]}, key="k")
    assert facts(data) == [{"f(old)": None, "x(newer,1)": None}]
    assert list(data.columns().constants) == ["1", "old", "newer"]


@pytest.mark.parametrize(
    ("rows", "arguments", "words"),
    [
        ({"amount": [1]}, {"terms": "amuont"}, "did you mean 'amount'"),
        ({"a": [1]}, {"terms": {"a"}}, "no order"),
        ({"a": [1]}, {"terms": [1.5]}, "name or position"),
        ({"a": [1]}, {"terms": "a", "value": "a"}, "unknown argument value="),
        ({"a": [1]}, {"terms": "a", "decimal": ";"}, "decimal"),
        ({"a": [1]}, {"terms": "a", "encoding": "klingon"}, "encoding"),
        ({"a": 1}, {"terms": "a"}, "list or an array"),
        (42, {"terms": "a"}, "cannot be of type int"),
    ],
)
def test_bad_arguments_are_named(rows, arguments, words):
    with pytest.raises(ArgumentError, match=words):
        Dataset().add_facts("f", rows, **arguments)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ({"k": [1, 2], "v": [1]}, "number of rows"),
        ({"k": [1, 2], "v": [1, np.inf]}, "row 2 .*'v': inf is not finite"),
        ({"k": [1, 2, 3], "v": ["1", "1", "x"]}, "row 3 .*'x' is not a number"),
        ({"k": [[1, 2]], "v": [1]}, "one item a row"),
        ({"k": [1], "v": np.zeros((1, 2, 2, 2))}, "a scalar, a vector or a matrix"),
        ({"k": [1], "v": [datetime.date(2024, 1, 1)]}, "not numbers"),
        (pd.DataFrame([[1, 2, 3]], columns=["k", "v", "v"]), "two columns"),
    ],
)
def test_bad_tables_are_named(rows, words):
    with pytest.raises(DataError, match=words):
        Dataset().add_facts("f", rows, terms="k", values="v")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_paths_and_column_names_are_only_text(tmp_path, suffix):
    name = "a\"'); DROP TABLE cells; -- {?}"
    folder = tmp_path / "v=7"
    folder.mkdir()
    for stem, value in {"it's [ab]*?": 1, "it's axx": 2}.items():
        frame = pd.DataFrame({name: ["k'"], "v": [value], "V": [0]})
        getattr(frame, f"to_{suffix}")(folder / f"{stem}.{suffix}", index=False)
    data = Dataset().add_facts("f", folder / f"it's [ab]*?.{suffix}", terms=name, values=["v", "V"])
    assert facts(data) == [{"f(k')": [1, 0]}]
