"""Random programs: what is true, its values, influences and blockers, against the interpreter."""

from copy import copy
from dataclasses import replace
from itertools import product

import pytest
import torch

import nsc
from nsc import C, R
from nsc.language.printer import atom_text
from nsc.language.shapes import tensor_shape
from tests.explain.support import atoms
from tests.oracle import Atom, Interpreter, OracleError, specials
from tests.oracle.compare import compile_model, dataset, share_weights
from tests.oracle.logic import ground
from tests.oracle.scenarios import make

pytestmark = pytest.mark.filterwarnings("ignore::nsc.errors.NscWarning")

CASES = [
    (scenario, seed)
    for scenario in ("layers", "tangles", "tables", "families", "sequences", "graphs")
    for seed in range(3)
]


class Case:
    """The last sample of a program, in which every fact's value is a tensor for the interpreter."""

    def __init__(self, scenario, seed):
        program = make(scenario, seed)
        program = replace(
            program, entries=list(map(copy, program.entries))
        )  # to tell repeats apart
        self.sample = len(program.samples) - 1
        queries, facts = program.samples[-1]
        self.tensors = {ground(fact, {}): leaf(fact) for fact in facts}
        live = [replace(fact, weight=None)[self.tensors[ground(fact, {})]] for fact in facts]
        self.interpreter = Interpreter(program.entries)
        self.world = self.interpreter.world(live, queries)
        self.model = compile_model(program, backend="torch")
        share_weights(self.interpreter, self.model)
        self.data = dataset(program.samples)
        self.true = self.world.truth.atoms
        self.derived = sorted(set(self.world.groundings) | set(self.world.stated))

    def call(self, function, atom):
        literal = R.get(atom.name)(*map(C, atom.constants))
        return function(self.model, self.data, literal, sample=self.sample)

    def value(self, atom):
        try:
            return self.world.value(atom)
        except OracleError:
            return None


def leaf(fact):
    if fact.weight is None:
        return torch.ones((), dtype=torch.float64, requires_grad=True)
    array = fact.weight.array().reshape(tensor_shape(fact.weight.shape))
    return torch.tensor(array, requires_grad=True)


def close(actual, expected):
    actual = torch.tensor(actual, dtype=torch.float64)
    torch.testing.assert_close(actual, expected.detach(), rtol=1e-6, atol=1e-8)


def holds(case, literal):
    atom = ground(literal, {})
    return (specials.holds(*atom) if literal.special else atom in case.true) != literal.negated


@pytest.fixture(scope="module", params=CASES, ids=str)
def case(request):
    return Case(*request.param)


def test_ask_gives_the_derived_atoms_and_their_values(case):
    answers = nsc.ask(case.model, case.data, sample=case.sample)
    assert sorted(Atom(a.predicate, a.terms) for a in answers) == case.derived
    for answer in answers:
        if (expected := case.value(Atom(answer.predicate, answer.terms))) is not None:
            close(answer.value, expected)


def test_influences_are_gradient_times_value(case):
    valued = [atom for atom in sorted(case.world.groundings) if case.value(atom) is not None]
    for atom in valued[-1:]:
        explanation, expected = case.call(nsc.why, atom), case.value(atom)
        close(explanation.value, expected)
        found = {each.fact: each for each in explanation.influences}
        result = expected.reshape(-1)[explanation.element]
        for fact, tensor in case.tensors.items():
            gradient = torch.zeros_like(tensor)
            if result.requires_grad:
                options = {"retain_graph": True, "materialize_grads": True}
                (gradient,) = torch.autograd.grad(result, tensor, **options)
            if (listed := found.get(atom_text(*fact))) is None:
                assert not gradient.any()
            else:
                close(listed.gradient, gradient)
                close(listed.influence, (gradient * tensor).sum())


def test_every_premise_of_a_derivation_holds(case):
    for atom in case.derived[:: max(1, len(case.derived) // 2)]:
        drawing = case.call(nsc.draw, atom)
        assert drawing.dot.startswith("digraph")
        explanation = case.call(nsc.why, atom)
        assert str(explanation).startswith(atom_text(*atom))
        derivation = explanation._derivation
        for step in derivation.steps(10**6):
            (head,) = (ground(each, {}) for each in atoms(f"{derivation.text(step.atom)}."))
            premises = [p for use in step.uses for own in use.groundings for p in own]
            assert all(holds(case, premise.ground) for premise in premises)
            if derivation.position(step.atom) is not None and head in case.world.groundings:
                expected = sum(map(len, case.world.groundings[head].values()))
                assert sum(use.count for use in step.uses) == expected


def test_every_blocker_of_a_false_atom_fails(case):
    constants = [*sorted(case.world.truth.domain)[:3], "nowhere"]
    heads = {rule.head.predicate for rule in case.interpreter.rules.values()}
    for name, arity in sorted(heads):
        options = (Atom(name, terms) for terms in product(constants, repeat=arity))
        for atom in [atom for atom in options if atom not in case.true][:2]:
            obstacles = case.call(nsc.why_not, atom)
            assert not obstacles.derived
            assert "is not derived" in str(obstacles)
            blockers = [b for own in obstacles._search.blockers.values() for b in own]
            for literal in (b.literal for b in blockers if not b.literal.name.startswith("\0")):
                if not literal.variables:
                    assert not holds(case, literal)
                elif not literal.special:
                    assert all(
                        case.world.truth.match(literal, a, {}, {}) is None for a in case.true
                    )
            fitting = [
                rule
                for rule in case.interpreter.rules.values()
                if case.world.truth.match(rule.head, atom, {}, {}) is not None
            ]
            blamed = obstacles._search.blockers[obstacles._search.root]
            assert len({id(blocker.rule) for blocker in blamed}) == len(fitting)
