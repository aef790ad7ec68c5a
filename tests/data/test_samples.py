"""Samples written in Python."""

import copy
import pickle

import numpy as np
import pytest
import torch

from nsc import C, Dataset, R, Sample, V
from nsc.errors import ArgumentError, DataError
from tests.data.readable import facts, queries


def test_samples_keep_their_own_facts_and_the_order_of_their_queries():
    data = Dataset(
        [
            Sample(R.h("a")[1], [R.f("a")[[1, 2]], R._e("a", 7)]),
            Sample([R.g, R.h("b")[[0, 1]], R.h("c")[0.5]], (R.f(n)[n] for n in (1, 2))),
            Sample([], R.m[[[1, 2], [3, 4]]]),
        ]
    )
    assert facts(data) == [
        {"f(a)": [1, 2], "e(a,7)": None},
        {"f(1)": 1, "f(2)": 2},
        {"m": [[1, 2], [3, 4]]},
    ]
    assert queries(data) == [(0, "h(a)", 1), (1, "g", None), (1, "h(b)", [0, 1]), (1, "h(c)", 0.5)]


def test_appending_gives_the_same_bundles_as_one_list():
    samples = [Sample(R.h(n)[n], [R.f(n)[n], R.f("k")[2]]) for n in range(5)]
    data = Dataset()
    for sample in samples:
        data.append(sample)
        data.columns()
    assert (len(data), list(data), data[1], list(data[3:])) == (5, samples, samples[1], samples[3:])
    assert (facts(data), queries(data)) == (facts(Dataset(samples)), queries(Dataset(samples)))
    (bundle,) = data.columns().facts
    assert bundle.origin.describe(7) == "sample 3"


def test_columns_are_kept_until_the_dataset_changes():
    data = Dataset([Sample(R.h, [R.f])])
    before = data.columns()
    assert data.columns() is before
    data.append(Sample(R.h, [R.g]))
    assert data.columns().sample_count == 2


def test_an_empty_dataset_is_one_empty_sample():
    assert (len(Dataset()), facts(Dataset()), queries(Dataset())) == (0, [{}], [])


def test_a_capitalised_string_in_a_fact_is_refused_with_the_right_spelling():
    with pytest.raises(DataError, match=r'(?s)Alice.*variable.*C\("Alice"\)'):
        Dataset([Sample(R.h("Bob"), [R.f("Alice")[1], R.f("Bob")[5]])])
    assert facts(Dataset([Sample(R.h, [R.f(C("Alice"))])])) == [{"f(Alice)": None}]


def test_a_query_may_have_variables():
    data = Dataset([Sample([R.y(V.B, "k", V.A, V.B), R.y(V.A, 1, 2, 3)], [])])
    assert [atom for _, atom, _ in queries(data)] == ["y(?1,k,?2,?1)", "y(?1,1,2,3)"]


def test_a_constant_is_its_spelling():
    big = 2**62
    terms = [1, "1", np.int64(1), "01", 1.0, -1, "-0", big - 1, big, -big, 10**30]
    data = Dataset([Sample([], [R.f(term) for term in terms])])
    spellings = {str(term) for term in terms}
    assert sorted(data.columns().constants) == sorted(spellings)
    assert set(facts(data)[0]) == {f"f({spelling})" for spelling in spellings}


@pytest.mark.parametrize("value", [np.nan, [1, np.inf], torch.tensor([0, np.nan])])
def test_a_value_that_is_not_finite_names_its_atom(value):
    with pytest.raises(DataError, match=r"f\(b\) \(sample 1\)"):
        Dataset([Sample([], R.f("a")[1]), Sample([], R.f("b")[value])])
    with pytest.raises(DataError, match=r"h\(3\)"):
        Dataset([Sample(R.h(3)[value], [])])


def test_a_shape_meant_as_a_vector_suggests_the_vector():
    with pytest.raises(DataError, match=r"\[\[2,3\]\]"):
        Dataset([Sample(R.h, [R.f(1)[2, 3]])])


@pytest.mark.parametrize(
    ("fact", "words"),
    [
        (~R.a, "negated"),
        (-R.a, "function"),
        (R.special.next(1, 2), "special"),
        (R.a <= R.b, "rule"),
    ],
)
def test_only_atoms_are_facts(fact, words):
    with pytest.raises(DataError, match=words):
        Dataset([Sample(R.h, [fact])])


@pytest.mark.parametrize(
    "make",
    [
        lambda: Sample("h(1)", []),
        lambda: Sample(R.h, [3]),
        lambda: Sample(R.h, [], importance=[1, 2]),
        lambda: Dataset([R.h]),
        lambda: Dataset("examples.txt"),
        lambda: list(Dataset().add_facts("f", {"a": [1]}, terms="a")),
    ],
)
def test_other_things_are_bad_arguments(make):
    with pytest.raises(ArgumentError):
        make()


def test_a_name_has_one_type_in_a_sample():
    data = Dataset([Sample([], [R.f("t:a"), R.g("t:a"), R.g("a")]), Sample([], R.f("u:a"))])
    assert data.columns().types == ((0, 0, "t"), (1, 0, "u"))
    with pytest.raises(DataError, match="sample 2: constant b has two types, t and u"):
        data.append(Sample([], [R.f("t:b"), R.g("u:b")]))
    assert (len(data), list(data.columns().constants)) == (2, ["a"])


def test_importance_defaults_to_one():
    data = Dataset([Sample([R.h(1), R.h(2)], [], importance=0.5), Sample(R.h(3), [])])
    assert data.columns().queries[0].importance.tolist() == [0.5, 0.5, 1]


def test_tensors_stay_in_the_graph_at_every_use():
    source = torch.tensor([[1.0, 2], [3, 4]], requires_grad=True)
    data = Dataset([Sample(R.h, [R.f(0)[source[0]], R.f(2)[[5, 6]], R.f(1)[source[1]]])])
    assert facts(data) == [{"f(0)": [1, 2], "f(1)": [3, 4], "f(2)": [5, 6]}]
    for _ in range(2):
        live, plain = data.columns().facts
        (live.values() ** 2).sum().backward()
    assert isinstance(plain.values, np.ndarray)
    assert torch.equal(source.grad, 4 * source)


def test_datasets_pickle_and_copy_and_can_still_grow():
    data = Dataset([Sample(R.h("a")[1], [R.f("a")[torch.ones(2)]])])
    data.add_sequence("x", {"t": [2, 1], "v": [5, 6]}, time="t", values="v", last="last")
    for twin in (pickle.loads(pickle.dumps(data)), copy.deepcopy(data), copy.copy(data)):
        assert (facts(twin), queries(twin)) == (facts(data), queries(data))
        twin.add_queries("y", {"t": [2]}, step_of="x")
        assert queries(twin)[1:] == [(0, "y(2)", None)]
    assert len(queries(data)) == 1
