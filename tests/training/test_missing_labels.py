"""An element of a target that is missing counts in no loss and no metric."""

from functools import partial

import numpy as np
import pytest
import torch
from sklearn import metrics as sklearn
from torch.nn import functional
from torch.optim import SGD
from torch.testing import assert_close

import nsc
from nsc.errors import DataError
from nsc.modules import Linear
from tests.training.problems import (
    CLASSES,
    LOSSES,
    ByHand,
    X,
    assert_same_weights,
    dataset,
    fit,
    identity,
    network,
    several_heads,
    tasks,
    with_gaps,
)

NUMBERS, LABELS = with_gaps(X[::-1] * [1, 5, 2] + [0, 9, 0]), with_gaps(1.0 * (X[::-1] + X > 0))
SHARES = with_gaps(np.eye(3)[CLASSES])
gappy = partial(dataset, missing="skip")


def squared(values, targets):
    return (values - targets) ** 2


def surprise(values, targets):
    return -targets * values.log_softmax(dim=1)


BCE = partial(functional.binary_cross_entropy_with_logits, reduction="none")
HUBER = partial(functional.huber_loss, reduction="none")


@pytest.mark.parametrize(
    ("loss", "terms", "targets", "backend"),
    [
        *(
            (*case, backend)
            for backend in ("torch", "native")
            for case in [
                ("mse", squared, NUMBERS),
                ("mae", lambda values, targets: (values - targets).abs(), NUMBERS),
                ("bce", BCE, LABELS),
                ("cross_entropy", surprise, SHARES),
            ]
        ),
        (HUBER, HUBER, NUMBERS, "torch"),
        (lambda y_true, y_pred: BCE(y_pred, y_true).mean(dim=1), BCE, LABELS, "torch"),
    ],
)
@pytest.mark.parametrize("importance", [None, np.linspace(0, 2, 48)], ids=["plain", "importance"])
def test_a_loss_is_the_mean_over_the_elements_that_are_there(
    loss, terms, targets, backend, importance
):
    model = network(3, backend=backend)
    hand, data = ByHand(model), gappy(targets, importance=importance)
    options = {"batch_size": 20, "shuffle": False, "optimizer": SGD, "lr": 0.1}
    history = fit(model, data, data, loss=loss, epochs=1, **options)
    assert (history.path == "native steps") == (backend == "native")

    def count(rows):
        return len(targets[rows]) if loss == "cross_entropy" else (~np.isnan(targets[rows])).sum()

    def mean(values, rows):
        own = torch.tensor(targets[rows])
        factors = ~own.isnan() * (1 if importance is None else torch.tensor(importance[rows, None]))
        return (terms(values, own.nan_to_num()) * factors).sum() / count(rows)

    batches = [slice(20), slice(20, 40), slice(40, 48)]
    losses = hand.train_on(mean, SGD(hand.parameters(), 0.1), batches)
    assert_same_weights(model, hand)
    assert history[0] == pytest.approx(np.average(losses, weights=[*map(count, batches)]))
    assert history.valid_loss[0] == pytest.approx(mean(hand(), slice(48)).item())


def test_gaps_in_one_of_several_predicates_on_both_paths():
    data, runs = tasks(place=with_gaps(X[:, :2])), []
    for backend in ("native", "torch"):
        model = several_heads(backend=backend, dtype=torch.float32)
        options = {"metrics": {"place": "r2"}, "batch_size": 10, "seed": 0, "lr": 0.02}
        runs.append((dict(fit(model, data, loss=LOSSES, epochs=2, **options)), model.state_dict()))
    assert_close(*runs, atol=1e-5, rtol=1e-5)


def by_column(metric, values, targets):
    pairs = zip(values.T, targets.T, ~np.isnan(targets.T), strict=True)
    return np.mean([metric(truth[known], own[known]) for own, truth, known in pairs])


def together(metric, values, targets):
    return metric(targets[~np.isnan(targets)], values[~np.isnan(targets)])


@pytest.mark.parametrize(
    ("metric", "targets", "expected"),
    [
        ("mae", NUMBERS, together(sklearn.mean_absolute_error, X, NUMBERS)),
        ("rmse", NUMBERS, together(sklearn.mean_squared_error, X, NUMBERS) ** 0.5),
        ("r2", NUMBERS, by_column(sklearn.r2_score, X, NUMBERS)),
        ("accuracy", LABELS, together(sklearn.accuracy_score, X > 0, LABELS)),
        ("accuracy", 2 * LABELS - 1, together(sklearn.accuracy_score, X > 0, LABELS)),
        ("f1", LABELS, by_column(sklearn.f1_score, X > 0, LABELS)),
        ("auc", LABELS, by_column(sklearn.roc_auc_score, X, LABELS)),
        ("average_precision", LABELS, by_column(sklearn.average_precision_score, X, LABELS)),
        (sklearn.r2_score, NUMBERS, by_column(sklearn.r2_score, X, NUMBERS)),
        (sklearn.roc_auc_score, LABELS, by_column(sklearn.roc_auc_score, X, LABELS)),
        (lambda v, t: (v - t).abs().max(), NUMBERS, together(sklearn.max_error, X, NUMBERS)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_metric_leaves_them_out(metric, targets, expected):
    scores = nsc.evaluate(identity(), gappy(targets), {"m": metric}, threshold=0, batch_size=7)
    assert scores["m"] == pytest.approx(expected)


def test_a_query_counts_for_a_class_if_its_other_shares_tell_which():
    values, nan = [[1, 2, 0], [5, 2, 0], [0, 1, 2]], np.nan
    data = gappy([[nan, 1, 0], [0, nan, nan], [1, 0, 0]], x=values)
    assert nsc.evaluate(identity(), data, "accuracy", loss="cross_entropy")["accuracy"] == 0.5


def test_a_function_that_reads_whole_rows_is_refused_unless_it_takes_a_mask():
    def cosine(values, targets):
        return -functional.cosine_similarity(values, targets).mean()

    def with_mask(values, targets, mask):
        return cosine(values * mask, targets)

    model = identity()
    for options in {"loss": cosine}, {"loss": "mse", "metrics": cosine}:
        with pytest.raises(DataError, match="a parameter named mask"):
            fit(model, gappy(NUMBERS), epochs=1, **options)
    assert model.weights["w"] == 1
    for targets in NUMBERS, X[::-1].copy():
        pair = np.where(np.isnan(targets), 0, X), np.nan_to_num(targets)
        expected = cosine(*map(torch.tensor, pair)).item()
        scores = nsc.evaluate(model, gappy(targets), with_mask, loss=with_mask)
        assert scores == pytest.approx({"loss": expected, "with_mask": expected})


def test_an_optional_mask_is_given_only_where_something_is_missing():
    def share(values, targets, mask=None):
        return -1 if mask is None else mask.double().mean()

    assert nsc.evaluate(identity(), dataset(X), share) == {"share": -1}
    assert nsc.evaluate(identity(), gappy(NUMBERS), share) == {"share": np.isfinite(NUMBERS).mean()}


def test_least_squares_fits_each_column_on_its_own_queries():
    model = nsc.compile(nsc.Template(Linear(3, 3, "y", "x", bias=False)))
    nsc.fit_least_squares(model, gappy(NUMBERS))
    pairs = zip(NUMBERS.T, ~np.isnan(NUMBERS.T), strict=True)
    expected = [np.linalg.lstsq(X[known], own[known], rcond=None)[0] for own, known in pairs]
    np.testing.assert_allclose(next(model.parameters()).detach(), expected, atol=1e-5)


def test_a_prediction_shows_none():
    data = gappy([[1, np.nan], [np.nan, 0]], x=[[1, 2], [3, 4]])
    assert identity().predict(data).to_dict()["target"] == [[1, None], [None, 0]]
