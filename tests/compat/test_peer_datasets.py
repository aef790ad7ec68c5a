"""Every kind of dataset gives neuralogic's samples, in its order."""

import io

import duckdb
import numpy as np
import pytest
import torch

from tests.compat.harness import agree, build, column, trace

TEMPLATE = """
h/1 [transformation=tanh]
{2} code(a).
h/1 {2}
{2,2} h(X) :- {2} f(X), <0.5> g(X), {2}.
{2} code(b).
{2,2} h(X) :- $w={2,2} code(C), *has(X, C).
y :- {1,2} h(X).
"""


@pytest.mark.parametrize(
    ("examples", "queries"),
    [
        ("2 f(1), g(1), has(1, a).\n-1 f(1), g(1), 3 f(2), g(2), has(2, b).", "1 y.\n0.5 y."),
        ("1 y :- 2 f(1), g(1), has(1, a).\n0 y :- has(2, b).", None),
        ("2 f(1), g(1), has(1, a), has(2, b).", "[1,0] h(2).\n0.5 y.\n[0,1] h(1)."),
    ],
)
def test_files(tmp_path, examples, queries):
    def fixed(text):  # or neuralogic would train them
        return text.replace("2 f", "<2> f").replace("-1 f", "<-1> f").replace("3 f", "<3> f")

    texts = {"template": TEMPLATE, "examples": fixed(examples), "queries": queries}
    paths = {name: tmp_path / f"{name}.txt" for name, text in texts.items() if text}
    for name, path in paths.items():
        path.write_text(texts[name])

    def program(n):
        dataset = n.FileDataset(str(paths["examples"]), queries and str(paths["queries"]))
        return trace(build(n, file=paths["template"], optimizer=n.Adam(0.1)), dataset)

    agree(program)


@pytest.mark.filterwarnings("ignore:(?s).*adds 1 to each grounding")
@pytest.mark.parametrize("name", ["XOR", "XOR_Vectorized", "Trains", "Family", "Mutagenesis"])
def test_bundled_examples(name):
    def program(n):
        unbuilt, dataset = getattr(n, name)()
        file = vars(unbuilt).get("_model_file") or unbuilt.template_file
        model = build(n, file=file)
        return model.state_dict(), model.validate(model.build_dataset(dataset))

    agree(program, tolerance=1e-6)  # it reads the numbers of a file as float32


@pytest.mark.parametrize("layout", ["paired", "one example", "labels", "lists"])
def test_examples_and_queries(layout):
    def program(n):
        R, dataset = n.R, n.Dataset()
        examples = [[R.x(k)[column(i, k)] for k in (0, 1)] for i in range(3)]
        queries = [R.y(i % 2)[i / 2] for i in range(3)]
        if layout == "labels":
            dataset.add_examples([q <= facts for q, facts in zip(queries, examples, strict=True)])
        else:
            dataset.add_examples(examples[:1] if layout == "one example" else examples)
            for query in queries:
                dataset.add_query([query, R.y(1)[2.0]] if layout == "lists" else query)
        return trace(build(n, [R.y(n.V.X) <= R.x(n.V.X)[1, 3]], optimizer=n.SGD()), dataset)

    agree(program)


@pytest.mark.parametrize(
    "array", [list, np.array, lambda x: torch.tensor(np.array(x))], ids=["list", "numpy", "torch"]
)
@pytest.mark.parametrize("level", ["graph", "node"])
def test_tensors(array, level):
    def program(n):
        R, V = n.R, n.V
        y, mask = ([0.5], None) if level == "graph" else ([2, 0, 1], [2, 0])
        graphs = [
            n.Data(
                array([column(i, node) for node in range(3)]),
                array([[0, 1, 2, 2], [1, 2, 0, 1]]),
                array(y),
                array([column(i, edge, width=2) for edge in range(4)]),
                mask,
            )
            for i in range(2)
        ]
        dataset = n.TensorDataset(graphs, level == "node", number_of_classes=3, edge_name="link")
        entries = [
            R.predict(V.I) <= (R.node_feature(V.J)[3, 3], R.link(V.J, V.I)[3, 2]),
            R.predict <= R.predict(V.I)[1, 3],
        ]
        return trace(build(n, entries, optimizer=n.SGD(0.01)), dataset)

    agree(program)


def test_one_hot_rows_are_decoded():
    def program(n):
        R, V = n.R, n.V
        graph = n.Data(np.eye(3)[[2, 0, 2]], [[0, 1], [1, 2]], 1, np.eye(2))
        dataset = n.TensorDataset([graph], False, True, True)
        entries = [R.predict <= R.get(f"node_feature_{k}")(V.I)[1,] for k in (0, 2)]
        entries += [R.predict <= R.get(f"edge_{k}")(k, V.I)[1,] for k in (0, 1)]
        return trace(build(n, entries, optimizer=n.SGD()), dataset)

    agree(program)


def table_rules(n):
    R, V = n.R, n.V
    return [R.y(V.K) <= R.x(V.K)[1,], R.y(V.K) <= R.z(V.K, V.L)[1,]]


@pytest.mark.parametrize("mode", ["ONE_EXAMPLE", "ZIP", "EXAMPLE_PER_SOURCE"])
def test_csv(tmp_path, mode):
    (tmp_path / "x.csv").write_text("note;key;size\nskip;me;9\nn;Ann;1.5\nn; bob ;\nn;cy;4\n")

    def program(n):
        x = n.CSVFile("x", tmp_path / "x.csv", ";", "size", 0.25, None, ["key"], True, 1, 2)
        z = n.CSVFile(
            "z", io.StringIO("ann,,hi\nbob,u,lo\n"), ",", 2, None, {"hi": 2, "lo": -1}.get, [0, 1]
        )
        y = n.CSVFile("y", io.StringIO("ann,1\nbob,0\n"), value_column=1, term_columns=[0])
        dataset = n.CSVDataset([x, z], y, n.Mode[mode])
        return trace(build(n, table_rules(n), optimizer=n.SGD()), dataset)

    agree(program)


def test_database():
    connection = duckdb.connect()
    connection.execute("CREATE TABLE t (k TEXT, l INT, v DOUBLE, y INT)")
    connection.execute("INSERT INTO t VALUES ('Ann', 1, 0.5, 1), ('bob', NULL, NULL, 0)")

    def program(n):
        sources = [n.DBSource("x", "t", ["k"], "v", 3.0), n.DBSource("z", "t", ["k", "l"])]
        dataset = n.DBDataset(connection, sources, n.DBSource("y", "t", ["k"], "y"))
        return trace(build(n, table_rules(n), optimizer=n.SGD()), dataset)

    agree(program)
