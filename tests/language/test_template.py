import copy
import pickle

import pytest
import torch

from nsc import Check, F, Metadata, R, Template, V
from nsc.errors import NscError, ParseError, TemplateError


class Layer:
    def __call__(self):
        return [R.g <= R.h[2, 2], R.g / 0 | [F.tanh]]


def test_entries_keep_their_order_and_repeats():
    rule = R.h <= R.a
    template = Template([rule])
    template += rule
    template += [R.a[1], (entry for entry in [Layer()])]
    template += Template(Check(R.b, "no"))
    assert list(template) == [rule, rule, R.a[1], *Layer()(), Check(R.b, "no")]
    assert (len(template), template[2]) == (6, R.a[1])


def test_copies_are_equal_and_independent():
    template = Template([Layer(), R.a[[1, 2]], R.k <= F.take(R.a, [1, 0]) * R.b])
    pickled = pickle.loads(pickle.dumps(template))
    for twin in (template.copy(), copy.copy(template), copy.deepcopy(template), pickled):
        assert twin == template
        assert set(twin) == set(template)
        twin += R.z
        assert twin != template
    assert len(template + template) == 2 * len(template) == 8


def test_a_body_without_parentheses_is_refused():
    template = Template()
    with pytest.raises(TemplateError, match=r"h\(X\) <= \(f\(Y\), \*edge\(Y, X\)\)"):
        template += R.h(V.X) <= R.f(V.Y), R._edge(V.Y, V.X)
    template += R.h(V.X) <= R.f(V.X), R.f(1)
    template += [R.h(V.X) <= R.g(V.X), R.g(V.X)]
    assert len(template) == 4


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (~R.a, "a fact cannot be negated"),
        (R.a.T, "a fact cannot have a function"),
        (R.special.true, "a fact cannot be a special"),
        (R.a[float("nan")], "NaN"),
        (R.h <= R.a[torch.tensor([1, torch.nan])], "NaN"),
        (R.h / 0 | Metadata(offset=float("inf")), "infinity"),
        ("h :- a.", "Template.parse"),
        (R.h / 1, "give it settings"),
        (R.a & R.b, "needs a head"),
        (F.tanh, "settings follow"),
        (Layer, "add an instance"),
        (torch.nn.Linear(1, 1), "F.module"),
        (V.X, "cannot be added"),
        (lambda: None, "None cannot be added"),
    ],
)
def test_nothing_is_added_after_an_error(bad, message):
    template = Template([R.first])
    with pytest.raises(NscError, match=message):
        template += [R.second, bad]
    assert list(template) == [R.first]


def test_torch_modules_are_numbered_and_given_back():
    first, second = torch.nn.Linear(1, 1), torch.nn.ReLU()
    template = Template(
        [(R.h <= F.module(first, R.a)) | [F.module(second)], R.h / 0 | [F.module(first)]]
    )
    text = str(template)
    assert text == "h :- #module(0)(a). [transformation=module(1)]\nh/0 [transformation=module(0)]"
    assert template.modules == [first, second]
    assert Template.parse(text, modules=template.modules) == template
    assert Template.parse(text, modules={1: second, 0: first}) == template
    with pytest.raises(ParseError, match=r"module\(1\) was not given"):
        Template.parse(text, modules=[first])
    twin, modules = copy.deepcopy((template, template.modules))
    assert twin.modules == modules != template.modules
