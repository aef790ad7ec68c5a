"""Each public name's docstring mentions all its arguments, and its example runs."""

import doctest
import inspect
import re

import pytest

import nsc
from tests.test_public_api import MADE_BY_NSC, MEMBERS, result_classes

NAMES = [
    *(f"{m.__name__}.{name}" for m in (nsc, nsc.init, nsc.modules) for name in m.__all__),
    *(f"{owner}.{name}" for owner, names in MEMBERS.items() for name in names.split()),
]


@pytest.fixture(scope="module")
def owners():
    classes = {name: getattr(nsc, name) for name in MEMBERS if name in nsc.__all__}
    return {m.__name__: m for m in (nsc, nsc.init, nsc.modules)} | classes | result_classes()


@pytest.mark.parametrize("path", NAMES)
def test_docstring(path, owners):
    owner, _, name = path.rpartition(".")
    value = getattr(owners[owner], name)
    text = value.__doc__
    assert text and not text.startswith(f"{name}(")  # which a dataclass writes by itself
    if inspect.isroutine(value) or (inspect.isclass(value) and name not in MADE_BY_NSC):
        assert (
            set(inspect.signature(value).parameters) - {"self", *re.findall(r"\w+", text)} == set()
        )
    names = {"nsc": nsc, "R": nsc.R, "V": nsc.V, "C": nsc.C, "F": nsc.F}
    example = doctest.DocTestParser().get_doctest(text, names, path, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
