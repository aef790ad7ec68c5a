"""A loss, a weight and metrics for each predicate, against a network written by hand."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from sklearn import metrics as sklearn
from torch.nn import functional
from torch.optim import SGD
from torch.testing import assert_close

import nsc
from nsc.backends.native.trainer import Trainer
from nsc.errors import ArgumentError, DataError, TrainingError
from nsc.modules import GRU, Linear
from nsc.training import trainers
from tests.training.problems import (
    BITS,
    LOSSES,
    NUMBERS,
    TASKS,
    WORDS,
    X,
    assert_same_weights,
    fit,
    several_heads,
    tasks,
)

WEIGHTS = {"spend": 0.25, "plan": 2}
METRICS = {"churn": ["auc", "f1"], "spend": "r2", "plan": ["accuracy"]}
BY_TORCH = {
    "bce": functional.binary_cross_entropy_with_logits,
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
    "cross_entropy": functional.cross_entropy,
}


def values_of(model, name, ids):
    weights = model.weights
    return ((torch.tensor(X)[ids] @ weights["h"].T).tanh() @ weights[name].T).squeeze(1)


def targets_of(name, ids):
    targets = np.unique(WORDS, return_inverse=True)[1] if name == "plan" else TASKS[name][1]
    return torch.tensor(targets[ids])


def losses_of(model, positions, names=TASKS, importance=None):
    """Of the queries at these positions of `tasks(names)`."""
    queries = [(name, n) for name in names for n in TASKS[name][2]]
    losses = {}
    for name in names:
        if ids := [queries[p][1] for p in positions if queries[p][0] == name]:
            pair = values_of(model, name, ids), targets_of(name, ids)
            terms = BY_TORCH[LOSSES[name]](*pair, reduction="none").reshape(len(ids), -1)
            losses[name] = (
                terms * (1 if importance is None else torch.tensor(importance[ids, None]))
            ).mean()
    return losses


def train_by_hand(model, batches, **options):
    optimizer = SGD(model.parameters(), 0.1)
    for positions in batches:
        optimizer.zero_grad()
        losses = losses_of(model, positions, **options)
        sum(WEIGHTS.get(name, 1) * loss for name, loss in losses.items()).backward()
        optimizer.step()


@pytest.mark.parametrize("backend", ["torch", "native"])
@pytest.mark.parametrize(
    ("names", "importance"),
    [(TASKS, None), (TASKS, np.linspace(0, 2, 48)), (["churn", "spend"], None)],
    ids=["shapes", "importance", "scalars"],
)
def test_each_step_adds_up_the_weighted_means_of_the_predicates(backend, names, importance):
    model, hand = several_heads(backend=backend), several_heads()
    ground = model.ground(tasks(names, importance))
    ground = ground[rows := [*range(len(ground)), 0, 50, 50]]  # some are there more than once
    options = {
        "loss": {name: LOSSES[name] for name in names},
        "loss_weights": {name: WEIGHTS[name] for name in WEIGHTS if name in names},
    }
    history = fit(
        model, ground, ground, epochs=2, batch_size=7, seed=3, optimizer=SGD, lr=0.1, **options
    )
    assert (history.path == "native steps") == (backend == "native")
    batches = ground.batches(7, shuffle=True, seed=3)
    steps = [[rows[n] for n in batch.indices] for _ in range(2) for batch in batches]
    train_by_hand(hand, steps, names=names, importance=importance)
    assert_same_weights(model, hand)

    losses = {n: own.item() for n, own in losses_of(hand, rows, names, importance).items()}
    expected = {f"{name}_loss": loss for name, loss in losses.items()}
    expected["loss"] = sum(WEIGHTS.get(name, 1) * loss for name, loss in losses.items())
    assert {name: history[f"valid_{name}"][-1] for name in expected} == pytest.approx(expected)
    assert nsc.evaluate(model, ground, **options) == pytest.approx(expected)


@pytest.mark.parametrize("backend", ["torch", "native"])
def test_the_history_has_the_scores_of_each_predicate(backend):
    model, data = several_heads(backend=backend), tasks()
    history = fit(model, data, data, loss=LOSSES, metrics=METRICS, epochs=1, batch_size=9, lr=0)
    found = {name: values_of(model, name, TASKS[name][2]).detach() for name in TASKS}
    expected = {f"{n}_loss": own.item() for n, own in losses_of(model, range(123)).items()}
    expected |= {
        "loss": sum(expected.values()),
        "churn_auc": sklearn.roc_auc_score(BITS, found["churn"]),
        "churn_f1": sklearn.f1_score(BITS, found["churn"] > 0),
        "spend_r2": sklearn.r2_score(NUMBERS[::3], found["spend"]),
        "plan_accuracy": sklearn.accuracy_score(
            targets_of("plan", TASKS["plan"][2]), found["plan"].argmax(dim=1)
        ),
    }
    columns = {f"{part}_{n}": own for n, own in expected.items() for part in ("train", "valid")}
    assert {key: own[0] for key, own in dict(history).items()} == pytest.approx(columns | {"lr": 0})
    assert nsc.evaluate(model, data, METRICS, loss=LOSSES) == pytest.approx(expected)
    only = nsc.evaluate(model, data, {"spend": {"own": sklearn.r2_score}})
    assert only == pytest.approx({"spend_own": expected["spend_r2"]})


@pytest.mark.parametrize("batch_by", ["query", "id"])
def test_native_steps_on_a_recursion_in_several_parts(monkeypatch, batch_by):
    rules = [GRU(3, 4, "h", "x", final="last"), Linear(4, 1, "churn", "last")]
    template = nsc.Template([*rules, Linear(4, 3, "plan", "last")])
    ids = np.arange(12)
    data = nsc.Dataset().add_sequence("x", {"id": np.arange(48) % 12, "x": X}, key="id", values="x")
    data.add_queries("plan", {"id": ids[2:], "y": WORDS[:10]}, terms="id", target="y")
    data.add_queries("churn", {"id": [*ids, 99], "y": BITS[:13]}, terms="id", target="y")
    monkeypatch.setattr(trainers, "best_parts", lambda *_, **__: (3, 1))
    options = {"loss": {"churn": "bce", "plan": "cross_entropy"}, "batch_by": batch_by, "seed": 0}
    runs = []
    for backend in ("auto", "torch"):
        model = nsc.compile(template, dtype=torch.float64, seed=0, backend=backend)
        ground = model.ground(data, missing="mask")
        runs.append((model, fit(model, ground, epochs=3, batch_size=4, lr=0.05, **options)))
    (model, ours), (twin, theirs) = runs
    assert ours.path == "native steps"
    assert_close(dict(ours), dict(theirs))
    assert_same_weights(model, twin)


def test_a_step_that_torch_repeats_counts_once(monkeypatch):
    run = partial(fit, train=tasks(), loss=LOSSES, metrics=METRICS, epochs=2, batch_size=50, seed=0)
    expected, steps = run(several_heads(backend="torch")), Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda own, _: own.step != 1 and steps(own, own.step + 1))
    assert_close(dict(run(several_heads(backend="native"))), dict(expected))


def test_a_loss_of_ones_own_is_named_as_the_reason_for_torch_steps():
    losses = LOSSES | {"spend": torch.nn.HuberLoss()}
    history = fit(several_heads(backend="native"), tasks(), loss=losses, epochs=1)
    assert history.path == "torch steps, as the loss of spend is not built in"


@pytest.mark.parametrize(("name", "best"), [("churn_auc", np.argmax), ("spend_loss", np.argmin)])
def test_a_predicates_score_can_be_monitored(name, best):
    model = several_heads()
    train, valid = model.ground(tasks()).split(0.5, by="id", seed=0)
    options = {"loss": LOSSES, "metrics": METRICS}
    history = fit(model, train, valid, epochs=40, lr=0.2, monitor=name, patience=3, **options)
    assert history.best_epoch == best(history[f"valid_{name}"]) + 1 > 1
    found = nsc.evaluate(model, valid, **options)[name]
    assert found == pytest.approx(history[f"valid_{name}"][history.best_epoch - 1])


def test_validation_may_be_on_some_of_the_predicates():
    run = partial(fit, several_heads(), tasks(), tasks(["churn"]), loss=LOSSES, epochs=2)
    history = run(metrics=METRICS)
    assert history.valid_loss == history.valid_churn_loss and "valid_spend_loss" not in history
    with pytest.raises(ArgumentError, match="monitor must be"):
        run(monitor="spend_loss")


def test_a_checkpoint_resumes_and_knows_its_losses(tmp_path):
    def run(**options):
        usual = {"loss": LOSSES, "loss_weights": WEIGHTS, "metrics": METRICS, "seed": 0}
        return fit(several_heads(), tasks(), batch_size=40, **usual | options)

    run(epochs=2, checkpoint=(path := tmp_path / "run"))
    assert run(epochs=4, checkpoint=path) == run(epochs=4)
    for change in {"loss_weights": {"spend": 3}}, {"loss": LOSSES | {"spend": "mae"}}:
        with pytest.raises(TrainingError, match=r"another (set of )?loss"):
            run(epochs=4, checkpoint=path, **change)


def test_metrics_by_predicate_leave_one_loss_as_it_is():
    data, model, twin = tasks(["churn", "spend"]), several_heads(), several_heads()
    metrics = {"all": "mae", "churn": ["mae"], "spend": ["mae"]}
    history = fit(model, data, loss="mse", epochs=2, metrics=metrics)
    assert history.train_loss == fit(twin, data, loss="mse", epochs=2).train_loss
    assert 4 * history.all[0] == pytest.approx(3 * history.churn_mae[0] + history.spend_mae[0])


def test_a_single_metric_under_the_name_of_a_predicate_is_still_just_named():
    model, data = several_heads(), tasks(["churn", "spend"])
    assert list(nsc.evaluate(model, tasks(["spend"]), {"spend": "rmse"})) == ["spend"]
    with pytest.warns(nsc.NscWarning, match="all queries of data together"):
        scores = nsc.evaluate(model, data, {"spend": "rmse"})
    assert scores == {"spend": nsc.evaluate(model, data, "rmse")["rmse"]}


def test_plain_metrics_and_thresholds_go_to_each_predicate_with_a_loss():
    model, data = several_heads(), tasks(["churn", "plan"])
    losses = {"churn": "bce", "plan": "cross_entropy"}
    scores = nsc.evaluate(model, data, "accuracy", loss=losses, threshold={"churn": 99})
    assert scores["churn_accuracy"] == (BITS == 0).mean() and "plan_accuracy" in scores


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": {"churn": "bce"}}, "train has queries on spend, but there is no loss"),
        ({"loss": LOSSES | {"chrun": "bce"}}, "(?s)loss for 'chrun'.*has queries on churn, spend"),
        ({"loss": LOSSES | {"spend": "msa"}}, "the loss of spend must be"),
        ({"loss": {}}, "names of predicates"),
        ({"loss": None}, "loss must be"),
        ({"loss_weights": {"spent": 1}}, "loss_weights names 'spent'"),
        ({"loss_weights": {"spend": -1}}, "loss of spend must be a number of 0 or more"),
        ({"loss_weights": [1, 2]}, "loss_weights must be a dict"),
        ({"loss": "mse", "loss_weights": WEIGHTS}, "a loss for each predicate"),
        ({"metrics": {"chrun": "auc"}}, "metrics names 'chrun'"),
        ({"metrics": "auc"}, "for spend, auc takes targets from 0 to 1"),
        ({"threshold": {"churn": 1}}, "threshold names 'churn'"),
        ({"loss": "mse"}, r'(?s)one tensor.*\{"churn": \.\.\., "spend"'),
    ],
)
def test_what_does_not_match_is_named_before_training(options, message):
    model = several_heads()
    with pytest.raises(nsc.NscError, match=message):
        fit(model, tasks(), **{"loss": LOSSES, "epochs": 1} | options)
    assert_same_weights(model, several_heads(), exactly=True)


def test_a_loss_that_is_not_finite_names_its_predicate():
    losses = LOSSES | {"spend": lambda values, targets: (values - 99).log().mean()}
    with pytest.raises(TrainingError, match="the values of spend are finite"):
        fit(several_heads(), tasks(), loss=losses, epochs=1)


def test_a_loop_of_ones_own_gets_the_values_and_targets_of_each_predicate():
    model, hand = several_heads(), several_heads()
    ground, optimizer = model.ground(tasks()), SGD(model.parameters(), 0.1)
    batches = [pickle.loads(pickle.dumps(own)) for own in ground.batches(9, shuffle=True, seed=0)]
    for batch in batches:
        optimizer.zero_grad()
        values = model(batch, by_predicate=True)
        sum(
            WEIGHTS.get(name, 1) * BY_TORCH[LOSSES[name]](values[name], part.targets)
            for name, part in batch.by_predicate().items()
        ).backward()
        optimizer.step()
    train_by_hand(hand, [batch.indices for batch in batches])
    assert_same_weights(model, hand)
    with pytest.raises(DataError, match="by_predicate=True"):
        model(ground)


def test_the_parts_of_a_predicate_have_their_masks_and_importance():
    model, importance = several_heads(), np.linspace(1, 2, 48)
    data = tasks(["plan", "churn"], importance, churn=np.where(BITS, "yes", "no"))
    data.add_queries("plan", {"id": [99], "y": ["fig"]}, terms="id", target="y")
    ground = model.ground(data, missing="mask")
    values, batch = model(ground, by_predicate=True), ground.batches(99)[0]
    assert_close(values["plan"][:-1], values_of(model, "plan", TASKS["plan"][2]))
    assert values["plan"][-1].isnan().all()
    for parts in ground.by_predicate(), batch.by_predicate():
        assert parts["plan"].mask.tolist() == [True] * 24 + [False]
        assert_close(parts["churn"].targets, torch.tensor(BITS))  # as numbers, for a scalar
    assert parts["plan"].indices == [*range(24), 72]
    assert_close(parts["churn"].importance, torch.tensor(importance))


def test_a_module_around_the_model_may_give_a_dict():
    class Doubled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rules = several_heads()

        def forward(self, batch):
            return {name: 2 * own for name, own in self.rules(batch, by_predicate=True).items()}

    module = Doubled()
    twin = copy.deepcopy(module.rules)
    for name in TASKS:
        twin.weights[name] = 2 * twin.weights[name].detach()
    expected = nsc.evaluate(twin, tasks(), loss=LOSSES)["loss"]
    assert fit(module, tasks(), loss=LOSSES, epochs=1)[0] == pytest.approx(expected)
