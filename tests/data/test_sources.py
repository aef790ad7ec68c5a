"""An id, a number or a time means the same from every source."""

import datetime as dt
import random
import sqlite3
import sys
import uuid
from contextlib import closing
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from nsc import Dataset
from nsc.errors import ArgumentError, DataError, NscWarning
from tests.data.readable import facts, seen


class ServerCursor:
    """As psycopg's named cursors, it has no description before the first fetch."""

    description = None

    def __init__(self, columns):
        self.names, self.rows = list(columns), list(zip(*columns.values(), strict=True))

    def fetchmany(self, size):
        self.description = [(name,) for name in self.names]
        rows, self.rows = self.rows[:size], self.rows[size:]
        return rows


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def written(write):
    def make(columns, path):
        write(columns, path)
        return path

    return make


def in_duckdb(columns):
    return duckdb.connect().from_arrow(pa.table(columns))


TYPED = {
    "lists": lambda c, _: c,
    "records": lambda c, _: pa.table(c).to_pylist(),
    "pandas": lambda c, _: pd.DataFrame(c),
    "pandas-arrow": lambda c, _: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda c, _: pl.DataFrame(c),
    "arrow": lambda c, _: pa.table(c),
    "arrow-stream": lambda c, _: pa.table(c).to_reader(max_chunksize=2),
    "arrow-dataset": lambda c, _: pyarrow.dataset.dataset(pa.table(c)),
    "parquet": written(lambda c, path: pq.write_table(pa.table(c), path)),
    "duckdb": lambda c, _: in_duckdb(c),
    "duckdb-parquet": written(lambda c, path: in_duckdb(c).write_parquet(str(path))),
    "cursor": lambda c, _: ServerCursor(c),
}
SOURCES = TYPED | {
    "csv": written(lambda c, path: pd.DataFrame(c).to_csv(path, index=False)),
    "tsv": written(lambda c, path: pl.DataFrame(c).write_csv(path, separator="\t")),
    "semicolons": written(lambda c, path: pd.DataFrame(c).to_csv(path, sep=";", decimal=",")),
    "xlsx": lambda c, path: workbook(path, data=[list(c), *zip(*c.values(), strict=True)]),
}


@pytest.fixture(params=SOURCES)
def source(request, tmp_path):
    return lambda columns: SOURCES[request.param](columns, tmp_path / "table")


@pytest.fixture(params=TYPED)
def typed(request, tmp_path):
    return lambda columns: TYPED[request.param](columns, tmp_path / "table")


@pytest.mark.parametrize("seed", range(3))
def test_a_random_table_gives_the_same_facts(source, seed):
    rng, count = random.Random(seed), 60
    names = ["007", "7", "aB", "Ab", "NA", "a b", "Zoë", 'q"', "x,y;z", "1.0", "#1", "中"]
    start = dt.datetime(2020, 1, 1)
    columns = {
        "key": rng.choices(names, k=count),
        "kind": [rng.randint(-(10**12), 10**12) for _ in range(count)],
        "at": [start + dt.timedelta(seconds=s) for s in rng.sample(range(10**8), count)],
        "value": [round(rng.gauss(0, 1000), 5) for _ in range(count)],
        "flag": [rng.random() < 0.5 for _ in range(count)],
    }
    expected, earlier = {}, {}
    for key, kind, at, value, flag in sorted(
        zip(*columns.values(), strict=True), key=lambda r: r[2]
    ):
        step, before = earlier.get(key, (0, at))
        earlier[key] = step + 1, at
        expected[f"x({key},{step + 1})"] = [value, flag, (at - before).total_seconds()]
        expected[f"kind({key},{step + 1},{kind})"] = None
    wanted = {"key": "key", "time": "at", "values": ["value", "flag"], "categories": "kind"}
    assert facts(Dataset().add_sequence("x", source(columns), elapsed=True, **wanted)) == [expected]


def ids(table):
    return [atom[2:-1] for atom in facts(Dataset().add_facts("f", table, terms="id"))[0]]


BIG = [1234567890123456789 + n for n in range(3)]
UUID = uuid.UUID("12345678-9abc-def0-1234-56789abcdef0")


@pytest.mark.parametrize(
    ("cells", "spellings"),
    [
        (BIG, list(map(str, BIG))),
        (list(map(Decimal, BIG)), list(map(str, BIG))),
        ([Decimal(10**30 + 1), Decimal(1)], [str(10**30 + 1), "1"]),
        ([Decimal("1.50"), Decimal("2.00"), Decimal("0.00000010")], ["1.5", "2", "0.0000001"]),
        ([UUID.bytes], [str(UUID)]),
        ([b"ab", b"\xff\x00"], ["ab", "\\xff\0"]),
        ([dt.date(2024, 1, 2)], ["2024-01-02"]),
        ([dt.datetime(2024, 1, 2, 3)], ["2024-01-02 03:00:00"]),
    ],
    ids=["int", "decimal", "wide", "scaled", "uuid", "binary", "date", "time"],
)
def test_ids_of_any_type_have_one_spelling(typed, cells, spellings):
    assert ids(typed({"id": cells})) == spellings


def test_a_uuid_is_one_constant(tmp_path):
    select, path = f"SELECT '{UUID}'::UUID AS id", tmp_path / "t.parquet"
    database = duckdb.connect()
    database.sql(select).write_parquet(str(path))
    arrow = pa.table({"id": pa.array([UUID.bytes], pa.uuid())})
    others = {"id": [UUID]}, pl.DataFrame({"id": [UUID]}), pl.read_parquet(path)
    for table in path, arrow, database.execute(select), *others:
        assert ids(table) == [str(UUID)]


@pytest.mark.parametrize("twin", ["a\u00a0b", "a b ", "a\u200b b"])
def test_ids_that_look_alike_are_pointed_out(source, twin):
    with pytest.warns(NscWarning, match="row 2.*look alike"):
        assert ids(source({"id": ["a b", twin]})) == ["a b", twin]


def test_ids_that_look_alike_in_two_tables():
    data = Dataset().add_facts("f", {"id": ["a b"]}, terms="id")
    with pytest.warns(NscWarning, match="look alike"):
        data.add_queries("y", {"id": ["a\u00a0b"]}, terms="id")


def test_ids_that_a_float_may_have_rounded():
    with pytest.warns(NscWarning, match="rounds ids"):
        ids({"id": np.array([2**24 + 2], np.float32)})
    assert ids({"id": [2**53 + 1, 0.5]}) == [str(2**53 + 1), "0.5"]


def test_a_null_inside_a_dictionary_is_missing():
    cells = pa.DictionaryArray.from_arrays([0, 1], ["a", None])
    with pytest.raises(DataError, match=r"row 2.*missing"):
        ids(pa.table({"id": cells}))


def test_cursors_without_rows_say_why():
    with closing(sqlite3.connect(":memory:")) as database:
        with pytest.raises(ArgumentError, match="no result"):
            ids(database.cursor())
        cursor = database.execute("SELECT 1 AS id")
        assert ids(cursor) == ["1"]
        with pytest.warns(NscWarning, match="read before"):
            ids(cursor)
    with pytest.raises(DataError, match="closed database"):
        ids(cursor)


def gaps(table, time="t", **options):
    (sample,) = facts(Dataset().add_sequence("x", table, time=time, elapsed=True, **options))
    return [sample[f"x({step})"] for step in range(2, len(sample) + 1)]


def test_durations_are_seconds(typed):
    assert gaps(typed({"t": [dt.timedelta(hours=2), dt.timedelta(hours=1)]})) == [3600]


def test_durations_keep_their_nanoseconds():
    assert gaps({"t": [pd.Timedelta(0), pd.Timedelta(5)]}) == [5e-9]


def test_the_hour_that_clocks_repeat(typed):
    twice = [dt.datetime(2023, 10, 29, 2, 30, fold=f, tzinfo=ZoneInfo("CET")) for f in (0, 1)]
    assert gaps(typed({"t": twice})) == [3600]


@pytest.mark.parametrize(
    ("times", "cutoff"),
    [
        (["2020-01-01", "9999-12-31 23:59:59.9999999"], "2021-01-01"),
        (["2020-01-01", "9999-12-31"], "2021-01-01 00:00:00.000000001"),
        (
            ["2020-01-01 00:00:00.000000001", "2020-01-01 00:00:00.000000003"],
            "2020-01-01 00:00:00.000000002",
        ),
        (["0001-01-01", "2022-01-01 00:00:00.0000001"], "2021-01-01"),
    ],
)
def test_no_time_wraps_round(times, cutoff):
    data = Dataset().add_facts("f", {"n": [1, 10], "t": times}, terms="n", time="t")
    assert seen(data.add_queries("y", {"t": [cutoff]}, as_of="t")) == [{"f(1)": None}]


def test_a_gap_of_centuries_between_nanoseconds():
    times = np.array(["1700-01-01", "2200-01-01T00:00:00.000000001"], "datetime64[ns]")
    span = dt.date(2200, 1, 1) - dt.date(1700, 1, 1)
    assert gaps({"t": times}) == [pytest.approx(span.total_seconds())]


def test_a_cutoff_without_a_zone_beside_local_events(typed):
    tokyo = [dt.datetime(2024, 1, day, 5, tzinfo=ZoneInfo("Asia/Tokyo")) for day in (1, 2)]
    table = typed({"n": [1, 2], "t": tokyo})
    data = Dataset().add_facts("f", table, terms="n", time="t")
    data.add_queries("y", {"t": ["2024-01-02"]}, as_of="t", timezone="Asia/Tokyo")
    assert seen(data) == [{"f(1)": None}]


@pytest.mark.parametrize(
    "times",
    [
        ["2024-01-02T05:00+09:00"],
        [dt.datetime(2024, 1, 2, 5, tzinfo=ZoneInfo("Asia/Tokyo"))],
        pd.DatetimeIndex(["2024-01-02 05:00"], tz="Asia/Tokyo"),
    ],
    ids=["text", "datetime", "pandas"],
)
def test_times_with_and_without_a_zone_are_pointed_out(times):
    data = Dataset().add_facts("f", {"t": times}, terms=[], time="t")
    data.add_queries("y", {"t": ["2024-01-02"]}, as_of="t")
    with pytest.warns(NscWarning, match=r"(?s)taken as UTC.*timezone="):
        data.columns()


@pytest.mark.parametrize("night", ["2024-03-31", "2052-03-31"])
def test_timezone_knows_summer_time(night):
    assert gaps({"t": [f"{night} 01:30", f"{night} 03:30"]}, timezone="Europe/Prague") == [3600]
    with pytest.raises(DataError, match=r"row 1.*clocks"):
        gaps({"t": [f"{night} 02:30"]}, timezone=ZoneInfo("Europe/Prague"))
    with pytest.raises(ArgumentError, match="unknown timezone"):
        gaps({"t": [night]}, timezone="Mars/Olympus")


def moment(table, time, **options):
    (bundle,) = Dataset().add_queries("y", table, time=time, **options).columns().queries
    return bundle.times.tolist()


def test_unix_seconds(source):
    data = Dataset().add_facts(
        "f", source({"n": [1, 2], "t": [86399.5, 86401.0]}), terms="n", time="t", date_format="%s"
    )
    assert seen(data.add_queries("y", {"t": ["1970-01-02"]}, as_of="t")) == [{"f(1)": None}]
    with pytest.raises(DataError, match="milliseconds"):
        moment(source({"t": [1_700_000_000_000]}), "t", date_format="%s")


def test_a_day_and_a_time_in_two_columns(source):
    columns = {"day": [dt.date(1970, 1, 2), dt.date(1970, 1, 1)], "start": [dt.time(0), dt.time(9)]}
    assert moment(source(columns), ["day", "start"]) == [86400, 9 * 3600]


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y %H:%M:%S",
        "%y%m%d%H%M%S",
        "%b %d %Y %I:%M:%S %p",
        "%Y-%j %T",
        "%d.%m.%Y %Hh%M %S %z",
    ],
)
def test_date_format_agrees_with_strftime(form):
    seconds = random.Random(0).sample(range(2 * 10**9), 50)
    zone = dt.timezone(dt.timedelta(hours=-3.5) * ("%z" in form))
    cells = [dt.datetime.fromtimestamp(s, zone).strftime(form) for s in seconds]
    assert moment({"t": cells}, "t", date_format=form) == seconds


@pytest.mark.parametrize(
    ("cell", "form"),
    [
        ("01/01/24", "%d/%m/%Y"),
        ("01/01/2024", "%d/%m/%y"),
        ("30/02/2024", "%d/%m/%Y"),
        ("1112024", "%d%m%Y"),
    ],
)
def test_a_date_must_fit_its_format(cell, form):
    with pytest.raises(DataError, match=f"row 1.*'{cell}' is not a date"):
        moment({"t": [cell]}, "t", date_format=form)


def test_the_sheet_is_the_one_with_the_columns(tmp_path):
    one, two = [["Report"], [], ["id", "n"], ["a", 1], [], [7, 2]], [["id"], ["b"]]
    path = workbook(tmp_path / "t.xlsx", notes=[["read me"]], one=one, two=two)
    data = Dataset().add_facts("f", path, terms="id", values="n")
    assert facts(data) == [{"f(a)": 1, "f(7)": 2}]
    with pytest.raises(ArgumentError, match=r"(?s)'one', 'two'.*sheet="):
        ids(path)
    for sheet in "two", 2:
        assert facts(Dataset().add_facts("f", path, terms="id", sheet=sheet)) == [{"f(b)": None}]
    with pytest.raises(ArgumentError, match="no sheet 'three'"):
        Dataset().add_facts("f", path, terms="id", sheet="three")


def test_a_sheet_names_the_line_of_a_fault(tmp_path):
    path = workbook(tmp_path / "t.xlsx", s=[[], ["id", "n"], ["a", 1], [], ["b", None]])
    with pytest.raises(DataError, match=r"sheet 's', row 2 \(line 5\), column 'n'.*missing"):
        Dataset().add_facts("f", path, terms="id", values="n")


def test_numbers_in_a_sheet_keep_their_point_beside_text(tmp_path):
    path = workbook(tmp_path / "t.xlsx", s=[["id", "n"], ["a", 1.234], ["b", "1.234,5"]])
    data = Dataset().add_facts("f", path, terms="id", values="n")
    assert facts(data) == [{"f(a)": 1.234, "f(b)": 1234.5}]


def test_a_workbook_names_the_extra_that_reads_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(DataError, match=r"nsc\[excel\]"):
        ids(workbook(tmp_path / "t.xlsx", s=[["id"], ["a"]]))


def test_text_in_a_sheet_may_group_thousands_with_a_point(tmp_path):
    path = workbook(tmp_path / "t.xlsx", s=[["n"], [1], ["2.000"]])
    with pytest.raises(DataError, match=r"(?s)'2.000' is ambiguous.*decimal="):
        Dataset().add_sequence("x", path, values="n")
    data = Dataset().add_sequence("x", path, values="n", decimal=",")
    assert facts(data) == [{"x(1)": 1, "x(2)": 2000}]


@pytest.mark.parametrize("number", [20240304, 45306.5], ids=["digits", "serial"])
def test_numbers_that_look_like_dates_are_pointed_out(number):
    with pytest.warns(NscWarning, match="looks like a date"):
        moment({"Date": [number]}, "Date")
    assert moment({"Date": [number]}, "Date", decimal=".") == [number]
