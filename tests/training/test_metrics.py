from functools import partial

import numpy as np
import pytest
import torch
from sklearn import metrics as sklearn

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
        ([0.0, 0.8, 0.9, 0.0], [0, 1, 1, 0], {}, 1),
        ([0.1, 0.8, 0.9, 0.2], [0, 1, 1, 0], {"loss": torch.nn.BCELoss()}, 1),
        ([0.1, 1.2, 0.9, -0.2], [0, 1, 1, 0], {"loss": "mse"}, 1),
        ([-2, 0.7, 3, -0.1], [0, 1, 1, 0], {}, 1),
        ([0.1, 0.3, 0.9, 0.2], [0, 1, 1, 1], {"loss": "bce"}, 0.75),
        ([0.1, 0.3, 0.9, 0.2], [0, 1, 1, 1], {"loss": torch.nn.BCEWithLogitsLoss()}, 0.75),
        ([0.1, 0.3, 0.9, 0.2], [0, 1, 1, 1], {"threshold": 0.15}, 1),
        ([-0.4, 0.3, 0.1, 0.2], [-1, 1, 1, -1], {"loss": "mse"}, 0.75),
        ([-2, 0.7, 3, 1], ["no", "yes", "yes", "no"], {}, 0.75),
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


ONE_EACH = np.array([[1, 0], [0, 1], [1, 0], [0, 1]])
LOGITS = np.array([[1.0, 0.6], [2.0, 3.0], [4.0, 3.5], [0.7, 0.9]])  # the larger is always right


@pytest.mark.parametrize(
    "loss",
    [
        "bce",
        torch.nn.BCEWithLogitsLoss(),
        torch.nn.MultiLabelSoftMarginLoss(),
        partial(torch.nn.functional.binary_cross_entropy_with_logits, reduction="sum"),
    ],
    ids=["name", "module", "multilabel", "partial"],
)
def test_labels_under_bce_are_scored_apart_even_if_each_query_has_one(loss):
    assert score("auc", LOGITS, ONE_EACH, loss=loss) == sklearn.roc_auc_score(ONE_EACH, LOGITS) < 1
    assert score("accuracy", LOGITS, ONE_EACH, loss=loss) == 0.5


def test_classes_stay_classes():
    assert score("accuracy", LOGITS, ONE_EACH, loss="cross_entropy") == 1
    assert score("accuracy", LOGITS, ["a", "b", "a", "b"], loss="bce") == 1
    with pytest.warns(NscWarning, match="threshold has no effect"):
        assert score("accuracy", LOGITS, ONE_EACH, threshold=0) == 1


def test_all_parts_of_a_run_are_scored_alike():
    options = {"loss": "mse", "epochs": 1, "lr": 0, "metrics": "accuracy"}
    train, valid = dataset(np.ones((4, 2)), x=LOGITS), dataset(ONE_EACH, x=LOGITS)
    assert fit(identity(), train, valid, **options).valid_accuracy == [0.5]
    train, valid = dataset([-1, 1], x=[-1, 1]), dataset([1, 1], x=[0.2, 0.3])
    assert fit(identity(), train, valid, **options).valid_accuracy == [1]


@pytest.mark.parametrize(
    "metric",
    [
        sklearn.r2_score,
        sklearn.mean_absolute_percentage_error,
        partial(sklearn.mean_pinball_loss, alpha=0.9),
        lambda y, y_hat: (np.asarray(y) - np.asarray(y_hat)).mean(),
        lambda targets, outputs: (np.asarray(targets) - np.asarray(outputs)).mean(),
    ],
    ids=["r2", "percentage", "partial", "y_hat", "targets"],
)
def test_a_metric_that_takes_the_targets_first_gets_them_there(metric):
    data, expected = dataset(NUMBERS, x=X[:, 0]), pytest.approx(metric(NUMBERS, X[:, 0]))
    assert nsc.evaluate(identity(), data, {"own": metric})["own"] == expected
    history = fit(identity(), data, loss="mse", epochs=1, metrics={"own": metric})
    assert history["own"][0] == expected


def test_so_does_a_loss_and_torchs_order_stays():
    data, expected = dataset(NUMBERS, x=X[:, 0]), pytest.approx((X[:, 0] - NUMBERS).mean())
    for loss in (
        lambda y_true, y_pred: (y_pred - y_true).mean(),
        lambda y_pred, y_true: (y_pred - y_true).mean(),
        lambda y, t: (y - t).mean(),
    ):
        assert nsc.evaluate(identity(), data, loss=loss)["loss"] == expected


def test_the_values_of_a_bfloat16_model_reach_numpy():
    scores = nsc.evaluate(identity(torch.bfloat16), dataset(BITS, x=BITS), sklearn.roc_auc_score)
    assert scores == {"roc_auc_score": 1}


@pytest.mark.parametrize(("largest", "guessed"), [(1.0, 1), (1.01, 0.5)])
def test_a_cut_that_is_guessed_is_told(largest, guessed):
    values, targets = [0.1, 0.8, largest, 0.2], [0, 1, 1, 0]
    with pytest.warns(NscWarning, match="(?s)guessed.*threshold="):
        assert score("accuracy", values, targets) == guessed
    assert score("accuracy", values, targets, threshold=0.5) == 1


def test_a_run_tells_of_its_guess_once_and_takes_a_threshold():
    data = dataset([0, 1], x=[0.2, 1.1])
    options = {"loss": lambda a, b: (a - b).square().mean(), "epochs": 3, "metrics": "accuracy"}
    with pytest.warns(NscWarning, match="guessed") as told:
        fit(identity(), data, data, **options)
    assert len(told) == 1
    assert fit(identity(), data, threshold=0.5, **options).accuracy == [1] * 3
    with pytest.raises(ArgumentError, match="threshold must be a number"):
        fit(identity(), data, threshold="0.5", **options)


@pytest.mark.parametrize(
    "rules",
    [
        "y(X) :- x(X). [transformation=sigmoid]",
        "y(X) :- x(X). y/1 [transformation=sigmoid]",
        "h(X) :- x(X). [transformation=sigmoid] y(X) :- h(X).",
    ],
)
def test_rules_that_end_in_a_sigmoid_leave_nothing_to_guess(rules):
    model = nsc.compile(nsc.Template.parse(rules))
    assert nsc.evaluate(model, dataset(BITS, x=NUMBERS), "accuracy") == {"accuracy": 1}


@pytest.mark.parametrize("options", [{"metrics": "accuracy", "threshold": 0.5}, {"loss": "mse"}])
def test_scores_tell_how_many_queries_they_leave_out(options):
    model, data = identity(), dataset([1, 0], x=[1, 0])
    data.add_queries("y", {"id": [7, 8], "t": [1, 1]}, terms="id", target="t")
    ground = model.ground(data, missing="mask")
    with pytest.warns(NscWarning, match="leave out 2 of its 4 queries"):
        scores = nsc.evaluate(model, ground, **options)
    assert nsc.evaluate(model, ground[ground.mask], **options) == scores


TIED = (X + np.random.default_rng(1).normal(size=X.shape)).round()
SHARES = torch.tensor(TIED).softmax(dim=1).numpy()
MACRO_F1 = partial(sklearn.f1_score, average="macro", zero_division=0)


@pytest.mark.parametrize(
    ("metric", "values", "targets", "loss", "expected"),
    [
        ("mae", TIED, X, None, sklearn.mean_absolute_error(X, TIED)),
        ("r2", TIED[:, 0], NUMBERS, None, sklearn.r2_score(NUMBERS, TIED[:, 0])),
        ("r2", TIED, X * [1, 9, 3], None, sklearn.r2_score(X * [1, 9, 3], TIED)),
        ("r2", [[2, 1], [2, 3]], [[2, 2], [2, 2]], None, 0.5),
        ("f1", TIED[:, 0], BITS, "bce", sklearn.f1_score(BITS, TIED[:, 0] > 0)),
        ("f1", X[:, 0], BITS, "mse", sklearn.f1_score(BITS, X[:, 0] > 0.5)),
        ("f1", [-1, -2], [0, 0], "bce", 0),
        ("f1", TIED, X > 0, "bce", MACRO_F1(X > 0, TIED > 0)),
        ("f1", TIED, CLASSES, None, MACRO_F1(CLASSES, TIED.argmax(axis=1))),
        ("f1", [[1, 0, 0, 0], [0, 0, 1, 0]], [0, 1], None, MACRO_F1([0, 1], [0, 2])),
        ("f1", TIED[:, :2], BITS, None, sklearn.f1_score(BITS, TIED[:, :2].argmax(axis=1))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_metric_is_that_of_scikit_learn(metric, values, targets, loss, expected):
    assert score(metric, values, targets, loss=loss) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "targets", "truth", "scores"),
    [
        (TIED[:, 0], BITS, BITS, TIED[:, 0]),
        (0 * BITS, BITS, BITS, 0 * BITS),
        (TIED, X > 0, X > 0, TIED),
        (SHARES, CLASSES, np.eye(3)[CLASSES], SHARES),
        (X[:, :2], BITS, BITS, X[:, 1] - X[:, 0]),
    ],
    ids=["ties", "all tied", "labels", "classes", "two logits"],
)
def test_average_precision_is_that_of_scikit_learn(values, targets, truth, scores):
    expected = sklearn.average_precision_score(truth, scores)
    assert score("average_precision", values, targets) == pytest.approx(expected)


def test_a_score_without_a_meaning_is_told():
    with pytest.warns(NscWarning, match="that no query has"):
        assert score("average_precision", [0.1, 0.2], [0, 0]) == 0
    with pytest.warns(NscWarning, match="two queries"):
        assert np.isnan(score("r2", [0.1], [3]))


@pytest.mark.parametrize("metric", ["mae", "r2", "f1", "average_precision"])
def test_each_metric_knows_its_direction_under_any_name(metric):
    options = {"loss": "mse", "epochs": 8, "lr": 0.05, "metrics": {"m": metric}, "monitor": "m"}
    history = fit(network(), dataset(BITS), **options)
    assert history.best_epoch == (np.argmin if metric == "mae" else np.argmax)(history.m) + 1 > 1
