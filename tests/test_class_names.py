"""One word has one meaning: no two classes of nsc have the same name."""

import ast
from collections import defaultdict
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "nsc"


def is_pyneuralogics(path, name):
    """`nsc.compat` must offer those names. Its engine and its private classes are nsc's own."""
    return path.parts[0] == "compat" and name[0] != "_" and path.parts[1] != "engine"


def test_no_two_classes_have_one_name():
    places = defaultdict(list)
    for file in sorted(PACKAGE.rglob("*.py")):
        path = file.relative_to(PACKAGE)
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef) and not is_pyneuralogics(path, node.name):
                places[node.name.lstrip("_")].append(path.as_posix())
    for operation in ("Constant", "Linear"):  # the field's words, and `ir.Linear` outside the IR
        places[operation].remove("compiler/ir.py")
    assert places["Template"] == ["language/template.py"]
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
