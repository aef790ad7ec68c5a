"""The values that PyNeuraLogic 0.9.2 gives for small programs, from nsc and from the oracle."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import nsc
from nsc.language.parser import parse_statements
from tests.oracle import interpret

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())

pytestmark = [
    pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES]),
    pytest.mark.filterwarnings("ignore::nsc.errors.NscWarning"),
]


def evaluate(expression):
    names = ["R", "V", "C", "F", "Transformation", "Combination", "Aggregation", "Metadata"]
    return eval(expression, {name: getattr(nsc, name) for name in names})


def template_of(case):
    if case["syntax"] == "text":
        return nsc.Template.parse(case["template"])
    return nsc.Template(evaluate(case["template"]))


def python_samples(case):
    return list(zip(evaluate(case["queries"]), evaluate(case["examples"]), strict=True))


def text_samples(case):
    """Pair queries with examples without nsc's readers, which the oracle must not rely on."""
    examples, queries = (parse_statements(case[key], key) for key in ("examples", "queries"))
    if not queries:
        return [(example.label, example.atoms) for example in examples]
    if queries[0].label:
        facts = {(e.label[0].name, e.label[0].terms): e.atoms for e in examples}
        return [(q.atoms, facts[q.label[0].name, q.label[0].terms]) for q in queries]
    if len(examples) == 1:
        examples *= len(queries)
    return [(q.atoms, e.atoms) for q, e in zip(queries, examples, strict=True)]


def dataset_of(case, folder):
    if case["syntax"] == "python":
        return nsc.Dataset([nsc.Sample(*sample) for sample in python_samples(case)])
    files = {key: folder / f"{key}.txt" for key in ("examples", "queries") if case[key]}
    for key, path in files.items():
        path.write_text(case[key])
    return nsc.Dataset.from_files(**files)


def assert_matches(actual, expected):
    assert [np.shape(value) for value in actual] == [np.shape(value) for value in expected]
    for value, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(value, wanted, rtol=0, atol=1e-9)


@pytest.mark.parametrize("backend", ["torch", "auto"])
def test_compiled(case, backend, tmp_path):
    model = nsc.compile(template_of(case), dtype=torch.float64, backend=backend)
    assert_matches(model.predict(dataset_of(case, tmp_path)).tolist(), case["expected"])


def test_interpreted(case):
    samples = text_samples(case) if case["syntax"] == "text" else python_samples(case)
    values = interpret(template_of(case), samples)
    assert_matches([value.tolist() for value in values], case["expected"])
