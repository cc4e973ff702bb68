"""Each case gives NumPy's own values, types and shapes, for float32 and complex input too."""

import warnings

import numpy
import pytest
from numpy.testing import assert_allclose

import udiff
import udiff.numpy
from tests.cases import CASES
from tests.cases.point import X
from tests.harness import assert_close, differences, packed

GROUPS = ("numerics", "reductions", "shaping", "statistics", "ufunc_methods", "writing")
NAMES = [name for name in CASES if name.startswith(GROUPS)]
each_case = pytest.mark.parametrize("name", NAMES)


def leaves(result):
    if isinstance(result, (tuple, list)):
        return [leaf for part in result for leaf in leaves(part)]
    return [getattr(result, "value", result)]


@each_case
@pytest.mark.parametrize("x", [X, numpy.asfortranarray(X, numpy.float32)], ids=["float64", "float32"])
def test_results_are_numpys(name, x):
    def f(moving):
        found.extend(leaves(CASES[name](udiff.numpy, moving)))
        return moving

    found = []
    udiff.jacobian(f)(x)
    for result, expected in zip(found, leaves(CASES[name](numpy, x.copy("K"))), strict=True):
        assert numpy.isscalar(result) == numpy.isscalar(expected)
        assert_allclose(result, expected, rtol=4 * numpy.finfo(x.dtype).eps, strict=True)


@each_case
def test_float32_derivative(name):
    value, jacobian = udiff.value_and_jacobian(packed(CASES[name], udiff.numpy))(X.astype(numpy.float32))
    assert jacobian.dtype == value.dtype


def of_complex(name, np):
    return lambda x: packed(CASES[name], np)(x + 1j * (x - X + 0.3)[::-1, ::-1] ** 2)


def takes_complex(name):
    try:
        with warnings.catch_warnings(action="error"):
            of_complex(name, numpy)(X)
    except (TypeError, ValueError, numpy.exceptions.ComplexWarning):
        return False
    return True


@pytest.mark.parametrize("name", list(filter(takes_complex, NAMES)))
def test_complex_input(name):
    assert_close(udiff.jacobian(of_complex(name, udiff.numpy))(X), differences(of_complex(name, numpy))(X), 1e-6)
