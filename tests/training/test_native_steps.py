"""Native steps leave the weights, the optimiser and the history as a plain torch loop does."""

import copy
import os
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.optim import SGD, Adam, AdamW, lr_scheduler
from torch.testing import assert_close

import nsc
from nsc import Dataset, F, R, V
from nsc.backends.native.trainer import Trainer
from nsc.errors import TrainingError
from nsc.modules import GRU, Embedding, GCNConv, Linear
from nsc.training import trainers
from nsc.tuning import tuned
from tests.core.support import model_of
from tests.oracle import OracleError
from tests.oracle.compare import Reference, Undecided, compile_model
from tests.oracle.rules import written
from tests.oracle.scenarios import make

EXAMPLES = int(os.environ.get("NSC_EXAMPLES", "6"))
COUNT, WORDS = 23, 40
OPTIMISERS = {
    "adam": partial(Adam, lr=0.02),
    "fused": partial(Adam, lr=0.02, betas=(0.8, 0.9), eps=1e-3, weight_decay=0.1, fused=True),
    "adamw": partial(AdamW, lr=0.02, weight_decay=0.3),
    "sgd": partial(SGD, lr=0.1),
    "decay": partial(SGD, lr=0.1, weight_decay=0.05),
    "damped": partial(SGD, lr=0.1, momentum=0.7, dampening=0.2),
    "nesterov": partial(SGD, lr=0.1, momentum=0.7, nesterov=True),
    "groups": lambda p: Adam([{"params": (p := list(p))[:2], "lr": 0.05}, {"params": p[3:]}]),
}


def problem(width=1, targets=None, importance=None, dropout=0.0, **options):
    """Linked entities, each with a sequence of words."""
    random = np.random.default_rng(0)
    entities, lengths = np.arange(COUNT), random.integers(1, 6, COUNT)
    words = {
        "who": entities.repeat(lengths),
        "word": random.integers(WORDS - 5, size=lengths.sum()),
    }
    words["step"] = np.concatenate([np.arange(1, n + 1) for n in lengths])
    template = [R.table(word)[3,] for word in range(WORDS)]
    template += [
        R.x(V.K, V.T) <= (F.dropout(dropout, R.table(V.W)), R._word(V.K, V.T, V.W)),
        GRU(3, 4, "h", "x", final="last", bias=True),
        GCNConv(4, 4, "g", "last", "link", "tanh"),
        Linear(4, width, "y", "g", bias=True),
    ]
    data = Dataset().add_facts("word", words, terms=["who", "step", "word"])
    data.add_facts("link", {"a": entities[::2], "b": entities[::-2]}, terms=["a", "b"])
    labels = {
        "who": entities,
        "y": random.normal(size=(COUNT, width)) if targets is None else targets,
    }
    extra = {} if importance is None else {"importance": "w"}
    data.add_queries(
        "y", labels | {"w": importance} if extra else labels, terms="who", target="y", **extra
    )
    model = model_of(template, **options)
    return model, model.ground(data)


def by_hand(model, ground, loss, optimiser, epochs, size, clip=None, after_batch=lambda: None):
    history = []
    for _ in range(epochs):
        total = 0.0
        for batch in ground.batches(size):
            model.zero_grad()
            value = loss(model(batch), batch)
            value.backward()
            if clip:
                torch.nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], clip)
            optimiser.step()
            after_batch()
            total += value.item() * len(batch)
        history.append(total / len(ground))
    return history


def mse(values, batch):
    return functional.mse_loss(values, batch.targets.view_as(values))


def by_torch(model):
    twin = nsc.compile(model.template, dtype=next(model.parameters()).dtype, backend="torch")
    twin.load_state_dict(model.state_dict())
    return twin


def fit(model, ground, **options):
    options = {"loss": "mse", "epochs": 3, "batch_size": 5, "shuffle": False} | options
    return nsc.fit(model, ground, progress=False, **options)


def assert_same_weights(model, other, tolerance=1e-9):
    assert_close([*model.parameters()], [*other.parameters()], rtol=tolerance, atol=tolerance)


@pytest.fixture(scope="module")
def shared():
    """One model, whose code is compiled once."""
    model, ground = problem()
    return model, ground, copy.deepcopy(model.state_dict())


@pytest.fixture
def linked(shared):
    model, ground, state = shared
    model.load_state_dict(state)
    return model, ground


@pytest.mark.parametrize("name", OPTIMISERS)
def test_each_optimiser_ends_as_if_it_had_taken_the_steps(linked, name):
    model, ground = linked
    twin = by_torch(model)
    ours, theirs = (OPTIMISERS[name](each.parameters()) for each in (model, twin))
    for _ in range(2):  # the second time it has a state
        history = fit(model, ground, optimizer=ours)
        assert history.path == "native steps"
        assert_close(history.train_loss, by_hand(twin, ground, mse, theirs, 3, 5))
        assert_same_weights(model, twin)
        assert_close(ours.state_dict()["state"], theirs.state_dict()["state"])


@pytest.mark.parametrize("way", [(1, 1), (4, 1), (3, 3), (6, 2), (8, 2)], ids=str)
@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_any_parts_on_any_threads_with_clipping(monkeypatch, linked, way, name):
    model, ground = linked
    monkeypatch.setattr(trainers, "best_parts", lambda *_, **__: way)
    monkeypatch.setattr("nsc.backends.native.trainer._SPAN", 7)
    twin = by_torch(model)
    torch.set_num_threads(way[1])
    try:
        fit(model, ground, optimizer=OPTIMISERS[name], clip=0.3)
    finally:
        torch.set_num_threads(1)
    by_hand(twin, ground, mse, OPTIMISERS[name](twin.parameters()), 3, 5, clip=0.3)
    assert_same_weights(model, twin)


def test_plain_sgd_touches_only_the_rows_that_a_step_reads(linked):
    model, ground = linked
    (table,) = (weight for weight in model.parameters() if weight.shape == (WORDS, 3))
    table.data[-1] = torch.inf  # any update would make it NaN
    assert fit(model, ground, optimizer=OPTIMISERS["sgd"]).path == "native steps"
    assert table[-1].isinf().all()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("loss", "width", "kind"),
    [
        ("mse", 3, "shares"),
        ("mae", 3, "shares"),
        ("bce", 1, "shares"),
        ("bce", 3, "shares"),
        ("cross_entropy", 3, "shares"),
        ("cross_entropy", 3, "classes"),
    ],
)
def test_each_loss_with_its_metrics(loss, width, kind, weighted):
    random = np.random.default_rng(1)
    shares = random.dirichlet(np.ones(3), COUNT)[:, :width]
    targets = shares.argmax(axis=1) * 1.0 if kind == "classes" else shares
    importance = random.uniform(0, 2, COUNT) if weighted else None
    model, ground = problem(width, targets, importance)
    twin, metrics = by_torch(model), {"mean": lambda values, _: values.mean()}
    ours, theirs = (
        fit(each, ground, loss=loss, shuffle=True, seed=1, metrics=metrics)
        for each in (model, twin)
    )
    assert (ours.path, theirs.path) == ("native steps", 'torch steps, as backend="torch"')
    assert_close([ours.train_loss, ours["train_mean"]], [theirs.train_loss, theirs["train_mean"]])
    assert_same_weights(model, twin)


def test_the_absolute_error_has_no_slope_at_zero():
    model = model_of([R.y <= R.x["w":1.0]], backend="native")
    data = Dataset([nsc.Sample(R.y[target], [R.x[2.0]]) for target in (2.0, 2.0, 2.0, 5.0)])
    history = fit(model, data, loss=torch.nn.L1Loss(), epochs=1, optimizer=partial(SGD, lr=1))
    assert (history.path, history[0], model.weights["w"].item()) == ("native steps", 0.75, 1.5)


@pytest.mark.parametrize("optimiser", ["adam", "nesterov"])
def test_a_scheduler_that_steps_after_each_batch(linked, optimiser):
    model, ground = linked
    twin, cycle = by_torch(model), partial(lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=15)
    assert (
        fit(model, ground, optimizer=OPTIMISERS[optimiser], scheduler=cycle).path == "native steps"
    )
    theirs = OPTIMISERS[optimiser](twin.parameters())
    by_hand(twin, ground, mse, theirs, 3, 5, after_batch=cycle(theirs).step)
    assert_same_weights(model, twin)


def test_a_callback_may_freeze_a_weight_and_add_a_hook(linked):
    model, ground = linked
    twin, paths, handles = by_torch(model), [], []

    def callback(history, model):
        paths.append(history.path)
        next(model.parameters()).requires_grad_(len(history) != 1)
        if len(history) == 2:
            handles.append(model.register_forward_hook(lambda _, __, values: 2 * values))

    for each in (model, twin):
        fit(each, ground, callback=partial(callback, model=each))
    handles[0].remove()
    assert paths[:3] == ["native steps", "native steps", "torch steps, as the model has hooks"]
    assert_same_weights(model, twin)


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ({"loss": torch.nn.MSELoss()}, "native steps"),
        ({"loss": functional.mse_loss}, "native steps"),
        ({"loss": torch.nn.MSELoss(reduction="sum")}, "torch steps, as the loss is not built in"),
        ({"optimizer": torch.optim.RMSprop}, "torch steps, as the optimiser is RMSprop"),
        (
            {"optimizer": partial(Adam, amsgrad=True)},
            "torch steps, as the optimiser has amsgrad=True",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_path_is_told(linked, options, path, capsys):
    history = nsc.fit(*linked, **{"loss": "mse", "epochs": 1} | options)
    assert history.path == path
    assert f"({path.partition(',')[0]})" in capsys.readouterr().err


def test_code_is_generated_for_a_small_dataset_only_if_there_are_many_steps():
    model = model_of([R.y <= R.x[1, 1]])
    ground = model.ground(Dataset([nsc.Sample(R.y[2.0 * n], [R.x[n * 1.0]]) for n in range(5)]))
    assert "would not repay" in fit(model, ground, batch_size=1).path
    assert fit(model, ground, batch_size=1, epochs=200).path == "native steps"


def test_a_step_that_is_not_finite_is_reported_and_changes_nothing(linked):
    model, ground = linked
    twin, places = by_torch(model), []
    for each in (model, twin):
        with pytest.raises(TrainingError, match=r"in epoch \d, batch \d") as caught:
            fit(each, ground, optimizer=partial(SGD, lr=1e60), epochs=9)
        places.append(str(caught.value))
    assert places[0] == places[1]
    assert_same_weights(model, twin, 1e-6)


def test_ctrl_c_leaves_the_state_of_the_steps_so_far(monkeypatch, linked):
    model, ground = linked
    twin, run = by_torch(model), Trainer.run

    def interrupted(self, _):
        run(self, 2)
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "run", interrupted)
    ours, theirs = Adam(model.parameters()), Adam(twin.parameters())
    with pytest.raises(KeyboardInterrupt):
        fit(model, ground, optimizer=ours)
    by_hand(twin, ground[:10], mse, theirs, 1, 5)
    assert_same_weights(model, twin)
    assert_close(ours.state_dict()["state"], theirs.state_dict()["state"])


def test_a_run_with_dropout_resumes_to_the_same_bits(tmp_path):
    (whole, ground), (halved, _) = problem(dropout=0.3), problem(dropout=0.3)
    options = {"shuffle": True, "seed": 3}
    assert fit(whole, ground, epochs=4, **options).path == "native steps"
    for epochs in (2, 4):
        fit(halved, ground, epochs=epochs, checkpoint=tmp_path / "run", **options)
    assert_same_weights(whole, halved, 0)


@pytest.mark.parametrize("chance", [0.0, 0.25, 1.0])
def test_dropout_draws_anew_for_each_element_and_step(chance):
    model = model_of([R.y <= F.dropout(chance, R.x) * R.w, R.w[[1.0] * 50]], backend="native")
    sample = nsc.Sample(R.y[[0.0] * 50], [R.x[[1.0] * 50]])
    seen = []
    metrics = {"seen": lambda values, _: seen.append(values.clone()) or 0.0}
    assert fit(model, Dataset([sample] * 100), lr=0, metrics=metrics).path == "native steps"
    draws = torch.cat(seen[-3:])
    assert_close((draws == 0).double().mean().item(), chance, rtol=0, atol=0.02)
    assert set(draws.unique().tolist()) <= {0, 1 / (1 - chance) if chance < 1 else 0}
    assert len(draws.unique(dim=0)) == (300 if 0 < chance < 1 else 1)


def test_a_row_that_very_many_queries_read_gets_an_accurate_gradient():
    count = 300_000
    ids = {"n": np.arange(count), "kind": np.arange(count) % 2, "y": np.full(count, 100.3)}
    data = Dataset().add_facts("kind", ids, terms=["n", "kind"])
    data.add_queries("y", ids, terms="n", target="y")
    passes = [name for name in nsc.model.module.PASSES if name != "share_equal_rows"]
    found = []
    for dtype, chosen in [(torch.float32, True), (torch.float32, passes), (torch.float64, True)]:
        model = model_of(
            [Embedding(range(8), 1, "y", "kind")],
            dtype=dtype,
            passes=chosen,
        )
        options = {"optimizer": partial(SGD, lr=1), "batch_size": None, "epochs": 1}
        assert fit(model, data, **options).path == "native steps"
        found.append(next(model.parameters()).detach().double())
    assert_close(found[:2], found[2:] * 2, rtol=3e-6, atol=0)


@pytest.mark.filterwarnings("ignore::nsc.errors.NscWarning")
@pytest.mark.parametrize("scenario", ["layers", "families", "sequences", "graphs"])
def test_random_programs(scenario, random):
    compared = 0
    while compared < EXAMPLES // 2:
        program = make(scenario, random.getrandbits(32))
        try:
            reference = Reference(program)
            if program.tensors() or reference.hangs_on_rounding():
                continue
        except (OracleError, Undecided):
            continue
        chosen = max(reference.by_shape(), key=len)
        samples = []
        for position in chosen:
            answer = reference.answers[position]
            shape = (*answer.value.shape, 1)[:2] if answer.value.ndim else ()
            target = written(shape, reference.probes[position].flatten().tolist())
            query = R.get(answer.atom.name)(*map(nsc.C, answer.atom.constants))
            samples.append(
                nsc.Sample(replace(query, weight=target), program.samples[answer.sample][1])
            )
        model = compile_model(program, backend="native")
        if not any(gradient.any() for gradient in reference.gradients):
            continue
        twin, size = by_torch(model), random.randint(1, 4)
        try:
            ground = model.ground(Dataset(samples))
            theirs = fit(
                twin,
                ground,
                batch_size=size,
                optimizer=partial(SGD, lr=1e-3, momentum=0.5),
                clip=1.0,
            )
        except TrainingError:
            continue
        with tuned(
            cached_numbers=random.choice([1e-9, 1e9]), largest_folded=random.choice([1, 99])
        ):
            ours = fit(
                model,
                ground,
                batch_size=size,
                optimizer=partial(SGD, lr=1e-3, momentum=0.5),
                clip=1.0,
            )
        assert_close(ours.train_loss, theirs.train_loss, msg=program.origin)
        assert_same_weights(model, twin, 1e-7)
        compared += ours.path == "native steps"


@pytest.mark.parametrize("clip", [None, 0.1])
def test_a_callback_sees_the_gradients_of_the_last_step(linked, clip):
    (model, ground), seen = linked, ([], [])
    for each, own in zip((by_torch(model), model), seen, strict=True):
        fit(
            each,
            ground,
            clip=clip,
            callback=lambda _, m=each, own=own: own.append([p.grad for p in m.parameters()]),
        )
    assert_close(*seen)
    assert all(parameter.grad is None for parameter in model.parameters())
