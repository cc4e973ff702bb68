"""CuPy's arrays as values: on a GPU where there is one, and always on a strict stand-in."""

import numpy
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import udiff
import udiff.numpy as np
from tests import strict_device
from tests.cases import CASES
from tests.cases.point import X
from tests.harness import assert_close, packed
from tests.test_blocks import V, W, rosenbrock


@pytest.fixture(params=["stand-in", "cupy"])
def xp(request):
    if request.param == "stand-in":
        return strict_device
    cupy = pytest.importorskip("cupy")
    if not cupy.cuda.is_available():
        pytest.skip("no GPU")
    return cupy


def test_the_stand_in_is_strict():
    x = strict_device.asarray(V)
    for mixed in (lambda: x + V, lambda: V * x, lambda: numpy.concatenate([x, V]), lambda: numpy.asarray(x)):
        with pytest.raises(TypeError):
            mixed()


# NumPy's piecewise tells a mask from a list of masks by its being an ndarray.
PORTABLE = [name for name, case in CASES.items() if not hasattr(case, "needs_numbers") and "piecewise" not in name]


@pytest.mark.parametrize("name", PORTABLE)
def test_every_rule_on_the_stand_in(name):
    f = packed(CASES[name], udiff.numpy)
    jacobian = udiff.jacobian(f)(strict_device.asarray(X))
    assert_close(jacobian if type(jacobian) is numpy.ndarray else jacobian.get(), udiff.jacobian(f)(X), 1e-9)


def test_transforms_answer_on_the_device(xp):
    x = xp.asarray(V)
    value, gradient = udiff.value_and_grad(rosenbrock)(x)
    hessian = scipy.optimize.rosen_hess(V)
    for result, expected in [
        (value, scipy.optimize.rosen(V)),
        (gradient, scipy.optimize.rosen_der(V)),
        (udiff.hessian(rosenbrock)(x), hessian),
        (udiff.hessian(rosenbrock, chunk_size=40)(x), hessian),
        (udiff.hvp(rosenbrock)(x, x), hessian @ V),
        (udiff.jacobian(lambda x: x)(x), numpy.eye(100)),
    ]:
        assert type(result) is xp.ndarray
        assert_allclose(result.get(), expected)
    assert_allclose(udiff.hessian(rosenbrock, sparse=True)(x).toarray(), hessian)


def test_parameters_on_the_host_and_data_on_the_device(xp):
    data = xp.asarray(W)
    jacobian = udiff.jacobian(lambda p: np.tanh(data @ p) + data[:, 0] * p[0])(V)
    expected = W / numpy.cosh(W @ V)[:, None] ** 2
    expected[:, 0] += W[:, 0]
    assert_allclose(jacobian.get(), expected)


def test_the_backend(xp):
    with udiff.DiffArrayBackend(xp):
        x = np.asarray([1.0, 2.0, 3.0])
        x.var = udiff.Variable("x")
        y = np.zeros(3)
        y[1:] = np.where(x > 2, x**2, np.exp(x))[1:] + np.arange(2)
    x.value[...] = 0
    assert type(y.value) is type(y.diffs[x].value) is xp.ndarray
    assert_allclose(y.value.get(), [0, numpy.exp(2), 10])
    assert_allclose(y.diffs[x].value.get(), numpy.diag([0, numpy.exp(2), 6]))
    assert_allclose(x.value.get(), [1, 2, 3])
    assert all(type(a.array) is xp.ndarray for a in y._read()[1].stored().arrays())
