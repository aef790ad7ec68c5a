import pytest

TREES = """\
(3 (2 (2 The) (2 cat)) (4 (3 (2 sat) (4 (1 very) (0 well))) (2 .)))
(1 (2 the) (0 end))
(2 (1 (2 (3 a) (2 8\N{NO-BREAK SPACE}1\\/2)) (2 cat)) (2 (2 sat) (4 well)))
"""


def molecule(elements, kinds):
    """A chain of atoms."""
    facts = [f"{element}(a{n})" for n, element in enumerate(elements)]
    for n, kind in enumerate(kinds):
        facts += [f"bond(a{n}, a{n + 1}, {n})", f"bond(a{n + 1}, a{n}, {n})", f"b_{kind}({n})"]
    return ", ".join(facts) + ".\n"


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Invented data in the formats of the outside sets."""
    molecules = [
        molecule(["c", "o", "br", "c"], [1, 2, 3]),
        molecule(["i", "f", "h", "n", "cl"], [4, 5, 7, 1]),
        molecule(["c", "c"], [7]),
    ]
    files = {
        "sst/train.txt": TREES * 3,
        "mutagenesis/examples.txt": "".join(molecules * 12),
        "mutagenesis/queries.txt": "1.0 predict.\n0.0 predict.\n" * 18,
    }
    root = tmp_path_factory.mktemp("data")
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root
