"""Short ways to build a model and ask it."""

import torch

import nsc
from nsc import Dataset, R, Sample, Template

GRAPH = [R.f(1)[1], R.f(2)[2], R._edge(1, 2), R._edge(2, 1)]


def model_of(template, **options):
    template = Template.parse(template) if isinstance(template, str) else Template(template)
    return nsc.compile(template, **{"dtype": torch.float64, "seed": 0, **options})


def one_sample(queries, facts):
    return Dataset([Sample(queries, facts)])


def values(template, queries, facts, **options):
    model = model_of(template, **options)
    return model.predict(model.ground(one_sample(queries, facts))).tolist()


def gradients(model, output):
    """By parameter, of a sum with unequal factors, in which errors cannot cancel."""
    probe = torch.linspace(0.5, 2, output.numel(), dtype=output.dtype).reshape(output.shape)
    return torch.autograd.grad(output, list(model.parameters()), probe, materialize_grads=True)
