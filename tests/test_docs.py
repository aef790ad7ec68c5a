"""The Python blocks of the README and of each page of the manual run as they are written."""

import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import pytest
import torch

ROOT = Path(__file__).parent.parent
FENCE = re.compile(
    r"^[ ]*(?P<ticks>`{3,})(?P<language>[^`\n]*)\n(?P<code>.*?)^[ ]*(?P=ticks)`*[ ]*$",
    re.MULTILINE | re.DOTALL,
)


def python_blocks(text):
    """Each block's code, after enough empty lines to keep the line numbers of the page."""
    return [
        "\n" * text.count("\n", 0, fence.start("code")) + textwrap.dedent(fence["code"])
        for fence in FENCE.finditer(text)
        if fence["language"].strip() == "python"
    ]


PAGES = {
    page.relative_to(ROOT).as_posix(): blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := python_blocks(page.read_text(encoding="utf-8")))
}


@pytest.mark.parametrize("page", PAGES)
def test_the_blocks_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    module = ModuleType(f"page_{Path(page).stem}")  # dataclasses and pickle look classes up in it
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    torch.manual_seed(0)

    for number, code in enumerate(PAGES[page], start=1):
        file = tmp_path / f"{Path(page).stem}_block_{number}.py"  # errors quote their rule from it
        file.write_text(code, encoding="utf-8")
        exec(compile(code, file, "exec"), vars(module))


def test_only_python_fences_are_run_and_they_keep_their_lines():
    lines = ["````text", "```python", "no", "```", "````", "- item", "  ```python", "  a = 1"]
    lines += ["  ```", "```", "no", "```", "```python", "b = 2", "```"]
    assert python_blocks("\n".join(lines)) == ["\n" * 7 + "a = 1\n", "\n" * 13 + "b = 2\n"]
    assert "docs/tutorial.md" in PAGES
