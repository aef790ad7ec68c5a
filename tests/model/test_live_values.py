"""A tensor that is the value of a fact is read again by every call, whatever its route."""

import copy
import pickle

import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader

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
    with torch.no_grad():  # which must not make a copy of them
        return Dataset.from_pyg(graphs, level="node"), lambda: p


def by_iterating(p):
    facts = [R.x(n)[row] for n, row in enumerate(p)]
    return Dataset([Sample([R.y(n) for n in IDS], facts)]), lambda: p


def as_two_of_its_columns(p):
    table = {"n": IDS, "v": p.T[0], "w": p[:, 1]}
    return asked(Dataset().add_facts("x", table, terms="n", values=["v", "w"])), lambda: p


ROUTES = [
    by_iterating,
    as_two_of_its_columns,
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
@pytest.mark.parametrize("route", [beside_a_plain_column, by_iterating])
def test_a_copy_follows_the_copy_of_its_parameter(clone, route):
    p, rules = parameter(), model()
    twin, ground = clone((p, rules.ground(route(p)[0])))
    assert_follows(twin, lambda: rules(ground), route(twin)[1])


@pytest.mark.parametrize("route", ROUTES)
def test_a_parameter_is_followed_into_other_memory(route):
    p, rules = parameter(), model()
    data, expected = route(p)
    ground = rules.ground(data)
    p.data = torch.linspace(1, -1, 3 + p.numel()).double()[3:].view_as(p)
    assert_follows(p, lambda: rules(ground), expected)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_swapped_values_are_followed_across_blocks_of_facts(is_transposed):
    p, rules = parameter(), model()
    p = torch.nn.Parameter(p.detach().T.contiguous()) if is_transposed else p
    values = p.T if is_transposed else p
    data = Dataset().add_facts("x", {"n": [0, 1], "v": [[0, 0]] * 2}, terms="n", values="v")
    data.add_facts("x", {"n": [2, 3], "v": torch.zeros(2, 2)}, terms="n", values="v")
    ground = rules.ground(asked(data)).with_values("x", values)
    assert_follows(p, lambda: rules(ground), lambda: values)


@pytest.mark.parametrize("start", [None, "spawn"])
def test_batches_from_workers_follow_the_parameter_of_this_process(start):
    p, rules = parameter(), model()
    ground = rules.ground(by_iterating(p)[0])
    batches = list(DataLoader(ground, batch_size=3, num_workers=1, multiprocessing_context=start))
    assert_follows(p, lambda: torch.cat([rules(batch) for batch in batches]), lambda: p)


@pytest.mark.parametrize("route", [in_one_sample, beside_a_plain_column, in_graphs])
def test_values_that_fall_behind_their_parameter_are_pointed_out_once(route):
    p, rules = parameter(), model()
    ground = rules.ground(route(p + 1)[0])
    before = rules(ground)
    with torch.no_grad():
        p *= 2
    with pytest.warns(nsc.NscWarning, match=r"(?s)values of x/1 .* out of date.*with_values"):
        rules(ground)
    assert_close(rules(ground), before)


@pytest.mark.parametrize(
    "rows",
    [
        lambda table: [table[n] for n in (2, 0, 3, 2)],
        lambda table: [table.view(-1)[n : n + 2] for n in (1, 2, 4, 5)],
        lambda table: [table[n : n + 2, 1] for n in (0, 1, 2, 0)],
        lambda table: [table[0], table[1].clone(), table[2], table[3]],
    ],
    ids=["rows", "overlapping", "columns", "mixed"],
)
def test_parts_of_a_plain_tensor_are_followed(rows):
    table, rules = parameter().detach().clone(), model()
    parts = rows(table)
    ground = rules.ground(Dataset(Sample(R.y(0), R.x(0)[part]) for part in parts))
    for _ in range(2):
        assert_close(rules(ground), torch.stack(parts).tanh())
        table.numpy()[:] *= -2


def test_tensors_of_several_types_stand_together_and_are_followed():
    rules, whole, real = model(), torch.tensor(2**24 + 1), torch.tensor(0.5)
    plain = nsc.compile(Template.parse("y(N) :- x(N)."), dtype=torch.float64)
    data = Dataset([Sample([R.y(0), R.y(1)], [R.x(0)[whole], R.x(1)[real]])])
    assert plain.predict(data).tolist() == [2**24 + 1, 0.5]
    ground = rules.ground(data)
    whole.zero_()
    real.zero_()
    assert rules(ground).tolist() == [0, 0]
