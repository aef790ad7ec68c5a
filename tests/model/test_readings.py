"""A prediction as an array, as labels and as probabilities."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import nsc
from nsc.errors import ArgumentError, DataError
from tests.training.problems import (
    BITS,
    CLASSES,
    LOSSES,
    NUMBERS,
    WORDS,
    X,
    dataset,
    fit,
    identity,
    several_heads,
    tasks,
)

SIGMOID, SOFTMAX = 1 / (1 + np.exp(-X)), np.exp(X) / np.exp(X).sum(axis=1, keepdims=True)
ONE, ONE_HOT, SEVERAL = X[:, 0], np.eye(3)[CLASSES], 1.0 * (X[::-1] > 0)
ANSWERS, FRUIT = np.where(BITS, "yes", "no"), np.array(["apple", "fig", "pear"])


def unlabelled(x):
    facts = [nsc.R.x(n)[value] for n, value in enumerate(x.tolist())]
    return nsc.Dataset([nsc.Sample([nsc.R.y(n) for n in range(len(x))], facts)])


@pytest.mark.parametrize(
    ("loss", "values", "targets", "labels", "probabilities"),
    [
        ("bce", ONE, BITS, ONE > 0, SIGMOID[:, 0]),
        ("bce", ONE, BITS / 2, ONE > 0, SIGMOID[:, 0]),
        ("bce", ONE, ANSWERS, np.where(ONE > 0, "yes", "no"), SIGMOID[:, 0]),
        ("bce", X, SEVERAL, X > 0, SIGMOID),
        ("bce", X, ONE_HOT, X > 0, SIGMOID),
        ("bce", X, WORDS, FRUIT[CLASSES], SIGMOID),
        ("cross_entropy", X, WORDS, FRUIT[CLASSES], SOFTMAX),
        ("cross_entropy", X, CLASSES, CLASSES, SOFTMAX),
        (torch.nn.CrossEntropyLoss(label_smoothing=0.1), X, ONE_HOT, CLASSES, SOFTMAX),
        (torch.nn.BCELoss(), SIGMOID[:, 0], BITS, ONE > 0, SIGMOID[:, 0]),
        ("mse", ONE, BITS, ONE > 0.5, "trained to give its targets"),
        ("mse", X, ONE_HOT, CLASSES, "trained to give its targets"),
        ("mae", ONE, NUMBERS, np.full(48, None), "trained to give its targets"),
        (None, ONE, BITS, ONE > 0, SIGMOID[:, 0]),
        (None, X, SEVERAL, X > 0, SIGMOID),
        (None, X, WORDS, FRUIT[CLASSES], SOFTMAX),
        (None, X, ONE_HOT, CLASSES, "sigmoids as well as a softmax"),
        (None, ONE, NUMBERS, np.full(48, None), "not known to have class labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_saved_model_knows_how_to_read_its_values(
    loss, values, targets, labels, probabilities, tmp_path
):
    model = identity()
    ground = model.ground(dataset(targets, x=values))
    if loss is not None:
        fit(model, ground, loss=loss, epochs=1, lr=0)
    model.save(tmp_path / "model")
    (twin := identity()).load_state_dict(model.state_dict())
    for each in model, twin, nsc.load(tmp_path / "model"):
        prediction = each.predict(unlabelled(values))
        assert prediction.labels == labels.tolist()
        if isinstance(probabilities, str):
            with pytest.raises(ArgumentError, match=f"y has no probabilities.*{probabilities}"):
                _ = prediction.probabilities
        else:
            assert_allclose(prediction.probabilities, probabilities)


@pytest.mark.parametrize(
    "rules",
    [
        "y(X) :- x(X). [transformation=sigmoid]",
        "y(X) :- 1.0 x(X). y/1 [transformation=sigmoid]",
        "h(X) :- x(X). [transformation=sigmoid] y(X) :- h(X).",
    ],
)
def test_rules_that_end_in_a_sigmoid_give_probabilities_already(rules):
    model = nsc.compile(nsc.Template.parse(rules), dtype=torch.float64)
    prediction = model.predict(dataset(ANSWERS, x=ONE))
    assert_allclose(prediction.probabilities, SIGMOID[:, 0])
    assert prediction.labels == np.where(ONE > 0, "yes", "no").tolist()


def test_a_weight_after_the_sigmoid_gives_logits_again():
    rules = "h(X) :- x(X). [transformation=sigmoid] y(X) :- -4.0 h(X)."
    prediction = nsc.compile(nsc.Template.parse(rules)).predict(dataset(BITS, x=ONE))
    assert_allclose(prediction.probabilities, 1 / (1 + np.exp(4 * SIGMOID[:, 0])), atol=1e-6)


def test_logits_that_look_like_probabilities_are_told_until_the_loss_is_known():
    model, data = identity(), dataset([0, 1], x=[0.2, 1.1])
    with pytest.warns(nsc.NscWarning, match="taken for logits"):
        assert model.predict(data).labels == [1, 1]
    assert model.predict(data, loss="mse").labels == [0, 1]
    assert model.predict(data, loss={"y": torch.nn.BCEWithLogitsLoss()}).labels == [1, 1]
    with pytest.raises(ArgumentError, match="'bec' does not tell"):
        model.predict(data, loss="bec")

    fit(model, data, loss="bce", epochs=1, lr=0)
    assert model.predict(data).to_dict()["label"] == [1, 1]
    assert nsc.evaluate(model, data, "accuracy") == {"accuracy": 0.5}
    nsc.fit_least_squares(model, data)
    assert model.predict(data).labels == [0, 1]
    fit(model, data, loss=lambda values, targets: (values - targets).square().mean(), epochs=1)
    with pytest.warns(nsc.NscWarning, match="taken for logits"):
        _ = model.predict(data).probabilities


def test_numbers_stay_numbers_when_some_data_has_only_0_and_1():
    model = identity()
    for targets in NUMBERS, BITS:
        ground = model.ground(dataset(targets, x=ONE))
    assert model.predict(ground).labels == [None] * 48


def test_a_masked_query_has_nan_in_an_array_and_none_elsewhere():
    model, data = identity(), dataset(SEVERAL[:2], x=3 * X[:2])
    data.add_queries("y", {"id": [9]}, terms="id")
    prediction = model.predict(data, missing="mask")
    assert_allclose(prediction.numpy(), [*3 * X[:2], [np.nan] * 3])
    assert prediction.labels[2] is prediction.probabilities[2] is None
    prediction.numpy()[:] = 0
    assert prediction.tolist()[0] == (3 * X[0]).tolist()
    assert model.predict(nsc.Dataset()).numpy().shape == (0,)


def test_a_prediction_of_several_predicates():
    model = several_heads()
    ground = model.ground(tasks())[np.random.default_rng(0).permutation(123)]
    fit(model, ground, loss=LOSSES, epochs=1)
    prediction, values = model.predict(ground), model(ground, by_predicate=True)
    parts = prediction.by_predicate()
    for name, own in values.items():
        assert_allclose(parts[name].numpy(), own.detach())
    expected = {"churn": values["churn"].sigmoid(), "plan": values["plan"].softmax(dim=1)}
    rows = {name: iter(own.tolist()) for name, own in expected.items()}
    for name, found in zip(
        prediction.to_dict()["predicate"], prediction.probabilities, strict=True
    ):
        assert found == (pytest.approx(next(rows[name])) if name in rows else None)
    with pytest.raises(ArgumentError, match="spend has no probabilities"):
        _ = parts["spend"].probabilities
    with pytest.raises(DataError, match="by_predicate"):
        prediction.numpy()
