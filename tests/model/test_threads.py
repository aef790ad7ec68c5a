"""Threads share a model: each call has its own mode, and leaves that of the others alone."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import nsc
from nsc import Dataset, F, R, Sample, Template, V

WIDTH = 64
PATIENCE = 60  # seconds until a thread that waits in vain fails


def data():
    return Dataset([Sample(R.y(1)[[1.0] * WIDTH], R.x(1)[[1.0] * WIDTH])])


def with_dropout(dropout):
    return nsc.compile(Template(R.y(V.N) <= dropout(R.x(V.N))))


class Wrapper(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model, self.dropout = model, nn.Dropout(0.5)

    def forward(self, batch):
        return self.dropout(self.model(batch))


USES = {
    "predict": lambda model: model.predict(data()).tolist() == [[1] * WIDTH],
    "evaluate": lambda model: nsc.evaluate(model, data(), "rmse") == {"rmse": 0},
    "wrapped": lambda model: nsc.evaluate(Wrapper(model), data(), "rmse") == {"rmse": 0},
    "ask": lambda model: nsc.ask(model, data(), "y(1)")[0].value == [1] * WIDTH,
    "why": lambda model: nsc.why(model, data(), "y(1)").value == [1] * WIDTH,
}
DROPOUTS = {"rule": lambda: F.dropout(0.5), "layer": lambda: F.module(nn.Dropout(0.5))}


@pytest.mark.parametrize("dropout", DROPOUTS)
def test_threads_evaluate_while_another_trains(dropout):
    model, filters = with_dropout(DROPOUTS[dropout]()), list(warnings.filters)
    ground = model.ground(data())
    uses = {**USES, "train": lambda model: bool((model(ground) != 1).all())}
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda name: (name, uses[name](model)), list(uses) * 25)
        assert {name for name, is_right in results if not is_right} == set()
    assert all(part.training for part in model.modules())
    assert warnings.filters == filters


@pytest.mark.parametrize("dropout", DROPOUTS)
def test_a_prediction_that_ends_does_not_disturb_one_that_began_later(dropout):
    model = with_dropout(DROPOUTS[dropout]())
    ground = model.ground(data())
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def meet(module, _):
        assert module.training
        mine, theirs = (second_in, first_out) if first_in.is_set() else (first_in, second_in)
        mine.set()
        assert theirs.wait(PATIENCE)

    model.register_forward_pre_hook(meet)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(model.predict, ground)
        assert first_in.wait(PATIENCE)
        second = pool.submit(model.predict, ground)
        assert first.result().tolist() == [[1] * WIDTH]
        first_out.set()
        assert second.result().tolist() == [[1] * WIDTH]
    assert all(part.training for part in model.modules())


def test_a_layer_keeps_its_own_mode_and_its_own_way_of_switching():
    class Noisy(nn.Module):
        noise = 1

        def train(self, mode=True):
            self.noise = int(mode)
            return super().train(mode)

        def forward(self, x):
            return x + self.noise

    layers = nn.Sequential(Noisy(), nn.Dropout(0.5).eval())
    model = with_dropout(F.module(layers))
    assert USES["predict"](model)
    assert [layer.training for layer in layers] == [True, False]
    assert model(model.ground(data())).tolist() == [[2] * WIDTH]


def test_a_call_that_fails_leaves_the_mode_as_it_was():
    model = with_dropout(DROPOUTS["layer"]())
    ground = model.ground(data())
    with model.register_forward_hook(lambda *_: 1 / 0), pytest.raises(ZeroDivisionError):
        model.predict(ground)
    assert all(part.training for part in model.modules())
    assert (model(ground) != torch.ones(WIDTH)).all()
