"""Columns turned back into atoms that a test can read."""

import numpy as np

from nsc.data.live import Live
from nsc.language.shapes import tensor_shape


def facts(dataset, name=None):
    """Per sample, a dict from each atom to its value, which is None where none was given."""
    columns = dataset.columns()
    samples = [{} for _ in range(columns.sample_count)]
    for bundle in columns.facts:
        if name not in (None, bundle.predicate.name):
            continue
        for number, sample in enumerate(samples):
            for row in columns.rows_in(bundle, number):
                sample[_atom(columns, bundle, row)] = _value(bundle.values, bundle.shape, row)
    return samples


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
    samples = facts(dataset, name)
    return [samples[sample] for sample, _, _ in queries(dataset)]


def _atom(columns, bundle, row):
    terms = [columns.constants[t] if t >= 0 else f"?{-t}" for t in bundle.terms[:, row].tolist()]
    return bundle.predicate.name + (f"({','.join(terms)})" if terms else "")


def _value(values, shape, row):
    if values is None:
        return None
    value = (values().detach().numpy() if isinstance(values, Live) else values)[row]
    return np.reshape(value, tensor_shape(shape)).tolist()
