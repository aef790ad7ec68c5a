"""Rules and their settings can be edited in place, as users' own modules do."""

import copy
import pickle

import pytest

import nsc
from nsc.errors import ArgumentError, TemplateError
from tests.compat.harness import agree, build, column, library, trace

N = library("nsc.compat")
R, V = N.R, N.V


def graph(n):
    facts = [n.R.x(i)[column(i)] for i in range(3)]
    facts += [n.R.e(0, 1), n.R.e(2, 1), n.R.e(1, 1), n.R.kept(0), n.R.kept(2)]
    return n.Dataset([n.Sample(n.R.h(1)[[1.0, 0.0]], facts)])


def in_a_module(n):
    class Own(n.Module):
        def __call__(self):
            rule = n.R.h(n.V.I) <= n.R.x(n.V.J)
            rule.head = rule.head[2, 3]
            rule.body.append(n.R._e(n.V.J, n.V.I))
            rule.body += [n.R._kept(n.V.J)]
            assert rule.metadata is None
            rule.metadata = n.Metadata(aggregation=n.Aggregation.SUM)
            rule.metadata.transformation = n.Transformation.TANH
            return [rule]

    return Own()()


def on_a_built_in_module(n):
    rules = n.SAGEConv(3, 2, "h", "x", "e")()
    rules[0].body.append(n.R._kept(rules[0].body[0].terms[0]))
    rules[0].metadata = n.Metadata(aggregation=n.Aggregation.SUM)
    return rules


def by_operators_in_place(n):
    settings = n.Metadata()
    rule = n.R.h(n.V.I)[2, 3] <= n.R.x(n.V.J)
    rule & n.R._e(n.V.J, n.V.I)
    rule | settings
    settings.aggregation = n.Aggregation.SUM
    return [rule]


@pytest.mark.parametrize("rules", [in_a_module, on_a_built_in_module, by_operators_in_place])
def test_edits_do_what_they_do_in_neuralogic(rules):
    agree(lambda n: trace(build(n, rules(n)), graph(n)))


def test_an_edit_counts_until_the_model_is_built():
    rule, settings = R.y <= R.a, N.Metadata()
    template = N.Template()
    template += [rule, R.y / 0 | settings]
    rule.body.append(R.b)
    template[0].head = R.y[10.0]
    settings.transformation = N.Transformation.REVERSE
    model = template.build()
    rule.body.pop()
    settings.transformation = None
    dataset = N.Dataset([N.Sample(R.y, [R.a[2.0], R.b[3.0]])])
    assert model.test(dataset) == [-49.0]
    assert template.build().test(dataset) == [20.0]


def test_a_rule_equals_nscs_own_and_its_copies_are_apart():
    rule = (R.h(V.X) <= R.x(V.X)[2.0] * R.hidden.get("e")(V.X)) | [N.Aggregation.SUM]
    own = (nsc.R.h(V.X) <= nsc.R.x(V.X)[2.0] * nsc.R._e(V.X)) | [N.Aggregation.SUM]
    assert len({rule, own}) == len({R.a(1), nsc.R.a(1)}) == 1
    assert nsc.Template(rule) == nsc.Template(own)
    for twin in copy.copy(rule), copy.deepcopy(rule), pickle.loads(pickle.dumps(rule)):
        assert twin == rule
        twin.body.append(R.b)
        twin.metadata.aggregation = N.Aggregation.MAX
        assert twin != rule == own


def test_a_module_of_compat_serves_nscs_own_template():
    template = nsc.Template(N.Linear(2, 3, "h", "x"))
    assert nsc.Template.parse(str(template)) == template
    assert R.x(1).attach_activation_function(N.F.tanh).to_str(True) == "tanh(x(1))."


def test_bad_edits_are_errors():
    rule, model = R.y <= R.a, N.Model()
    with pytest.raises(AttributeError, match="meta_data"):
        rule.meta_data = N.Metadata()
    with pytest.raises(ArgumentError, match="aggregation must be"):
        N.Metadata().aggregation = N.Transformation.TANH
    with pytest.raises(TemplateError, match="put the body in parentheses"):
        model += R.h(V.X) <= R.f(V.Y), R._e(V.Y, V.X)
    model += rule
    rule.body.append(3)
    with pytest.raises(TemplateError, match="3 cannot be part of a body"):
        model.build()
