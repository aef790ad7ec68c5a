"""What works on `torch.nn.Linear` works on a model. Each test runs on both."""

import copy
import io
import pickle
from dataclasses import dataclass

import pytest
import torch
from torch import nn
from torch.func import functional_call, stack_module_state, vmap
from torch.nn.utils import parametrize, prune
from torch.testing import assert_close

import nsc
from nsc import Dataset, F, R, Sample, Template, V
from nsc.modules import GRU

X = torch.tensor([[1.0, -2.0], [0.5, 3.0], [2.0, 1.0]])


def grounded(entries, facts):
    template = Template.parse(entries) if isinstance(entries, str) else Template(entries)
    model = nsc.compile(template)
    return model, model.ground(Dataset([Sample([R.y(n) for n in range(3)], facts)]))


def rows():
    return [R.x(n)[row] for n, row in enumerate(X.tolist())]


def linear():
    return nn.Linear(2, 3), X


def rules():
    return grounded("y(N) :- {3,2} x(N), b. [transformation=tanh]\n{3} b.", rows())


def embeddings():
    return grounded("{3} e(0). {3} e(1). {3} e(2). y(N) :- {3,2} x(N), e(N).", rows())


def recursion():
    steps = [R.x(n, t)[row] for n in range(3) for t, row in enumerate(X.tolist()[n:], 1)]
    last = [R.y(n) <= R.h(n, 3 - n) for n in range(3)]
    return grounded([*GRU(2, 3, "h", "x")(), *last], steps)


def layer_inside():
    return grounded([R.y(V.N) <= F.module(nn.Linear(2, 3))(R.x(V.N))], rows())


def lazy_layer_inside():
    return grounded([R.y(V.N)[3, 3] <= F.module(nn.LazyLinear(3))(R.x(V.N))], rows())


@dataclass
class Pair:
    """Two modules of one kind with other weights, and an input."""

    module: nn.Module
    other: nn.Module
    data: object

    def assert_alike(self):
        assert_close(self.module(self.data), self.other(self.data))

    def first_parameter(self, module):
        """Its owner and its name there."""
        path, _, name = next(iter(dict(module.named_parameters()))).rpartition(".")
        return module.get_submodule(path), name


@pytest.fixture(params=[linear, rules, embeddings, recursion, layer_inside, lazy_layer_inside])
def pair(request):
    torch.manual_seed(0)
    (module, data), (other, _) = request.param(), request.param()
    assert not torch.allclose(module(data), other(data))
    return Pair(module, other, data)


def step(module, data):
    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    optimizer.zero_grad()
    module(data).square().sum().backward()
    optimizer.step()


def without_gradients(module, data):
    """What `predict` gives, or its like for a plain module."""
    if isinstance(module, nsc.Model):
        return torch.tensor(module.predict(data).tolist())
    return module(data).detach()


def test_a_state_dict_goes_through_a_file_and_a_parent(pair):
    torch.save(nn.ModuleDict({"part": pair.other}).state_dict(), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    parameters = list(pair.module.parameters())
    result = nn.ModuleDict({"part": pair.module}).load_state_dict(state)
    assert result == ([], [])
    assert all(a is b for a, b in zip(parameters, pair.module.parameters(), strict=True))
    pair.assert_alike()


def test_a_state_dict_shares_memory_and_can_keep_gradients(pair):
    assert not any(tensor.requires_grad for tensor in pair.module.state_dict().values())
    assert all(tensor.requires_grad for tensor in pair.module.state_dict(keep_vars=True).values())
    for name, tensor in pair.module.state_dict().items():
        tensor.copy_(pair.other.state_dict()[name])
    pair.assert_alike()


def test_named_parameters_load_as_a_state(pair):
    pair.module.load_state_dict(dict(pair.other.named_parameters()))
    pair.assert_alike()


def test_missing_and_unexpected_entries_are_named(pair):
    state, before = pair.other.state_dict(), copy.deepcopy(pair.module.state_dict())
    del state[first := next(iter(state))]
    state["stray"] = torch.zeros(1)
    with pytest.raises(RuntimeError, match=r"(?s)Missing key.*Unexpected key"):
        pair.module.load_state_dict(state)
    assert pair.module.load_state_dict(state, strict=False) == ([first], ["stray"])
    assert_close(pair.module.state_dict(), pair.other.state_dict() | {first: before[first]})


@pytest.mark.parametrize("wrong", [torch.zeros(7, 7), "text"], ids=["shape", "type"])
def test_an_entry_that_does_not_fit_is_refused(pair, wrong):
    state = pair.other.state_dict()
    state[next(iter(state))] = wrong
    with pytest.raises(RuntimeError, match=r"size mismatch|str"):
        pair.module.load_state_dict(state, strict=False)


@pytest.mark.parametrize("start", ["cpu", "meta"])
def test_assigning_takes_the_dtype_and_device_of_the_state(pair, start):
    pair.module.to(start).load_state_dict(pair.other.double().state_dict(), assign=True)
    kinds = {(type(p), p.dtype, p.is_meta, p.requires_grad) for p in pair.module.parameters()}
    assert kinds == {(nn.Parameter, torch.float64, False, True)}
    pair.data = pair.data.to(torch.float64)
    pair.assert_alike()
    assert pair.module.to("cpu", torch.float32)(pair.data.to(torch.float32)).dtype == torch.float32


def test_a_module_comes_back_from_the_meta_device(pair):
    pair.module.to("meta").to_empty(device="cpu").load_state_dict(pair.other.state_dict())
    pair.assert_alike()


def test_swapping_tensors_on_conversion(pair):
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        pair.module.double().float().load_state_dict(pair.other.state_dict())
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)
    pair.assert_alike()


def test_hooks_of_the_state_run_and_see_its_names(pair):
    calls, names = [], list(pair.other.state_dict())

    def rename(module, state, prefix, *_):
        calls.append(list(state))
        state.update({name.removeprefix("old "): state.pop(name) for name in list(state)})

    pair.other.register_state_dict_pre_hook(lambda *_: calls.append("before"))
    pair.other.register_state_dict_post_hook(lambda _, state, *rest: calls.append(list(state)))
    pair.module.register_load_state_dict_pre_hook(rename)
    pair.module.register_load_state_dict_post_hook(lambda _, keys: calls.append(keys))
    pair.module.load_state_dict({f"old {k}": v for k, v in pair.other.state_dict().items()})
    assert calls == ["before", names, [f"old {name}" for name in names], ([], [])]
    pair.assert_alike()


def test_what_the_user_adds_is_state_too(pair):
    for module, value in (pair.module, 0.0), (pair.other, 1.0):
        module.scale, module.head = nn.Parameter(torch.tensor(value)), nn.Linear(1, 1)
        module.register_buffer("count", torch.tensor(value))
        module.register_buffer("scratch", torch.tensor(value), persistent=False)
    pair.module.load_state_dict(pair.other.state_dict())
    assert (pair.module.scale, pair.module.count, pair.module.scratch) == (1, 1, 0)
    assert_close(pair.module.head.weight, pair.other.head.weight)
    assert [name for name, _ in pair.module.named_buffers()] == ["count", "scratch"]


def test_a_parameter_can_be_replaced_or_tied(pair):
    for path, parameter in pair.other.named_parameters():
        owner, _, name = path.rpartition(".")
        setattr(pair.module.get_submodule(owner), name, parameter)
    step(pair.other, pair.data)
    pair.assert_alike()


class Doubled(nn.Module):
    def forward(self, weight):
        return 2 * weight


REWRITES = {
    "prune": (lambda m, name: prune.l1_unstructured(m, name, 0.5), prune.remove),
    "parametrize": (
        lambda m, name: parametrize.register_parametrization(m, name, Doubled()),
        parametrize.remove_parametrizations,
    ),
}


@pytest.mark.parametrize("kind", REWRITES)
def test_a_weight_can_be_computed_from_others(pair, kind):
    (apply, remove), before = REWRITES[kind], pair.module(pair.data)
    places = [pair.first_parameter(module) for module in (pair.module, pair.other)]
    for place in places:
        apply(*place)
    assert not torch.allclose(pair.module(pair.data), before)
    for _ in range(2):
        step(pair.module, pair.data)
    expected = without_gradients(pair.module, pair.data)
    pair.other.load_state_dict(pair.module.state_dict())
    assert_close(pair.other(pair.data), expected)
    remove(*places[0])
    assert_close(pair.module(pair.data), expected)


@pytest.mark.parametrize("names", ["parameters", "state"])
def test_a_functional_call_uses_and_differentiates_what_it_is_given(pair, names):
    given = dict(pair.other.named_parameters())
    given = pair.other.state_dict(keep_vars=True) if names == "state" else given
    before, wanted = pair.module(pair.data), list(pair.other.parameters())
    found, expected = functional_call(pair.module, dict(given), pair.data), pair.other(pair.data)
    assert_close(found, expected)
    probe = torch.linspace(1, 2, found.numel()).view_as(found)
    assert_close(*(torch.autograd.grad(y, wanted, probe) for y in (found, expected)))
    assert_close(pair.module(pair.data), before)


def test_a_functional_call_may_replace_one_entry(pair):
    name, value = next(iter(pair.other.state_dict().items()))
    found = functional_call(pair.module, {name: value}, pair.data)
    pair.module.load_state_dict({name: value}, strict=False)
    assert_close(found, pair.module(pair.data))


def test_an_ensemble_runs_on_a_skeleton(pair):
    modules, skeleton = [pair.module, pair.other], copy.deepcopy(pair.module).to("meta")
    found = vmap(lambda *state: functional_call(skeleton, state, pair.data))(
        *stack_module_state(modules)
    )
    assert_close(found, torch.stack([module(pair.data) for module in modules]))


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "pickle"]
)
def test_a_copy_is_independent(pair, clone):
    twin, before = clone(pair.module), pair.module(pair.data).detach()
    step(pair.module, pair.data)
    assert_close(twin(pair.data), before)
    step(twin, pair.data)
    assert_close(twin(pair.data), pair.module(pair.data))


def test_sharing_freezing_and_clearing_reach_every_parameter(pair):
    module = pair.module.share_memory()
    assert all(tensor.is_shared() for tensor in module.state_dict().values())
    step(module, pair.data)
    assert all(parameter.grad is not None for parameter in module.parameters())
    module.zero_grad()
    assert all(parameter.grad is None for parameter in module.parameters())
    assert not module.requires_grad_(False)(pair.data).requires_grad


def test_parameters_load_from_one_vector(pair):
    vector = nn.utils.parameters_to_vector(pair.other.parameters())
    nn.utils.vector_to_parameters(vector, pair.module.parameters())
    pair.assert_alike()


def test_forward_hooks_run_in_every_kind_of_call(pair):
    before, calls = pair.module(pair.data), []
    pair.module.register_forward_pre_hook(lambda module, _: calls.append(module))
    pair.module.register_forward_hook(lambda module, _, output: output[:, :2] + 1)
    assert_close(pair.module(pair.data), before[:, :2] + 1)
    assert_close(without_gradients(pair.module, pair.data), before[:, :2] + 1)
    assert calls == [pair.module] * 2


@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_a_backward_hook_changes_the_gradients(pair):
    parameters = list(pair.module.parameters())
    plain = torch.autograd.grad(pair.module(pair.data).sum(), parameters)
    pair.module.register_full_backward_pre_hook(lambda _, slopes: (2 * slopes[0],))
    doubled = torch.autograd.grad(pair.module(pair.data).sum(), parameters)
    assert_close(doubled, [2 * gradient for gradient in plain])


def test_an_average_of_the_weights_is_a_model(pair):
    average = torch.optim.swa_utils.AveragedModel(pair.module)
    average.update_parameters(pair.other)
    assert_close(average(pair.data), pair.other(pair.data))
