"""`fit` against a loop written by hand."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.optim import SGD, Adam, lr_scheduler

import nsc
from nsc import R, Sample, Template, V
from nsc.errors import ArgumentError, TrainingError
from tests.training.problems import (
    BITS,
    CLASSES,
    NUMBERS,
    WORDS,
    ByHand,
    X,
    assert_same_weights,
    dataset,
    fit,
    identity,
    network,
)

ALL = slice(None)
ONE_HOT = np.eye(3)[CLASSES]
SORTED_WORDS = np.array([2, 0, 1])[CLASSES]


def squared_error(values, rows):
    return functional.mse_loss(values, torch.tensor(NUMBERS)[rows])


@pytest.mark.parametrize(
    ("loss", "outputs", "given", "oracle", "targets"),
    [
        ("mse", 1, NUMBERS, functional.mse_loss, NUMBERS),
        ("mse", 3, X, functional.mse_loss, X),
        ("mae", 3, X, functional.l1_loss, X),
        ("mse", 3, WORDS, functional.mse_loss, np.eye(3)[SORTED_WORDS]),
        ("bce", 1, BITS, functional.binary_cross_entropy_with_logits, BITS),
        ("bce", 1, np.where(BITS, "yes", "no"), functional.binary_cross_entropy_with_logits, BITS),
        ("bce", 3, X > 0, functional.binary_cross_entropy_with_logits, (X > 0) * 1.0),
        ("cross_entropy", 3, CLASSES, functional.cross_entropy, CLASSES),
        ("cross_entropy", 3, ONE_HOT, functional.cross_entropy, CLASSES),
        ("cross_entropy", 3, WORDS, functional.cross_entropy, SORTED_WORDS),
        (torch.nn.CrossEntropyLoss(), 3, CLASSES, functional.cross_entropy, CLASSES),
        (functional.cross_entropy, 3, WORDS, functional.cross_entropy, SORTED_WORDS),
        (torch.nn.L1Loss(reduction="none"), 1, NUMBERS, functional.l1_loss, NUMBERS),
    ],
)
def test_full_batch_training_is_adam_on_torchs_loss(loss, outputs, given, oracle, targets):
    model = network(outputs)
    hand = ByHand(model)
    history = fit(model, model.ground(dataset(given)), loss=loss, epochs=4, lr=0.05)
    expected = hand.train_on(
        lambda values, _: oracle(values, torch.tensor(targets)),
        Adam(hand.parameters(), 0.05),
        [ALL] * 4,
    )
    assert history.train_loss == pytest.approx(expected, rel=1e-9)
    assert_same_weights(model, hand)


@pytest.mark.parametrize("shuffle", [False, True])
def test_batches_are_those_of_the_seed_and_count_by_their_size(shuffle):
    model = network()
    hand, ground = ByHand(model), model.ground(dataset(NUMBERS))
    history = fit(model, ground, loss="mse", epochs=3, batch_size=20, seed=7, shuffle=shuffle)
    batches = ground.batches(20, shuffle=shuffle, seed=7)
    rows = [batch.indices for _ in range(3) for batch in batches]
    losses = hand.train_on(squared_error, Adam(hand.parameters()), rows)
    assert history.train_loss == pytest.approx(np.reshape(losses, (3, 3)) @ [20, 20, 8] / 48)
    assert_same_weights(model, hand)


@pytest.mark.parametrize("loss", ["mse", torch.nn.MSELoss(reduction="none")])
def test_importance_multiplies_the_loss_of_a_query(loss):
    model, importance = network(3), np.linspace(0, 2, len(X))
    hand, data = ByHand(model), dataset(X, importance=importance)
    fit(model, data, loss=loss, epochs=2, batch_size=24, shuffle=False, optimizer=SGD, lr=0.1)

    def weighted(values, rows):
        return ((values - torch.tensor(X[rows])) ** 2 * torch.tensor(importance[rows, None])).mean()

    hand.train_on(weighted, SGD(hand.parameters(), 0.1), [slice(24), slice(24, 48)] * 2)
    assert_same_weights(model, hand)


def test_a_loss_that_has_already_averaged_cannot_take_importance():
    with pytest.raises(ArgumentError, match='reduction="none"'):
        fit(network(), dataset(NUMBERS, importance=BITS), loss=functional.mse_loss, epochs=1)


def test_masked_queries_are_ignored():
    model = network()
    hand = ByHand(model)
    data = dataset(NUMBERS).add_queries("y", {"id": [99], "t": [1e9]}, terms="id", target="t")
    ground = model.ground(data, missing="mask")
    with pytest.warns(nsc.NscWarning, match="leave out 1 of its 49 queries"):
        history = fit(model, ground, ground, loss="mse", epochs=2, metrics="rmse")
    hand.train_on(squared_error, Adam(hand.parameters()), [ALL] * 2)
    assert_same_weights(model, hand)
    assert history.valid_rmse[-1] ** 2 == pytest.approx(squared_error(hand(), ALL).item())
    with pytest.raises(TrainingError, match="all 1 are masked"):
        fit(model, ground[-1], loss="mse", epochs=1)


def test_a_softmax_across_the_candidates_of_each_sample():
    scores = np.random.default_rng(0).normal(size=(6, 8))
    samples = [
        Sample(
            [R.y(n)[float(n == row.argmax())] for n in range(8)],
            [R.x(n)[value] for n, value in enumerate(row)],
        )
        for row in scores
    ]

    def listwise(values, targets):
        return functional.cross_entropy(values.view(-1, 8), targets.view(-1, 8))

    model, data = identity(), nsc.Dataset(samples)
    history = fit(
        model, data, data, loss=listwise, epochs=3, batch_size=4, batch_by="sample", lr=0.1
    )
    logits = torch.tensor(scores) * model.weights["w"].item()
    expected = functional.cross_entropy(logits, logits.argmax(dim=1))
    assert history.valid_loss[-1] == pytest.approx(expected.item())
    assert model.weights["w"] > 1.4


@pytest.mark.parametrize(
    "make",
    [
        lambda model: SGD(model.parameters(), 0.1, momentum=0.5),
        lambda model: lambda parameters: SGD(parameters, 0.1, momentum=0.5),
        lambda model: partial(SGD, lr=0.1, momentum=0.5),
    ],
    ids=["instance", "function", "partial"],
)
def test_an_optimiser_keeps_its_own_rate(make):
    model = network()
    hand = ByHand(model)
    fit(model, dataset(NUMBERS), loss="mse", epochs=3, optimizer=make(model), lr=5)
    hand.train_on(squared_error, SGD(hand.parameters(), 0.1, momentum=0.5), [ALL] * 3)
    assert_same_weights(model, hand)


def test_weight_decay_reaches_adam():
    model = network()
    hand = ByHand(model)
    fit(model, dataset(NUMBERS), loss="mse", epochs=3, weight_decay=2)
    hand.train_on(squared_error, Adam(hand.parameters(), weight_decay=2), [ALL] * 3)
    assert_same_weights(model, hand)


def test_lbfgs_gets_its_closure():
    model = identity()
    data = dataset(3 * NUMBERS, x=NUMBERS)
    fit(model, data, loss="mse", epochs=2, optimizer=torch.optim.LBFGS, lr=1)
    assert model.weights["w"].item() == pytest.approx(3)


@pytest.mark.parametrize("clip", [0.01, 1e6])
def test_clipping_is_torchs(clip):
    model = network()
    hand = ByHand(model)
    fit(model, dataset(NUMBERS), loss="mse", epochs=2, optimizer=SGD, lr=0.1, clip=clip)
    optimizer = SGD(hand.parameters(), 0.1)

    def clip_first(*_):
        torch.nn.utils.clip_grad_norm_(hand.parameters(), clip)

    optimizer.register_step_pre_hook(clip_first)
    hand.train_on(squared_error, optimizer, [ALL] * 2)
    assert_same_weights(model, hand)


def test_schedulers_step_when_their_kind_expects_it():
    run = partial(fit, train=dataset(NUMBERS), loss="mse", epochs=3, batch_size=12, lr=0.08)
    halving = partial(lr_scheduler.StepLR, step_size=1, gamma=0.5)
    assert run(network(), scheduler=halving).lr == [0.08, 0.04, 0.02]

    model = network()
    cycle = lr_scheduler.OneCycleLR(SGD(model.parameters()), 0.1, total_steps=12)
    run(model, scheduler=cycle)
    assert cycle.last_epoch == 12


def test_a_plateau_is_one_of_the_validation_loss():
    model = identity()
    train, valid = dataset(3 * NUMBERS, x=NUMBERS), dataset(0 * NUMBERS, x=NUMBERS)
    plateau = partial(lr_scheduler.ReduceLROnPlateau, patience=0, factor=0.5)
    history = fit(model, train, valid, loss="mse", epochs=4, lr=0.08, scheduler=plateau)
    assert history.lr == [0.08, 0.08, 0.04, 0.02]


@pytest.mark.parametrize(("epochs", "ran"), [(50, 7), (6, 6)], ids=["stopped", "ran out"])
def test_patience_ends_with_the_best_weights(epochs, ran):
    model = identity()  # the mean absolute error moves its weight by 0.25 an epoch
    train, valid = dataset([9.0], x=[1.0]), dataset([2.0], x=[1.0])
    options = {"optimizer": SGD, "lr": 0.25, "patience": 3}
    history = fit(model, train, valid, loss=functional.l1_loss, epochs=epochs, **options)
    assert (len(history), history.best_epoch, history.stopped_early) == (ran, 4, epochs > ran)
    assert model.weights["w"].item() == 2


@pytest.mark.parametrize(("patience", "weight"), [(None, 2.5), (9, 2)])
def test_a_callback_can_stop_the_run(patience, weight):
    model, train, valid = identity(), dataset([9.0], x=[1.0]), dataset([2.0], x=[1.0])
    options = {"loss": "mae", "optimizer": SGD, "lr": 0.25, "patience": patience}
    history = fit(
        model, train, valid, epochs=50, callback=lambda h: len(h) == 6 and h.stop(), **options
    )
    assert (len(history), history.best_epoch, history.stopped_early) == (6, 4, True)
    assert model.weights["w"].item() == weight


def test_what_a_callback_returns_stops_nothing():
    history = fit(network(), dataset(NUMBERS), loss="mse", epochs=3, callback=lambda _: True)
    assert len(history) == 3 and not history.stopped_early


def test_a_monitored_metric_knows_its_direction():
    model = network()
    train, valid = model.ground(dataset(BITS)).split(0.5, seed=0)
    options = {"metrics": "auc", "monitor": "auc", "patience": 4, "lr": 0.1}
    history = fit(model, train, valid, loss="bce", epochs=30, **options)
    assert history.best_epoch == np.argmax(history.valid_auc) + 1 > 1
    assert nsc.evaluate(model, valid, "auc")["auc"] == max(history.valid_auc)


def test_the_same_seed_gives_the_same_run_and_leaves_the_callers_generator_alone():
    def run(seed):
        model, before = network(dropout=0.5), torch.get_rng_state()
        history = fit(model, dataset(NUMBERS), loss="mse", epochs=3, batch_size=16, seed=seed)
        assert seed is None or torch.equal(torch.get_rng_state(), before)
        torch.rand(1)
        return history

    assert run(1) == run(1) != run(2)
    assert run(None) != run(None)
    assert (torch.manual_seed(3) and run(None)) == (torch.manual_seed(3) and run(None))


def test_dropout_is_new_in_each_step_and_off_in_validation():
    model = network(dropout=0.5).eval()
    history = fit(model, dataset(NUMBERS), dataset(NUMBERS), loss="mse", epochs=4, lr=0)
    assert len(set(history.train_loss)) == 4
    assert history.valid_loss == pytest.approx([squared_error(ByHand(model)(), ALL).item()] * 4)
    assert not model.training


def test_validation_changes_neither_weights_nor_optimiser():
    def run(validate):
        norm = torch.nn.BatchNorm1d(5)
        first = (R.h(V.X) <= R.x(V.X)[5, 3]) | [nsc.F.module(norm)]
        second = R.y(V.X)[1, 5] <= nsc.F.dropout(R.h(V.X), 0.3)
        model = nsc.compile(Template([first, second]), seed=0)
        train, valid = model.ground(dataset(NUMBERS)).split(0.5, seed=0)
        optimizer = Adam(model.parameters())
        options = {"batch_size": 8, "seed": 0, "optimizer": optimizer}
        fit(model, train, valid if validate else None, loss="mse", epochs=3, **options)
        return model.state_dict(), optimizer.state_dict()["state"]

    torch.testing.assert_close(run(True), run(False), atol=0, rtol=0)


def test_class_labels_follow_the_model_and_not_the_one_that_grounded_them():
    grounder, model = network(3), network(3)
    model.ground(dataset(WORDS, rows=WORDS == "pear"))
    fit(model, grounder.ground(dataset(WORDS)), loss="cross_entropy", epochs=60, lr=0.1)
    assert model.classes == {"y": ("pear", "apple", "fig")}
    assert model.predict(dataset(WORDS)).labels == WORDS.tolist()


def test_a_module_around_the_model_trains_with_it():
    class Scaled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rules, self.head = network(3), torch.nn.Linear(3, 1, dtype=torch.float64)

        def forward(self, batch):
            return self.head(self.rules(batch))

    module = Scaled()
    twin, ground = copy.deepcopy(module), module.rules.ground(dataset(NUMBERS))
    fit(module, ground, loss="mse", epochs=1, optimizer=SGD, lr=0.1)
    squared_error(twin(ground)[:, 0], ALL).backward()
    SGD(twin.parameters(), 0.1).step()
    assert_same_weights(module, twin)


def test_the_progress_bar_shows_epoch_and_losses(capsys):
    nsc.fit(network(), dataset(NUMBERS), dataset(NUMBERS), loss="mse", epochs=2)
    shown = capsys.readouterr()
    assert "epoch 2/2" in shown.err and "valid_loss" in shown.err and not shown.out
    fit(network(), dataset(NUMBERS), loss="mse", epochs=2)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("setting", "is_shown"), [("1", False), ("True", False), ("0", True)])
def test_the_environment_can_hide_the_progress_bar(capsys, monkeypatch, setting, is_shown):
    monkeypatch.setenv("TQDM_DISABLE", setting)
    nsc.fit(network(), dataset(NUMBERS), loss="mse", epochs=1)
    assert bool(capsys.readouterr().err) == is_shown


def test_the_history_can_be_read_in_many_ways(tmp_path):
    data = dataset(BITS)
    history = fit(network(), data, data, loss="bce", epochs=3, metrics=["accuracy"])
    assert len(history) == 3 and history[-1] < history[0]
    assert history["loss"] == history["train_loss"] == history.losses == list(history)
    assert history["val_loss"] == history["valid"] == history.valid_loss != history.train_loss
    assert history["val_accuracy"] is history.valid_accuracy and "auc" not in history
    assert copy.deepcopy(history) == history
    frame = history.to_pandas()
    assert frame.index.tolist() == [1, 2, 3] and frame.to_dict("list") == dict(history)
    with pytest.raises(KeyError, match="valid_accuracy"):
        history["auc"]

    figure = history.plot(tmp_path / "history.svg")
    assert [axes.get_ylabel() for axes in figure.axes] == ["loss", "accuracy"]
    assert list(figure.axes[0].lines[1].get_ydata()) == history.valid_loss
    assert "<svg" in (tmp_path / "history.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge"}, "'mse', 'mae', 'bce', 'cross_entropy' or a callable, not 'hinge'"),
        ({"loss": torch.nn.MSELoss}, r"write MSELoss\(\)"),
        ({"loss": lambda values, targets: 1.0}, "must return a tensor"),
        ({"epochs": 2.5}, "epochs must be an integer"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"batch_size": 4, "batch_by": "row"}, "no term 'row'"),
        ({"batch_by": "row"}, "no term 'row'"),
        ({"lr": float("nan")}, "lr must be"),
        ({"clip": 0}, "clip must be a positive number"),
        ({"seed": -1}, "seed must be"),
        ({"metrics": ["f2"]}, "not 'f2'"),
        ({"patience": 2}, "needs data to validate on"),
        ({"monitor": "accuracy"}, "monitor must be one of train_loss"),
        ({"metrics": {"own": min}, "monitor": "own"}, "maximize"),
        ({"optimizer": "adam"}, "torch.optim.SGD"),
        ({"optimizer": SGD, "weight_decay": 1}, "give it to your optimiser"),
        ({"optimizer": lambda _: SGD(network().parameters())}, "none of the model's"),
        ({"scheduler": lr_scheduler.StepLR}, "lambda optimizer"),
        ({"scheduler": lambda o: lr_scheduler.ReduceLROnPlateau(o, "max")}, "mode='min'"),
        ({"train": [1]}, "train must be a ground dataset"),
        ({"model": Template()}, "nsc.compile"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    usual = {"model": network(), "train": dataset(NUMBERS), "loss": "mse", "epochs": 1}
    with pytest.raises(ArgumentError, match=message):
        fit(**usual | options)


def test_training_needs_a_weight_that_the_queries_depend_on():
    data, plain = dataset(NUMBERS, x=NUMBERS), R.y(V.X) <= R.x(V.X)
    with pytest.raises(TrainingError, match="no learnable weights"):
        fit(nsc.compile(Template(plain)), data, loss="mse", epochs=1)
    with pytest.raises(TrainingError, match="depends on no weight"):
        fit(nsc.compile(Template([plain, R.unused[2.0]])), data, loss="mse", epochs=1)
