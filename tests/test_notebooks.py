import os
import re
from pathlib import Path

import nbclient
import nbformat
import pytest

import udiff

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def assert_clean(notebook):
    for output in outputs(notebook):
        assert output.output_type != "error" and output.get("name") != "stderr", output


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_without_a_warning(path, tmp_path):
    notebook = nbformat.read(path, 4)
    # The kernel must import the udiff that is being tested, and choose its own Matplotlib backend.
    environment = {**os.environ, "PYTHONPATH": str(Path(udiff.__file__).parent.parent), "MPLBACKEND": ""}
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute(env=environment)
    assert_clean(notebook)
    assert any("image/png" in output.get("data", ()) for output in outputs(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_stored_with_clean_outputs(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert_clean(notebook)
    texts = [output.get("text") or output.data["text/plain"] for output in outputs(notebook)]
    assert not re.search(r"/(tmp|home|root|Users)/| at 0x", "".join(texts))
    assert path.stat().st_size < 300_000
