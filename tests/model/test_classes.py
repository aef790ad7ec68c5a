"""The class labels belong to the model, and a ground dataset says how it numbers its targets."""

import pytest
import torch

import nsc
from nsc import Dataset, Template

FRUIT = {"apple": [1, 0, 0], "fig": [0, 1, 0], "pear": [0, 0, 1]}


def classifier(width=3, seed=0):
    return nsc.compile(Template.parse(f"y(N) :- {{{width},3}} x(N)."), seed=seed)


def fruit(*names, labels=None, **options):
    table = {"n": range(len(names)), "x": [FRUIT[n] for n in names], "y": list(labels or names)}
    data = Dataset().add_facts("x", table, terms="n", values="x")
    return data.add_queries("y", table, terms="n", target="y", **options)


def train(model, ground):
    optimizer = torch.optim.SGD(model.parameters(), lr=3)
    for _ in range(20):
        for batch in ground.batches(3):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(batch), batch.targets).backward()
            optimizer.step()


def test_a_model_trained_on_the_ground_dataset_of_another_takes_its_labels():
    ground, second = classifier().ground(fruit(*FRUIT)), classifier(seed=1)
    train(second, ground)
    assert second.classes == {"y": tuple(FRUIT)}
    assert second.predict(fruit("pear", "fig")).labels == ["pear", "fig"]


def test_training_adds_the_labels_that_a_model_lacks():
    second = classifier(seed=1)
    second.ground(fruit("apple"))
    train(second, classifier().ground(fruit(*FRUIT)))
    assert second.classes == {"y": tuple(FRUIT)}


def test_targets_in_another_order_than_the_outputs_are_pointed_out():
    ground, second = classifier().ground(fruit(*FRUIT)), classifier(seed=1)
    second.ground(fruit("pear"))
    with pytest.warns(nsc.NscWarning, match="ground the data with this model"):
        second(ground)
    assert second.classes == {"y": ("pear",)}


def test_fit_renumbers_for_its_model_and_leaves_the_ground_dataset_alone():
    ground, second = classifier().ground(fruit(*FRUIT)), classifier(seed=1)
    second.ground(fruit("pear"))
    nsc.fit(second, ground, loss="cross_entropy", epochs=30, lr=0.3, progress=False)
    assert second.classes == {"y": ("pear", "apple", "fig")}
    assert second.predict(ground).labels == list(FRUIT)
    assert nsc.evaluate(second, ground, "accuracy") == {"accuracy": 1}
    assert ground.targets.tolist() == [0, 1, 2]


USES = {
    "predict": lambda model, data: model.predict(data),
    "evaluate": lambda model, data: nsc.evaluate(model, data, "accuracy"),
    "ask": lambda model, data: nsc.ask(model, data),
    "why": lambda model, data: nsc.why(model, data, "y(0)"),
}


@pytest.mark.parametrize("use", USES)
def test_using_a_model_adds_no_label_to_it(use):
    model = classifier(width=4)
    model.ground(fruit(*FRUIT))
    USES[use](model, fruit("fig", labels=["fgi"]))
    assert model.classes == {"y": tuple(FRUIT)}


def test_a_label_that_the_model_lacks_is_never_predicted():
    model = classifier(width=4)
    model.ground(fruit(*FRUIT))
    model.weights[next(iter(model.weights))] = torch.tensor(
        [[0.0] * 3, [1.0] * 3, [0.0] * 3, [9.0] * 3]
    )
    assert model.predict(fruit("fig", labels=["fgi"])).labels == ["fig"]
