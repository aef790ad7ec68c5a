"""What the dataset classes read, and what they refuse. No Java."""

import io
import sqlite3

import pytest
import torch

import nsc
from nsc.compat import R, V
from nsc.compat.dataset import (
    CSVDataset,
    CSVFile,
    Data,
    Dataset,
    DBDataset,
    DBSource,
    FileDataset,
    Mode,
    Sample,
    TensorDataset,
)
from tests.compat.harness import build, library

N = library("nsc.compat")


def test_each_field_of_a_pyg_graph_lands_in_its_own_predicate():
    pyg = pytest.importorskip("torch_geometric.data")
    graph = pyg.Data(
        x=torch.tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]),
        edge_index=torch.tensor([[0, 1], [1, 2]]),
        edge_attr=torch.tensor([0.25, 0.5]),
        y=torch.tensor([2, 0, 1]),
        train_mask=torch.tensor([True, False, True]),
        test_mask=torch.tensor([False, True, False]),
    )
    train, test = (
        TensorDataset([part], True, number_of_classes=3).to_dataset()
        for part in Data.from_pyg(graph)
    )
    assert [s.query for s in train] == [R.predict(0)[[0, 0, 1]], R.predict(2)[[0, 1, 0]]]
    assert [s.query for s in test] == [R.predict(1)[[1, 0, 0]]]
    facts = [R.edge(0, 1)[0.25], R.edge(1, 2)[0.5]]
    facts += [R.node_feature(i)[[2 * i + 1, 2 * i + 2]] for i in range(3)]
    assert train[0].example == [fact.fixed() for fact in facts]


def test_a_boolean_mask_selects_nodes():
    queries, _ = Data(
        [[1], [2], [3]], [[], []], [4, 5, 6], y_mask=[False, False, True]
    ).to_logic_form()
    assert queries == [R.predict(2)[6]]


def test_a_csv_file_is_read_past_quotes_and_blank_lines_and_can_be_read_again():
    file = CSVFile(
        "p",
        io.StringIO('k,v\r\n"A, b",1\r\n\r\nc,2\r\n'),
        value_column="v",
        term_columns=["k"],
        header=True,
    )
    assert file.to_logic_form() == file.to_logic_form() == [R.p("a, b")[1], R.p("c")[2]]


def test_sqlite_with_names_that_need_quotes():
    connection = sqlite3.connect(":memory:")
    connection.execute('CREATE TABLE "my table" ("the ""key""", v)')
    connection.execute("""INSERT INTO "my table" VALUES ('A,b', 2), (NULL, NULL)""")
    dataset = DBDataset(connection, DBSource("p", "my table", ['the "key"'], "v")).to_dataset()
    assert dataset[0].example == [R.p("a,b")[2], R.p(0)[1]]
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        DBDataset(connection, DBSource("p", "my table", ["the key"])).to_dataset()
    connection.close()


def test_a_dump_reads_back_with_its_pairing_and_importance(tmp_path):
    one, other = [R.x(1)[2.0], R.x(2)[3.0]], [R.x(1)[5.0]]
    dataset = Dataset([Sample([R.y(1)[1], R.y(2)[0]], one), Sample(R.heavy[2] <= R.y(1)[4], other)])
    dataset.dump_to_file(tmp_path / "q.txt", tmp_path / "e.txt")
    model = build(N, [R.y(V.X) <= R.x(V.X)])
    expected = [(1.0, 2.0, 1.0), (0.0, 3.0, 9.0), (4.0, 5.0, 2.0)]
    assert model.validate(dataset) == expected
    assert model.validate(FileDataset(tmp_path / "e.txt", tmp_path / "q.txt")) == expected


def test_labels_link_queries_to_examples():
    dataset = Dataset(examples=[R.a <= R.x[1.0], R.b <= R.x[2.0]])
    dataset.add_queries([R.b <= R.y, R.a <= R.y, R.b <= R.x])
    assert build(N, [R.y <= R.x[10].fixed()]).test(dataset) == [20.0, 10.0, 2.0]


def text(name, content, **options):
    return CSVFile(name, io.StringIO(content), **options)


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (Dataset([[R.x], [R.x]], [R.y] * 3), "2 examples, but 3 queries"),
        (Dataset([[R.x]]), "no queries"),
        (Dataset([R.a <= R.x], [R.b <= R.y]), "no example has the label b"),
        (CSVDataset(text("x", "a,1\nb,one", value_column=1)), "row 2: 'one' cannot be read"),
        (CSVDataset(text("x", "a,1\nb", value_column=1)), "row 2 has only 1 columns"),
        (CSVDataset(text("x", "k\na", term_columns=["key"], header=True)), "no column 'key'"),
        (CSVDataset([text("x", "a"), text("z", "a\nb")], mode=Mode.ZIP), "equally many rows"),
        (CSVDataset(text("x", "a"), text("y", "a\nb"), Mode.ZIP), "1 examples for 2 queries"),
        (TensorDataset([Data([[1]], [[0, 0]] * 3)]), "two rows"),
        (TensorDataset([Data([[1]], [[0], [0]], 1, [1, 2])]), "2 rows for 1 edges"),
        (TensorDataset([Data([[1]], [[0], [0]], 2)], True, number_of_classes=2), "classes 0 to 1"),
    ],
)
def test_refusals(dataset, message):
    with pytest.raises(nsc.NscError, match=message):
        build(N, [R.y <= R.x]).build_dataset(dataset)
