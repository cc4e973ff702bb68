"""Every example of the README and the manual runs: `python` blocks as code, `pycon` blocks as doctests."""

import doctest
import re
import runpy
import textwrap
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import udiff

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(python|pycon)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def run_page(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        source, line = textwrap.dedent(block[3]), text.count("\n", 0, block.start(3))
        if block[2] == "python":
            exec(compile("\n" * line + source, str(page), "exec"), namespace)
            continue
        session = doctest.DocTestParser().get_doctest(source, namespace, page.name, str(page), line)
        runner, report = (
            doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE),
            [],
        )
        failed = runner.run(session, out=report.append, clear_globs=False).failed
        assert not failed, "".join(report)
        namespace.update(session.globs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    with np.printoptions():
        run_page(page)


def test_a_wrong_example_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n\n```pycon\n>>> x + 1\n3\n```\n")
    with pytest.raises(AssertionError, match=r"Expected:\s+3\s+Got:\s+2"):
        run_page(page)


def test_the_table_of_functions_comes_from_the_registry():
    hook = runpy.run_path(str(ROOT / "docs" / "supported.py"))
    page = hook["on_page_markdown"]((ROOT / "docs" / "supported.md").read_text(encoding="utf-8"))
    _, differentiated, constant, refused, _ = page.split("\n## ")
    assert all(f"`{name}`" in differentiated for name in ("sin", "eigh", "rfft", "erf"))
    assert "`floor`" in constant and "`savetxt`" in refused


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), re.MULTILINE))
    public = {*udiff.__all__, *udiff._LATER} - {"registry"}
    assert not public - listed


def test_the_pictured_graph_is_current():
    graph = udiff.explain(lambda x, y: np.log(x) + x * y, 2.0, 5.0).graph()
    assert graph.svg == (ROOT / "docs" / "graph.svg").read_text(encoding="utf-8")
