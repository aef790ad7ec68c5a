"""A program under construction: its template, its samples and the choice of its queries."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, product

import torch

from nsc.language.functions import Aggregation
from nsc.language.shapes import tensor_shape
from nsc.language.syntax import Rule, Weights
from nsc.language.terms import Variable
from nsc.language.weights import Weight
from tests.oracle import Interpreter, OracleError, UnspecifiedError
from tests.oracle.logic import Clause
from tests.oracle.rules import Relation, RuleMaker, written
from tests.oracle.specials import order

EVALS = ["add_eval", "sub_eval", "mul_eval", "div_eval", "mod_eval", "max_eval", "min_eval"]


@dataclass(frozen=True, repr=False)
class Program:
    entries: list
    samples: list  # of (queries, facts)
    origin: str = ""  # the call that makes it again

    def tensors(self):
        """The values of facts that are tensors."""
        weights = [fact.weight for _, facts in self.samples for fact in facts if fact.weight]
        return list({id(w.values): w.values for w in weights if torch.is_tensor(w.values)}.values())

    def __repr__(self):
        def text(atoms):
            return ", ".join(str(atom).removesuffix(".") for atom in atoms) + "."

        facts = [fact for _, facts in self.samples for fact in facts if fact.weight]
        tensors = sorted({fact.name for fact in facts if torch.is_tensor(fact.weight.values)})
        lines = ["", "% template", *map(str, self.entries)]
        lines += ["% examples" + (f"; tensors: {', '.join(tensors)}" if tensors else "")]
        lines += [text(facts) for _, facts in self.samples]
        lines += ["% queries", *(text(queries) for queries, _ in self.samples)]
        return "\n".join(lines)


class Builder(RuleMaker):
    def __init__(self, random, widths=(1, 2, 2, 3, 3, 4)):
        super().__init__(random, widths)
        self.entries, self.relations = [], []
        self.examples = [[] for _ in range(self.pick([1, 2, 2, 3, 4]))]
        self.few_values = self.chance(0.35)  # so that many atoms are equal
        self.tensor_rate = self.pick([0, 0, 0.5, 1])
        self._palettes, self._is_tensor = {}, {}

    def relation(self, name, arity, shape=None, ragged=False):
        self.relations.append(
            Relation(name, arity, self.shape() if shape is None else shape, ragged)
        )
        return self.relations[-1]

    def fact(self, relation, terms):
        shape = relation.shape
        if relation.ragged:
            shape = self.pick([(), (2, 1), (2, 1), (1, 2), (3, 1)])
        numbers = self.numbers(shape)
        if self.few_values:
            numbers = self.pick(self._palettes.setdefault(shape, [numbers, self.numbers(shape)]))
        weight = written(shape, numbers)
        if self._is_tensor.setdefault(relation.name, self.chance(self.tensor_rate)):
            tensor = torch.tensor(numbers, dtype=torch.float64).reshape(tensor_shape(shape))
            weight = Weight(shape, tensor.requires_grad_())
        if not shape and self.chance(0.1):
            weight = None
        return self.literal(relation.name, terms, weight=weight)

    def fill(self, relation, constants, density):
        """Facts over each sample's constants."""
        for facts, own in zip(self.examples, constants, strict=True):
            rows = product(own, repeat=relation.arity)
            facts += [self.fact(relation, row) for row in rows if self.chance(density)]

    def tables(self, relation, pool):
        """Tables of weights for the relation: mostly apart, and with constants that no fact has."""
        pool = [self.term(constant) for constant in [*pool, 5, "3.0", "z"]]
        self.random.shuffle(pool)
        cut = self.pick([len(pool), len(pool), 1, 4])
        for first in filter(None, [pool[:cut], pool[cut - self.chance(0.05) :]]):
            others = [self.random.sample(pool, self.pick([1, 4, 6])) for _ in range(relation.arity)]
            vocabularies = [first[: self.pick([5, 20])], *others[1:]]
            if cut == len(pool) and self.chance(0.25):
                vocabularies[-1] = self.pick([4, range(1, 7), range(6, -2, -2)])
            shape, marks = relation.shape, {}
            if shape == (1, 1) or self.chance(0.5):
                count = Weights(relation.name, vocabularies, shape).count
                rows = [self.numbers(shape) if shape else self.numbers(())[0] for _ in range(count)]
                marks = {"values": rows, "fixed": self.chance(0.3)}
            self.entries.append(Weights(relation.name, vocabularies, shape, **marks))
        if self.chance(0.3):
            terms = ["other", *self.random.choices(pool, k=relation.arity - 1)]
            fact = self.literal(relation.name, terms, weight=self.weight(relation.shape))
            self.entries.insert(self.random.randint(0, len(self.entries)), fact)

    def define(self, relation, bodies, *, squash=False):
        """Add settings and a rule for each `(head terms, atoms, tests)`."""
        in_predicate = squash and self.chance(0.5)
        settings, shape = self.predicate_settings(relation, squash=in_predicate)
        rules = []
        for terms, atoms, tests in bodies:
            head = self.literal(relation.name, terms)
            if not atoms:
                weight = self.weight(relation.shape) if relation.shape or self.chance(0.5) else None
                rules.append(Rule(replace(head, weight=weight), tuple(tests)))
            elif relation.ragged and not shape and self.chance(0.6):
                rules.append(self.loose_rule(head, atoms, tests))
            else:
                growing = [Aggregation.CONCAT, Aggregation.CONCAT(axis=0)]
                growing += [Aggregation.SOFTMAX] * 2 * (not shape)
                aggregation = self.pick(growing) if relation.ragged else None
                options = {"aggregation": aggregation, "squash": squash and not in_predicate}
                rules.append(self.rule(head, shape, atoms, tests, **options))
                if self.chance(0.04):
                    rules.append(rules[-1])
        self.entries += [*settings, *rules] if self.chance(0.3) else [*rules, *settings]

    def firing_body(self, relation, *arguments, **options):
        """Of a few random bodies, the first that fires more than once in the first sample."""
        try:
            truth = Interpreter(self.entries).world(self.examples[0]).truth
        except OracleError:
            truth = None
        for _ in range(self.pick([1, 4, 8, 8])):
            terms, atoms, tests = self.random_body(relation.arity, *arguments, **options)
            read = [self.literal(r.name, t, special=r.name in EVALS) for r, t in atoms]
            with suppress(OracleError):
                clause = Clause(self.literal(relation.name, terms), [*read, *tests])
                if truth is None or len(list(islice(truth.firings(clause), 2))) == 2:
                    break
        return terms, atoms, tests

    def random_body(self, arity, sources, constants, *, negatable=None, shifts=False):
        """Head terms, valued atoms and tests that join `sources` at random."""
        bound = []

        def known():
            return self.pick(bound) if bound and self.chance(0.9) else self.pick(constants)

        def joined():
            if self.chance(0.07):
                return self.pick(constants)
            fresh = [name for name in "XYZ" if name not in bound]
            if fresh and (not bound or self.chance(0.45)):
                bound.append(fresh[0])
                typed = self.types and self.chance(0.2)
                return Variable(fresh[0], self.pick(sorted(self.types.values())) if typed else None)
            return self.pick(bound)

        def atom(term, among=sources):
            relation = among[-1] if self.chance(0.3) else self.pick(among)
            return relation, [term() for _ in range(relation.arity)]

        def negated(term):
            relation, terms = atom(term, negatable or sources)
            return self.literal(relation.name, terms, negated=True)

        atoms = [atom(joined) for _ in range(self.pick([1, 1, 2, 2, 2, 3]))]
        guards = [atom(joined) for _ in range(self.pick([0, 0, 1]))]
        tests = [self.hidden(relation.name, terms) for relation, terms in guards]
        if tests and self.chance(0.1):
            tests[0] = replace(tests[0], weight=self.weight(()))
        if self.chance(0.15):
            tests.append(negated(lambda: "F" if self.chance(0.2) else known()))
        if self.chance(0.35):
            tests.append(self.random_special(known, bound, constants, shifts))
        if self.chance(0.08):
            atoms.append((Relation(self.pick(EVALS), 2), [known(), self.pick([known(), 2, 0])]))
        elif self.chance(0.07):
            atoms, tests = [], [*(self.hidden(r.name, terms) for r, terms in atoms), *tests]
        head = self.random.sample(bound, min(arity, len(bound))) if self.chance(0.8) else []
        head += [known() for _ in range(arity - len(head))]
        if head and self.chance(0.06):
            head[-1] = "U"
        return head, atoms, tests

    def random_special(self, known, bound, constants, shifts):
        """A test of known terms, or a special that gives the new variable N its constants."""
        a, b = known(), known()
        if self.chance(0.5):
            options = [(name, [a, b]) for name in ["eq", "neq", "lt", "leq", "gt", "geq", "next"]]
            options += [
                ("alldiff", [*bound, self.pick(constants)] if len(bound) < 2 else list(bound)),
                ("in", [a, *self.random.sample(constants, 3)]),
                ("maxcard", [self.pick([1, 2]), a, b, known()]),
                ("mod", [a, 2, self.pick([0, 1])]),
                (self.pick(["true", "anypred", "false"]), []),
            ]
            return self.special(*self.pick(options), negated=self.chance(0.3))
        options = [
            ("next", self.pick([[a, "N"], ["N", a]])),
            (self.pick(["add", "sub", "mod"]), self.random.sample([a, self.pick([b, 2]), "N"], 3)),
            (self.pick(["eq", "lt", "neq"]), [a, "N"]),
            ("in", ["N", self.pick([a, 1]), self.pick([7, "k"])]),
        ]
        options += [("shift", [a, self.pick([1, -1, 2, b]), "N"])] * shifts
        bound.append("N")
        return self.special(*self.pick(options))

    def finish(self):
        """The program, asking each sample for atoms of its derived predicates that have a value."""
        for facts in self.examples:
            if facts and self.chance(0.15):
                facts.append(self.pick(facts))
            if self.chance(0.5):
                self.random.shuffle(facts)
        if self.chance(0.15):
            self.examples.append(self.pick(self.examples))
        samples = [(self.queries(facts), facts) for facts in self.examples]
        fallback = [([self.literal(self.relations[-1].name, [0] * self.relations[-1].arity)], [])]
        return Program(self.entries, [sample for sample in samples if sample[0]] or fallback)

    def queries(self, facts):
        try:
            world = Interpreter(self.entries).world(facts)
        except OracleError:
            return [replace(fact, weight=None) for fact in facts[:1]]

        def sound(query):
            try:
                values = [world.value(atom) for atom in world.expand(query)]
            except UnspecifiedError:
                return False
            except OracleError:
                return self.chance(0.03)
            return 0 < len(values) < 30 and all(v.abs().max() < 1e4 for v in values)

        atoms = sorted(world.truth.atoms, key=lambda atom: (atom.name, order(atom.constants)))
        heads = {entry.head.name for entry in self.entries if isinstance(entry, Rule)}
        chosen = []
        for relation in reversed(self.relations):
            own = [atom for atom in atoms if atom.name == relation.name]
            if not own or (chosen and self.chance(0.4 if relation.name in heads else 0.95)):
                continue
            for atom in [own[-1], *self.random.choices(own, k=self.pick([0, 1, 3]))]:
                terms = atom.constants
                if self.chance(0.12):
                    terms = [self.pick([constant, "X", "Y"]) for constant in terms]
                chosen.append(self.literal(atom.name, terms))
        self.random.shuffle(chosen)
        with torch.no_grad():
            return [query for query in chosen if sound(query)]


def is_ground(literal):
    return not any(isinstance(term, Variable) for term in literal.terms)
