"""A model tells when later data gives its inputs from other columns, or under another name."""

import copy

import numpy as np
import pytest
import torch

import nsc
from nsc import Dataset, NscWarning, R, Sample, Template

TABLE = {"id": [1, 2], "to": [2, 1], "a": [1.0, 2.0], "b": [3.0, 5.0], "c": [0.0, 1.0]}
RULES = "y(N) :- {1,2} x(N). y(N) :- {1,2} x(M), *p(M, N)."


def rows(values=("a", "b"), terms=("id", "to"), edges="p", table=TABLE, key="id"):
    data = Dataset().add_facts("x", table, terms=key, values=list(values))
    if edges:
        data.add_facts(edges, table, terms=list(terms))
    return data.add_queries("y", TABLE, terms="id", target="c")


def fresh():
    return nsc.compile(Template.parse(RULES), seed=0)


def fitted(_):
    nsc.fit(model := fresh(), rows(), loss="mse", epochs=1, progress=False)
    return model


def loaded(folder):
    fitted(folder).save(folder / "model")
    return nsc.load(folder / "model")


def from_a_state(folder):
    torch.save(fitted(folder).state_dict(), folder / "state")
    (model := fresh()).load_state_dict(torch.load(folder / "state", weights_only=True))
    return model


def trained_on_the_data_of_another(_):
    (model := fresh())(fresh().ground(rows())).sum().backward()
    return model


@pytest.fixture(params=[fitted, loaded, from_a_state, trained_on_the_data_of_another])
def model(request, tmp_path):
    return request.param(tmp_path)


SLIPS = {
    "order": ({"values": "ba"}, r"(?s)x/1 come from \['b', 'a'\].*from \['a', 'b'\].*values="),
    "names": ({"values": "ac"}, r"values of x/1 come from \['a', 'c'\]"),
    "terms": ({"terms": ["to", "id"]}, r"(?s)terms of p/2 come from \['to', 'id'\].*terms="),
    "table": ({"edges": "pp"}, r"(?s)gives _?p/2.*did you mean _?pp/2"),
    "other table": ({"edges": "links"}, r"did you mean _?links/2"),
}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_is_told_once_by_each_call_and_never_learned(model, slip):
    options, message = SLIPS[slip]
    uses = [
        model.predict,
        model.ground,
        lambda data: model(model.ground(data)),
        lambda data: nsc.evaluate(model, data, "rmse"),
        lambda data: nsc.fit(model, data, loss="mse", epochs=2, progress=False),
        model.predict,
    ]
    for use in uses:
        with pytest.warns(NscWarning, match=message) as told:
            use(rows(**options))
        assert len(told) == 1
    assert len(model.predict(rows())) == 2


def test_explanations_and_the_data_of_another_model_are_checked_too(model):
    ground = fresh().ground(swapped := rows(values="ba"))
    uses = [
        lambda: nsc.why(model, swapped, "y(1)").value,
        lambda: nsc.ask(model, swapped, "y(1)")[0].value,
        lambda: model(ground),
        lambda: model.predict(ground),
        lambda: nsc.evaluate(model, ground, "rmse"),
    ]
    for use in uses:
        with pytest.warns(NscWarning, match="values of x/1"):
            use()


def test_harmless_differences_raise_no_warning(model):
    expected = model.predict(rows()).tolist()
    renamed = dict(zip(["key", "next", " A", "B", "c"], TABLE.values(), strict=True))
    array = np.array(list(TABLE.values())).T
    facts = [R.x(1)[[1, 3]], R.x(2)[[2, 5]], R.p(1, 2), R.p(2, 1)]
    for data in (
        rows([" A", "B"], ["key", "next"], table=renamed, key="key"),
        rows([2, 3], [0, 1], table=array, key=0),
        rows([2, 3], [0, 1], key=0),
        rows().add_facts("unused", TABLE, terms=["id", "to"]),
        Dataset([Sample([R.y(1), R.y(2)], facts)]),
    ):
        assert model.predict(data).tolist() == expected
    assert len(model.predict(rows(edges=None))) == 2


def test_validation_data_is_compared_with_the_training_data():
    options = {"loss": "mse", "epochs": 1, "progress": False}
    assert len(nsc.fit(fresh(), rows(), rows(edges=None), **options)) == 1
    with pytest.warns(NscWarning, match="values of x/1"):
        nsc.fit(fresh(), rows(), rows(values="ba"), **options)


def test_using_a_model_teaches_it_no_columns():
    model = fresh()
    model.predict(rows(values="ba"))
    nsc.evaluate(model, rows(values="ba"), "rmse")
    assert len(model.ground(rows())) == 2


def test_each_table_of_the_first_data_gives_a_known_layout():
    model = fresh()
    model.ground(rows().add_facts("p", TABLE, terms=["to", "id"]))
    assert len(copy.deepcopy(model).predict(rows(terms=["to", "id"]))) == 2
    more = {"id": [3], "a": [1.0], "b": [2.0]}
    with pytest.warns(NscWarning, match="one table gives the values of x/1"):
        fresh().ground(rows().add_facts("x", more, terms="id", values=["b", "a"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": "a", "elapsed": "hours"}, r"elapsed \(hours\).*elapsed \(days\)"),
        ({"values": ["a", "b"]}, r"from \['a', 'b'\]"),
        ({}, "from no column"),
    ],
)
def test_a_sequence_remembers_its_values_and_its_unit_of_time(options, message):
    def events(**options):
        table = TABLE | {"day": ["2020-01-01", "2020-01-03"]}
        data = Dataset().add_sequence("x", table, key="id", time="day", **options)
        return data.add_queries("y", TABLE, terms="id")

    model = nsc.compile(Template.parse("y(N) :- x(N, T)."))
    model.ground(events(values="a", elapsed="days"))
    with pytest.warns(NscWarning, match=message):
        model.predict(events(**options))
