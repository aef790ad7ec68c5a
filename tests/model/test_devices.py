"""Some devices, such as Apple's, have no float64. A tensor that wraps another simulates one."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_map

import nsc
from nsc import Dataset, R, Sample, Template
from nsc.arrays import to_floats

ELSEWHERE = torch.device("meta")


class Remote(torch.Tensor):
    """It claims to be on another device, where float64 is an error, and computes on the CPU."""

    @staticmethod
    def __new__(cls, inner):
        if inner.dtype == torch.float64:
            raise TypeError("this device has no float64")
        options = {"strides": inner.stride(), "dtype": inner.dtype, "device": ELSEWHERE}
        made = torch.Tensor._make_wrapper_subclass(cls, inner.shape, **options)
        made.inner = inner
        return made

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return on_the_device(function, args, kwargs or {})

    def tolist(self):
        return self.inner.tolist()


def on_the_device(function, args, kwargs):
    met = []

    def unwrap(value):
        met.append(isinstance(value, Remote))
        return value.inner if met[-1] else value

    inner_args, inner_kwargs = tree_map(unwrap, (args, kwargs))
    device = kwargs.get("device")
    if any(met) and kwargs.get("dtype") == torch.float64:
        raise TypeError("this device has no float64")
    if device == ELSEWHERE:
        inner_kwargs["device"] = torch.device("cpu")
    result = function(*inner_args, **inner_kwargs)
    if function._schema.is_mutable and args:
        return args[0] if result is not None else None
    if not (any(met) if device is None else device == ELSEWHERE):
        return result
    return tree_map(lambda x: Remote(x) if isinstance(x, torch.Tensor) else x, result)


class Device(torch.utils._python_dispatch.TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return on_the_device(function, args, kwargs or {})


def remote(values, dtype=torch.float32):
    return Remote(torch.tensor(values, dtype=dtype))


def test_the_simulation_refuses_float64():
    with pytest.raises(TypeError, match="no float64"):
        remote([1.0]).double()
    assert to_floats(remote([1.0])).tolist() == [1]


def test_a_model_predicts_and_explains_there():
    model = nsc.compile(Template.parse("y(N) :- {1,2} x(N), e(N). 2 e(1). 3 e(2)."), seed=0)
    data = Dataset([Sample([R.y(1)[1], R.y(2)[0]], [R.x(1)[[1, 2]], R.x(2)[[3, 1]]])])

    def results():
        explained = nsc.why(model, data, "y(1)")
        influences = [fact.gradient for fact in explained.influences]
        scores = nsc.evaluate(model, data, "rmse")
        return model.predict(data).tolist(), explained.value, influences, scores

    expected = results()
    state = {name: Remote(value) for name, value in model.state_dict().items()}
    with Device():
        model.load_state_dict(state, assign=True)
        assert all(parameter.device == ELSEWHERE for parameter in model.parameters())
        assert_close(results(), expected)


def test_a_model_is_fitted_there():
    model = nsc.compile(Template.parse("y(N) :- $w={1,2} x(N)."), seed=0)
    data = Dataset([Sample([R.y(1)[1], R.y(2)[0]], [R.x(1)[[1, 2]], R.x(2)[[3, 1]]])])
    with Device():
        model.load_state_dict({"w": remote([[0, 0]])}, assign=True)
        history = nsc.fit(model, data, data, loss="bce", epochs=2, metrics="auc", progress=False)
        assert history.valid_loss[1] < history.valid_loss[0]
        nsc.fit_least_squares(model, data)
        assert model.predict(data).tolist() == pytest.approx([1, 0], abs=1e-6)


def test_tensors_from_there_serve_as_values_targets_and_weights():
    table = {"n": [1, 2], "v": remote([1, 2], torch.int64), "w": [0.5, 0.25], "y": remote([3, 4])}
    data = Dataset().add_facts("x", table, terms="n", values=["v", "w"])
    data.add_queries("y", table, terms="n", target="y")
    model = nsc.compile(Template(R.y("N") <= R.x("N")[remote([[1, 4]])]))
    with Device():
        assert model.predict(data).tolist() == [3, 3]
    assert model.ground(data).targets.tolist() == [3, 4]
