"""Every example of the README and the manual runs: `python` blocks as code, `pycon` blocks as doctests."""

import doctest
import re
import textwrap
from pathlib import Path

import matplotlib
import numpy as np
import pytest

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
