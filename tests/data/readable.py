"""Columns turned back into atoms that a test can read."""

import numpy as np

from nsc.data.live import Live
from nsc.language.shapes import tensor_shape


def facts(dataset, name=None):
    """Per sample, a dict from each atom to its value, which is None where none was given."""
    columns = dataset.columns()
    last = columns.tick_count - 1
    return [_facts(columns.cut(sample, last), name) for sample in range(columns.sample_count)]


def _facts(columns, name):
    return {
        _atom(columns, bundle, row): _value(bundle.values, bundle.shape, row)
        for bundle in columns.facts
        if name in (None, bundle.predicate.name)
        for row in range(len(bundle))
    }


def queries(dataset):
    """(sample, atom, target) in the order of the queries. A class is given by its label."""
    columns = dataset.columns()
    found = {}
    for bundle in columns.queries:
        for row, position in enumerate(bundle.positions.tolist()):
            target = _value(bundle.targets, bundle.shape, row)
            target = bundle.classes[int(target)] if bundle.classes else target
            found[position] = (int(bundle.samples[row]), _atom(columns, bundle, row), target)
    assert sorted(found) == list(range(len(found)))
    return [found[position] for position in range(len(found))]


def seen(dataset, name=None):
    """The facts that each query sees."""
    columns, found = dataset.columns(), {}
    for bundle in columns.queries:
        ticks = [None] * len(bundle) if bundle.ticks is None else bundle.ticks
        for position, *moment in zip(bundle.positions, bundle.samples, ticks, strict=True):
            found[position] = _facts(columns.cut(*moment), name)
    return [found[position] for position in range(len(found))]


def _atom(columns, bundle, row):
    terms = [columns.constants[t] if t >= 0 else f"?{-t}" for t in bundle.terms[:, row].tolist()]
    return bundle.predicate.name + (f"({','.join(terms)})" if terms else "")


def _value(values, shape, row):
    if values is None:
        return None
    value = (values().detach().numpy() if isinstance(values, Live) else values)[row]
    return np.reshape(value, tensor_shape(shape)).tolist()
