"""Queries as of a date give what the events up to that date give alone, at the cost of those."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from nsc import Dataset, Limits, NscError
from nsc.modules import GRU, LSTM
from tests.core.support import gradients, model_of

FRIENDS = "y(X) :- {1,3} last(X). y(X) :- {1,3} last(Y), *link(X, Y)."
TEMPLATES = {
    "gru": [GRU(2, 3, "h", "x", final="last"), FRIENDS],
    "stacked": [LSTM(2, 3, "g", "x"), GRU(3, 3, "h", "g", final="last"), FRIENDS],
    "own_cell": [
        "h(X, 1) :- {3,2} x(X, 1). h(X, T) :- {3,3} h(X, Z), {3,2} x(X, T), @next(Z, T).",
        "last(X) :- h(X, T), *end(X, T). [activation=tanh]",
        FRIENDS,
    ],
    "rounds": [
        "p(X, T, T) :- {3,2} x(X, T). p(X, S, T) :- 0.5 p(X, S, Z), *x(X, T), @next(Z, T).",
        "last(X) :- p(X, S, T).",
        FRIENDS,
    ],
    "everyone": ["mean :- x(X, T). y(X) :- {1,2} mean, {1,2} x(X, 1), !link(X, X)."],
    "domain": ["y(X) :- {1,2} x(X, T), !x(X, U), @next(T, U). y(X) :- {1,2} x(X, 1)."],
}


def model_for(name):
    parts = [model_of(p).template if isinstance(p, str) else p for p in TEMPLATES[name]]
    return model_of(parts)


def tables(customers, events):
    rng, who = np.random.default_rng(0), np.arange(customers)
    days = rng.integers(1, 50 * customers, (customers, events))
    days[:, 0] = 0
    history = {"who": who.repeat(events), "day": days.ravel(), "v": rng.normal(size=(days.size, 2))}
    links = {"a": who, "b": rng.permutation(who), "day": rng.integers(0, 25 * customers, customers)}
    return history, links, {"who": who, "day": rng.integers(0, 50 * customers, customers)}


def dataset(history, links):
    data = Dataset().add_sequence("x", history, key="who", time="day", values="v", last="end")
    return data.add_facts("link", links, terms=["a", "b"], time="day")


@pytest.mark.filterwarnings("ignore:.*no fact or rule gives", "ignore:.*result is dropped")
@pytest.mark.parametrize("name", TEMPLATES)
def test_each_query_gives_what_its_own_past_gives_alone(name):
    model, (history, links, labels) = model_for(name), tables(6, 5)
    actual = model(
        model.ground(dataset(history, links).add_queries("y", labels, terms="who", as_of="day"))
    )
    expected = []
    for who, day in zip(*labels.values(), strict=True):
        past = ({k: column[t["day"] <= day] for k, column in t.items()} for t in (history, links))
        expected.append(
            model(model.ground(dataset(*past).add_queries("y", {"who": [who]}, terms="who")))
        )
    assert_close(actual, torch.cat(expected))
    assert_close(gradients(model, actual), gradients(model, torch.cat(expected)))


def test_a_date_for_each_linked_customer_costs_only_the_events_that_it_reaches():
    model, (history, links, labels) = model_for("gru"), tables(3000, 5)
    data = dataset(history, links).add_queries("y", labels, terms="who", as_of="day")
    assert data.columns().tick_count > 2000
    ground = model.ground(data, limits=Limits(groundings_per_rule=50_000))
    assert model(ground).isfinite().all()
    swapped = ground.with_values("x", torch.tensor(history["v"]))
    assert_close(model(swapped), model(ground))


def test_checks_still_see_the_events():
    model = model_of([GRU(1, 2, "h", "x", final="y")])
    events = {"who": [0, 0, 0], "step": [1, 2, 4], "day": [1, 2, 3], "v": np.ones((3, 1))}
    data = Dataset().add_facts("x", events, terms=["who", "step"], values="v", time="day")
    with pytest.raises(NscError, match=r"x\(0, 3\) is missing"):
        model.ground(data.add_queries("y", events, terms="who", as_of="day"))


LAST = {
    "module": [GRU(2, 3, "h", "x", final="last"), FRIENDS],
    "stacked": TEMPLATES["stacked"],
    "by_fact": TEMPLATES["own_cell"],
    "by_helper": [
        "goes_on(X, T) :- *x(X, T), *x(X, U), @next(T, U).",
        "end2(X, T) :- *x(X, T), !goes_on(X, T).",
        "last(X) :- {3,2} x(X, T), *end2(X, T).",
        FRIENDS,
    ],
    "with_domain": [
        GRU(2, 3, "h", "x", final="last"),
        FRIENDS,
        "y(X) :- {1,2} x(X, 1), @eq(X, Y).",
    ],
}


@pytest.mark.parametrize("split", ["one_table", "two_tables", "samples"])
@pytest.mark.parametrize("name", LAST)
def test_cost_follows_events_plus_labels(name, split):
    parts = [model_of(p).template if isinstance(p, str) else p for p in LAST[name]]
    model, (history, links, _) = model_of(parts), tables(2, 1500)
    history["day"] = np.arange(3000) % 1500 * 2 + history["who"]
    sample = {"sample": "who"} if split == "samples" else {}
    data = Dataset().add_facts("link", links, terms=["a", "b"])
    for rows in [history["who"] == n for n in (0, 1)] if split == "two_tables" else [slice(None)]:
        part = {name: column[rows] for name, column in history.items()}
        data.add_sequence("x", part, key="who", time="day", values="v", last="end", **sample)
    data.add_queries("y", history, terms="who", as_of="day", **sample)
    limits = Limits(groundings_per_rule=20_000)
    assert model.predict(model.ground(data, limits=limits)).mask == [True] * 3000


def test_many_customers_read_the_last_event_of_one_shop():
    ids = np.arange(2000)
    data = Dataset().add_sequence(
        "x", {"t": ids, "s": 0 * ids}, key="s", time="t", values="t", last="last"
    )
    data.add_facts("shop", {"who": ids, "s": 0 * ids}, terms=["who", "s"])
    data.add_queries("y", {"who": ids, "t": ids[::-1]}, terms="who", as_of="t")
    limits = Limits(groundings_per_rule=20_000)
    for last in ("*last(S, T)", "@shift(T, 1, N), !x(S, N)"):
        model = model_of(f"y(X) :- x(S, T), {last}, *shop(X, S).", limits=limits)
        assert model.predict(data).tolist() == ids[::-1].tolist()


def test_a_fact_that_is_repeated_later_is_read_from_its_earliest_row():
    rows = {"who": [0, 0], "day": [9, 1], "v": torch.ones(2, requires_grad=True)}
    data = Dataset().add_facts("x", rows, terms="who", values="v", time="day")
    model = model_of("y(X) :- x(X).")
    ground = model.ground(data.add_queries("y", rows, terms="who", as_of="day"))
    model(ground)[1].backward()
    assert rows["v"].grad.tolist() == [0, 1]
