"""Atoms, rules, datasets and built samples print and read as neuralogic's do."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch

import nsc
from tests.compat.harness import agree, build, library, peer

N = library("nsc.compat")
R, V = N.R, N.V

# What each prints. `test_neuralogic_prints_the_same` holds the table to the peer.
TEXTS = {
    "R.edge(1, 2)": "edge(1, 2).",
    "R.y[1.0]": "1.0 y.",
    "R.y[1]": "1 y.",
    "R.x('a')[[0, 1.5]].fixed()": "<[0, 1.5]> x(a).",
    "R.x[np.eye(2)]": "[[1.0, 0.0], [0.0, 1.0]] x.",
    "R.x(V.X('t'), C.Ab)['w':2, 3]": "$w={2, 3} x(t:X, ab).",
    "R.x[2,]": "{2} x.",
    "[R.a, ~R.b(V.X), R._c, R.special.next(1, V.Y)]": "[a., !*b(X)., *c., @next(1, Y).]",
    "R.special._in(V.X, 1)": "@in(X, 1).",
    "[-R.a, R.a.T[2, 1], F.leaky_relu(0.1, R.a)]": "[reverse(a)., {2, 1} transpose(a)., "
    "leakyrelu(a).]",
    "F.slice(R.a, rows=(1, 3))": "slice(a, rows=[1, 3], cols=...).",
    "R.a & R.b[2] & R.c": "a, 2 b, c",
    "(R.a + R.b + R.c) * F.tanh(R.d) @ R.e": "((a + b + c) * tanh(d)) @ e",
    "R.h(V.X)[1, 2] <= (R.x(V.Y), R._e(V.Y, V.X))": "{1, 2} h(X) :- x(Y), *e(Y, X).",
    "R.h <= F.concat(R.a, R.b + R.c)": "h :- concat(a, b + c).",
    "R.h <= R.a & R.b | [F.relu, F.max_agg]": "h :- a, b. [transformation=relu, aggregation=max]",
    "(R.h <= R.a) | Metadata(False, F.leaky_relu(0.1), duplicate_grounding=True)": "h :- a. "
    "[learnable=false, transformation=leakyrelu(0.1), duplicate_grounding=True]",
    "(R.h(V.X) <= R.a(V.X)) | [F.softmax_agg(agg_terms=['X'])]": "h(X) :- a(X). "
    "[aggregation=softmax(agg_terms=[X])]",
    "R._h / 2": "*h/2",
    "R.h / 1 | [F.reshape(shape=(2, 3))]": "h/1 [transformation=reshape(shape=(2, 3))]",
    "Dataset([Sample([R.y[1], R.z], [R.x]), Sample(R.y[0.5], [])])": "1 y., z.. 0.5 y.",
}

READINGS = {
    "int(np.argmax(R.y[[0, 0, 1]].weight))": 2,
    "R.y[np.array([0.5, 1.0])].weight": [0.5, 1.0],
    "[R.y[0].weight + 1, bool(R.y[0.0].weight), isinstance(R.y[1.0].weight, float)]": [1, 0, 1],
    "[R.y['w':2, 3].weight, R.y['w':2, 3].weight_name]": [(2, 3), "w"],
    "[R.y[2].is_fixed, R.y[2].fixed().is_fixed, hasattr(R.y, 'weight')]": [False, True, False],
    "R.p(1, 'a', [2.5, V.X]).terms": [1, "a", 2.5, "X"],
    "[V.X == 'X', V.X != 'Y', C.a == 'a', V.X('t') == 't:X', V.X in {'X'}]": [True] * 5,
    "[term.name for term in sorted([V.Z, *V.X[0:2]])]": ["X0", "X1", "Z"],
    "[R._p(1).predicate.hidden, R.p.predicate.hidden, (~R.p).predicate.hidden]": [1, 0, 1],
    "[R.special.eq(1, 2).predicate.special, (R.p / 1).special]": [True, False],
    "[R._p(1, 2).predicate.name, R._p(1, 2).predicate.arity]": ["p", 2],
    "[(-R.p).function is F.reverse, R.p.function, (~R.p).negated]": [True, None, True],
    "[atom.predicate.name for atom in R.a * (R.b + R.c)]": ["a", "b", "c"],
    "(R.h / 1 | [F.tanh]).metadata.transformation == F.tanh": True,
    "[len((R.a & R.b & R.c).literals), len((R.a + R.b + R.c).nodes)]": [3, 3],
}


def evaluated(n, code):
    return eval(code, vars(n) | {"np": np})


@pytest.mark.parametrize(("code", "text"), TEXTS.items())
def test_printing(code, text):
    assert str(evaluated(N, code)) == text


def test_neuralogic_prints_the_same():
    assert {code: str(evaluated(peer(), code)) for code in TEXTS} == TEXTS


@pytest.mark.parametrize(("code", "value"), READINGS.items())
def test_reading(code, value):
    assert evaluated(N, code) == value


def test_neuralogic_reads_the_same():
    assert {code: evaluated(peer(), code) for code in READINGS} == READINGS


def test_a_model_and_its_answers():
    def program(n):
        R, V = n.R, n.V
        entries = [R.h(V.X)[1,] <= R.e(V.X, V.Y), R.e(1, "a")[0.5], R.h / 1 | [n.F.tanh]]
        model = build(n, entries)
        (answer,) = model.query(R.e(V.X, V.Y))
        atoms = sorted(model.derivable_queries(), key=str)
        return str(model), answer[V.X], answer["Y"], str(atoms), [a.terms for a in atoms]

    agree(program)


@pytest.mark.parametrize("array", [list, np.array, torch.tensor])
@pytest.mark.filterwarnings("ignore:__array_wrap__")  # from neuralogic
@pytest.mark.parametrize("decode", [False, True])
def test_graphs_as_text(array, decode):
    def program(n):
        edges = array([[0, 1], [1, 0]])
        graphs = [
            n.Data(array([[0, 1], [1, 0]]), edges, array([2]), array([[0.5, 1.0], [1.0, 0.0]])),
            n.Data(array([[0.25], [1.0]]), edges, array([0, 1])),
        ]
        files = io.StringIO(), io.StringIO()
        dataset = n.TensorDataset(graphs, False, decode, decode)
        dataset.dump(*files)
        return [file.getvalue() for file in files], str(dataset.to_dataset())

    agree(program)


def test_rows_as_atoms():
    def program(n):
        file = n.CSVFile("p", io.StringIO("Ann,,2\n"), value_column=2, term_columns=[0, 1])
        (atom,) = file.to_logic_form()
        return str(atom), atom.terms, float(atom.weight)

    agree(program)


def test_a_dump_has_labels_only_where_position_cannot_pair():
    def dumped(*samples):
        files = io.StringIO(), io.StringIO()
        N.Dataset(list(samples)).dump(*files)
        return [file.getvalue() for file in files]

    facts = [R.x(N.C("A b"))[torch.tensor([0.5, 1.0])], R.e(1, 2)]
    first, second = N.Sample([R.y[1], R.z[0.0]], facts), N.Sample(R.y[[1, 0]], [])
    assert dumped(first, second) == [
        "1 y, 0.0 z.\n[1, 0] y.\n",
        '[0.5,1] x("A b"),e(1, 2).\nno_facts.\n',
    ]
    assert dumped(N.Sample(None, R.a), second) == [
        "sample(1) :- [1, 0] y.\n",
        "sample(0) :- a.\nsample(1) :- no_facts.\n",
    ]


def test_atoms_can_be_edited_until_they_are_used():
    def program(n):
        R, V = n.R, n.V
        head, fact, query = R.g(V.X), R.x(1)[[1.0, 2.0]], R.h(1)
        rule = head <= R.x(V.X)[1, 2]
        head.predicate.name = "h"
        rule.body[0].weight = [[3.0, 4.0]]
        rule.body[0].is_fixed = True
        fact.weight[1] = 5.0
        fact.terms[0] = query.terms[0] = 7
        return str(rule), build(n, [rule]).test(n.Dataset([n.Sample(query, [fact])]))

    agree(program)


def test_an_atom_that_an_expression_reads_twice_has_one_weight():
    x = R.x[2.0]
    rule = R.y <= x * x + copy.copy(x)
    for twin in rule, copy.copy(rule), copy.deepcopy(rule), pickle.loads(pickle.dumps(rule)):
        assert list(build(N, [twin]).state_dict()["weights"]) == [0, 1]


def test_what_nsc_0_1_offered_still_works():
    values = [1.0, 2.0]
    atom = R.x["w":values].fixed()
    values[0] = 9.0
    assert (atom.weight.array().tolist(), atom.weight.name, atom.weight.fixed) == ([1, 2], "w", 1)
    assert R.x[2].weight.array() == [2] and R.x[nsc.Weight.of((2, 3), name="v")].weight == (2, 3)

    own = nsc.R.y(V.X) <= nsc.F.tanh(R.x(V.X)[2.0]) & R._e(V.X, N.C("A")) | [nsc.F.relu]
    assert str(own) == 'y(X) :- #tanh(2 x(X)), *e(X, "A"). [transformation=relu]'
    data = nsc.Dataset(nsc.Sample(R.y(1), [R.x(1)[0.0], R.e(1, N.C("A"))]))
    for query in R.y(V.X), R.y / 1:
        assert [answer.value for answer in nsc.ask(nsc.Template(own), data, query)] == [0.0]


def test_nscs_own_objects_are_as_they_were():
    assert str(nsc.F.tanh(nsc.R.x(1))[[0.0, 1.0]]) == "[0,1] #tanh(x(1))" and nsc.V.X != "X"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("R.a(1)(2)", "already has its terms"),
        ("R.a[1][2]", "already has a weight"),
        ("R._a[1]", "is hidden"),
        ("R.a[:2]", "between a name and a value"),
        ("-R.a[2]", "before or after"),
        ("~R.a[2]", "cannot be negated"),
        ("R.a(1) / 1", "not a plain predicate"),
        ("R.a.fixed()", "has no weight"),
        ("R.a + 1", "cannot be part of a body"),
        ("R.a - R.b", "no subtraction"),
        ("R.h <= R.a | [F.tanh]", "binds tighter"),
        ("R.h <= R.special.nxt(1, 2)", "did you mean next"),
        ("R.h <= R.a['text']", "holds numbers"),
        ("R.special.eq / 2 | [F.tanh]", "takes no settings"),
        ("Model().add_rule(V.X)", "cannot be added"),
    ],
)
def test_refusals(code, message):
    with pytest.raises(nsc.NscError, match=message):
        evaluated(N, code)
