import torch

import nsc
from nsc import R, V
from nsc.language.parser import parse_statements


def atoms(text):
    return [atom for statement in parse_statements(text, "<test>") for atom in statement.atoms]


def data(facts="", queries=""):
    return nsc.Dataset([nsc.Sample(atoms(queries), atoms(facts))])


def model(text):
    return nsc.compile(nsc.Template.parse(text), dtype=torch.float64, seed=0)


def sequence(steps, name="x"):
    """A dataset with a scalar `x(a, step)` at each of these steps."""
    steps = list(steps)
    table = {"key": ["a"] * len(steps), "step": steps, "value": [s % 3 + 0.5 for s in steps]}
    return nsc.Dataset().add_facts(name, table, terms=["key", "step"], values="value")


def graph_rules():
    return nsc.Template(
        [
            R.h(V.X) <= R.f(V.X)[8, 8],
            R.h(V.X) <= (R.f(V.Y)[8, 8], R._edge(V.Y, V.X)),
            R.out(V.X) <= R.h(V.X)[1, 8],
        ]
    )
