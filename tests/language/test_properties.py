"""Any template reads back from its text, and any text gives a template or an NscError."""

import random
import re

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nsc import Aggregation, C, Check, Combination, F, Metadata, R, Template, Transformation, init
from nsc.errors import NscError
from nsc.language import Weight
from nsc.language.parameters import PARAMETERS
from nsc.language.parser import parse_statements
from nsc.language.terms import Variable

MODULES = [torch.nn.ReLU(), torch.nn.Tanh()]

awkward = st.sampled_from(["import", "true", "_", "A", "1", "1e5", "e1", "a b", "x-1", "/*", "%"])
words = st.sampled_from("ab") | awkward | st.text(st.characters(), min_size=1, max_size=3)
labels = st.none() | words
numbers = st.integers(-3, 3) | st.floats(allow_nan=False, allow_infinity=False)
small = st.floats(0, 1)
sizes = st.integers(1, 3)

terms = st.builds(Variable, words, labels) | st.builds(C, words | numbers | st.just(""), labels)
names = words.filter(lambda name: name[0] != "_")
atoms = st.builds(lambda name, terms: R.get(name)(terms), names, st.lists(terms, max_size=2))

initializers = st.one_of(
    st.sampled_from([None, init.Glorot(), init.He(), init.Torch(), init.Longtail()]),
    *(st.builds(kind, small) for kind in (init.Uniform, init.Normal, init.Constant)),
)
rows = sizes.flatmap(lambda n: st.lists(st.lists(numbers, min_size=n, max_size=n), min_size=1))
data = numbers | st.lists(numbers, min_size=1, max_size=3) | rows.map(lambda rows: rows[:3])
marks = {"name": labels, "fixed": st.booleans()}
weights = st.builds(Weight.of, data, **marks) | st.builds(
    Weight.of, st.tuples(sizes, sizes), initializer=initializers, **marks
)


def plain(kind):
    def complete(name):
        return not any(p.required for p in PARAMETERS.get((kind.__name__, name), ()))

    return st.sampled_from([member for name, member in kind.members().items() if complete(name)])


transformations = st.one_of(
    plain(Transformation),
    st.just(F.reverse),
    st.sampled_from([F.slice(rows=(0, 2)), F.slice(cols=(1, 2)), F.elementwise("relu6")]),
    st.builds(F.leaky_relu, numbers) | st.builds(F.norm, small) | st.builds(F.dropout, small),
    st.builds(F.reshape, st.tuples(sizes, sizes)),
    st.builds(F.take, st.lists(st.integers(0, 100), min_size=1, max_size=10)),
    st.builds(F.module, st.sampled_from(MODULES)),
)
combinations = plain(Combination) | st.just(F.concat(axis=0))


@st.composite
def valued(draw, functions=2):
    literal = draw(atoms)
    for function in draw(st.lists(transformations, max_size=functions)):
        literal = function(literal)
    return literal[draw(weights)] if draw(st.booleans()) else literal


tests = st.one_of(
    atoms.map(lambda atom: ~atom),
    atoms.map(lambda atom: R.hidden.get(atom.name)(atom.terms)),
    st.builds(R.special._in, terms, terms),
    st.builds(lambda a, b: ~R.hidden.special.add_eval(a, b), terms, terms),
    st.just(R.special.alldiff(...)),
)


@st.composite
def rules(draw):
    leaves = draw(st.lists(valued() | tests, min_size=1, max_size=3))

    def operand(depth):
        kind = draw(st.integers(0, 2)) if depth else 0
        if kind == 1:
            return draw(transformations)([operand(depth - 1)])
        if kind == 2:
            return draw(combinations)([operand(depth - 1) for _ in range(draw(sizes))])
        return draw(st.sampled_from(leaves))

    head = draw(valued(functions=0))
    aggregations = plain(Aggregation) | st.just(F.softmax_agg(agg_terms=head.variables))
    flags = st.none() | st.booleans()
    metadata = Metadata(
        aggregation=draw(st.none() | aggregations),
        duplicate_grounding=draw(flags),
        learnable=draw(flags),
    )
    return (head <= [operand(2) for _ in range(draw(sizes))]) | metadata | draw(shared_settings)


shared_settings = st.builds(
    Metadata,
    transformation=st.none() | transformations,
    combination=st.none() | combinations,
    offset=st.none() | weights,
)
entries = st.one_of(
    rules(),
    valued(functions=0),
    st.builds(lambda name, arity, meta: R.get(name) / arity | meta, names, sizes, shared_settings),
    st.builds(Check, st.lists(atoms | tests, min_size=1, max_size=2), st.text(), st.booleans()),
)


@settings(
    max_examples=250,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(entries, max_size=3))
def test_templates_read_back_from_their_text(entries):
    template = Template(entries)
    read = Template.parse(str(template), modules=template.modules)
    assert read == template
    assert list(map(hash, read)) == list(map(hash, template))


SEEDS = [
    '$w={2,3|normal(std=0.5)} h(X, t:a) :- <[1,2]> ~a(X, _), !*b("A\\n", ?"y"), @next(X, 1), 2.',
    "h(X) :- [2,2|0,0:1, (1,1: -2e-1)] a(X). [activation=sum-tanh, offset=$b] $b=[[1,2][3,4]] c.",
    "h(Y) :- #avg(#slice(rows=(0,1))(a), #tanh((b)), #1). [aggregation=softmax(agg_terms=[Y])]",
    "h :- 2 #module(0)(#take(indices=[0,1])(a)). [learnable=false, combination=concat(axis=0)]",
    'h/1 [activation=leakyrelu(0.1)] h/1 {2} #check "m" :- a(X). /* c */ % d\n',
    "1 p(a), 0.5 p(_) :- [1,2] e(a, 1.5), *f. q(X).",
]
PIECE = re.compile(r"\w+|:-|.", re.DOTALL)
PIECES = [
    *(piece for seed in SEEDS for piece in PIECE.findall(seed)),
    *("9" * 5000, "1e999", "-1", '""', "import ", "\0", "\ud800", "\u0663", "\x1c", "\r", "\\"),
]


def mutate(rng):
    pieces = PIECE.findall(rng.choice(SEEDS))
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(pieces))
        pieces[at : at + rng.choice([0, 1, 1, 2])] = rng.choices(PIECES, k=rng.randint(0, 1))
    return "".join(pieces)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore::nsc.errors.NscWarning")
def test_damaged_text_is_read_or_refused(seed):
    rng, read = random.Random(seed), 0
    for text in (mutate(rng) for _ in range(700)):
        try:
            parse_statements(text, "data")
        except NscError as error:
            assert str(error).startswith("data:")
        try:
            template = Template.parse(text, modules=MODULES, imports=False)
        except NscError as error:
            assert str(error).startswith("<text>:")
        else:
            read += 1
            assert Template.parse(str(template), modules=template.modules) == template
    assert read > 20  # or the damage is too heavy to reach past the grammar
