"""Rules over pairs run as matrix products, and give what torch gives on dense tensors."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import nsc
from nsc import R
from nsc.backends.native.machine import Machine
from nsc.tuning import tuned

RULES = """
score(Q, K) :- #transpose(k(K)), q(Q), *sees(Q, K). [combination=product, transformation=identity]
out(Q) :- score(Q, K), v(K). [combination=product, aggregation=sum, transformation=identity]
"""
MASKS = {
    "full": lambda n, rng: np.ones((n, n), bool),
    "causal": lambda n, rng: np.tri(n, dtype=bool),
    "halves": lambda n, rng: np.equal.outer(np.arange(n) < n // 2, np.arange(n) < n // 2),
    "odd keys": lambda n, rng: np.eye(n, dtype=bool) | (np.arange(n) % 2 == 1),
    "few holes": lambda n, rng: np.eye(n, dtype=bool) | (rng.random((n, n)) > 0.2 / n),
}


class Pairs:
    """Samples of the given lengths. `q`, `k` and `v` are linear in the facts `x`."""

    def __init__(self, lengths, width, mask, dtype=torch.float64, frozen="", spoil=False):
        rng = np.random.default_rng(0)
        self.samples = [(rng.normal(size=(n, 3)), MASKS[mask](n, rng)) for n in lengths]
        if spoil:
            self.samples[0][0][-3] = 1e30
        weights = [f"{{{width},3}} {name}(T) :- x(T). [transformation=identity]" for name in "qkv"]
        self.model = nsc.compile(nsc.Template.parse("\n".join([*weights, RULES]))).to(dtype)
        self.weights = list(self.model.parameters())
        for name, weight in zip("qkv", self.weights, strict=True):
            weight.requires_grad_(name not in frozen)
        self.learned = [weight for weight in self.weights if weight.requires_grad]
        data = nsc.Dataset()
        for x, sees in self.samples:
            facts = [R.x(t)[row.tolist()] for t, row in enumerate(x)]
            facts += [R.sees(*map(int, pair)) for pair in np.argwhere(sees)]
            data.append(nsc.Sample([R.out(t) for t in range(len(x))], facts))
        self.ground = self.model.ground(data)

    def expected(self):
        outputs = []
        for x, sees in self.samples:
            q, k, v = (torch.from_numpy(x) @ weight.double().T for weight in self.weights)
            outputs.append((q @ k.T).where(torch.from_numpy(sees), 0) @ v)
        return torch.cat(outputs)

    def check(self, tolerance=1e-9):
        batches = self.ground.batches(2, by="sample")
        ours, theirs = torch.cat([*map(self.model, batches)]).double(), self.expected()
        seed = torch.randn(ours.shape, dtype=ours.dtype, generator=torch.Generator().manual_seed(0))
        gradients = (torch.autograd.grad(own, self.learned, seed) for own in (ours, theirs))
        for found, wanted in [(ours, theirs), *zip(*gradients, strict=True)]:
            assert (found - wanted).abs().max() <= tolerance * wanted.abs().max()


@pytest.fixture(autouse=True)
def tailored():
    with tuned(large_dataset=0):
        yield


@pytest.mark.parametrize("mask", MASKS)
def test_values_and_gradients(mask):
    pairs = Pairs([70, 3, 33, 16, 9], 19, mask)
    assert "dot(" in str(pairs.model.program(pairs.ground))
    pairs.check()


@pytest.mark.parametrize("frozen", ["q", "k", "v", "qk"])
def test_only_some_gradients(frozen):
    Pairs([20, 12], 16, "full", frozen=frozen).check()


def test_grids_that_cross_strips_in_float32():
    Pairs([290], 40, "full", torch.float32).check(tolerance=1e-5)


@pytest.mark.parametrize(("vector_bytes", "registers"), [(16, 32), (32, 16)], ids=["neon", "avx2"])
def test_the_vectors_of_other_processors(monkeypatch, vector_bytes, registers):
    machine = replace(Machine.host("double"), vector_bytes=vector_bytes, registers=registers)
    monkeypatch.setattr(Machine, "host", lambda _: machine)
    Pairs([21, 13], 19, "full").check()


def test_on_two_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with tuned(work_per_thread=1):
            Pairs([40, 30, 20, 50], 19, "causal").check()
    finally:
        torch.set_num_threads(threads)


def test_an_overflow_reaches_only_the_rows_that_read_it():
    pairs = Pairs([60], 16, "causal", torch.float32, spoil=True)
    is_finite = pairs.model(pairs.ground).isfinite().all(dim=1)
    assert is_finite.tolist() == [True] * 57 + [False] * 3


def test_second_derivatives():
    pairs = Pairs([12, 10], 16, "full")

    def curvature(outputs):
        slopes = torch.autograd.grad(outputs.square().sum(), pairs.weights, create_graph=True)
        return torch.autograd.grad(sum(slope.sum() for slope in slopes), pairs.weights)

    torch.testing.assert_close(curvature(pairs.model(pairs.ground)), curvature(pairs.expected()))


def test_a_large_dataset_is_predicted_by_the_kernel():
    pairs = Pairs([30, 20], 16, "full")
    with torch.no_grad():
        assert "dot(" not in str(pairs.model.program(pairs.ground))
        with tuned(heavy_inference=0):
            pairs = Pairs([30, 20], 16, "full")
            assert "dot(" in str(pairs.model.program(pairs.ground))
            torch.testing.assert_close(pairs.model(pairs.ground), pairs.expected())
