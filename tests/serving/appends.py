"""Feed a random program's facts to a predictor in a random order, and ask it on the way."""

from collections import Counter, defaultdict
from random import Random

import numpy as np
import pytest
import torch

import nsc
from nsc import NscError
from tests.oracle.compare import Undecided, compile_model

WAYS = Counter()  # how many answers came from the predictor's engine, and from the grounder


def as_tables(facts):
    """The rows of each predicate that a table can hold, and the other facts."""
    groups = defaultdict(list)
    for fact in facts:
        groups[fact.name].append(fact)
    tables, others = {}, []
    for name, own in groups.items():
        forms = {(len(fact.terms), fact.weight and fact.weight.shape) for fact in own}
        (arity, shape), is_typed = next(iter(forms)), any(t.type for x in own for t in x.terms)
        if len(forms) > 1 or not arity or is_typed or (shape and shape[1] != 1):
            others += own
            continue
        tables[name] = [
            {f"t{n}": term.name for n, term in enumerate(fact.terms)}
            | {f"v{n}": value for n, value in enumerate(numbers(fact))}
            for fact in own
        ]
    return tables, others


def numbers(fact):
    values = fact.weight.values if fact.weight else []
    return np.ravel(values.detach() if torch.is_tensor(values) else values).tolist()


def columns(rows, header):
    return {name: [row[name] for row in rows] for name in header}


def outcome(call):
    """The values, or None for an error."""
    try:
        return call().tolist()
    except NscError:
        return None


def assert_same(actual, expected):
    assert (actual is None) == (expected is None), (actual, expected)
    for own, other in zip(actual or (), expected or (), strict=True):
        assert (own is None) == (other is None) and np.shape(own) == np.shape(other)
        if own is not None:
            np.testing.assert_allclose(own, other, rtol=1e-8, atol=1e-9)


def counted(model):
    """Lists the calls of `model.predict`, which are the answers that the engine left to it."""
    calls, predict = [], model.predict
    model.predict = lambda *args, **options: calls.append(args) or predict(*args, **options)
    return calls


def check_appends(program, seed):
    random, (queries, facts) = Random(seed), program.samples[0]
    tables, others = as_tables(facts)
    share = random.choice([0, 0.3, 0.7])
    held = {name: [row for row in rows if random.random() < share] for name, rows in tables.items()}
    waiting = [
        (name, row) for name, rows in tables.items() for row in rows if row not in held[name]
    ]
    random.shuffle(waiting)
    if random.random() < 0.5:  # as steps come
        waiting.sort(key=lambda pair: [cell for c, cell in pair[1].items() if c[0] == "t"][-1])

    def fresh():
        data = nsc.Dataset([nsc.Sample([], others)] if others else [])
        for name, rows in held.items():
            header = [*tables[name][0]]
            terms, values = ([c for c in header if c[0] == kind] for kind in "tv")
            data.add_facts(name, columns(rows, header), terms=terms, values=values)
        return data

    def ask():
        like = random.choice(queries)
        own = [q for q in queries if (q.name, len(q.terms)) == (like.name, len(like.terms))]
        own = random.sample(own, random.randint(1, len(own)))
        header = [f"t{n}" for n in range(len(like.terms))]
        table = {c: [q.terms[n].name for q in own] for n, c in enumerate(header)} or {"no": [0]}
        missing = random.choice(["mask", "mask", "mask", "error"])
        data, before = fresh().add_queries(like.name, table, terms=header), len(calls)
        actual = outcome(lambda: predictor.predict(like.name, table, terms=header, missing=missing))
        WAYS["grounder" if len(calls) > before else "engine"] += 1
        assert_same(actual, outcome(lambda: model.predict(data, missing=missing)))

    try:
        model = compile_model(program, backend="torch")
        calls, predictor = counted(model), nsc.Predictor(model, fresh())
    except NscError:
        raise Undecided from None
    for remaining in range(8, 0, -1):
        count = -(-len(waiting) // remaining)
        for name, row in waiting[:count]:
            try:
                predictor.append(name, columns([row], row))
                held[name].append(row)
            except NscError:  # then the row is at odds with the others
                held[name].append(row)
                with pytest.raises(NscError):
                    model.ground(fresh())
                held[name].pop()
        del waiting[:count]
        if random.random() < 0.15:
            for parameter in model.parameters():
                parameter.data.mul_(0.9)
        ask()
        ask()
