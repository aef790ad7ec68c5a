"""Every conformance case builds, and its template survives printing."""

import json
from pathlib import Path

import pytest

import nsc
from nsc import Template
from nsc.language.parser import parse_statements

CASES = json.loads((Path(__file__).parents[1] / "conformance" / "cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case_builds_and_round_trips(case):
    if case["syntax"] == "python":
        template = Template(eval(case["template"], vars(nsc).copy()))
    else:
        template = Template.parse(case["template"])
        statements = parse_statements(case["examples"] + "\n" + case["queries"], "data")
        assert statements
    assert len(template) > 0
    assert Template.parse(str(template)) == template
