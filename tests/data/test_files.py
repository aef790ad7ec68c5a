"""Examples and queries files."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nsc import Dataset
from nsc.data.atoms import detached
from nsc.data.constants import Codebook
from nsc.data.files import parse
from nsc.data.plain import read_plain
from nsc.errors import NscError, NscWarning
from tests.data.readable import facts, queries


@pytest.fixture(params=["", "/* only the parser reads this */"], ids=["fast", "parser"])
def load(request, tmp_path):
    def load(examples=None, queries=None):
        paths = {}
        for role, text in {"examples": examples, "queries": queries}.items():
            if text is not None:
                paths[role] = tmp_path / f"{role}.txt"
                paths[role].write_text(text + request.param)
        return Dataset.from_files(**paths)

    return load


def test_statements_pair_by_position(load):
    data = load("1 a(1), [1,2] b(x, 1.0).\n*c. % the end\n", "1 h(1), 0 h(2).\n[0,1] g.\n")
    assert facts(data) == [{"a(1)": 1, "b(x,1.0)": [1, 2]}, {"c": None}]
    assert queries(data) == [(0, "h(1)", 1), (0, "h(2)", 0), (1, "g", [0, 1])]


def test_one_example_takes_all_queries(load):
    data = load("a(1),\na(2).", "h(2).\n0 h(1), 1 g.")
    assert queries(data) == [(0, "h(2)", None), (0, "h(1)", 0), (0, "g", 1)]


def test_without_examples_there_is_one_empty_one(load):
    data = load(None, "h.\ng.")
    assert (facts(data), len(queries(data))) == ([{}], 2)


def test_without_a_queries_file_labels_are_the_queries(load):
    data = load("1 p(a), 0 p(b) :- p(c), f.\ng.\n2 q :- f.")
    assert facts(data) == [{"p(c)": None, "f": None}, {"g": None}, {"f": None}]
    assert queries(data) == [(0, "p(a)", 1), (0, "p(b)", 0), (2, "q", 2)]


def test_labels_link_the_files_and_carry_importance(load):
    data = load("e(1) :- a.\ne(2) :- b.", "0.5 e(2) :- 1 h, 0 h.\ne(1) :- 1 h.\n3 e(2) :- 0 h.")
    assert [sample for sample, _, _ in queries(data)] == [1, 1, 0, 1]
    assert data.columns().queries[0].importance.tolist() == [0.5, 0.5, 1, 3]


def test_labels_that_a_queries_file_overrides_are_pointed_out(load):
    with pytest.warns(NscWarning, match="labels .* are not used"):
        assert queries(load("1 g :- a.", "h.")) == [(0, "h", None)]


def test_the_whole_syntax_is_read(load):
    data = load('[3|1:2] a("Al B"), [[1,2],[3,4]] m(t:x), $w=<2> n.', "h(X, _, X, _).")
    assert facts(data) == [{"a(Al B)": [0, 2, 0], "m(x)": [[1, 2], [3, 4]], "n": 2}]
    assert queries(data) == [(0, "h(?1,?2,?1,?3)", None)]


def test_facts_know_their_lines(load):
    (block,) = load("\n% two\nf(1),\n\nf(2). f(3)\n.").columns().facts
    assert [block.origin.describe(row)[-14:] for row in range(3)] == [
        f"examples.txt:{line}" for line in (3, 5, 5)
    ]


@pytest.mark.parametrize(
    ("examples", "asked", "words"),
    [
        ("a.\nb.\nc.", "h.\nh.", "3 examples, but .* 2 statements"),
        ("e :- a.\ne :- b.", "e :- h.", r"examples.txt:2: the label e is already"),
        ("e :- a.", "e :- h.\nf :- h.", r"queries.txt:2: no example .* label f"),
        ("e :- a.", "e :- h.\nh.", r"queries.txt:2: .* no label"),
        ("e :- a.", "e, f :- h.", "one atom"),
        ("e :- a.", "[1,2] e :- h.", "one number"),
        ("a.\nf(Alice).", None, r"examples.txt:2.*Alice.*variable"),
        ("h(X) :- f(X).", None, "variable"),
        ("{2,3} f.", None, "shape"),
        ("a,\n!b.", None, "examples.txt:2"),
        ("a,\n1e999 b.", None, "examples.txt:2"),
        ("a(1),\nb(2)", None, "examples.txt:2"),
        ("a(t:x), b(u:x).", None, "two types"),
        (None, None, "needs an examples file"),
    ],
)
def test_mistakes_name_their_place(load, examples, asked, words):
    with pytest.raises(NscError, match=words):
        load(examples, asked)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_are_the_same(tmp_path, encoding):
    (tmp_path / "e.txt").write_bytes("2 a(1),\r\nb.\r\n\r\nc.\r\n".encode(encoding))
    assert facts(Dataset.from_files(tmp_path / "e.txt")) == [{"a(1)": 2, "b": None}, {"c": None}]


def test_plain_files_and_arrays_need_no_heavy_library(tmp_path):
    (tmp_path / "e.txt").write_text("1 h :- bond(a, b, 0), [1, 2] c(a).\n")
    program = (
        "import sys, nsc; data = nsc.Dataset.from_files('e.txt');"
        "data.add_facts('f', {'a': ['x'], 'v': [1.5]}, terms='a', values='v').columns();"
        "print(*{'lark', 'duckdb', 'pandas'} & set(sys.modules), end='')"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")


def listing(statements, book):
    atoms = {}
    for group in statements.atoms.groups:
        values = [None] * len(group.atoms) if group.values is None else detached(group.values)
        for atom, terms, value in zip(group.atoms.tolist(), group.terms.T, values, strict=True):
            said = (group.predicate, book.spellings(terms), group.shape, np.array(value).tolist())
            atoms[atom] = (*said, statements.place(atom))
    return atoms, statements.count, statements.owners.tolist(), statements.in_label.tolist()


def _joined(*parts):
    return st.tuples(*parts).map("".join)


SPACE = st.sampled_from(["", "", " ", "\n", "\t ", " % c.\n"])
TERMS = st.sampled_from(["a", "b-1", "x_Y", "1", "01", "-1", "-0", "1.0", "1e3", " 7 ", "9" * 19])
ATOMS = _joined(
    st.sampled_from(["", "", "1 ", "-0.5 ", "1e-2\t", "[1]", "[1, 2.5] ", "[ -1e1,0 ]", "*"]),
    st.sampled_from(["p", "e1", "q-r", "import", "nan"]),
    st.lists(TERMS, max_size=3).map(lambda terms: f"({','.join(terms)})" if terms else ""),
)
LISTS = st.lists(_joined(SPACE, ATOMS, SPACE), min_size=1, max_size=3).map(",".join)
STATEMENTS = _joined(st.just("") | LISTS.map("{}:-".format), LISTS, st.sampled_from([".\n", ". "]))
FILES = st.lists(STATEMENTS, min_size=1, max_size=3).map("".join)
NOISE = st.sampled_from([*'()[].,:-*%"\n 1eX_!~@|<=é\x0b', "", ":-", "/*", "1e999", "[]", "()"])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(FILES, st.lists(st.tuples(st.integers(0, 500), st.integers(0, 1), NOISE), max_size=6))
def test_the_fast_path_agrees_with_the_parser_or_leaves_the_file_to_it(text, edits):
    assert read_plain(text, "f", Codebook()) is not None
    for position, removed, inserted in [(0, 0, ""), *edits]:
        position %= len(text)
        changed = text[:position] + inserted + text[position + removed :]
        fast_book, book = Codebook(), Codebook()
        fast = read_plain(changed, "f", fast_book)
        try:
            parsed = parse(changed, "f", "examples", book, None)
        except NscError:
            assert fast is None
        else:
            assert fast is None or listing(fast, fast_book) == listing(parsed, book)
