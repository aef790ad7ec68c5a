"""Both kinds of relation find and match rows as a list of tuples would."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nsc.solve.relations import GrowingRelation, RelationPool, SortedRelation

CONSTANTS = [0, 1, 2, 5, 900]
atoms = st.lists(st.tuples(*[st.sampled_from(CONSTANTS)] * 3), max_size=20)


def key_of(rows, positions=(0, 1, 2)):
    columns = np.array(rows, np.int64).reshape(len(rows), len(positions)).T
    return dict(zip(positions, map(np.ascontiguousarray, columns), strict=True)), len(rows)


def check(relation, expected, positions):
    rows = list(zip(*relation.columns().values(), strict=True))
    assert sorted(rows) == sorted(set(expected))
    keys = list(product([*CONSTANTS, 3, 901], repeat=len(positions)))
    matches = zip(*relation.match(*key_of(keys, positions)).pairs(), strict=True)
    assert sorted((keys[k], rows[r]) for k, r in matches) == sorted(
        (tuple(row[p] for p in positions), row) for row in rows
    )
    wanted = [*expected, (3, 0, 0), (0, 0, 901)]
    found = relation.find(*key_of(wanted)).array().tolist()
    assert found == [rows.index(row) if row in rows else -1 for row in wanted]


@pytest.mark.parametrize("positions", [(0,), (2,), (0, 1), (0, 2), (1, 2)], ids=str)
@settings(max_examples=25)
@given(chunks=st.lists(atoms, max_size=3))
def test_find_and_match(positions, chunks):
    growing, so_far = GrowingRelation([0, 1, 2]), []
    for chunk in chunks:
        growing.add(*key_of(chunk))
        so_far += chunk
        check(growing, so_far, positions)
    check(SortedRelation.of(*key_of(so_far)), so_far, positions)


@given(atoms, atoms)
def test_relations_with_the_same_atoms_are_one_object(first, second):
    pool = RelationPool()
    union = pool.union([pool.of(*key_of(first)), pool.of(*key_of(second))])
    assert union is pool.of(*key_of([*second, *first]))
