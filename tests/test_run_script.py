"""scripts/run, in an environment whose Python only notes what it is asked to do."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-in for Python is a shell script")

SCRIPT = Path(__file__).parents[1] / "scripts" / "run"
PYTHON = """#!/bin/sh
[ "$1" = -c ] && exit "$LACKS_TORCH"
echo "$*" >>"$NSC_VENV/log"
echo progress
case "$*" in *"$FAILS"*) exit 1 ;; esac
"""


@pytest.fixture
def run(tmp_path):
    venv = tmp_path / "an environment"
    (venv / "bin").mkdir(parents=True)
    for name, text in {"python": PYTHON, "pip": "", "tool": '#!/bin/sh\necho "$1"; exit 7'}.items():
        (venv / "bin" / name).write_text(text)
        (venv / "bin" / name).chmod(0o755)

    def run(*arguments, fails="no step", has_torch=False):
        """The finished process, and the last argument of each call of pip."""
        (venv / "log").write_text("")
        given = {"NSC_VENV": str(venv), "FAILS": fails, "LACKS_TORCH": str(int(not has_torch))}
        command = [sys.executable, SCRIPT, *arguments]
        done = subprocess.run(command, env=os.environ | given, capture_output=True, text=True)
        calls = (venv / "log").read_text().splitlines()
        assert not any("--quiet" in call for call in calls)
        return done, [call.rpartition(str(SCRIPT.parents[1]))[2] for call in calls]

    return run


def test_it_installs_once_with_progress_and_then_runs_the_command(run):
    done, installed = run("tool", "two words")
    assert installed == ["/scripts/torch.txt", "[examples]"]
    assert (done.returncode, done.stdout) == (7, "two words\n")
    assert "progress" in done.stderr
    assert run("tool")[1] == []
    assert run("--extras", "test,lint", "tool", has_torch=True)[1] == ["[test,lint]"]
    assert run("--extras", "lint", "tool")[1] == []


def test_without_the_tested_torch_it_takes_a_supported_one(run):
    done, installed = run("tool", fails="torch.txt")
    assert (done.returncode, installed[-1]) == (7, "[examples]")
    assert "taking another" in done.stderr


def test_a_failed_installation_is_tried_again(run):
    done, _ = run("tool", fails="--editable")
    assert (done.returncode, done.stdout) == (1, "")
    assert run("tool")[1][-1] == "[examples]"


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [([], 2, "usage"), (["--extras"], 2, "usage"), (["no-such-tool"], 127, "--extras")],
)
def test_a_wrong_command_is_told(run, arguments, code, words):
    done, _ = run(*arguments)
    assert done.returncode == code
    assert words in done.stderr
