import numpy as np
import pytest
import torch

import nsc
from nsc import NscWarning
from nsc.errors import ArgumentError, DataError
from tests.training.problems import (
    BITS,
    CLASSES,
    NUMBERS,
    WORDS,
    X,
    dataset,
    fit,
    identity,
    network,
)


def score(metric, values, targets, **options):
    return nsc.evaluate(identity(), dataset(targets, x=values), metric, **options)[metric]


def area_by_pairs(scores, positive):
    above = scores[positive][:, None] - scores[~positive]
    return ((above > 0) + (above == 0) / 2).mean()


@pytest.mark.parametrize(
    ("values", "targets", "options", "expected"),
    [
        ([0.1, 0.8, 0.9, 0.2], [0, 1, 1, 0], {}, 1),
        ([0.1, 0.8, 0.9, 0.2], [0, 1, 1, 0], {"loss": torch.nn.BCELoss()}, 1),
        ([0.1, 1.2, 0.9, -0.2], [0, 1, 1, 0], {"loss": "mse"}, 1),
        ([-2, 0.3, 3, -0.1], [0, 1, 1, 0], {}, 1),
        ([0.1, 0.3, 0.9, 0.2], [0, 1, 1, 1], {"loss": "bce"}, 0.75),
        ([0.1, 0.3, 0.9, 0.2], [0, 1, 1, 1], {"loss": torch.nn.BCEWithLogitsLoss()}, 0.75),
        ([0.1, 0.3, 0.9, 0.2], [0, 1, 1, 1], {"threshold": 0.15}, 1),
        ([-0.4, 0.3, 0.1, 0.2], [-1, 1, 1, -1], {"loss": "mse"}, 0.75),
        ([-2, 0.3, 3, 1], ["no", "yes", "yes", "no"], {}, 0.75),
        ([[1, 2, 0], [5, 2, 0]], [1, 2], {}, 0.5),
        ([[1, 2, 0], [5, 2, 0]], [[0, 1, 0], [0, 0, 1]], {}, 0.5),
        ([[1, 2], [-5, 2]], [[1, 1], [0, 0]], {}, 0.75),
    ],
)
def test_accuracy(values, targets, options, expected):
    assert score("accuracy", values, targets, **options) == expected


def test_auc_counts_pairs_with_ties_as_half():
    scores = X[:, 0].round()
    assert score("auc", scores, BITS) == pytest.approx(area_by_pairs(scores, BITS == 1))


def test_auc_of_several_classes_is_the_mean_of_each_against_the_rest():
    logits = X + np.random.default_rng(1).normal(size=X.shape)
    shares = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    expected = np.mean([area_by_pairs(shares[:, n], n == CLASSES) for n in range(3)])
    assert score("auc", logits, CLASSES) == pytest.approx(expected)
    assert score("auc", shares, CLASSES) == pytest.approx(expected)


def test_auc_of_one_class_is_nan_with_a_warning():
    with pytest.warns(NscWarning, match="one class"):
        assert np.isnan(score("auc", [0.1, 0.2], [1, 1]))


def test_rmse_is_over_all_queries_and_not_a_mean_of_batches():
    expected = np.sqrt(((X - X[::-1]) ** 2).mean())
    assert score("rmse", X, X[::-1], batch_size=7) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "values", "targets", "message"),
    [
        ("accuracy", NUMBERS, NUMBERS, "targets from 0 to 1"),
        ("accuracy", X, CLASSES + 1, "class numbers 0 to 2, not 3"),
        ("auc", X, X[:, :2], "width 3 with targets of width 2"),
        ("rmse", X[:3], NUMBERS[:3], "width 3 with targets of width 1"),
    ],
)
def test_a_metric_refuses_targets_that_it_has_no_meaning_for(metric, values, targets, message):
    with pytest.raises(DataError, match=message):
        score(metric, values, targets)


def test_such_a_metric_fails_before_training():
    model = identity()
    with pytest.raises(DataError, match="accuracy"):
        fit(model, dataset(NUMBERS, x=BITS), loss="mse", epochs=1, metrics="accuracy")
    assert model.weights["w"] == 1


def test_metrics_of_shuffled_batches_meet_their_own_targets():
    def largest_error(values, targets):
        return (values - targets).abs().max()

    data, metrics = dataset(NUMBERS + 1, x=NUMBERS), ["rmse", largest_error]
    history = fit(identity(), data, loss="mse", epochs=2, batch_size=5, lr=0, metrics=metrics)
    assert history.rmse + history.largest_error == pytest.approx([1] * 4)


def test_evaluate_gives_the_loss_without_dropout_and_changes_nothing():
    model = network(3, dropout=0.5)
    ground = model.ground(dataset(WORDS))
    scores = nsc.evaluate(model, ground, ["accuracy"], loss="cross_entropy")
    assert model.training and all(weight.grad is None for weight in model.parameters())
    loss = torch.nn.functional.cross_entropy(model.eval()(ground), ground.targets).item()
    right = np.mean(np.array(model.predict(ground).labels) == WORDS)
    assert scores == {"loss": pytest.approx(loss), "accuracy": right}
    with pytest.raises(ArgumentError, match="nothing to measure"):
        nsc.evaluate(model, ground)
