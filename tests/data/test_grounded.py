"""Tables all the way to predictions."""

import numpy as np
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
