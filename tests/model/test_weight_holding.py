"""Freezing and replacing weights, and models that do not fit their data or their dtype."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize, prune
from torch.testing import assert_close

import nsc
from nsc import Dataset, F, NscError, R, Sample, Template, V

DATA = Dataset([Sample([R.y("a")[1], R.y("b")[0]], [R.x("a")[[1, 2]], R.x("b")[[3, 1]]])])


def embedded(**options):
    text = "$ea={2} e(a). $eb={2} e(b). y(N) :- $w={1,2} e(N), $v={1,2} x(N)."
    return nsc.compile(Template.parse(text), seed=0, **options)


def through(*layers, **options):
    rules = [R.y(V.N) <= F.module(layer)(R.x(V.N)) for layer in layers]
    return nsc.compile(Template(rules), **options)


def test_a_table_of_embeddings_is_frozen_through_its_parameter():
    model = embedded()
    before = copy.deepcopy(dict(model.weights))
    model.parameter_of("ea").requires_grad_(False)
    nsc.fit(model, DATA, loss="mse", epochs=2, weight_decay=0.1, progress=False)
    moved = [name for name, weight in model.weights.items() if not weight.equal(before[name])]
    assert moved == ["w", "v"]
    assert model.parameter_of("w") is model.weights["w"]
    assert not model.weights["eb"].requires_grad_(False).requires_grad
    with pytest.raises(NscError, match="no learnable weight 'ec'"):
        model.parameter_of("ec")


@pytest.mark.parametrize("gradients", [True, False])
def test_freezing_one_row_names_the_ways_to_freeze(gradients):
    with torch.set_grad_enabled(gradients):
        row = embedded().weights["ea"]
        with pytest.raises(NscError, match=r"parameter_of\('ea'\).*fixed"):
            row.requires_grad_(False)
        with pytest.raises(NscError, match="parameter_of"):
            row.requires_grad = False


def test_a_row_has_a_gradient_and_is_saved_as_a_plain_tensor():
    model = embedded()
    model(model.ground(DATA))[1].sum().backward()
    assert_close(model.weights["eb"].grad, model.weights["w"].detach().view(-1))
    assert model.weights["ea"].grad.tolist() == [0, 0]
    model.weights["eb"].grad = None
    assert not model.parameter_of("eb").grad.any()
    torch.save(dict(model.weights), file := io.BytesIO())
    assert_close(torch.load(io.BytesIO(file.getvalue()), weights_only=True), dict(model.weights))
    assert type(2 * model.weights["ea"]) is torch.Tensor


def test_a_row_that_is_set_as_a_parameter_of_its_own_is_used_and_saved(tmp_path):
    model, other = embedded(), embedded()
    model.ea, other.ea = nn.Parameter(torch.tensor([5.0, 7.0])), nn.Parameter(torch.zeros(2))
    expected = embedded()
    expected.weights["ea"] = [5, 7]
    other.load_state_dict(model.state_dict())
    model.save(tmp_path / "model")
    for each in model, other, nsc.load(tmp_path / "model"):
        assert each.predict(DATA).tolist() == expected.predict(DATA).tolist()


def test_a_pruned_weight_is_saved_and_explained_with_its_present_value(tmp_path):
    model = embedded()
    prune.custom_from_mask(model, "v", torch.tensor([[0, 1]]))
    with torch.no_grad():
        model.v_orig.fill_(3)
    model.save(tmp_path / "model")
    loaded = nsc.load(tmp_path / "model")
    assert loaded.weights["v"].tolist() == model.weights["v"].tolist() == [[0, 3]]
    assert nsc.why(model, DATA, "y(a)").value == loaded.predict(DATA).tolist()[0]


def test_a_weight_that_is_computed_cannot_be_written_or_solved_for():
    model = nsc.compile(Template.parse("y(N) :- $v={1,2} x(N)."))
    parametrize.register_parametrization(model, "v", nn.Tanh())
    with pytest.raises(NscError, match="parametrized"):
        model.weights["v"] = [[1, 2]]
    with pytest.raises(NscError, match="parametrized"):
        nsc.fit_least_squares(model, DATA)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"w": torch.ones(1, 1)}, r"weight w has the shape \[1, 1\], not \[1, 2\]"),
        ({"ea": torch.ones(3)}, r"weight ea has the shape \[3\], not \[2\]"),
        ({"w": torch.ones(1, 2).double()}, r"float64.*float32|float32.*float64"),
    ],
)
def test_a_weight_of_another_shape_or_dtype_is_refused(state, message):
    model = embedded()
    with pytest.raises(NscError, match=message):
        torch.func.functional_call(model, state, model.ground(DATA))


@pytest.mark.parametrize(
    "other",
    [nn.Linear(2, 5), nn.Linear(3, 4), nn.Sequential(nn.Linear(2, 4), nn.Unflatten(1, (2, 2)))],
    ids=["output", "input", "shape"],
)
def test_data_grounded_for_modules_of_other_sizes_is_refused(other):
    ground = through(nn.Linear(2, 4)).ground(DATA)
    assert through(nn.Linear(2, 4))(ground).shape == (2, 4)
    with pytest.raises(NscError, match=r"(?s)modules of other sizes.*ground it with this model"):
        through(other)(ground)


def test_lazy_layers_draw_their_own_weights_and_train_after_inference():
    torch.manual_seed(0)
    first, second = nn.LazyLinear(1), nn.LazyLinear(1)
    model = through(first, second, dtype=torch.float64)
    with torch.inference_mode():
        model.predict(DATA)
    assert not first.weight.equal(second.weight)
    losses = nsc.fit(model, DATA, loss="mse", epochs=2, progress=False).train_loss
    assert losses[1] < losses[0]


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.int64, "float32"])
def test_a_dtype_that_torch_cannot_compute_in_is_refused(dtype):
    with pytest.raises(NscError, match="bfloat16"):
        embedded(dtype=dtype)


def test_a_model_that_is_converted_to_such_a_dtype_neither_runs_nor_saves(tmp_path):
    model = embedded()
    ground = model.ground(DATA)
    model.to(torch.float8_e4m3fn)
    for use in (lambda: model(ground), lambda: model.save(tmp_path / "model")):
        with pytest.raises(NscError, match="bfloat16"):
            use()
    assert not list(tmp_path.iterdir())
