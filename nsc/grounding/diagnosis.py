"""What a template and a dataset together show to be wrong or doubtful."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

from nsc.analysis.clauses import is_internal
from nsc.analysis.lint import similar
from nsc.analysis.logic import literals_of
from nsc.data.columns import Queries
from nsc.data.provenance import cells_behind
from nsc.errors import DataError, GroundingError, warn
from nsc.grounding.blockers import trail
from nsc.grounding.goals import SAMPLE
from nsc.grounding.levels import Cycle, levels
from nsc.grounding.pruning import network_of
from nsc.grounding.solver import Solver
from nsc.grounding.stages import Graph, Stage, components
from nsc.language.functions import Aggregation
from nsc.language.printer import brief
from nsc.language.specials import SPECIALS
from nsc.language.syntax import Literal, Rule
from nsc.language.terms import Constant, Predicate, Variable

_PLACEHOLDER = re.compile(r"\{([^{}\s]+)\}")
_LISTED = 8
_TILDE = "in text, ! negates, and ~ is REVERSE: 1 minus the value"


def given_predicates(solver: Solver) -> set[Predicate]:
    logic = solver.logic
    given = {block.predicate for block in solver.data.facts}.union(logic.facts, logic.clauses)
    return {predicate for predicate in given if not is_internal(predicate)}


def read_predicates(solver: Solver) -> set[Predicate]:
    return {literal.predicate for entry in solver.logic.entries for literal in literals_of(entry)}


def warn_of_undefined(
    solver: Solver, excused: Collection[Predicate] | None, seen: Collection[Predicate]
) -> None:
    """Data may lack the `excused` predicates; None excuses all that do not look like a slip.

    Another arity of a given name looks like one, unless earlier data had it: it was `seen`.
    So do new facts that nothing reads, where those of a predicate that was seen are missing.
    """
    given = given_predicates(solver)
    rules = [entry for entry in solver.logic.entries if isinstance(entry, Rule)]
    uses = {x.predicate: (rule, x) for rule in rules[::-1] for x in rule.body if not x.special}
    unread = given - read_predicates(solver) if uses.keys() - given else set()
    strays = unread.difference(seen, solver.logic.facts, solver.logic.clauses)
    strays -= {block.predicate for block in solver.data.queries}
    for predicate, (rule, literal) in uses.items():
        if predicate in given:
            continue
        other = similar(predicate, unread)
        if other is None and predicate not in seen:
            other = min((p for p in given if p.name == predicate.name), default=None)
        if other is None and predicate in seen:
            other = min((p for p in strays if p.arity == predicate.arity), default=None)
        if other is None and (excused is None or predicate in excused):
            continue
        other, mark = other or similar(predicate, given), "_" * literal.hidden
        warn(
            f"no fact or rule gives {mark}{predicate}, which {brief(rule)} reads",
            literal.span if literal.span and literal.span.column else rule.span,
            hint=_suggestion(literal, other),
        )


def _suggestion(literal: Literal, other: Predicate | None) -> str | None:
    if other is not None:
        return f"did you mean {'_' * literal.hidden}{other}?"
    if literal.name in SPECIALS:
        return f"the special predicate is R.special.{literal.name}, or @{literal.name} in text"
    return _TILDE if _has_tilde(literal) else None


def _has_tilde(literal: Literal) -> bool:
    in_text = literal.span is not None and literal.span.column > 0
    return in_text and [function.name for function in literal.functions] == ["REVERSE"]


def warn_of_added_ones(solver: Solver, needed: Iterable[Stage]) -> None:
    """A relation that was meant to select atoms, but is not hidden, adds its value 1 to theirs."""
    blocks, logic = solver.data.facts, solver.logic
    plain = {block.predicate for block in blocks if block.values is None}
    plain -= {block.predicate for block in blocks if block.values is not None}
    plain -= logic.facts.keys() | logic.clauses.keys()
    rules = {id(s.origin): s.origin for s in needed if isinstance(s.origin, Rule)} if plain else {}
    for rule in rules.values():
        for literal in rule.body:
            if literal.predicate in plain and _has_tilde(literal):
                plain.remove(literal.predicate)
                warn(
                    f"the facts of {literal.predicate} have no value, so {brief(literal)} is 0 "
                    f"where they are true, and elsewhere {brief(rule)} does not fire",
                    rule.span,
                    hint=_TILDE,
                )
        valued, combination = [x for x in rule.body if x.valued], rule.settings.combination
        if (
            rule.formula
            or len(valued) < 2
            or rule.settings.aggregation == Aggregation.COUNT
            or (combination and combination.name not in ("SUM", "AVG"))
        ):
            continue
        for literal in valued:
            if literal.predicate in plain and literal.weight is None and not literal.functions:
                plain.remove(literal.predicate)
                warn(
                    f"the facts of {literal.predicate} have no value, so {brief(literal)} adds 1 "
                    f"to each grounding of {brief(rule)}",
                    rule.span,
                    hint=f"if it only selects atoms, write R._{literal.name} or *{literal.name}",
                )


def run_checks(solver: Solver) -> None:
    for condition in sorted(solver.logic.conditions, key=lambda each: not each.check.warn):
        check = condition.check
        found = solver.violations(condition, _PLACEHOLDER.findall(check.message))
        if not found.size:
            continue
        first = {str(key): int(column[0]) for key, column in found.columns.items()}
        sample = solver.sample_text(first.pop(SAMPLE)) if SAMPLE in first else ""
        names = {key: solver.constants.names[constant] for key, constant in first.items()}
        message = _filled(check.message, names)
        notes = [sample.strip(), f"and {found.size - 1:,} more like it" * (found.size > 1)]
        message += f" ({', '.join(filter(None, notes))})" * any(notes)
        if cells := cells_behind(solver.data, check.body, names):
            message += f"\n  {cells}"
        if not check.warn:
            given = given_predicates(solver)
            absent = (x.predicate for x in check.body if x.negated and x.predicate not in given)
            slips = ((p, similar(p, given - read_predicates(solver))) for p in absent)
            hint = next((f"no fact gives {p}; did you mean {q}?" for p, q in slips if q), None)
            raise DataError(message, check.span, hint)
        warn(message, check.span)


def _filled(message: str, names: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: names.get(match[1], match[0]), message)


def underivable(solver: Solver, block: Queries, row: int, count: int) -> GroundingError:
    terms = tuple(Constant(solver.constants.names[term]) for term in block.terms[:, row])
    atom = Literal(block.predicate.name, terms)
    steps = trail(solver, int(block.samples[row]), atom)
    lines = [f"the query {brief(atom)} ({block.origin.describe(row)}) cannot be derived"]
    lines[0] += f", nor can {count - 1:,} more" * (count > 1)
    shown = steps if len(steps) <= _LISTED else [*steps[:3], None, *steps[-2:]]
    lines += [f"  {step}, for {brief(step.rule)}" if step else "  ..." for step in shown]
    last, given = steps[-1].written if steps else atom, given_predicates(solver)
    if (not steps or steps[-1].is_missing_atom) and last.predicate not in given:
        suggestion = _suggestion(last, similar(last.predicate, given))
        absent = f"  no fact or rule gives {'_' * last.hidden}{last.predicate}"
        lines.append(f"{absent}; {suggestion}" if suggestion else absent)
    elif not steps:
        lines.append("  it is no fact, and the head of no rule matches it")
    elif steps[-1].is_missing_atom:
        pairs = zip(last.terms, steps[-1].literal.terms, strict=True)
        known = {v.name: c.name for v, c in pairs if type(v) is Variable and type(c) is Constant}
        others = (literal for literal in steps[-1].rule.body if literal.predicate != last.predicate)
        if cells := cells_behind(solver.data, others, known):
            lines.append(f"  {cells}")
    if solver.data.parents is not None:
        lines.append("  a query with as_of= sees no later event")
    return GroundingError(
        "\n".join(lines),
        steps[0].rule.span if steps else None,
        hint='pass missing="mask" to keep such queries, masked',
    )


def depth_of(graph: Graph, solver: Solver) -> int:
    """A bound on how often a path goes round a recursion. Raises if it can go round for ever."""
    parts = [members for members, cyclic in components(len(graph.stages), graph.edges()) if cyclic]
    network = network_of(graph.stages)
    back = {number for number, (reader, source) in enumerate(network.ends) if source >= reader}
    try:
        found = [own for members in parts for own in levels(network, members, back).values()]
    except Cycle as cycle:
        rows = [(graph.stages[stage], row) for stage, row in cycle.rows]
        named = (
            describe_row(solver, s, row, sample=False) for s, row in rows if s.atoms is not None
        )
        atoms = list(dict.fromkeys(named))
        shown = (
            atoms
            if len(atoms) <= 3 * _LISTED
            else [*atoms[:_LISTED], f"... ({len(atoms):,} atoms)"]
        )
        stage, row = next((s, row) for s, row in rows if s.atoms is not None)
        rule = next(s.origin for s, _ in rows if isinstance(s.origin, Rule))
        raise GroundingError(
            f"the value of {describe_row(solver, stage, row)} depends on itself, through the cycle "
            f"{', '.join([*shown, atoms[0]])}, in {brief(rule)}",
            rule.span,
            hint="add a step argument, so that each step reads the one before it",
        ) from None
    return max((int(own.max()) + 1 for own in found), default=0)


def describe_row(solver: Solver, stage: Stage, row: int, sample: bool = True) -> str:
    assert stage.atoms is not None
    atom = int(stage.atoms[row])
    return solver.describe(stage.predicate, atom) + solver.in_sample(stage.predicate, atom) * sample
