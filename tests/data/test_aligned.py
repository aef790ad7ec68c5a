"""With `aligned=True`, a step is the same time for every key."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import nsc
from nsc import Dataset
from nsc.errors import ArgumentError, DataError, LimitError
from nsc.modules import GRU, GCNConv
from tests.data.readable import facts, queries, seen

LATE = {
    "k": ["a", "b", "a", "a"],
    "t": ["2024-01-05", "2024-01-02", "2024-01-01", "2024-01-02"],
    "v": [3.0, 7.0, 1.0, 2.0],
}


def aligned(rows=LATE, data=None, **more):
    more = {"key": "k", "time": "t", "values": "v", "aligned": True, **more}
    return (Dataset() if data is None else data).add_sequence("x", rows, **more)


def by_hand(log, missing):
    """The facts of one sample, from its rows (key, time, value)."""
    cells = {(k, t): v for k, t, v in log if v is not None or missing == "flag"}
    keys, times = {k for k, _ in cells}, sorted({t for _, t in cells})
    found = {f"last({key},{len(times)})": None for key in keys}
    for key, (n, time) in product(keys, enumerate(times)):
        value = cells.get((key, time), -1)
        flag = [int(value in (None, -1))] if missing == "flag" else []
        found[f"x({key},{n + 1})"] = [value or 0, *flag, time - times[max(n - 1, 0)]]
        if (key, time) in cells:
            found[f"c({key},{n + 1},{time})"] = None
    return found


@settings(max_examples=60)
@given(
    st.dictionaries(
        st.tuples(st.integers(0, 1), st.sampled_from("abc"), st.sampled_from([0, 1, 3, 7])),
        st.sampled_from([None, 1, 2, 3]),
        min_size=1,
        max_size=10,
    ),
    st.sampled_from(["skip", "flag"]),
    st.sampled_from([None, "s"]),
)
def test_a_query_sees_the_table_cut_at_its_date_and_then_aligned(cells, missing, sample):
    log = [(*place, value) for place, value in cells.items() if sample or not place[0]]
    rows = {name: [row[n] for row in log] for n, name in enumerate("sktv")}
    more = {"elapsed": True, "last": "last", "categories": {"c": "t"}, "fill": -1}
    data = aligned(rows, sample=sample, missing=missing, **more)
    asked = list(product([0, 1] if sample else [0], [-1, 0, 2, 3, 9]))
    data.add_queries("y", np.array(asked), sample=sample and 0, as_of=1)
    cut = ([row[1:] for row in log if row[0] == s and row[2] <= day] for s, day in asked)
    assert seen(data) == [by_hand(own, missing) for own in cut]


def test_a_graph_layer_does_not_read_a_late_neighbours_future():
    layers = [GCNConv(1, 2, "near", "x", "edge", arity=1, node_term=0), GRU(2, 2, "h", "near")]
    model = nsc.compile(nsc.Template(layers), seed=0)

    def states(data):
        data.add_facts("edge", {"from": ["b"], "to": ["a"]}, terms=["from", "to"])
        data.add_queries("h", {"k": ["a"] * 3, "step": [1, 2, 3]}, terms=["k", "step"])
        return model.predict(data).tolist()

    padded = {"k": list("aaabbb"), "v": [1, 2, 3, 0, 7, 0]}
    expected = states(Dataset().add_sequence("x", padded, key="k", values="v"))
    np.testing.assert_allclose(states(aligned(fill=0)), expected, rtol=1e-6)


def test_a_model_as_of_a_date_knows_no_key_that_starts_later():
    template = nsc.Template(GRU(1, 2, "h", "x", final="state"))
    template += nsc.Template.parse("y :- state(K). [aggregation=sum]")
    model = nsc.compile(template, seed=0)
    days = ["2024-01-01", "2024-01-02", "2024-01-05"]

    def alone(day):
        rows = [n for n, time in enumerate(LATE["t"]) if time <= day]
        data = aligned({name: [cells[n] for n in rows] for name, cells in LATE.items()}, fill=1)
        return model.predict(data.add_queries("y", {"n": [0]})).tolist()[0]

    together = model.predict(aligned(fill=1).add_queries("y", {"on": days}, as_of="on"))
    np.testing.assert_allclose(together.tolist(), list(map(alone, days)), rtol=1e-5)


def test_a_whole_table_needs_no_fill():
    rows = {"k": list("abba"), "t": [2, 2, 1, 1], "v": [1, 2, 3, 4]}
    assert facts(aligned(rows)) == [{"x(a,1)": 4, "x(a,2)": 1, "x(b,1)": 3, "x(b,2)": 2}]
    assert facts(aligned({"k": [], "t": [], "v": []}, fill=0)) == [{}]


def test_fill_is_given_by_column_and_tensors_keep_their_gradients():
    source = torch.ones(4, 2, requires_grad=True)
    data = aligned({**LATE, "w": source}, values=["w", "v"], fill=[8, 9], missing="flag")
    assert facts(data)[0]["x(b,1)"] == facts(data)[0]["x(b,3)"] == [8, 8, 9, 1, 1]
    data.columns().facts[0].values().sum().backward()
    assert source.grad.tolist() == [[1, 1]] * 4


def test_absent_and_repeated_rows_are_named():
    with pytest.raises(
        DataError, match=r"x of k 'b' has no row at 2024-01-01, the time of .*row 3"
    ):
        aligned()
    with pytest.raises(DataError, match=r"x of k 'a' in sample s has no row at 2024-01-02"):
        aligned({**LATE, "s": ["s"] * 4, "v": [1, 1, 1, None]}, sample="s", missing="skip")
    with pytest.raises(DataError, match=r"row 4.*k 'a' has a row at 2024-01-02 already.*row 2"):
        aligned({**LATE, "k": ["a"] * 4}, fill=0)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"time": None}, "needs time="),
        ({"aligned": "yes"}, "True or False"),
        ({"aligned": False, "fill": 0}, "fill= needs"),
        ({"values": (), "fill": 0}, "fill= needs"),
        *(({"fill": bad}, "fill must be") for bad in ([0, 0], "last", np.nan, [[0]], {"v": 0})),
    ],
)
def test_bad_arguments(more, words):
    with pytest.raises(ArgumentError, match=words):
        aligned(**more)


def test_the_size_is_bounded_before_anything_is_made():
    numbers = np.arange(100_000)
    rows = {"k": numbers, "t": numbers, "v": numbers}
    with pytest.raises(LimitError, match="100,000 keys of x makes 10,000,000,000 facts"):
        aligned(rows, fill=0)
    with pytest.raises(DataError, match="k '0' has no row at 1,"):
        aligned(rows)


def test_steps_of_queries():
    def asked(rows, data=None, **more):
        data = aligned(fill=0) if data is None else data
        data.add_queries("y", rows, terms="k", step_of="x", **more)
        return {atom: target for _, atom, target in queries(data)}

    assert asked(LATE, target="v") == {"y(a,3)": 3, "y(b,2)": 7, "y(a,1)": 1, "y(a,2)": 2}
    assert list(asked({"k": ["b"], "t": ["2024-01-01"]})) == ["y(b,1)"]
    dates = {"k": ["b", "b"], "on": ["2024-01-04", "2024-02-01"]}
    assert list(asked(dates, as_of="on")) == ["y(b,2)", "y(b,3)"]
    with pytest.raises(DataError, match="no event of this key up to this date"):
        asked({"k": ["b"], "on": ["2024-01-01"]}, as_of="on")
    with pytest.raises(DataError, match=r"row 2.*filled in"):
        asked(LATE, target="v", ahead=1)
    following = {"y(a,3)": -1, "y(a,1)": 2, "y(a,2)": 3}
    assert asked(LATE, target="v", ahead=1, end=-1, missing="skip") == following

    # The row of a on the 2nd is filled in. That on the 5th was the only one, so that step is gone.
    gaps = {**LATE, "v": [None, 7, 1, None], "y": [1, 2, 3, 4]}
    data = aligned(gaps, fill=0, missing="skip")
    assert asked(gaps, data, target="y", missing="skip") == {"y(b,2)": 2, "y(a,1)": 3, "y(a,2)": 4}


def test_tables_of_one_predicate_agree_on_their_times():
    def more(*days, **options):
        rows = {"k": ["c"] * len(days), "t": [f"2024-01-0{day}" for day in days], "v": days}
        return aligned(rows, aligned(fill=0), **options)

    data = more(5, 2, 1).add_queries("y", LATE, terms="k", step_of="x")
    assert (facts(data)[0]["x(c,3)"], queries(data)[1][1]) == (5, "y(b,2)")
    with pytest.raises(DataError, match="earlier table of x has a row at 2024-01-02"):
        more(1, 5)
    with pytest.raises(DataError, match=r"row 3.* is a row at 2024-01-03"):
        more(1, 2, 3, 5)
    with pytest.raises(ArgumentError, match="before with aligned=True"):
        more(1, 2, 5, aligned=False)
    data = aligned({**LATE, "s": [1] * 4}, fill=0, sample="s")
    aligned({"k": ["a"], "t": ["2030-01-01"], "v": [1], "s": [2]}, data, sample="s")
    assert facts(data)[1] == {"x(a,1)": 1}
