"""`adopt`, on a package written with no thought of derivatives."""

import builtins
import importlib
import math
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
from numpy.testing import assert_allclose

import udiff
from tests.harness import assert_close, differences

SOURCES = {
    "__init__": "from . import arrays, identities, scalars, solvers",
    "arrays": """
        import numpy
        import numpy as np
        import numpy.linalg as la
        from numpy import float64 as REAL, r_, zeros
        from numpy.lib.stride_tricks import sliding_window_view
        from numpy.polynomial.polynomial import polyval

        @np.vectorize
        def ramp(v):
            return v * v if v > 0.5 else 0.0

        def aliases(x):
            out = zeros(3)
            out[1:] = numpy.asarray(x, dtype=float)[:2]
            return r_[out, la.norm([x[0], x[1]]), REAL(x[2]) ** 2, polyval(2.0, x), sliding_window_view(x, 2).prod(1)]

        rng = np.random.default_rng(0)

        def drawn(x):
            rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
            return rng.normal(x, x**2)

        def vectorized(x):
            return ramp(x)

        def type_tests(x):
            assert isinstance(x, np.ndarray) and type(x) == np.ndarray and np.isscalar(x[0])
            return np.asarray(x, REAL) ** 2

        def local_imports(x):
            import numpy.linalg
            from math import exp
            from .late import cube
            return numpy.asarray([exp(x[0]), numpy.linalg.norm(numpy.asarray(x)), cube(x[1])])

        def remembered_import(x):
            global trig
            import math as trig
            return trig.sin(x[0]) * x
    """,
    "scalars": """
        import cmath
        import math
        from math import *

        def functions(x):
            return [math.sin(x[0]), atan2(x[1], x[2]), abs(cmath.sqrt(-x[0] + 1j)), fsum(x) * pi]

        def conversions(x):
            assert isinstance(x[0], (int, float)) and not isinstance(x, float) and type(float("1")) == float
            assert hasattr(x, "__iter__") and not hasattr(x[0], "__iter__")
            a, b, c = map(float, x)
            return [a * b, abs(complex(b, c)), float(x[0]) ** 2]

        def swallowed_errors(x):
            try:
                return [float(x[0]) ** 2, sqrt(-x[1])]
            except ValueError:
                return [x[0] ** 3, x[1]]
            except TypeError:
                return [0.0, 0.0]
    """,
    "identities": """
        import numpy as np

        def exact_types(x, dtype=float):
            array = np.zeros(3)
            assert dtype is float and type(x) is np.ndarray and x.dtype.type is np.float64 and array is not x
            array[:] = x**2
            return array
    """,
    "solvers": """
        import scipy.linalg
        from scipy import integrate, stats
        from scipy.optimize import brentq

        def routines(x):
            from scipy.special import logsumexp
            root = brentq(lambda t: t**3 - x[0], 0, 2, xtol=1e-15)
            area = integrate.quad(lambda t: t ** (2 + x[1]), 0, x[2])[0]
            return [root, area, scipy.linalg.expm(x[:, None] * x / 4)[0, 1], logsumexp(x), stats.norm.cdf(0.3)]
    """,
    "late": """
        import math

        def cube(v):
            return math.pow(v, 3)
    """,
}
FUNCTIONS = """arrays.aliases arrays.drawn arrays.vectorized arrays.type_tests arrays.local_imports
arrays.remembered_import scalars.functions scalars.conversions scalars.swallowed_errors identities.exact_types
solvers.routines"""
X = numpy.array([0.3, 0.7, 1.1])


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "legacy").mkdir()
    for name, source in SOURCES.items():
        (tmp_path / "legacy" / f"{name}.py").write_text(textwrap.dedent(source))
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("legacy")
    for name in [name for name in sys.modules if name.partition(".")[0] == "legacy"]:
        del sys.modules[name]


def names_of(package):
    modules = (package.arrays, package.scalars, package.identities, package.solvers, builtins)
    return [{name: id(item) for name, item in vars(module).items()} for module in modules]


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_derivatives_and_plain_calls(package, name):
    module, _, name = name.partition(".")
    f = getattr(getattr(package, module), name)
    with udiff.adopt(package):
        jacobian, plain = udiff.jacobian(f)(X), f(X)
    assert_close(jacobian, differences(lambda x: numpy.array(f(x)))(X), 1e-8)
    assert type(plain) is type(f(X)) and [type(v) for v in plain] == [type(v) for v in f(X)]
    assert_close(plain, f(X), 0)


def test_names_are_restored_after_an_error_and_after_nesting(package):
    before = names_of(package)
    with pytest.raises(KeyError), udiff.adopt("legacy"):
        with udiff.adopt(package.scalars, package):
            pass
        assert package.scalars.math is udiff.math and package.arrays.np is udiff.numpy
        raise KeyError
    assert names_of(package) == before


def test_names_bound_inside_the_block_are_restored_or_kept(package):
    with udiff.adopt(package):
        package.arrays.local_imports(X)
        package.arrays.remembered_import(X)
        package.arrays.zeros = numpy.ones
    assert package.late.math is package.arrays.trig is math
    assert package.arrays.zeros is numpy.ones


def test_only_what_is_named_is_adopted(package):
    with udiff.adopt(package.arrays), pytest.raises(udiff.DroppedDerivativeError, match="adopt"):
        udiff.jacobian(package.scalars.functions)(X)


def test_blocks_overlap_in_threads(package):
    before, entered, first_left = names_of(package), threading.Barrier(2, timeout=30), threading.Event()

    def work(is_first):
        with udiff.adopt(package):
            entered.wait()
            if not is_first:
                assert first_left.wait(30)
                return udiff.jacobian(package.scalars.functions)(X)[0, 0]
        first_left.set()

    with ThreadPoolExecutor(2) as pool:
        assert_allclose(list(pool.map(work, [True, False]))[1], math.cos(X[0]))
    assert names_of(package) == before


def test_a_package_behind_a_proxy(package):
    class Proxy:
        def __init__(self, module):
            self.module = module

    sys.modules["legacy"] = Proxy(package)
    with udiff.adopt(sys.modules["legacy"]):
        assert package.arrays.np is udiff.numpy


def test_what_cannot_be_adopted(package):
    with pytest.raises(ValueError, match="never patched"), udiff.adopt(numpy.linalg):
        pass
    with pytest.raises(TypeError, match="module that defines it"), udiff.adopt(package.scalars.functions):
        pass
