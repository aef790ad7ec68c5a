"""The value of each atom, straight from its definition."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

import torch

from nsc.language.functions import Aggregation, Combination, Transformation
from nsc.language.syntax import Check, Formula, Literal, PredicateSettings, Rule
from nsc.language.terms import ConstantTerm, Variable
from tests.oracle import functions, specials
from tests.oracle.errors import (
    CheckError,
    ConflictError,
    CycleError,
    InvalidError,
    UnderivableError,
    UnspecifiedError,
)
from tests.oracle.functions import product, scalar, to_user
from tests.oracle.logic import Atom, Clause, Truth, ground, labels, stratify, variables
from tests.oracle.weights import Weights, constant_slot, written_value

SUM, AVG = Combination("SUM"), Aggregation("AVG")
ONE = constant_slot(scalar(1))


class Answer(NamedTuple):
    sample: int
    atom: Atom
    value: torch.Tensor | None  # None for an underivable query, where those are allowed


def interpret(entries, samples, weights=None):
    """The value of each query of `samples`, a list of `(queries, facts)`."""
    return [answer.value for answer in Interpreter(entries, weights).answers(samples)]


class Interpreter:
    """A template with its weights.

    `weights` are the learnable ones in the order of their numbers; without them, written values
    and seeded draws are used. Either way they are in `self.weights`, to take gradients for.
    `jitter` adds seeded noise of that size to the input of every function, which shows whether
    a result hangs on rounding. `self.warnings` collects the messages of checks that warn.
    """

    def __init__(self, entries, weights=None, *, seed=0, jitter=0.0):
        table = Weights(weights, seed)
        self.jitter, self.noise = jitter, torch.Generator().manual_seed(seed)
        self.rules, self.checks, self.literals, self.warnings = {}, [], [], []
        self.settings = defaultdict(dict)
        facts = []
        for entry in table.resolve(entries):
            match entry:
                case Literal() if not variables(entry.terms):
                    facts.append((ground(entry, {}), entry.weight or ONE))
                    self.literals.append(entry)
                case Literal():
                    self._add_rule(Rule(entry, ()))
                case Rule():
                    self._add_rule(entry)
                case Check():
                    self.checks.append(entry)
                    self.literals += entry.body
                case PredicateSettings():
                    for key in ("transformation", "combination", "offset"):
                        if (setting := getattr(entry.settings, key)) is not None:
                            self.settings[entry.predicate][key] = setting
                case _:
                    raise TypeError(f"{entry!r} is no template entry")
        self.weights, self.is_random = table.learnable, table.is_random
        self.facts = merged(facts)
        self.strata = stratify(list(self.rules))

    def _add_rule(self, rule):
        if not set(softmax_terms(rule)) <= set(variables(rule.head.terms)):
            raise InvalidError(f"agg_terms are not all in the head {rule.head.name}")
        self.rules[Clause(rule.head, rule.body)] = rule
        self.literals += [rule.head, *rule.body]

    def world(self, facts, queries=()):
        return World(self, list(facts), list(queries))

    def answers(self, samples, *, allow_underivable=False):
        found = []
        for index, (queries, facts) in enumerate(samples):
            world = self.world(facts, queries)
            for atom in (atom for query in queries for atom in world.expand(query)):
                absent = allow_underivable and atom not in world.truth.atoms
                found.append(Answer(index, atom, None if absent else world.value(atom)))
        return found

    def transform(self, function, value):
        return value if function is None else functions.transform(function, self._shaken(value))

    def combine(self, function, values):
        return functions.combine(function, [self._shaken(value) for value in values])

    def _shaken(self, value):
        if not self.jitter:
            return value
        noise = torch.randn(value.shape, generator=self.noise, dtype=torch.float64)
        return value + self.jitter * noise * (1 + value.detach().abs())


class World:
    """One sample: its true atoms, their groundings, and the values asked for so far."""

    def __init__(self, template, facts, queries):
        self.template = template
        self.facts = template.facts | merged(map(example_fact, facts))
        types = labels([*template.literals, *facts, *queries], ConstantTerm)
        self.truth = Truth(template.strata, self.facts, types)
        self._run_checks()
        self.groundings = defaultdict(dict)  # head -> clause -> tuples of valued ground literals
        self.stated = defaultdict(list)  # head -> slots, from rules with no valued literal
        for clause, rule in template.rules.items():
            self._ground(clause, rule)
        self._values = {}
        self._peers = cache(self._find_peers)

    def _run_checks(self):
        for check in self.template.checks:
            for binding in self.truth.firings(Clause(None, check.body)):
                message = check.message
                for name, constant in binding.items():
                    message = message.replace(f"{{{name}}}", constant)
                if not check.warn:
                    raise CheckError(message)
                self.template.warnings.append(message)

    def _ground(self, clause, rule):
        valued = [literal for literal in rule.body if is_valued(literal)]
        by_head = defaultdict(list)
        for binding in self.truth.firings(clause):
            by_head[ground(rule.head, binding)].append(tuple(ground(v, binding) for v in valued))
        for head, groundings in by_head.items():
            if valued:
                self.groundings[head][clause] = sorted(
                    groundings if rule.settings.duplicate_grounding else set(groundings),
                    key=lambda atoms: specials.order(c for a in atoms for c in a.constants),
                )
            else:
                offset = self.template.settings[head.predicate].get("offset")
                self.stated[head].append(rule.head.weight or offset or ONE)

    def expand(self, query):
        """The ground atoms that a query stands for."""
        if not variables(query.terms):
            return [ground(query, {})]
        types = labels([query], Variable)
        atoms = [a for a in self.groundings if self.truth.match(query, a, {}, types) is not None]
        return sorted(atoms, key=lambda atom: specials.order(atom.constants))

    def value(self, atom):
        """Compute what the atom needs, depth first, then the atom."""
        if atom not in self.truth.atoms:
            raise UnderivableError(str(atom))
        path = {atom: self._needs(atom)}
        while atom not in self._values:
            last = next(reversed(path))
            needed = next((other for other in path[last] if other not in self._values), None)
            if needed is None:
                self._values[last] = self._evaluate(last)
                del path[last]
            elif needed in path:
                raise CycleError(", ".join(map(str, list(path)[list(path).index(needed) :])))
            else:
                path[needed] = self._needs(needed)
        return to_user(self._values[atom])

    def _needs(self, atom):
        for clause in self.groundings.get(atom, ()):
            valued = [literal for literal in clause.body if is_valued(literal)]
            for head in self._peers(clause, atom):
                for grounding in self.groundings[head][clause]:
                    yield from (a for v, a in zip(valued, grounding, strict=True) if not v.special)

    def _find_peers(self, clause, atom):
        """The heads whose groundings a rule reads to give this one its value."""
        rule = self.template.rules[clause]
        if not softmax_terms(rule):
            return [atom]
        names = [term.name if isinstance(term, Variable) else None for term in rule.head.terms]
        varying = {names.index(name) for name in softmax_terms(rule)}
        others = [place for place in range(len(names)) if place not in varying]
        return [
            head
            for head, clauses in self.groundings.items()
            if clause in clauses and all(head.constants[i] == atom.constants[i] for i in others)
        ]

    def _evaluate(self, atom):
        if atom in self.groundings:
            settings = self.template.settings[atom.predicate]
            inputs = [settings["offset"].value] if "offset" in settings else []
            inputs += [self._rule_value(clause, atom) for clause in self.groundings[atom]]
            combined = self.template.combine(settings.get("combination", SUM), inputs)
            return self.template.transform(settings.get("transformation"), combined)
        if atom in self.stated:
            return merged((atom, slot) for slot in self.stated[atom])[atom].value
        return self.facts[atom].value

    def _rule_value(self, clause, atom):
        rule = self.template.rules[clause]

        def inputs(head):
            return [self._grounding_value(rule, atoms) for atoms in self.groundings[head][clause]]

        if softmax_terms(rule):
            peers = self._peers(clause, atom)
            means = [self.template.combine(AVG, inputs(head)) for head in peers]
            if not all(mean.isfinite().all() for mean in means):
                raise UnspecifiedError("a softmax across heads of what is not finite")
            shares = self.template.combine(Aggregation("SOFTMAX"), means)
            value = shares.flatten()[peers.index(atom)]
        else:
            value = self.template.combine(rule.settings.aggregation or AVG, inputs(atom))
        return weighted(rule.head, value)

    def _grounding_value(self, rule, atoms):
        positions = [position for position, lit in enumerate(rule.body) if is_valued(lit)]
        leaves = {
            position: self._literal_value(rule.body[position], atom)
            for position, atom in zip(positions, atoms, strict=True)
        }
        root = rule.formula or Formula(None, tuple(positions))
        inputs = [] if rule.settings.offset is None else [rule.settings.offset.value]
        inputs += self._operand_values(root, leaves)
        combined = self.template.combine(root.function or rule.settings.combination or SUM, inputs)
        return self.template.transform(rule.settings.transformation, combined)

    def _operand_values(self, formula, leaves):
        """Unvalued leaves drop out, as do nodes left empty."""
        values = []
        for operand in formula.operands:
            if isinstance(operand, int):
                values += [leaves[operand]] if operand in leaves else []
            elif inputs := self._operand_values(operand, leaves):
                if isinstance(operand.function, Transformation):
                    values.append(self.template.transform(operand.function, *inputs))
                else:
                    values.append(self.template.combine(operand.function, inputs))
        return values

    def _literal_value(self, literal, atom):
        if literal.special:
            value = scalar(specials.calculate(atom.name, *atom.constants))
        else:
            value = self._values[atom]
        for function in literal.functions:
            value = self.template.transform(function, value)
        return weighted(literal, value)


def is_valued(literal):
    if literal.special:
        return literal.name.endswith("_eval") and not literal.negated
    return not literal.hidden and not literal.negated


def weighted(literal, value):
    return value if literal.weight is None else product(literal.weight.value, value)


def softmax_terms(rule):
    aggregation = rule.settings.aggregation
    return (aggregation and aggregation.get("agg_terms")) or ()


def example_fact(literal):
    if not isinstance(literal, Literal) or literal.negated or variables(literal.terms):
        raise InvalidError(f"{literal} cannot stand in an example")
    if literal.weight is None:
        return ground(literal, {}), ONE
    if literal.weight.values is None:
        raise InvalidError(f"{ground(literal, {})} has a shape and no value")
    return ground(literal, {}), constant_slot(written_value(literal.weight))


def merged(facts):
    """Atom to slot. Of equal values the first stands."""
    slots = {}
    for atom, slot in facts:
        first = slots.setdefault(atom, slot)
        if first is not slot and not first.agrees_with(slot):
            raise ConflictError(f"{atom} has two values")
    return slots
