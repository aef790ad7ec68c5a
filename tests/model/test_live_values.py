"""A tensor that is the value of a fact is read again by every call, whatever its route."""

import copy
import pickle

import pytest
import torch
from torch.testing import assert_close

import nsc
from nsc import Dataset, R, Sample, Template

COUNT = 4
IDS = list(range(COUNT))


def asked(data, **options):
    return data.add_queries("y", {"n": IDS, "at": [9] * COUNT}, terms="n", **options)


def in_one_sample(p):
    return Dataset([Sample([R.y(n) for n in IDS], [R.x(n)[p[n]] for n in IDS])]), lambda: p


def in_many_samples(p):
    return Dataset(Sample(R.y(0), R.x(0)[p[n]]) for n in IDS), lambda: p


def as_a_column(p):
    return asked(Dataset().add_facts("x", {"n": IDS, "v": p}, terms="n", values="v")), lambda: p


def as_a_column_of_tensors(p):
    table = {"n": IDS, "v": [p[n] for n in IDS]}
    return asked(Dataset().add_facts("x", table, terms="n", values="v")), lambda: p


def beside_a_plain_column(p):
    data = Dataset().add_facts("x", {"n": IDS, "v": p, "w": IDS}, terms="n", values=["w", "v"])
    return asked(data), lambda: torch.cat([torch.arange(COUNT)[:, None], p], 1)


def in_two_tables(p):
    data = Dataset()
    for part in slice(2, None), slice(2):
        data.add_facts("x", {"n": IDS[part], "v": p[part]}, terms="n", values="v")
    return asked(data), lambda: p


def as_of_a_time(p):
    table = {"n": IDS, "v": p, "t": IDS}
    data = Dataset().add_facts("x", table, terms="n", values="v", time="t")
    return asked(data, as_of="at"), lambda: p


def in_graphs(p):
    graphs = [{"x": p[:1], "edge_index": None}, {"x": p[1:], "edge_index": None}]
    with torch.no_grad():
        return Dataset.from_pyg(graphs, level="node"), lambda: p


ROUTES = [
    in_one_sample,
    in_many_samples,
    as_a_column,
    as_a_column_of_tensors,
    beside_a_plain_column,
    in_two_tables,
    as_of_a_time,
    in_graphs,
]


def parameter():
    return torch.nn.Parameter(torch.linspace(-1, 2, COUNT * 2).double().reshape(COUNT, 2).clone())


def model():
    return nsc.compile(Template.parse("y(N) :- x(N). [transformation=tanh]"), dtype=torch.float64)


def assert_follows(p, actual, expected):
    """Values and gradients agree through several steps of an optimiser."""
    optimizer = torch.optim.SGD([p], lr=0.3)
    for _ in range(3):
        found, wanted = actual(), expected().tanh()
        assert_close(found, wanted)
        probe = torch.linspace(0.5, 2, found.numel()).double().view_as(found)
        (p.grad,) = torch.autograd.grad(found, p, probe)
        assert_close(p.grad, torch.autograd.grad(wanted, p, probe)[0])
        optimizer.step()


@pytest.mark.parametrize("route", ROUTES)
def test_a_parameter_is_followed_after_grounding_once(route):
    p, rules = parameter(), model()
    data, expected = route(p)
    with torch.no_grad():
        ground = rules.ground(data)
    assert_follows(p, lambda: rules(ground), expected)
    assert_close(torch.tensor(rules.predict(ground).tolist(), dtype=p.dtype), expected().tanh())


@pytest.mark.parametrize("route", ROUTES)
def test_a_batch_follows_the_rows_that_it_reads(route):
    p, rules, rows = parameter(), model(), [3, 0, 3, 2]
    data, expected = route(p)
    batch = rules.ground(data)[rows].batches(9)[0]
    assert_follows(p, lambda: rules(batch), lambda: expected()[rows])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_follows_the_copy_of_its_parameter(clone):
    p, rules = parameter(), model()
    twin, ground = clone((p, rules.ground(beside_a_plain_column(p)[0])))
    assert_follows(twin, lambda: rules(ground), beside_a_plain_column(twin)[1])


def test_tensors_of_several_types_stand_together_and_are_followed():
    rules, whole, real = model(), torch.tensor(2**24 + 1), torch.tensor(0.5)
    plain = nsc.compile(Template.parse("y(N) :- x(N)."), dtype=torch.float64)
    data = Dataset([Sample([R.y(0), R.y(1)], [R.x(0)[whole], R.x(1)[real]])])
    assert plain.predict(data).tolist() == [2**24 + 1, 0.5]
    ground = rules.ground(data)
    whole.zero_()
    real.zero_()
    assert rules(ground).tolist() == [0, 0]
