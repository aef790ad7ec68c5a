"""Tables that are odd but legitimate keep their meaning, and doubtful cells are pointed out."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from nsc import Dataset
from nsc.errors import DataError, NscWarning
from tests.data.readable import facts, queries, seen

HOLDERS = {
    "list": list,
    "view": lambda cells: dict(enumerate(cells)).values(),
    "objects": lambda cells: pd.Series(cells, dtype=object),
    "wrapped": lambda cells: pd.arrays.NumpyExtensionArray(np.array(cells, object)),
    "category": lambda cells: pd.Categorical.from_codes(
        range(len(cells)), pd.Index(cells, dtype=object)
    ),
}


@pytest.fixture
def file(tmp_path):
    def write(text):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode())
        return path

    return write


def ids(table, column="id", **options):
    return [
        atom[2:-1] for atom in facts(Dataset().add_facts("f", table, terms=column, **options))[0]
    ]


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    ("cells", "spellings"),
    [
        (["a\udc80", "b"], ["a\udc80", "b"]),
        ([10**30, 1], [str(10**30), "1"]),
        ([dt.date(2024, 1, 2), dt.datetime(2024, 1, 1, 5)], ["2024-01-02", "2024-01-01 05:00:00"]),
        ([pd.Timestamp(2024, 1, 2, nanosecond=1)], ["2024-01-02 00:00:00.000000001"]),
        ([pd.Period("2024Q1"), pd.Period("2024Q2")], ["2024Q1", "2024Q2"]),
    ],
    ids=["surrogate", "huge", "dates", "nanosecond", "periods"],
)
def test_objects_are_not_forced_into_one_type(holder, cells, spellings):
    assert ids({"id": HOLDERS[holder](cells)}) == spellings


@pytest.mark.parametrize(
    "holder", [*HOLDERS.values(), pd.Series, pa.array], ids=[*HOLDERS, "pd", "pa"]
)
def test_dates_as_targets_are_labels(holder):
    table = {"y": holder([dt.datetime(2024, 1, 2, 3), dt.datetime(2024, 1, 1)])}
    targets = [target for _, _, target in queries(Dataset().add_queries("y", table, target="y"))]
    assert targets == ["2024-01-02 03:00:00", "2024-01-01"]


def test_an_arrow_file_reader_is_a_table():
    sink, table = pa.BufferOutputStream(), pa.table({"id": [1]})
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write(table)
    assert ids(pa.ipc.open_file(sink.getvalue())) == ["1"]


def test_arrow_text_that_is_not_unicode_is_refused():
    with pytest.raises(DataError, match="column 'id': it cannot be read"):
        ids(pa.table({"id": pa.array([b"\xff"]).view(pa.string())}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Report,Final\nid,name\na,b\n", ["a"]),
        ("Year,2024\n\nid,n\na,1\n", ["a"]),
        ("By,Ann\nAt,Home\n\nid,name\na,b\n", ["a"]),
        ('n,id\n1, "a" b\n', [' "a" b']),
        ("id,note\na,x\0y\n", ["a"]),
        ("[[page]],id\nx,a\n", ["a"]),
    ],
)
def test_what_only_resembles_a_fault_loads_in_silence(file, text, expected):
    assert ids(file(text)) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,x\nb,y\nid,name\nz,w\n", "line 3 is taken for the header"),
        ("# edges\nid\tto\n1\t2\n# more\tedges\n3\t4\n", r"line 4\) looks like a comment"),
        ('id,w,z\n1,"a,0\n2,b\n3,c",0\n', "lines 2 to 4 look like rows"),
        ('id,w\n1,"a\nx,b\n3,c"\n', "lines 2 to 4 look like rows"),
        ("id\n17\n1.23457E+18\n", "line 3.*spreadsheet has rounded"),
        ("id\n#DIV/0!\n", "looks like a missing value"),
    ],
)
def test_what_may_be_misread_is_pointed_out(file, text, words):
    with pytest.warns(NscWarning, match=words):
        ids(file(text))


@pytest.mark.parametrize(
    "text",
    ["[1,2]\n[3,4]\n", '["a","b"]\n', '{"' + "k" * 5000 + '": 1}'],
    ids=["lines", "array", "key"],
)
def test_more_json_is_told_for_what_it_is(file, text):
    with pytest.raises(DataError, match="is JSON"):
        ids(file(text), 0, header=False)


@pytest.mark.parametrize("form", ["{}", '"{}\n"', "{},,"], ids=["plain", "quoted", "ragged"])
def test_a_record_may_be_of_any_length(file, form):
    rows = "".join(f"{n},x\n" for n in range(200))
    path = file(f"id,note\n{rows}200,{form.format('x' * 40_000_000)}\n201,x\n")
    assert ids(path) == list(map(str, range(202)))


@pytest.mark.parametrize(
    ("cells", "marker", "use"),
    [
        (["1,5", "-999,50"], -999.5, "values"),
        (["1", "-999"], "-999.0", "values"),
        (torch.tensor([1.0, -999.0]), -999, "values"),
        ([dt.date(2024, 1, 1), dt.date(1900, 1, 1)], "1900-01-01", "time"),
    ],
    ids=["comma", "zeros", "tensor", "date"],
)
def test_a_marker_is_found_in_any_type(cells, marker, use):
    with pytest.raises(DataError, match=r"row 2.*missing"):
        Dataset().add_facts("f", {"n": [1, 2], "c": cells}, terms="n", null=marker, **{use: "c"})


@pytest.mark.parametrize(
    "times",
    [
        [np.datetime64("2020-01-01T00:00:00.000000001"), np.datetime64("9999-01-01")],
        [pd.Timestamp(2020, 1, 1, nanosecond=1), dt.datetime.max],
        [dt.datetime(2020, 1, 1, tzinfo=dt.UTC), dt.datetime.max.replace(tzinfo=ZoneInfo("EST"))],
    ],
    ids=["numpy", "pandas", "zone"],
)
def test_a_placeholder_among_objects_stays_in_the_future(times):
    data = Dataset().add_facts("f", {"n": [1, 10], "t": times}, terms="n", time="t")
    data.add_queries("y", {"t": ["2021-01-01T00:00Z"]}, as_of="t")
    assert seen(data) == [{"f(1)": None}]


def gaps(table, time="t", **options):
    (sample,) = facts(Dataset().add_sequence("x", table, time=time, elapsed=True, **options))
    return sorted(sample.values())[1:]


def test_times_beyond_microseconds_do_not_wrap_round():
    far = np.array([0, 2**62], "datetime64[s]")
    with pytest.raises(DataError, match=r"row 2.*too far"):
        gaps({"t": far})
    assert len(ids({"id": far})) == 2
    assert gaps({"t": [-(2**62), 2**62]}) == [2.0**63]


def test_parts_of_a_time_are_not_joined_into_a_number():
    with pytest.raises(DataError, match="'1 100' is not a date"):
        gaps({"day": [1, 2], "start": [100, 200]}, ["day", "start"])


def test_a_count_of_days_from_a_spreadsheet_is_pointed_out():
    with pytest.warns(NscWarning, match="looks like a date"):
        gaps({"When": [45306.5, 45307]}, "When")


def test_a_month_after_a_year_needs_no_leading_zero():
    assert gaps({"t": [20239, 202310]}, date_format="%Y%m") == [30 * 86400]
