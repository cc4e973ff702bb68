"""The twins of `math` and `cmath`."""

import cmath
import math

import numpy
import pytest

import udiff
import udiff.cmath
import udiff.math
from tests.harness import assert_close, differences
from udiff import DiffArray

X = numpy.array([0.7, 0.3])
SHARED = "acos asin asinh atan atanh cos cosh exp log log10 sin sinh sqrt tan tanh".split()
UNARY = [*SHARED, *"cbrt degrees erf erfc exp2 expm1 fabs gamma lgamma log1p log2 radians modf frexp".split()]
STEPS = "ceil floor trunc isfinite isinf isnan".split()
CALLS = {
    **{name: lambda f, x: f(x[0] * x[1]) for name in UNARY},
    **{name: lambda f, x: f(3 * x[0]) * x[1] for name in STEPS},
    **{name: lambda f, x: f(x[0], x[1]) for name in "atan2 copysign fmod hypot nextafter pow remainder".split()},
    "acosh": lambda f, x: f(1 + x[0]),
    "dist": lambda f, x: f(x, [2, x[0]]),
    "fsum": lambda f, x: f(v for v in (1e20, x[0] * x[1], -1e20)),
    "isclose": lambda f, x: f(x[0], x[1], rel_tol=0.9) * x[0] + f(x[0], x[1]) * x[1],
    "ldexp": lambda f, x: f(x[0], 3),
    "log": lambda f, x: f(x[0], x[1]) + f(x[0], 2) + f(x[1]),
    "prod": lambda f, x: f(x),
    "ulp": lambda f, x: f(x[0]) * 1e16 * x[1],
}
COMPLEX_CALLS = {
    **{name: lambda f, x: f(x[0] + 1j * x[1]) for name in (*SHARED, "acosh", "phase", "polar")},
    "sqrt": lambda f, x: f(-x[0]),
    "rect": lambda f, x: f(x[0], x[1]),
}


@pytest.mark.parametrize(
    ("module", "name", "call"),
    [pytest.param(math, *item, id=item[0]) for item in CALLS.items()]
    + [pytest.param(cmath, *item, id=f"cmath.{item[0]}") for item in COMPLEX_CALLS.items()],
)
def test_against_the_original(module, name, call):
    original, twin = getattr(module, name), getattr(getattr(udiff, module.__name__), name)
    value, jacobian = udiff.value_and_jacobian(lambda x: udiff.numpy.array(call(twin, x)))(X)
    assert_close(value, call(original, X), 1e-14)
    assert_close(jacobian, differences(lambda x: numpy.array(call(original, x)))(X), 1e-8)
    for constant in (X.tolist(), DiffArray(X)):
        assert call(twin, constant) == call(original, X.tolist())


def test_plain_values_stay_plain():
    assert type(udiff.math.sin(numpy.float32(1))) is type(udiff.math.sin(DiffArray(1.0))) is float
    assert udiff.math.factorial(DiffArray(4)) == 24 and udiff.math.pi == math.pi
    assert set(udiff.math.__all__) == {name for name in dir(math) if name[0] != "_"}


@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: m.sqrt(-x[0]),
        lambda m, x: m.log(0 * x[0]),
        lambda m, x: m.exp(2000 * x[0]),
        lambda m, x: m.pow(-x[0], 0.5),
        lambda m, x: m.acos(2 * x[0]),
        lambda m, x: m.sin(x),
        lambda m, x: m.floor(x[0] * math.inf),
    ],
)
def test_errors_are_maths_own(call):
    with pytest.raises(Exception) as original:
        call(math, X)
    with pytest.raises(original.type):
        udiff.jacobian(lambda x: call(udiff.math, x))(X)


@pytest.mark.parametrize("x", [2.5, 3.5, -2.5, -3.5, 1.9, -0.2])
def test_remainder_rounds_to_even(x):
    value, slopes = udiff.value_and_grad(udiff.math.remainder, (0, 1))(x, 1.0)
    assert (value, *slopes) == (math.remainder(x, 1), 1, -round(x))


def test_integer_powers_and_single_precision():
    assert udiff.grad(lambda x: udiff.math.pow(x, -2))(2.0) == -0.25
    assert udiff.value_and_grad(udiff.math.exp)(numpy.float32(1))[0] == math.e
