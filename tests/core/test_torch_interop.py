"""A model is a plain torch module."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader

import nsc
from nsc import Dataset, F, NscError, R, Sample, V
from nsc.modules import GRU, GCNConv
from tests.core.support import GRAPH, gradients, model_of, one_sample

LENGTHS = [3, 1, 5, 2]
KEYS = np.repeat(np.arange(len(LENGTHS)), LENGTHS)
SEQUENCE = [*GRU(2, 3, "h", "x", final="last")(), R.y(V.X) <= R.last(V.X)[1, 3]]
BACKENDS = pytest.mark.parametrize("backend", ["torch", "native"])
CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def inputs(seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=(len(KEYS), 2)))


def sequences(values):
    data = Dataset().add_sequence("x", {"key": KEYS, "v": values}, key="key", values="v")
    labels = {"key": np.arange(len(LENGTHS)), "y": np.arange(len(LENGTHS)) / 2}
    return data.add_queries("y", labels, terms="key", target="y")


@BACKENDS
def test_first_and_second_derivatives_reach_tensor_facts(backend):
    model = model_of(SEQUENCE, backend=backend)
    ground = model.ground(sequences(inputs().numpy()))
    x = inputs(1).requires_grad_()
    assert torch.autograd.gradcheck(lambda v: model(ground.with_values("x", v)), x)
    assert torch.autograd.gradgradcheck(
        lambda v: model(ground.with_values("x", v)), x, fast_mode=True
    )
    assert_close(model(ground.with_values("x", x)), model(model.ground(sequences(x))))


@pytest.mark.parametrize(
    "placeholder", [np.zeros((len(KEYS), 2)), inputs(5).numpy()], ids=["equal", "any"]
)
def test_an_encoder_trains_on_just_the_rows_of_a_batch(placeholder):
    model, encoder, raw = model_of(SEQUENCE), torch.nn.Linear(2, 2).double(), inputs()
    ground = model.ground(sequences(placeholder))
    for batch in ground.batches(2, shuffle=True, seed=0):
        rows = batch.fact_rows("x")
        assert rows.tolist() == np.flatnonzero(np.isin(KEYS, batch.indices)).tolist()
        actual = model(batch.with_values("x", encoder(raw[rows])))
        expected = model(model.ground(sequences(encoder(raw))))[batch.indices]
        assert_close(actual, expected)
        assert_close(gradients(encoder, actual), gradients(encoder, expected))


def test_swapping_gives_equal_and_valueless_facts_values_of_their_own():
    model = model_of("h :- f(X), e(X). [combination=elproduct, aggregation=sum]")
    facts = [fact for n in range(6) for fact in (R.f(n)[2], R.e(n))]
    ground = model.ground(one_sample([R.h], facts))
    ramp = torch.arange(6.0)
    assert model(ground).item() == 12
    assert model(ground.with_values("f", ramp)).item() == 15
    assert model(ground.with_values("f", ramp).with_values("e", ramp)).item() == 55
    batch = next(ground.batches(1))
    assert model(batch.with_values("f", ramp).with_values("e", ramp)).item() == 55
    assert model(ground).item() == 12


def test_a_tensor_that_changes_in_place_is_read_anew():
    model, x = model_of("h(X) :- f(X). [activation=exp]"), torch.zeros(2, dtype=torch.float64)
    ground = model.ground(one_sample([R.h(1), R.h(2)], GRAPH)).with_values("f", x)
    model(ground)
    x += 1
    assert_close(model(ground), x.exp())


@BACKENDS
def test_calls_are_independent(backend):
    model = model_of(SEQUENCE, backend=backend)
    ground = model.ground(sequences(inputs().numpy()))
    long, short = model(ground[[2]]), model(ground[[1]])
    together = gradients(model, long + short)
    apart = [gradients(model, model(ground[[query]])) for query in (2, 1)]
    assert_close(together, tuple(a + b for a, b in zip(*apart, strict=True)))


def test_writing_into_an_output_changes_no_later_one():
    model = model_of("h(X) :- f(X). [activation=tanh] 2 w.")
    for query in (R.h(1), R.w):
        ground = model.ground(one_sample([query], GRAPH))
        with torch.no_grad():
            before = model(ground).clone()
            model(ground).zero_()
        assert_close(model(ground), before)


def test_a_batch_serves_training_after_inference_mode_and_autocast():
    model = model_of(SEQUENCE, dtype=torch.float32)
    ground = model.ground(sequences(inputs().numpy()))
    with torch.inference_mode():
        expected = model(ground)
    with torch.autocast("cpu"):
        actual = model(ground)
    assert_close(actual, expected)
    assert all(gradient.abs().sum() > 0 for gradient in gradients(model, actual))


def test_a_module_in_a_rule_is_part_of_the_model():
    layer = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.ReLU(inplace=True))
    model = model_of([(R.h(V.X) <= R.f(V.X)) | [F.module(layer)]])
    x = inputs()[:4]
    output = model(
        model.ground(
            one_sample([R.h(n) for n in range(4)], [R.f(n)[x[n].tolist()] for n in range(4)])
        )
    )
    assert_close(output, layer(x))
    assert_close(gradients(model, output), gradients(layer, layer(x)))
    assert len(model.state_dict()) == 2
    with pytest.raises(NscError, match="Sequential fails on a scalar"):
        model.ground(one_sample([R.h(1)], GRAPH))


def test_a_module_in_a_recursion_runs_by_torch_operations():
    layer = torch.nn.Linear(2, 2).double()
    step = (R.h(V.T) <= (R.x(V.T), R.h(V.Z), R.special.next(V.Z, V.T))) | [F.module(layer)]
    x, expected = inputs()[:4], torch.ones(2, dtype=torch.float64)
    data = one_sample([R.h(4)], [R.h(0)[[1, 1]], *(R.x(t + 1)[x[t].tolist()] for t in range(4))])
    for row in x:
        expected = layer(row + expected)
    model = model_of([step])
    assert_close(model(model.ground(data))[0], expected)
    assert "torch operations, as it calls a torch module" in str(model)
    strict = model_of([step], backend="native")
    with pytest.raises(NscError, match="cannot run natively"):
        strict(strict.ground(data))


def test_each_atom_has_a_dropout_mask_of_its_own_even_where_all_are_equal():
    model = model_of([R.w[1], (R.h <= R.w) | [nsc.Transformation.DROPOUT(0.5)], R.y <= (R.h, R.h)])
    ground = model.ground(Dataset([Sample(R.y, []) for _ in range(400)]))
    torch.manual_seed(0)
    first, second = model(ground), model(ground)
    assert set(first.tolist()) == {0, 4}
    assert 150 < first.count_nonzero() < 250
    assert not torch.equal(first, second)
    assert set(model.predict(ground).tolist()) == {2}
    assert model.training


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "pickle"]
)
def test_models_datasets_and_batches_can_be_copied(clone):
    layer = torch.nn.Linear(1, 1)
    model = model_of([*SEQUENCE, R.y / 1 | [F.module(layer)]])
    ground = model.ground(sequences(inputs().numpy()))
    batch, expected = ground.batches(3)[1], model(ground).detach()
    model(batch)
    twin = clone(model)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.zero_()
    assert_close(twin(clone(ground)), expected)
    assert_close(twin(clone(batch)), expected[3:])
    assert_close(twin(twin.ground(sequences(inputs().numpy()))), expected)
    assert twin.template.modules[0].weight.item() != 0


def test_a_pickled_batch_leaves_the_dataset_behind():
    count = 20_000
    data = Dataset().add_facts(
        "f", {"n": np.arange(count), "v": np.arange(count) / 2}, terms="n", values="v"
    )
    model = model_of("h(X) :- 2 f(X).")
    ground = model.ground(data.add_queries("h", {"n": np.arange(count)}, terms="n"))
    sent = pickle.dumps(ground.batches(4)[7])
    assert len(sent) < 10_000
    assert model(pickle.loads(sent)).tolist() == [28, 29, 30, 31]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_data_loader_takes_a_ground_dataset_or_its_batches(workers):
    model = model_of(SEQUENCE)
    ground = model.ground(sequences(inputs().numpy()))
    loaders = [
        DataLoader(ground, batch_size=3, num_workers=workers),
        DataLoader(ground.batches(3), batch_size=None, num_workers=workers),
    ]
    for batches in map(list, loaders):
        assert_close(torch.cat([model(batch) for batch in batches]), model(ground))
        assert_close(torch.cat([batch.targets for batch in batches]), ground.targets)


def test_a_model_nests_and_changes_its_dtype():
    outer = torch.nn.ModuleDict(
        {"rules": model_of(SEQUENCE, dtype=torch.float32), "head": torch.nn.Linear(1, 1)}
    )
    model = outer["rules"]
    ground = model.ground(sequences(inputs().numpy()))
    single = model(ground)
    assert list(outer.state_dict()) == [
        *(f"rules.{name}" for name in model.weights),
        "head.weight",
        "head.bias",
    ]
    assert len(list(outer.parameters())) == len(model.weights) + 2
    outer.double().load_state_dict(outer.state_dict())
    assert model(ground).dtype == ground.to(torch.float64).targets.dtype == torch.float64
    assert_close(model(ground).float(), single)


@BACKENDS
def test_functional_transforms_see_through_a_model(backend):
    model = model_of(SEQUENCE, backend=backend)
    ground = model.ground(sequences(inputs().numpy()))
    expected = torch.autograd.grad(model(ground).sum(), list(model.parameters()))
    total = torch.func.grad(
        lambda weights: torch.func.functional_call(model, weights, ground).sum()
    )
    assert_close(tuple(total(dict(model.named_parameters())).values()), expected)
    assert_close(torch.autograd.grad(model(ground).sum(), list(model.parameters())), expected)


def test_a_first_call_under_a_transform_leaves_nothing_behind():
    model = model_of("g(X) :- f(X). [activation=tanh] h(X) :- 2 g(Y), *edge(Y, X).")
    ground = model.ground(one_sample([R.h(1), R.h(2)], GRAPH))
    call = torch.func.grad(lambda weights: torch.func.functional_call(model, weights, ground).sum())
    (found,) = call(dict(model.named_parameters())).values()
    assert_close(found, torch.autograd.grad(model(ground).sum(), list(model.parameters()))[0])


def test_a_model_runs_inside_compiled_code():
    model = model_of(SEQUENCE)
    ground = model.ground(sequences(inputs().numpy()))
    compiled = torch.compile(lambda data: model(data).sin(), backend="eager")
    assert_close(compiled(ground), model(ground).sin())


def graph_and_time():
    data = sequences(inputs().numpy())
    data.add_facts("edge", np.array([[0, 1], [1, 2], [2, 0], [2, 1]]), terms=[0, 1])
    return [*SEQUENCE[:-1], *GCNConv(3, 2, "y", "last", "edge")()], data


def test_every_tensor_is_made_on_the_device_of_the_model():
    template, data = graph_and_time()
    model = model_of(template).to("meta")
    output = model(model.ground(data))
    assert (output.device.type, output.shape) == ("meta", (4, 2))
    assert all(
        gradient.is_meta for gradient in torch.autograd.grad(output.sum(), list(model.parameters()))
    )


@CUDA
def test_a_gpu_gives_the_values_and_gradients_of_the_cpu():
    template, data = graph_and_time()
    model = model_of(template)
    moved, ground = copy.deepcopy(model).to("cuda"), model.ground(data)
    batch = ground.batches(3)[0].to("cuda")
    assert batch.targets.is_cuda
    assert_close(moved(batch).cpu(), model(batch))
    on_gpu = torch.autograd.grad(moved(batch).sum(), list(moved.parameters()))
    on_cpu = torch.autograd.grad(model(batch).sum(), list(model.parameters()))
    assert_close(on_gpu, on_cpu, check_device=False)
