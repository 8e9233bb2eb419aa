"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.export.exported import build

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
IN_SOURCE_TREE = (ROOT / "srelm").exists()  # A wheel is tested on a copy without the sources.
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def examples(page):
    """The page's ```python blocks, padded so that a traceback gives the line on the page."""
    text = read(page)
    blocks = [block for block in FENCE.finditer(text) if block[1] == "python"]
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        if "import onnxruntime" in example:
            pytest.importorskip("onnxruntime")  # It has no wheels for the newest Python.
        exec(compile(example, page, "exec"), namespace)
    for language, program in FENCE.findall(read(page)):
        if language == "c":  # It includes a model that the Python has exported.
            Path("main.c").write_text(program)
            command = build(
                "main.c", re.findall(r'#include "(\w+)', program)[0] + ".c", folder=tmp_path
            )
            assert subprocess.check_output(command).strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", read(page)))
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = (page.parent / name).resolve() if name else page
        if target.is_relative_to(ROOT / "docs") or target == page or IN_SOURCE_TREE:
            assert target.exists(), name
            assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
