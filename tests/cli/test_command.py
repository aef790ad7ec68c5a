import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

import nsc
from nsc.cli import main

FILES = {
    "rules.txt": "y(X) :- $w={1,2} x(X).",
    "fixed.txt": "y(X) :- <2> x(X).",
    "examples.txt": "[1,0] x(a), [0,1] x(b), [1,1] x(c), [2,1] x(d).",
    "queries.txt": "2 y(a). -1 y(b). 1 y(c). 3 y(d).",
}
DATA = "examples.txt queries.txt"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, expected=0, **files):
        for name, text in files.items():
            Path(f"{name}.txt").write_text(text, encoding="utf-8")
        try:
            code = main(line.split())
        except SystemExit as exit:
            code = exit.code
        shown = capsys.readouterr()
        assert code == expected, shown.err
        return shown

    for name, text in FILES.items():
        Path(name).write_text(text)
    return run


def rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("command", ["", "check", "train", "predict", "draw"])
def test_help(run, command):
    assert f"usage: nsc {command}" in run(f"{command} --help").out


def test_the_module_runs_as_a_program_and_fails_without_a_traceback(run):
    done = subprocess.run(
        [sys.executable, "-m", "nsc", "check", "absent.txt"], capture_output=True, text=True
    )
    assert done.returncode == 1 and done.stderr.startswith("error: ")
    assert "absent.txt" in done.stderr and "Traceback" not in done.stderr


def test_check_reports_the_template_and_its_data(run):
    assert "2 numbers" in run("check rules.txt").out
    assert "queries: 4; derived: 4" in run("check rules.txt -e examples.txt -q queries.txt").out
    masked = run("check rules.txt --missing mask examples.txt more.txt", more="y(a). y(e).")
    assert "queries: 2; derived: 1" in masked.out


def test_a_warning_is_plain_and_fails_only_if_strict(run):
    shown = run("check loose.txt", loose="h(X,Z) :- f(X).")
    assert shown.err.startswith("warning: loose.txt:1") and "NscWarning" not in shown.err
    assert run("check loose.txt --strict", 1).err.startswith("error: loose.txt:1")


def test_a_file_with_a_full_stop_after_each_fact_can_be_one_sample(run):
    files = {"facts": "[1,0] x(a).\n[0,1] x(b).\n", "asked": "y(X)."}
    assert "--one-sample reads" in run("check rules.txt facts.txt", **files).err
    assert run("check rules.txt facts.txt --no-one-sample").err == ""
    shown = run("predict rules.txt facts.txt asked.txt --one-sample")
    assert [row["X"] for row in rows(shown.out)] == ["a", "b"]


def test_training_is_that_of_fit_and_predict_reads_its_file(run):
    options = "--epochs 150 --lr 0.1 --batch-size 2 --metric rmse --history history.csv"
    shown = run(f"train rules.txt {DATA} -o model.bin {options}")
    assert "wrote model.bin" in shown.out and "train_rmse" in shown.out and "150/150" in shown.err

    model = nsc.compile(nsc.Template.from_file("rules.txt"), seed=0)
    data = nsc.Dataset.from_files(*DATA.split())
    history = nsc.fit(model, data, loss="mse", epochs=150, lr=0.1, batch_size=2, seed=0)
    written = rows(Path("history.csv").read_text())
    assert [float(row["train_loss"]) for row in written] == history.train_loss

    found = rows(run(f"predict model.bin {DATA}").out)
    assert [row["term0"] for row in found] == list("abcd")
    assert [float(row["value"]) for row in found] == pytest.approx([2, -1, 1, 3], abs=1e-3)


def test_losses_and_metrics_may_be_those_of_a_predicate(run):
    files = {
        "two": "y(X) :- {1,2} x(X). z(X) :- {1,2} x(X).",
        "both": f"{FILES['queries.txt']} 1 z(a). 0 z(b). 1 z(c).",
    }
    losses = "--loss y=mae --loss z=bce --loss-weight y=0.5"
    metrics = "--metric z=f1 --metric z=average_precision --metric y=r2 --metric mae"
    shown = run(
        f"train two.txt examples.txt both.txt -o model --epochs 5 {losses} {metrics}", **files
    )
    history = nsc.fit(
        nsc.compile(nsc.Template.parse(files["two"]), seed=0),
        nsc.Dataset.from_files("examples.txt", "both.txt"),
        loss={"y": "mae", "z": "bce"},
        loss_weights={"y": 0.5},
        metrics={"y": ["r2", "mae"], "z": ["f1", "average_precision", "mae"]},
        epochs=5,
    )
    expected = [f"{name} {own[-1]:.6g}" for name, own in dict(history).items() if name != "lr"]
    assert shown.out.splitlines()[1:] == expected
    assert "label" in rows(run("predict model examples.txt both.txt").out)[0]
    for odd in "--loss mse --loss z=bce", "--loss-weight y=2", "--loss y=msa", "--metric f2":
        run(f"train two.txt examples.txt both.txt -o model {odd}", 2)


@pytest.mark.parametrize("valid", ["--valid 0.25", "--valid-queries held.txt"])
def test_validation_checkpoints_and_further_training(run, valid):
    options = f"{valid} --patience 2 --optimizer sgd --weight-decay 0.1 --quiet --epochs 3"
    line = f"train rules.txt {DATA} -o model.safetensors --checkpoint run {options}"
    first = run(line, held="2 y(a).")
    assert "valid_loss" in first.out and first.err == "" and run(line).out == first.out
    further = run(f"train model.safetensors {DATA} -o model.safetensors {options}")
    assert further.out != first.out


def test_predict_spreads_vectors_and_leaves_masked_cells_empty(run):
    line = "predict fixed.txt examples.txt asked.txt --missing mask"
    assert run(line, asked="y(d). y(e).").out == "term0,value[0],value[1]\nd,4.0,2.0\ne,,\n"
    run(f"{line} -o values.json")
    expected = [{"term0": "d", "value": [4, 2]}, {"term0": "e", "value": None}]
    assert json.loads(Path("values.json").read_text()) == expected


def test_predict_warns_of_untrained_weights(run):
    assert "warning: the weight w is random" in run(f"predict rules.txt {DATA}").err


def test_no_cell_is_a_formula_in_a_spreadsheet(run):
    cells = {"=1+1": "'=1+1", "@A1": "'@A1", "-x": "'-x", "+a": "'+a", " =1": "' =1"}
    cells |= {"a;=1": "a;'=1", "-3": "-3", "007": "007", 'é, "b"': 'é, "b"'}
    atoms = ['("' + name.replace('"', '\\"') + '")' for name in cells]
    files = {"facts": ", ".join(f"-0.1 x{atom}" for atom in atoms) + "."}
    files["asked"] = " ".join(f"y{atom}." for atom in atoms)
    run("predict fixed.txt facts.txt asked.txt -o values.csv", **files)
    found = rows(Path("values.csv").read_text(encoding="utf-8"))
    assert [row["term0"] for row in found] == list(cells.values())
    assert {row["value"] for row in found} == {"-0.2"}
    exact = json.loads(run("predict fixed.txt facts.txt asked.txt --format json").out)
    assert [row["term0"] for row in exact] == list(cells)


def test_draw_gives_the_rule_graph_or_the_network_of_a_query(run):
    assert run("draw rules.txt").out == nsc.draw(nsc.Template.from_file("rules.txt")).dot
    by_atom = run(f"draw fixed.txt {DATA} --query y(b)").out
    assert "x(b)" in by_atom and "x(a)" not in by_atom
    run(f"draw fixed.txt {DATA} --query 1 -o network.dot")
    assert Path("network.dot").read_text() == by_atom


@pytest.mark.parametrize(
    ("line", "files", "message"),
    [
        ("check bad.txt", {"bad": "y :- x"}, "bad.txt:1"),
        ("check .", {}, "error: "),
        ("check bad.txt", {"bad": ""}, "no rules"),
        (f"check bad.txt {DATA}", {"bad": "y(X) :- {1,3} x(X)."}, "{1,2}"),
        ("check rules.txt examples.txt bad.txt", {"bad": "y(e)."}, "x(e)"),
        ("check rules.txt --limit weight_size=1", {}, "above the limit"),
        (f"train rules.txt {DATA} -o rules.txt", {}, "would overwrite rules.txt"),
        (f"train rules.txt {DATA} -o absent/model", {}, "cannot write"),
        (f"train rules.txt {DATA} -o model --loss bce", {}, "bce takes 0 to 1"),
        ("train rules.txt examples.txt -o model", {}, "no queries"),
        (f"predict absent.safetensors {DATA}", {}, "no such file"),
        (f"predict fixed.txt {DATA} -o queries.txt", {}, "would overwrite"),
        ("predict fixed.txt examples.txt", {}, "no queries"),
        ("draw rules.txt -o picture.bmp", {}, ".svg"),
        (f"draw fixed.txt {DATA} --query 9", {}, "no query 9"),
    ],
)
def test_a_fault_in_the_input_exits_with_1_and_harms_no_file(run, line, files, message):
    shown = run(line, 1, **files)
    assert message in shown.err and "error: " in shown.err and shown.out == ""
    assert {name: Path(name).read_text() for name in FILES} == FILES
    assert not Path("model").exists()


@pytest.mark.parametrize(
    "line",
    [
        "",
        "fit rules.txt",
        "--strict check rules.txt",
        "-- check rules.txt",
        "predict rules.txt",
        "draw rules.txt --query y(a)",
        f"check rules.txt {DATA} -e examples.txt",
        "check rules.txt --limit depth=3",
        f"train rules.txt {DATA}",
        f"train rules.txt {DATA} -o model --lr nan",
        f"train rules.txt {DATA} -o model --valid 1",
        f"train rules.txt {DATA} -o model --patience 3",
    ],
)
def test_a_fault_in_the_command_line_exits_with_2(run, line):
    assert "usage: nsc" in run(line, 2).err


def test_hints_name_options_and_not_arguments_of_python(run):
    assert "pass --missing mask" in run(f"check rules.txt {DATA}", 1, queries="y(z).").err
    assert "pass --limit weight_size=N" in run("check rules.txt --limit weight_size=1", 1).err


def test_letters_that_the_output_cannot_hold_are_pointed_out(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
        shown = run("predict fixed.txt facts.txt asked.txt", facts='1 x("é").', asked="y(X).")
    assert rb"\xe9,2.0" in out.buffer.getvalue() and "written as escapes" in shown.err
