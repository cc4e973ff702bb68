import base64
import io
import re
import subprocess
import sys
import tracemalloc

import dask.array
import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from scipy.sparse import eye_array

import udiff
from udiff import DiffArray, Variable
from udiff.teaching.display import array_html

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _figures_closed():
    yield
    pyplot.close("all")


def variable(value, name="x", **options):
    x = DiffArray(value)
    x.var = Variable(name, **options)
    return x


def heat_map(array):
    data = re.search(r'base64,([^"]*)', array_html(array))[1]
    return pyplot.imread(io.BytesIO(base64.b64decode(data)))


def test_small_jacobians_are_written_out():
    x, k = variable([1.0, 2.0]), variable(3.0, "k")
    html = (x * k)._repr_html_()
    assert all(text in html for text in ("[3., 6.]", "∂/∂x", "[[3., 0.],", "∂/∂k", "[1., 2.]"))


def test_the_heat_map_shows_place_and_sign():
    x = variable(np.ones(64))
    pixels = heat_map(x - np.roll(x, 32))[::2, ::2]
    is_entry, is_positive = pixels[..., 3] == 1, pixels[..., 0] > pixels[..., 2]
    assert np.array_equal(is_entry & is_positive, np.eye(64))
    assert np.array_equal(is_entry & ~is_positive, np.roll(np.eye(64), 32, 0))


def test_names_are_escaped():
    x = variable(1.0, "<b>&$x$")
    assert array_html(x).count("&lt;b&gt;&amp;") == 2 and "<b>&" not in array_html(x)


@pytest.mark.parametrize("f", [np.sin, lambda x: x - x.mean()], ids=["diagonal", "full"])
def test_a_large_jacobian_is_never_made_dense(f):
    x = variable(np.linspace(0, 1, 100_000))
    y = f(x)
    tracemalloc.start()
    html, peak = array_html(y), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "100,000 x 100,000" in html and len(html) < 10_000 and peak < 500e6


def test_awkward_arrays_display():
    x = variable(np.arange(5.0))
    assert "not computed" in array_html((x * x).diffs[x] * x)
    assert "inf or NaN" in array_html(np.sqrt(x))
    z, grid, many = variable([1j]), variable(np.ones(50), tangent=1), [variable(1.0, f"p{n}") for n in range(9)]
    assert "not holomorphic" in array_html(abs(z))
    assert "shape (0,)" in array_html(x[:0])
    assert "along its tangent" in array_html(np.sin(grid))
    assert "3 more variables" in array_html(sum(many))
    assert array_html(DiffArray(dask.array.ones(3))) is None


def test_spy_takes_arrays_functions_and_matrices():
    x = variable(np.ones(4))
    for ax in (
        udiff.spy(np.diff(x), x),
        udiff.spy(np.diff(x)),
        udiff.spy(np.diff, np.ones(4)),
        udiff.spy(np.diff(x).diffs[x]),
    ):
        assert ax.images[0].get_array().tolist() == [[2, 1, 0, 0], [0, 2, 1, 0], [0, 0, 2, 1]]
        assert ax.get_title() == "3 x 4, 6 nonzero"
    cells = udiff.spy(eye_array(10**6)).images[0].get_array()
    assert np.array_equal(cells, np.eye(len(cells)))


def test_spy_says_what_is_missing(monkeypatch):
    a, b = variable(1.0), variable(2.0, "b")
    with pytest.raises(TypeError, match="Say which one"):
        udiff.spy(a * b)
    with pytest.raises(TypeError, match=r"spy\(f, x\)"):
        udiff.spy(np.sin)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        udiff.spy(np.eye(2))


def test_the_tools_cost_nothing_until_used():
    program = """
import sys, udiff
assert not any("teaching" in name for name in sys.modules)
udiff.explain(abs, 1.0).graph(), udiff.check(abs, 1.0), udiff.spy
assert "matplotlib" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
