"""The text syntax against the Python one, and what it says about malformed text."""

import pytest

from nsc import C, Check, F, Metadata, R, Template, V, Weight, init
from nsc.errors import LimitError, NscError, ParseError
from nsc.language.parser import parse_statements
from nsc.language.printer import atom_text, brief, outline
from nsc.limits import Limits

LEAF = R.a[2]


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ("", []),
        ("a, 1e-2 b(). -0.1 c.", [R.a, R.b[0.01], R.c[-0.1]]),
        ("h(X) <= e(X, t:Y), !*f(Y).", R.h("X") <= (R.e("X", V.Y("t")), ~R._f("Y"))),
        ("p(01, 1.0, n:-1, x-1).", R.p("01", "1.0", C(-1, "n"), "x-1")),
        (r'p("Alice", "a", "\"%/*\\").', R.p(C("Alice"), "a", C('"%/*\\'))),
        ("h :- 2 ~a, *@next(1, 2).", R.h <= ((-R.a)[2], R.hidden.special.next(1, 2))),
        ("[[1,2] [3,4]] a. [[1, 2.]] b.", [R.a[[[1, 2], [3, 4]]], R.b[[[1, 2]]]]),
        ("[3|0:1, (2: -1)] a. [2|] b.", [R.a[[1, 0, -1]], R.b[[0, 0]]]),
        ("[2,2|0,1:1, 1,0:5] a. [1,2|0,1:3] b.", [R.a[[[0, 1], [5, 0]]], R.b[[[0, 3]]]]),
        ("{1,1} a. {3} b. $w = { 2, 3 } c.", [R.a[1,], R.b[3,], R.c["w":2, 3]]),
        ("$w=<2> h<=<[1]>a.", R.h["w":2].fixed() <= R.a[[1]].fixed()),
        ("{2|Uniform(scale=4)} a.", R.a[2,].initialized(init.Uniform(4))),
        ("h :- a, 2. [1,2] b.", [(R.h <= R.a) | Metadata(offset=2), R.b[[1, 2]]]),
        ("h :- a. [offset={2}]", (R.h <= R.a) | Metadata(offset=(2,))),
        ("h/2 5 1 a.", [R.h / 2 | Metadata(offset=5), R.a[1]]),
        ("*h/0 [Activation=SIGM]", R.h / 0 | [F.sigmoid]),
        ("h :- a. [activation=crosssum-tanh]", (R.h <= R.a) | [F.crossum, F.tanh]),
        ("h :- a. [learnable=false]", (R.h <= R.a) | Metadata(learnable=False)),
        ("h :- a. [activation=leakyrelu(0.2)]", (R.h <= R.a) | [F.leaky_relu(0.2)]),
        (
            "h/0 [offset=$b] $b=<5> a.",
            [R.h / 0 | Metadata(offset=Weight.of(5, name="b", fixed=True)), R.a["b":5].fixed()],
        ),
        ("a /* b /* c */ % */ . % /* d\nimport.", [R.a, R.get("import")]),
        ("h\u00a0:-\u200ba.\r% c\rb.", [R.h <= R.a, R.b]),
        ("h :- 2 #tanh(~a).", R.h <= F.tanh(-R.a)[2]),
        ("h :- #tanh((a)).", R.h <= F.tanh([R.a])),
        ("h :- #elproduct(2 a, #1), *b.", R.h <= (LEAF * LEAF, R._b)),
        ("h :- #softmax_comb(a, #softmax(b)).", R.h <= F.softmax_comb(R.a, F.softmax(R.b))),
        ('#warn "no {X}" :- a(X), !b(X).', Check([R.a("X"), ~R.b("X")], "no {X}", warn=True)),
    ],
)
def test_text_means_what_python_does(text, entries):
    assert Template.parse(text) == Template(entries)


def test_each_underscore_is_a_fresh_variable():
    (rule,) = Template.parse("h(_) :- a(_, _1), b(t:_, _1).")
    names = [term.name for literal in (rule.head, *rule.body) for term in literal.terms]
    assert len(set(names)) == 4
    assert names[2] == names[4] == "_1"


def test_weights_on_unvalued_literals_are_read_and_kept():
    (rule,) = Template.parse("h :- 2 *a, 3 !b.")
    assert [(lit.valued, lit.weight.values[0]) for lit in rule.body] == [(False, 2), (False, 3)]


def test_nodes_know_their_place():
    (rule,) = Template.parse("/* two\nlines */ h(X) :- {16,8} feature(X).")
    assert (rule.span.line, rule.span.column, rule.span.length) == (2, 10, 26)
    assert rule.body[0].weight.span.excerpt().splitlines() == [
        "    lines */ h(X) :- {16,8} feature(X).",
        "                     ^^^^^^",
    ]


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("h :- a", 7, "end it with a full stop"),
        ("h :- a b.", 8, "comma or a full stop missing"),
        ("h :- .", 6, "expected an atom"),
        ("h :- Edge.", 6, "lower-case"),
        ("h :- _edge.", 6, r"\*edge"),
        ("h :- not a.", 10, "negation is !"),
        ("h(f(X)).", 4, "terms do not nest"),
        ("h(žena).", 3, "double quotes"),
        ('h("a).', 3, "not closed"),
        (r'h("\d").', 3, "unknown escape"),
        ("# comment", 1, "comments start with %"),
        ("a. /* /* */", 4, "never closed"),
        ("a, b :- c.", 4, "one head"),
        ("!h :- a.", 2, "a head cannot be negated"),
        ("@true.", 2, "a fact cannot be a special"),
        ("~a.", 2, "a fact cannot have a function"),
        ("h :- 2, a.", 6, "no atom"),
        ("h :- 0,5 a.", 6, "decimal point"),
        ("1,200.5 a.", 1, "no commas"),
        ("h :- a.\x1a", 8, "end-of-file mark"),
        ("```prolog", 1, "Markdown"),
        ("\x1b[32mh :- a.", 1, "colour code"),
        ("h :- a, 2. [offset=3]", 9, "two offsets"),
        ("h :- @nxt(X,Y).", 7, "did you mean next"),
        ("h :- @next(X).", 7, "takes 2 terms"),
        ("h :- a [activation=tanh].", 8, "follow the full stop"),
        ("h :- a. [activation=tanh].", 26, "no full stop follows"),
        ("h :- a. [tanh]", 9, r"\[key=value"),
        ("h :- a. [activaton=tanh]", 10, "did you mean activation"),
        ("h :- a. [activation=tahn]", 21, "did you mean tanh"),
        ("h :- a. [activation=sum]", 21, "can be the combination"),
        ("h :- a. [activation=tanh(1)]", 21, "no parameters"),
        ("h :- a. [activation=reshape]", 21, "needs its parameter"),
        ("h :- a. [activation=tanh, activation=relu]", 27, "set twice"),
        ("h :- a. [learnable=2]", 20, "true or false"),
        ("h :- e(Y). [aggregation=softmax(agg_terms=[Y])]", 1, "not a variable of the head"),
        ("h/1 [aggregation=sum]", 1, "setting of rules"),
        ("h(X)/1 5", 1, "plain name"),
        ("h/0 [offset=$b]", 13, r"no weight is named \$b"),
        ("[1,,2] a.", 1, "number is missing"),
        ("[1 2] a.", 1, "found '1 2'"),
        ("[1_0] a.", 1, "found '1_0'"),
        ("[nan] a.", 1, "finite"),
        ("nan a.", 5, "finite"),
        ("1e999 a.", 1, "too large"),
        ("[1,1e999] a.", 1, "too large"),
        ("[[1,2],[3]] a.", 1, "differ in length"),
        ("[2|2:1] a.", 1, "start at 0"),
        ("[2|0:1, 0:2] a.", 1, "twice"),
        ("[2,2|1:1] a.", 1, "outside"),
        ("{0} a.", 1, "positive integers"),
        ("{2|he(gain=2)} a.", 1, "no parameters"),
        ("h :- 2 #sum(a, b).", 6, "takes no weight"),
        ("h :- #tanh(!a).", 6, "takes no function"),
        ("h :- #sum(a, #2).", 14, "no literal number 2"),
    ],
)
def test_errors_name_the_place_and_the_cause(text, column, message):
    with pytest.raises(NscError, match=message) as caught:
        Template.parse(f"fine.\n{text}")
    assert str(caught.value).startswith(f"<text>:2:{column}: ")
    assert text in str(caught.value)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("h :- " + "#avg(b, " * 101 + "a" + ")" * 101 + ".", "nesting"),
        ("h :- " + "~" * 101 + "a.", "nesting"),
        ("/*" * 101 + "*/" * 101 + "a.", "nesting"),
    ],
    ids=["expression", "functions", "comment"],
)
def test_nesting_is_limited_and_the_limit_can_be_raised(text, limit):
    with pytest.raises(LimitError, match=limit):
        Template.parse(text)
    assert len(Template.parse(text, limits=Limits(nesting=101))) == 1


def test_a_sparse_weight_is_measured_before_it_is_made():
    with pytest.raises(LimitError, match="1,000,000,000,000 elements"):
        Template.parse("[1000000,1000000|0,0:1] a.")
    with pytest.raises(LimitError, match="weight_size"):
        parse_statements("[5|] a.", "data", limits=Limits(weight_size=4))


@pytest.mark.parametrize("piece", ["[", "(", "{", '"', "#sum(", "1", "/*", "[[1],", "[ ", "\\"])
def test_long_runs_of_one_piece_are_refused(piece):
    with pytest.raises(NscError):
        Template.parse("h :- " + piece * 10_000)


def test_statements():
    first, second = parse_statements("1 p(a), 0 p(b) :- e(a,X), [1,2] *f.\n  {2} q.", "data")
    assert first.label == (R.p("a")[1], R.p("b")[0])
    assert [str(atom) for atom in first.atoms] == ["e(a, X)", "[1,2] *f"]
    assert (second.label, second.atoms, str(second.span)) == ((), (R.q[2,],), "data:2:3")


@pytest.mark.parametrize(
    "text", ["!a.", "~a.", "@true.", "a, 2.", "a :- b. [activation=tanh]", "a/0 2", "#sum(a).", "a"]
)
def test_statements_hold_only_atoms(text):
    with pytest.raises(ParseError, match="data:1:"):
        parse_statements(text, "data")


def test_outlines_are_fixed_for_ever():
    def rule(size, learnable):
        body = R.a(V.X)["w":size, 2], F.take(R.b, range(9))[size].fixed(), R._e(V.X, C("A"))
        settings = Metadata(transformation=F.leaky_relu(0.5), offset=size, learnable=learnable)
        return (R.h(V.X)[size,] <= body) | settings

    expected = (
        '{} h(X) :- $w={} a(X), {} #take(indices=[9:419ce84f0e9d])(b), *e(X, "A"), {}. '
        "[transformation=leakyrelu(slope=0.5)]"
    )
    assert outline(rule(2, None)) == outline(rule(3, False)) == expected
    assert outline(R.e(1)[2,].initialized(init.He())) == "{} e(1)."


def test_brief_text_hides_long_values():
    assert brief(R.h[[1, 2]] <= R.a[[[0.5] * 3] * 3]) == "[1,2] h :- {3,3} a."
    assert brief(F.take(range(100))) == "take(indices=[100 indices])"
    assert atom_text("p", ["a", "Ab", "007"]) == 'p(a, "Ab", 007)'
    assert atom_text("p", []) == "p"
