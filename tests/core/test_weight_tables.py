"""A table of weights does all that its facts do when they are written out, and costs less."""

import copy
import os
import pickle
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import nsc
import nsc.compat.core
from nsc import C, R, Template, V, Weights, init
from nsc.errors import LimitError, ModelFileError, TemplateError
from nsc.language.initializers import Initializer
from nsc.model.container import encoded
from nsc.model.core import Core
from nsc.model.file import MODEL
from nsc.modules import GRU, Embedding, OneHot, PositionalEncoding
from nsc.solve.answers import answer
from nsc.tuning import tuned
from tests.core.support import model_of, one_sample, values
from tests.oracle.compare import dataset
from tests.oracle.scenarios import make
from tests.oracle.weights import as_facts

EXAMPLES = int(os.environ.get("NSC_EXAMPLES", "6"))
LOOK_UP = R.y(V.X) <= (R.e(V.W), R._word(V.X, V.W))


@pytest.fixture(params=[0, 10**9], ids=["looked_up", "listed"])
def each_way(request):
    with tuned(listed_per_fact=request.param):
        yield


def held(model):
    """Names, order and values of everything that a model offers."""
    offers = model.weights.items(), model.state_dict().items(), model.named_parameters()
    return [[(name, tensor.tolist()) for name, tensor in own] for own in offers]


def outcome(call):
    """What a user is told, but for places."""
    with warnings.catch_warnings(record=True, action="always") as told:
        try:
            result = call()
        except nsc.NscError as error:
            result = type(error)
    return result, sorted(warning.message.message for warning in told)


@pytest.mark.usefixtures("each_way")
def test_random_programs_do_what_their_facts_do(random, tmp_path):
    def observed(entries, data, samples):
        model = model_of(entries, backend="torch")
        model.save(tmp_path / "model")
        loaded = nsc.load(tmp_path / "model")
        assert held(loaded) == held(model)
        assert loaded.template == Template.parse(str(model.template)) == model.template
        found = [None if v is None else (np.round(v, 7) + 0).tolist() for v in model.predict(data)]
        atoms = sorted(map(repr, nsc.ask(model, data, sample=0)))
        ground = [query for query in samples[0][0] if not query.variables][:1]
        drawn = [nsc.why(model, data, query, sample=0).influences for query in ground]
        influences = sorted((x.fact, round(x.influence, 7) + 0) for own in drawn for x in own)
        return repr([held(model), found, atoms, influences, nsc.draw(model).dot])  # NaN too

    for _ in range(EXAMPLES):
        program = make("tables", random.getrandbits(32))
        data, entries = dataset(program.samples), program.entries
        table, facts = (
            outcome(lambda: observed(own, data, program.samples))  # noqa: B023
            for own in (entries, list(as_facts(entries)))
        )
        assert table == facts or table[0] is TemplateError is facts[0], program.origin


class Counting(Initializer):
    def draw(self, rows, columns, *, gain, orthogonal, rng):
        return np.arange(rows * columns) + rng.random()


@pytest.mark.parametrize("shape", [(), 1, 3, (1, 3), (3, 3)], ids=str)
@pytest.mark.parametrize(
    "kind",
    [init.Glorot, init.He, init.Torch, init.Uniform, init.Normal, init.Longtail, Counting],
)
def test_a_seed_draws_what_it_draws_for_the_facts(kind, shape):
    entries = [
        R.y[2, 2] <= R.e("a", 0),
        Weights("e", [["a", "B c", C.d("t"), 1.5], 3], shape),
        R.e("z", 0)[(shape,) if isinstance(shape, int) else shape or (1,)],
        Weights("f", [2], shape, initializer=kind(), fixed=True),
        Weights("e", [["k"], range(9, 0, -4)], shape, initializer=init.Constant(2)),
        Weights("g", [1], shape),
        Weights("h", [["a. [b", "a [b"]], shape),
    ]
    table, facts = (model_of(own, initializer=kind()) for own in (entries, [*as_facts(entries)]))
    assert held(table) == held(facts)
    assert repr(table) == repr(facts)
    assert held(pickle.loads(pickle.dumps(table))) == held(copy.deepcopy(table)) == held(facts)


def test_rows_are_reached_by_name():
    model, data = model_of([Weights("e", [100], 2), LOOK_UP]), one_sample([R.y(1)], [R.word(1, 7)])
    assert "{} e(100) #0" not in model.weights
    model.weights["{} e(7) #0"] = [1, 2]
    assert model.predict(data).tolist() == [[1, 2]]
    assert model.parameter_of("{} e(99) #0").shape == (100, 2)
    model.load_state_dict({"{} e(7) #0": torch.tensor([3.0, 4.0])}, strict=False)
    ground = model.ground(data)
    assert model(ground).tolist() == [[3, 4]]
    state = {"{} e(7) #0": torch.ones(2, dtype=torch.float64)}
    assert torch.func.functional_call(model, state, ground).tolist() == [[1, 1]]


def test_a_gradient_that_is_not_finite_is_blamed_on_its_row():
    table = Weights("e", [2, ["a", "b"]], (), values=[[1, 2], [0, 4]])
    model = model_of([R.e(5, "a")[1], table, R.y <= nsc.F.sqrt(R.e(1, "a"))])
    with pytest.raises(nsc.NscError, match=r"weight \{\} e\(1, a\) #0"):
        nsc.fit(model, one_sample([R.y[1]], []), loss="mse", epochs=1)


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("y :- e(B), *x(A), @next(A, B).", 20),
        ("y :- e(B), *x(A), @add(A, 2, B).", 30),
        ("y :- p(B), *x(A), @next(A, B). p(B) :- e(B).", 20),
        ("y :- e(B), *x(A), @eq(A, B).", 10),
        ("y :- e(B). [aggregation=sum]", 100),
        ("y :- e(t:B).", 40),
        ("y :- p(B). [aggregation=count] p(B) :- x(1), !x(B).", 4),
        ("y :- x(A), !e(A).", 7),
        ("y :- e(2), !e(1).", 20),
    ],
)
def test_rules_reach_constants_that_only_the_table_has(rules, expected):
    table = "#weights {1} e({1.0, 2, 3.0, t:z}) = [10,20,30,40]."
    assert values(f"{table} {rules}", [R.y], [R.x(1)[7]]) == [expected]


@pytest.mark.usefixtures("each_way")
def test_a_fact_of_one_sample_overrides_the_table_there():
    model = model_of([Weights("e", [3], (), values=[1, 2, 3]), LOOK_UP])
    words = [R.word(0, 1), R.word(1, 2)]
    samples = [nsc.Sample([R.y(0), R.y(1)], [*words, *own]) for own in ([], [R.e(1)[9]], [])]
    assert model.predict(nsc.Dataset(samples)).tolist() == [2, 3, 9, 3, 2, 3]


@pytest.mark.parametrize("other", [R.e(3)[2,], R.e(3), Weights("e", [["x", 9]], 2)], ids=str)
def test_a_random_fact_cannot_be_given_twice(other):
    with pytest.raises(TemplateError, match=r"repeats a fact of #weights \{2\} e\(\{0\.\.9\}\)"):
        model_of([Weights("e", [10], 2), other])


def test_given_values_may_repeat_if_they_agree():
    table = Weights("e", [2], (), values=[1, 2])
    assert values([table, R.e(1)[2]], [R.e(1)], []) == [2]
    with pytest.raises(TemplateError, match=r"e\(1\) repeats a fact"):
        values([table, R.e(1)[3]], [R.e(1)], [])


@pytest.mark.usefixtures("each_way")
def test_what_the_table_lacks_is_told():
    model, table = model_of([Weights("e", [["red", "blue"]], 1), LOOK_UP]), {"id": [1, 1, 2]}
    table["word"] = ["red", "pink", "pink"]
    data = nsc.Dataset().add_facts("word", table, terms=["id", "word"])
    assert nsc.why_not(model, data, "y(2)").missing == ["e(pink)"]
    assert [each.terms for each in nsc.ask(model, data, "e")] == [("blue",), ("red",)]
    with pytest.warns(nsc.NscWarning, match="pink.*e/1 has no embedding"):
        model.predict(data.add_queries("y", {"id": [1]}, terms="id"))


@pytest.mark.parametrize(
    "rules",
    [
        "y(X) :- e(W), *word(X, 1, W).",
        "y(X) :- p(W), *word(X, 1, W). p(W) :- {2,2} e(W).",
        "y(X) :- e(W), *w(X, W). w(X, W) :- *word(X, T, W), *word(X, U, V).",
        "y(X) :- pair(W, V), *word(X, 1, W), *word(X, 2, V).",
        "y(1) :- pair(W, V), *word(1, 1, W), *word(1, 2, V).",
        "y(X) :- e(X), e(8).",
        "y(X) :- *word(X, T, W), !pair(W, X).",
        f"""{Embedding(10**5, 2, "x", "word", 2)} {PositionalEncoding(2, 900, "p", "x", 2)}
            {GRU(2, 2, "h", "p", final="y")}""",
    ],
    ids=range(8),
)
def test_a_query_meets_only_its_own_constants(rules):
    tables = "#weights {2} e({0..99999}). #weights {1} pair({0..299}, {2..301})."
    model = model_of(f"{tables} {rules}", backend="torch")
    data = one_sample([R.y(1)], [R.word(1, 1, 70), R.word(1, 2, 71)])
    solution, _ = answer(Core(model).solver(data))
    assert len(solution.constants.names) < 10
    assert max(map(len, solution.knowledge.relations.values())) < 10
    assert model.predict(data).mask == [True]


def test_a_table_that_is_too_large_is_refused_before_it_is_made():
    with pytest.raises(LimitError, match=r"e\(\{0\.\.999999999\}, .*8,000,000,000,000,000,000 el"):
        model_of([Weights("e", [10**9, 10**9], 8)])
    model = model_of([Weights("e", [100], 1), R.y <= R.e(V.X)], limits=nsc.Limits(groundings=50))
    with pytest.raises(LimitError, match="100 facts of #weights"):
        model.predict(one_sample([R.y], []))


def test_a_file_has_neither_names_nor_text_for_the_rows(tmp_path):
    given = np.random.default_rng(0).random((5000, 2))
    model = model_of([Embedding(5000, 2, "y", "x"), Weights("e", [5000], 2, values=given)])
    model.save(tmp_path / "model")
    tensors = load_file(tmp_path / "model")
    assert len(tensors["template"]) + len(tensors["contents"]) < 1000
    loaded = nsc.load(tmp_path / "model")
    assert (held(loaded), list(loaded.template)) == (held(model), list(model.template))


@pytest.mark.parametrize(("old", "new"), [("0..2", "0..3"), ("{2}", "{3}")])
@pytest.mark.parametrize("given", [None, np.ones((3, 2))], ids=["random", "given"])
def test_rows_that_do_not_fit_their_table_are_refused(given, old, new, tmp_path):
    model_of([Weights("e", [3], 2, values=given)]).save(path := tmp_path / "model")
    contents, tensors = MODEL.read(path)
    text = tensors["template"].numpy().tobytes().decode()
    MODEL.write(path, contents, tensors | {"template": encoded(text.replace(old, new))})
    with pytest.raises(ModelFileError, match=r"\[3, 2\]"):
        nsc.load(path)


def test_a_long_embedding_that_was_saved_as_facts_opens_as_a_table(tmp_path):
    words = [C("A, b)."), C.t("type"), "007", *range(1200)]
    model = model_of([*Embedding(words, 2, "y", "x")(), R.y__table("more")[2,]])
    model.save(tmp_path / "model")
    loaded = nsc.load(tmp_path / "model")
    assert len(loaded.template) == 4
    assert (held(loaded), loaded.template) == (held(model), model.template)


@pytest.mark.parametrize(
    "module",
    [Embedding(3, 2, "y", "x"), OneHot(3, "y", "x"), PositionalEncoding(2, 3, "y", "x")],
    ids=["Embedding", "OneHot", "PositionalEncoding"],
)
def test_a_module_gives_a_template_a_table_and_a_caller_facts(module):
    template, entries = Template(module), module()
    assert isinstance(template[0], Weights)
    assert [entry.terms for entry in entries[:3]] == [(C(n),) for n in range(3)]
    assert entries[3:] == template[1:]
    assert Template(entries) == template != Template(entries[1:])
    assert held(model_of(entries)) == held(model_of(template))


def test_a_module_that_edits_its_call_is_called():
    class Padded(Embedding):
        def __call__(self):
            first, *rest = super().__call__()
            return [replace(first, weight=None)[0].fixed(), *rest]

    assert values(Padded(3, 1, "y", "x"), [R.y(1)], [R.x(1, 0)]) == [0]


def test_compat_numbers_each_row(tmp_path):
    (path := tmp_path / "template.txt").write_text("#weights {1} e({a, b}) = [1,2].")
    model = nsc.compat.core.Model(model_file=path)
    model += Weights("f", [2], (), values=[3, 4])
    model.build(nsc.compat.core.Settings())
    assert model.state_dict()["weights"] == {0: 1, 1: 2, 2: 3, 3: 4}
