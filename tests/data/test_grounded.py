"""Tables all the way to predictions."""

import io

import numpy as np
import pandas as pd
import pytest
import torch

import nsc
from nsc import Aggregation, Dataset, R, Template, V
from nsc.errors import DataError


def summing(*rules):
    return nsc.compile(Template([rule | [Aggregation.SUM] for rule in rules]), dtype=torch.float64)


def test_no_later_event_of_a_linked_entity_reaches_a_label():
    model = summing(
        R.total(V.X) <= R.x(V.X, V.T),
        R.y(V.X) <= (R.x(V.X, V.T), R._last(V.X, V.T)),
        R.y(V.X) <= (R.total(V.Y), R._link(V.X, V.Y)),
    )

    def predict(late):
        events = {"who": [*"aabb"], "day": [1, 7, 5, 6], "v": [1, 2, 10, late]}
        data = Dataset().add_sequence("x", events, key="who", time="day", values="v", last="last")
        data.add_facts("link", {"who": ["a"], "friend": ["b"]}, terms=["who", "friend"])
        data.add_queries("y", {"who": [*"aaa"], "day": [7, 5, 6]}, terms="who", as_of="day")
        return model.predict(data).tolist()

    assert predict(100) == [112, 11, 111]
    assert predict(500) == [512, 11, 511]


def test_a_repeated_row_counts_once_and_a_conflict_names_its_line(tmp_path):
    model = summing(R.y <= R.f(V.X))

    def predict(rows):
        (tmp_path / "f.csv").write_text("id,v\n" + rows)
        data = Dataset().add_facts("f", tmp_path / "f.csv", terms="id", values="v")
        return model.predict(data.add_queries("y", {"n": [0]})).tolist()

    assert predict("a,1\nb,2\na,1\n") == [3]
    with pytest.raises(DataError, match=r"f\.csv, row 3 \(line 4\)"):
        predict("a,1\nb,2\na,5\n")


def test_gradients_reach_only_the_visible_rows_of_a_tensor():
    model = summing(R.y <= R.x(V.T))
    source = torch.ones(3, dtype=torch.float64, requires_grad=True)
    data = Dataset().add_sequence("x", {"t": [3, 1, 2], "v": source}, time="t", values="v")
    data.add_queries("y", {"t": np.array([1, 2])}, as_of="t")
    model(model.ground(data)).sum().backward()
    assert source.grad.tolist() == [0, 2, 1]


def labelled(labels, **options):
    rows = {"id": range(len(labels)), "v": np.arange(len(labels)) - 0.5, "y": labels}
    data = Dataset().add_facts("f", rows, terms="id", values="v")
    return data.add_queries("y", rows, terms="id", target="y", **options)


def classifier(width, seed=0):
    return nsc.compile(Template([R.y(V.X) <= R.f(V.X)[width, 1]]), seed=seed)


@pytest.mark.parametrize(
    ("labels", "classes", "order"),
    [
        (["lo", "hi"], ["lo", "mid", "hi"], ["lo", "mid", "hi"]),
        (["lo", "hi"], {"lo", "mid", "hi"}, ["hi", "lo", "mid"]),
        ([2, 11, 10], range(12), list(range(12))),
        ([10, -1, 2, 1.5], True, [-1, 1.5, 2, 10]),
        (["b", "10", "9", "a"], None, ["9", "10", "a", "b"]),
    ],
)
def test_listed_classes_keep_their_order_and_numbers_sort_by_value(labels, classes, order):
    model = classifier(len(order))
    targets = model.ground(labelled(labels, classes=classes)).targets
    assert targets.tolist() == [order.index(label) for label in labels]
    assert model.classes == {"y": tuple(map(str, order))}


def test_a_state_dict_carries_the_labels_of_the_outputs():
    trained, file = classifier(3), io.BytesIO()
    expected = trained.predict(labelled(["a", "b", "c"])).labels
    torch.save(torch.nn.Sequential(trained).state_dict(), file)
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert all(isinstance(value, torch.Tensor) for value in state.values())

    fresh = classifier(3, seed=1)
    torch.nn.Sequential(fresh).load_state_dict(state)
    assert fresh.predict(labelled(["c", "c", "c"])).labels == expected

    used = classifier(3, seed=1)
    used.ground(labelled(["c"]))
    with pytest.warns(nsc.NscWarning, match="another order"):
        used.load_state_dict(trained.state_dict())
    assert used.classes == trained.classes


@pytest.mark.parametrize("ids", [["7", "8"], [7, 8], ["7", "007"]])
@pytest.mark.parametrize("kind", ["frame", "parquet", "csv"])
def test_a_prediction_joins_the_table_that_it_came_from(tmp_path, kind, ids):
    table = frame = pd.DataFrame({"id": ids, "v": [1.0, 2.0]})
    if kind != "frame":
        getattr(frame, f"to_{kind}")(table := tmp_path / f"rows.{kind}", index=False)
    if kind == "csv" and ids == ["7", "8"]:  # such a file does not say that they are text
        frame = pd.read_csv(table)
    data = Dataset().add_facts("f", table, terms="id", values="v")
    model = summing(R.y(V.X) <= R.f(V.X))
    first = model.ground(data.add_queries("y", table, terms="id"))[[0]]
    assert model.predict(first).to_pandas().merge(frame)[["value", "v"]].values.tolist() == [[1, 1]]


def test_a_capitalised_id_in_a_query_is_not_taken_for_a_variable(tmp_path):
    model, rows = summing(R.y(V.X) <= R.f(V.X)), {"who": ["Bob", "C"], "v": [1, 5]}

    def predict(data):
        return model.predict(data.add_facts("f", rows, terms="who", values="v")).to_dict()

    with pytest.raises(DataError, match=r'(?s)y/1.*Bob reads as a variable.*C\("Bob"\)'):
        predict(Dataset([nsc.Sample(R.y("Bob"))]))
    (path := tmp_path / "queries.txt").write_text("y(Bob).")
    with pytest.warns(nsc.NscWarning, match=r"queries.txt:1.*Bob reads as a variable"):
        assert predict(Dataset.from_files(queries=path))["value"] == [1, 5]
    assert predict(Dataset([nsc.Sample(R.y(V.C))])) == {"C": ["Bob", "C"], "value": [1, 5]}
    assert predict(Dataset([nsc.Sample(R.y("X"))]))["X"] == ["Bob", "C"]
    assert predict(Dataset([nsc.Sample([R.y(V.X), R.y(nsc.C("C"))])]))["term0"] == ["Bob", "C", "C"]


def test_an_unseen_category_names_its_column_and_value():
    def data(asked):
        rows = {"item": ["a", "a", "b"], "Colour": ["red", "teal", "pink"]}
        facts = Dataset().add_facts("has", rows, terms=["item", "Colour"])
        return facts.add_queries("y", {"item": [asked]}, terms="item")

    look_up = R.y(V.X) <= (R.e(V.K), R._has(V.X, V.K))
    model = nsc.compile(Template([R.e("red")[2], R.e("blue")[3], look_up]))
    with pytest.raises(nsc.NscError, match=r"row 3.*'pink' in column 'Colour'"):
        model.predict(data("b"))
    with pytest.warns(nsc.NscWarning, match=r"row 2.*'teal' in column 'Colour'.*e/1.*skips"):
        assert model.predict(data("a")).tolist() == [2]
    with pytest.raises(nsc.NscError, match=r"row 2.*'teal' in column 'Colour'"):
        nsc.compile(nsc.modules.Embedding(["red", "pink"], 2, "y", "has")).predict(data("a"))


def test_a_new_entity_needs_no_embedding_of_its_own():
    model = nsc.compile(Template([R.e("old")[2], R.y(V.X) <= (R.e(V.Y), R._link(V.X, V.Y))]))
    data = Dataset().add_facts("link", {"a": ["new", "old"], "b": ["old", "new"]}, terms=["a", "b"])
    assert model.predict(data.add_queries("y", {"a": ["new"]}, terms="a")).tolist() == [2]


def test_a_query_from_before_all_events_mentions_its_cutoff():
    rows = {"who": [*"ab"], "day": [5, 1], "v": [1, 2]}
    data = Dataset().add_sequence("x", rows, key="who", time="day", values="v")
    data.add_queries("y", {"who": ["a"], "on": [3]}, terms="who", as_of="on")
    with pytest.raises(nsc.NscError, match=r"(?s)x\(a, T\) is missing.*as_of"):
        summing(R.y(V.X) <= R.x(V.X, V.T)).predict(data)
