"""Give a program's facts times and its queries dates. The interpreter gets a sample per date."""

from dataclasses import replace
from random import Random

import numpy as np

from nsc.data.bundles import Horizon, Timing
from tests.oracle.compare import Undecided, check_program, dataset

DAYS = 6


class Calendar:
    """A predicate has no times, or random ones, or ones that follow its steps."""

    def __init__(self, seed):
        self.seed, random = seed, Random(seed)
        self.dates = [*random.sample(range(DAYS), 3), DAYS]
        self.exclusive = random.random() < 0.3
        self._kinds = random.choice(
            [["steps"], ["steps", None], ["steps", None, "random"], ["steps", "random", "fading"]]
        )

    def kind(self, name):
        return Random(f"{self.seed} {name}").choice(self._kinds)

    def time(self, name, terms):
        if self.kind(name) == "steps":
            return min(int(terms[-1]), DAYS) if terms and terms[-1].isdigit() else 0
        return Random(f"{self.seed} {name} {terms}").randrange(DAYS)

    def sees(self, date, fact):
        kind, time = self.kind(fact.name), self.time(fact.name, [term.name for term in fact.terms])
        time += self.exclusive / 2
        return kind is None or (time <= date and (kind != "fading" or date - 4 < time))


def check_dates(program, seed):
    calendar = Calendar(seed)
    given = [literal for sample in program.samples for part in sample for literal in part]
    if any(term.type for literal in given for term in literal.terms):
        raise Undecided  # a type has no time
    cut = [
        (queries, [fact for fact in facts if calendar.sees(date, fact)])
        for queries, facts in program.samples
        for date in calendar.dates
    ]
    data = dataset([(queries * len(calendar.dates), facts) for queries, facts in program.samples])
    store, dates = data._store, [np.repeat(calendar.dates, len(q)) for q, _ in program.samples]
    for number, bundle in enumerate(store.facts):
        if kind := calendar.kind(name := bundle.predicate.name):
            atoms = (store.book.spellings(terms) for terms in bundle.terms.T)
            times = np.array([calendar.time(name, terms) for terms in atoms])
            horizon = Horizon(times, 4) if kind == "fading" else None
            store.facts[number] = replace(bundle, timing=Timing(times), horizon=horizon)
    if not any(bundle.timing for bundle in store.facts):
        raise Undecided
    for number, bundle in enumerate(store.queries):
        queries = replace(bundle.queries, as_of=np.concatenate(dates)[bundle.queries.positions])
        store.queries[number] = replace(bundle, queries=queries, exclusive=calendar.exclusive)
    check_program(replace(program, samples=cut), masked=True, data=data, backend="torch")
