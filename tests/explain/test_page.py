"""The printouts that the manual shows are the real ones."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "debugging.md"


def test_each_text_block_is_what_the_code_before_it_prints(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace, printed, compared = {}, "", 0
    for kind, block in re.findall(r"```(python|text)\n(.*?)```", PAGE.read_text(), re.S):
        if kind == "python":
            exec(block, namespace)
            printed = capsys.readouterr().out
        else:
            assert printed == block
            compared += 1
    assert compared == 3
