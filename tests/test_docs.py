"""The Python blocks of each page run as they are written, and its links lead somewhere.

A `text` block right after a Python block is what that prints.
"""

import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import pytest
import torch

from nsc.elementwise import ELEMENTWISE
from nsc.model.module import PASSES

ROOT = Path(__file__).parent.parent
FENCE = re.compile(
    r"^[ ]*(?P<ticks>`{3,})(?P<language>[^`\n]*)\n(?P<code>.*?)^[ ]*(?P=ticks)`*[ ]*$",
    re.MULTILINE | re.DOTALL,
)


def python_blocks(text):
    """Each block's code, at its line numbers in the page, and the output that is shown, if any."""
    for fence in FENCE.finditer(text):
        if fence["language"].strip() == "python":
            code = "\n" * text.count("\n", 0, fence.start("code")) + textwrap.dedent(fence["code"])
            after = FENCE.match(text[fence.end() :].lstrip("\n"))
            is_shown = after and after["language"].strip() == "text"
            yield code, textwrap.dedent(after["code"]) if is_shown else None


PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if any(python_blocks(text))])
def test_the_blocks_of_a_page_run_in_order(page, tmp_path, monkeypatch, capsys):
    module = ModuleType(f"page_{Path(page).stem}")  # dataclasses and pickle look classes up in it
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    torch.manual_seed(0)

    for number, (code, shown) in enumerate(python_blocks(PAGES[page]), start=1):
        file = tmp_path / f"{Path(page).stem}_block_{number}.py"  # errors quote their rule from it
        file.write_text(code, encoding="utf-8")
        exec(compile(code, file, "exec"), vars(module))
        printed = capsys.readouterr().out
        if shown is not None:
            assert printed == shown, f"block {number} of {page} prints:\n{printed}"


def test_only_python_fences_are_run_and_they_keep_their_lines():
    lines = ["````text", "```python", "no", "```", "````", "- item", "  ```python", "  a = 1"]
    lines += ["  ```", "```", "no", "```", "```python", "b = 2", "```", "", "```text", "2", "```"]
    expected = [("\n" * 7 + "a = 1\n", None), ("\n" * 13 + "b = 2\n", "2\n")]
    assert list(python_blocks("\n".join(lines))) == expected
    assert PAGES.keys() >= {"CONTRIBUTING.md", "docs/tutorial.md", "docs/internals/example.md"}


def anchors(path):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", PAGES[page]))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / (name or Path(page).name)
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_optimiser_has_a_row_for_each_pass():
    rows = re.findall(r"^\| `(\w+)`", PAGES["docs/internals/optimiser.md"], re.MULTILINE)
    assert sorted(rows) == sorted(PASSES)


def test_the_language_lists_each_element_wise_function():
    (row,) = re.findall(r"^\| ELEMENTWISE.*", PAGES["docs/language.md"], re.MULTILINE)
    assert set(ELEMENTWISE) <= set(re.findall(r"\w+", row))
