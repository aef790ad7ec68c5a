import re
import shutil
from xml.etree import ElementTree

import pytest

import nsc
from nsc import C, R, V
from nsc.errors import ArgumentError, NscError, NscWarning
from nsc.language.printer import atom_text
from nsc.modules import GRU, Embedding
from tests.explain.support import data, graph_rules, model, sequence

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def nodes(drawing):
    """The first line of each node's label, by its name."""
    found = re.findall(r"^\t(\w+) \[label=(?:<<table.*?<td>(.*?)</td>)?", drawing.dot, re.M)
    return {name: re.sub("<.*?>", "", text) for name, text in found}


def edges(drawing):
    """From input to result, each with whether it is dashed."""
    titles, found = nodes(drawing), set()
    for a, b, look in re.findall(r"^\t(\w+) -> (\w+)(.*)", drawing.dot, re.M):
        a, b = (b, a) if "dir=back" in look else (a, b)
        found.add((titles[a], titles[b], "dashed" in look))
    return found


def test_the_rule_graph():
    drawing = nsc.draw(graph_rules())
    assert edges(drawing) == {
        ("f/1", "h(X)", False),
        ("edge/2", "h(X)", True),
        ("h(X)", "h/1", False),
        ("h/1", "out(X)", False),
    }
    assert "avg over Y" in drawing.dot
    assert nsc.draw(nsc.compile(graph_rules())).dot == drawing.dot


def test_a_gru_is_drawn_without_the_machinery_of_its_checks():
    drawing = nsc.draw(nsc.Template(GRU(2, 4, "h", "x")))
    assert len(nodes(drawing)) == 10
    assert ("h/2", "h__r(X0, T)", False) in edges(drawing)
    assert "not drawn: 4 checks" in drawing.dot


def test_templates_that_do_not_compile_are_drawn():
    drawing = nsc.draw(nsc.Template.parse("p :- !q. q :- !p."))
    assert edges(drawing) == {("p", "q", True), ("q", "p", True)}
    assert not nodes(nsc.draw(nsc.Template()))


def test_many_facts_or_like_rules_are_one_node():
    template = nsc.Template(Embedding(list(range(10_000)), 8, "e", "word"))
    template += [R.y(V.X)[8,] <= R._kind(V.X, n) for n in range(500)]
    drawing = nsc.draw(template)
    assert len(nodes(drawing)) == 5
    assert "10,000 facts" in drawing.dot
    assert "and 499 more like it" in drawing.dot


def test_the_ground_network():
    rules = model("h(X) :- f(Y), *e(Y, X), !off(X). y :- <2> h(a).")
    drawing = nsc.draw(rules, data("3 f(b), 5 f(c), e(b, a)."), "y")
    assert edges(drawing) == {
        ("f(b)", "h(a)", False),
        ("e(b, a)", "h(a)", True),
        ("!off(a)", "h(a)", True),
        ("h(a)", "y", False),
    }
    assert ">6<" in drawing.dot


def test_long_sequences_and_hubs_are_cut():
    rules = model("<0> h(a, 0). h(X, T) :- x(X, T), h(X, Z), @next(Z, T). y :- x(X, T).")
    chain = nsc.draw(rules, steps := sequence(range(1, 5001)), "h(a, 5000)", atoms=11)
    assert len(nodes(chain)) == 11
    assert "not drawn: 9,990 more atoms" in chain.dot
    hub = nsc.draw(rules, steps, "y", groundings=2)
    assert set(nodes(hub).values()) == {"y", "x(a, 1)", "x(a, 2)", "4,998 more groundings"}


def test_a_ground_cycle_is_drawn():
    rules = model("h(X) :- h(Y), *e(Y, X).")
    drawing = nsc.draw(rules, data("h(1), e(1, 2), e(2, 1)."), "h(1)")
    assert {("h(1)", "h(2)", False), ("h(2)", "h(1)", False)} <= edges(drawing)
    assert "depends on itself" in drawing.dot


@needs_dot
@pytest.mark.parametrize(
    "name", ['a"]; x -> y [', "\\N\\l\\", "<b>&amp;</td>>", "a:b:n", "two\nlines\0", "žluť 漢  字"]
)
def test_names_stay_text(name):
    template = nsc.Template([R.get(name)(C(name)) <= R.f(C(name))[name:2]])
    dataset = nsc.Dataset(nsc.Sample(R.get(name)(C(name)), R.f(C(name))[1]))
    for drawing in (nsc.draw(template), nsc.draw(template, dataset, 0)):
        picture = ElementTree.fromstring(drawing.svg())
        texts = [t.text.replace("\xa0", " ") for t in picture.iterfind(".//{*}text")]
        assert atom_text(name, [name]) in texts
        assert len(picture.findall(".//{*}g[@class='node']")) == 2


@needs_dot
@pytest.mark.parametrize(
    ("ending", "start"),
    [("dot", b"digraph"), ("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF")],
)
def test_save(tmp_path, ending, start):
    nsc.draw(graph_rules()).save(path := tmp_path / f"rules.{ending}")
    assert path.read_bytes().startswith(start)
    assert list(tmp_path.iterdir()) == [path]


@needs_dot
def test_a_notebook_gets_svg():
    assert "<svg" in nsc.draw(graph_rules())._repr_svg_()


def test_without_graphviz_only_rendering_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    drawing, old = nsc.draw(graph_rules()), tmp_path / "old.png"
    drawing.save(tmp_path / "rules.dot")
    assert (tmp_path / "rules.dot").read_text() == drawing.dot
    old.write_text("kept")
    for render in (drawing.svg, lambda: drawing.save(old)):
        with pytest.raises(NscError, match="Graphviz's program `dot`"):
            render()
    assert old.read_text() == "kept"
    with pytest.warns(NscWarning, match="Graphviz"):
        assert drawing._repr_svg_() is None


def test_bad_arguments(tmp_path):
    drawing = nsc.draw(graph_rules())
    for call, message in [
        (lambda: drawing.save(tmp_path / "rules.txt"), "ending in .dot, .svg"),
        (lambda: drawing.save(tmp_path / "none" / "rules.dot"), "cannot write"),
        (lambda: nsc.draw("h :- f."), "expected a Model or a Template"),
        (lambda: nsc.draw(graph_rules(), query="h(1)"), "pass its dataset"),
        (lambda: nsc.draw(graph_rules(), data("f(1).")), "a query is needed"),
        (lambda: nsc.draw(graph_rules(), atoms=0), "atoms must be a positive integer"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            call()
