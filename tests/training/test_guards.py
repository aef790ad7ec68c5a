"""Targets that do not fit, and numbers that are not finite."""

import copy

import numpy as np
import pytest
import torch
from torch.nn import functional

import nsc
from nsc import Dataset, NscWarning, R, Sample, Template
from nsc.errors import DataError, TrainingError
from tests.training.problems import (
    BITS,
    CLASSES,
    NUMBERS,
    WORDS,
    X,
    assert_same_weights,
    dataset,
    fit,
    identity,
    network,
)


def by_hand(values, targets):
    return ((values - targets) ** 2).mean()


@pytest.mark.parametrize("loss", ["mse", "bce", functional.mse_loss, by_hand])
@pytest.mark.parametrize(("outputs", "labels"), [(3, 1), (1, 3), (3, 2)])
def test_labels_are_not_broadcast_even_where_the_batch_size_allows_it(loss, outputs, labels):
    model = network(outputs)
    before, data = copy.deepcopy(model), dataset(np.ones((48, labels)))
    message = rf"query y\(0\) .* target of width {labels}, but its value has width {outputs}"
    with pytest.raises(DataError, match=message):
        fit(model, data, loss=loss, epochs=1, batch_size=3)
    assert_same_weights(model, before, exactly=True)


def test_the_validation_labels_are_checked_before_training_too():
    model = network()
    with pytest.raises(DataError, match="width 3"):
        fit(model, dataset(NUMBERS), dataset(X), loss="mse", epochs=1)
    assert_same_weights(model, network(), exactly=True)


def test_a_loss_of_ones_own_may_want_other_widths():
    def gaussian(values, targets):
        return ((values[:, 0] - targets) ** 2 * (-values[:, 1]).exp() + values[:, 1]).mean()

    history = fit(network(2), dataset(NUMBERS), loss=gaussian, epochs=5, lr=0.05)
    assert history[-1] < history[0]


def test_a_column_of_one_pairs_up_with_scalar_labels():
    model = nsc.compile(Template.parse("y(X) :- 1.0 x(X)."), dtype=torch.float64)
    data = Dataset(Sample([R.y(1)[1.0], R.y(2)[5.0]], [R.x(1)[[2.0]], R.x(2)[[3.0]]]))
    assert model(model.ground(data)).shape == (2, 1)
    for loss in ("mse", by_hand):
        assert fit(model, data, loss=loss, epochs=1, lr=0).train_loss == [2.5]


@pytest.mark.parametrize(
    ("loss", "outputs", "targets", "message"),
    [
        ("cross_entropy", 3, CLASSES + 1, "target 3.0, but .* class numbers 0 to 2"),
        ("cross_entropy", 3, CLASSES - 100, "class numbers 0 to 2"),
        ("cross_entropy", 3, CLASSES / 2, "target 0.5"),
        ("cross_entropy", 3, X, "no negative share"),
        ("cross_entropy", 3, X[:, :2], "width 2, but its value has width 3"),
        ("cross_entropy", 1, BITS, 'use loss="bce"'),
        ("bce", 1, 2 * BITS - 1, "target -1.0, but bce takes 0 to 1"),
        ("mse", 1, np.where(BITS, "yes", "no"), "class label"),
    ],
)
def test_a_target_that_the_loss_cannot_take_names_its_query(loss, outputs, targets, message):
    with pytest.raises(DataError, match=message) as caught:
        fit(network(outputs), dataset(targets), loss=loss, epochs=1)
    assert "y(" in str(caught.value)


def test_several_labels_at_once_under_softmax_are_warned_of():
    with pytest.warns(NscWarning, match="does not add up to 1"):
        fit(network(3), dataset(X > 0), loss="cross_entropy", epochs=1)


def test_values_of_two_shapes_name_a_query_of_each():
    data = Dataset(Sample([R.y(1)[1.0], R.y(2)[5.0]], [R.x(1)[2.0], R.x(2)[[3.0, 4.0]]]))
    with pytest.raises(DataError, match=r"y\(1\) .* a scalar, but y\(2\) .* width 2"):
        fit(identity(), data, loss="mse", epochs=1)


def test_data_of_another_template_is_refused():
    with pytest.raises(ValueError, match="train was grounded for another template"):
        fit(network(), network(3).ground(dataset(WORDS)), loss="mse", epochs=1)


def test_a_query_without_a_label_trains_towards_one_with_a_warning():
    data = Dataset(Sample([R.y(1)[2.0], R.y(2)], [R.x(1)[2.0], R.x(2)[4.0]]))
    with pytest.warns(NscWarning, match=r"query y\(2\) .* no label") as caught:
        history = fit(identity(), data, loss="mse", epochs=3)
    assert len(caught) == 1 and history[0] == (4 - 1) ** 2 / 2


def parsed(*lines):
    return nsc.compile(Template.parse("\n".join(lines)), dtype=torch.float64)


def test_a_nan_names_the_first_rule_that_gave_it_and_spares_the_weights():
    model = parsed(
        "a(X) :- $w=1.0 x(X).", "b(X) :- a(X). [transformation=sqrt]", "y(X) :- 1.0 b(X)."
    )
    data = dataset([0.0, 0.0], x=[1.0, -1.0])
    with pytest.raises(TrainingError, match=r"NaN in epoch 1: the rule b\(X\).*SQRT") as caught:
        fit(model, data, loss="mse", epochs=1)
    assert caught.value.at.line == 2 and "query y(1)" in caught.value.message
    assert [weight.item() for weight in model.weights.values()] == [1, 1]


@pytest.mark.parametrize("seed", range(6))
def test_a_fault_that_dropout_caused_is_found_again(seed):
    model = parsed(
        "a(X) :- 1.0 x(X). [transformation=dropout(p=0.1)]",
        "y(X) :- a(X). [transformation=inverse]",
    )
    with pytest.raises(TrainingError, match=r"infinite in epoch \d+: the rule y\(X\).*division"):
        fit(model, dataset([1.0], x=[1.0]), loss="mse", epochs=500, seed=seed)


def test_a_nan_from_the_loss_itself_blames_no_rule():
    with pytest.raises(TrainingError, match="batch 1: the values are finite"):
        fit(network(), dataset(NUMBERS), loss=lambda v, t: v.log().mean(), epochs=1, batch_size=24)


def test_a_gradient_that_is_not_finite_never_reaches_the_weights():
    model = parsed("a(X) :- $w=1.0 x(X). [transformation=sqrt]", "y(X) :- $v=1.0 a(X).")
    with pytest.raises(TrainingError, match=r"gradient is NaN or infinite .* the weight w\n"):
        fit(model, dataset([1.0, 1.0], x=[0.0, 4.0]), loss="mse", epochs=1)
    assert [weight.item() for weight in model.weights.values()] == [1, 1]


def test_a_huge_but_finite_gradient_is_clipped():
    model, data = identity(torch.float32), dataset([0.0], x=[1e15])
    fit(model, data, loss="mse", epochs=1, optimizer=torch.optim.SGD, lr=0.5, clip=1)
    assert model.weights["w"].item() == pytest.approx(0.5)


def test_a_nan_in_validation_names_its_rule():
    model = parsed("y(X) :- 1.0 x(X). [transformation=log]")
    with pytest.raises(TrainingError, match=r"after epoch 1, the validation .* rule y\(X\)"):
        fit(model, dataset([1.0], x=[1.0]), dataset([1.0], x=[-1.0]), loss="mse", epochs=2)
    assert model.training


def test_values_from_an_encoder_that_ran_once_say_how_to_train_it():
    value = torch.nn.Linear(1, 2)(torch.ones(1))
    model = nsc.compile(nsc.Template([R.y <= R.x[1, 2]]))
    data = nsc.Dataset([nsc.Sample(R.y[1], R.x[value])])
    with pytest.raises(nsc.NscError, match=r"(?s)only once.*with_values"):
        nsc.fit(model, data, loss="mse", epochs=2, progress=False)
