"""Columns turned back into atoms that a test can read."""

import numpy as np

from nsc.data.live import Live
from nsc.language.shapes import tensor_shape


def facts(dataset, name=None):
    """Per sample, a dict from each atom to its value, which is None where none was given."""
    columns = dataset.columns()
    samples = [{} for _ in range(columns.sample_count)]
    for block in columns.facts:
        if name not in (None, block.predicate.name):
            continue
        for number, sample in enumerate(samples):
            for row in columns.rows_in(block, number):
                sample[_atom(columns, block, row)] = _value(block.values, block.shape, row)
    return samples


def queries(dataset):
    """(sample, atom, target) in the order of the queries. A class is given by its label."""
    columns = dataset.columns()
    found = {}
    for block in columns.queries:
        for row, position in enumerate(block.positions.tolist()):
            target = _value(block.targets, block.shape, row)
            target = block.classes[int(target)] if block.classes else target
            found[position] = (int(block.samples[row]), _atom(columns, block, row), target)
    assert sorted(found) == list(range(len(found)))
    return [found[position] for position in range(len(found))]


def seen(dataset, name=None):
    """The facts that each query sees."""
    samples = facts(dataset, name)
    return [samples[sample] for sample, _, _ in queries(dataset)]


def _atom(columns, block, row):
    terms = [columns.constants[t] if t >= 0 else f"?{-t}" for t in block.terms[:, row].tolist()]
    return block.predicate.name + (f"({','.join(terms)})" if terms else "")


def _value(values, shape, row):
    if values is None:
        return None
    value = (values().detach().numpy() if isinstance(values, Live) else values)[row]
    return np.reshape(value, tensor_shape(shape)).tolist()
