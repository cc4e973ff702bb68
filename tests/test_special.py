"""How the rules of scipy.special load, and what they refuse."""

import subprocess
import sys

import numpy
import pytest
from scipy import special

import udiff
from tests.cases import special as cases
from tests.cases.point import X
from tests.harness import assert_close, packed
from udiff.errors import NoRuleError


def test_rules_load_on_demand_and_keep_the_users():
    script = """
import sys, udiff
assert "scipy.special" not in sys.modules
from scipy.special import erf, gamma
udiff.defjvp(erf, lambda ans, x: lambda g: 7 * g)
assert "udiff.rules.special" not in sys.modules
assert abs(udiff.grad(gamma)(1.0) + 0.5772156649) < 1e-9
assert udiff.grad(erf)(1.0) == 7
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda t: special.jv(t, 1.0), "v"),
        (lambda t: special.kve(t, t), "v"),
        (lambda t: special.hyp2f1(1, 2, t, 0.5), "c"),
        (lambda t: special.eval_legendre(t, 0.5), "n"),
        (lambda t: special.pdtr(t, 0.5), "k"),
    ],
)
def test_an_argument_with_no_derivative_is_named(call, name):
    with pytest.raises(NoRuleError, match=f"argument '{name}'"):
        udiff.grad(call)(1.5)


def test_a_constant_order_may_be_a_diffarray():
    assert udiff.grad(lambda t: special.jv(udiff.stop_gradient(t), t))(1.0) == pytest.approx(special.jvp(1, 1.0))


@pytest.mark.parametrize(
    "name", "erf ndtri wofz gamma betaln gammainc betainc fresnel i0e xlogy ellipk elliprd voigt_profile".split()
)
def test_float32_stays_float32(name):
    f = packed(cases.CASES[name], numpy)
    value, jacobian = udiff.value_and_jacobian(f)(X.astype("f"))
    assert value.dtype == jacobian.dtype == f(X.astype("f")).dtype
    assert_close(jacobian, udiff.jacobian(f)(X), 1e-4)
    assert_close(udiff.hessian(f)(X.astype("f")), udiff.hessian(f)(X), 1e-3)


def test_lists_integers_and_out():
    def f(x):
        out = x * 0
        special.jv(numpy.uint8([0, 1]), [x[0], 2], out=out)
        return out + special.beta([1, 2], x)

    assert_close(udiff.jacobian(f)([1, 2]), numpy.diag([-special.j1(1) - 1, -5 / 36]), 1e-13)
