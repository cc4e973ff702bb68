import collections
import math

import numpy
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import udiff
import udiff.numpy as np

X = numpy.array([0.5, 1.5, -1.0, 2.0])


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_against_scipys_closed_forms(any_storage):
    value, gradient = udiff.value_and_grad(rosenbrock)(X)
    assert type(gradient) is numpy.ndarray and isinstance(value, float)
    assert_allclose(value, scipy.optimize.rosen(X))
    assert_allclose(gradient, scipy.optimize.rosen_der(X))
    hessian = scipy.optimize.rosen_hess(X)
    assert_allclose(udiff.hessian(rosenbrock)(X), hessian)
    assert_allclose(udiff.hessian(rosenbrock, sparse=True)(X).toarray(), hessian)
    assert_allclose(udiff.hvp(rosenbrock)(X, X[::-1]), hessian @ X[::-1])
    assert_allclose(udiff.laplacian(rosenbrock)(X), numpy.trace(hessian))


def test_argnums_and_keywords():
    def f(a, b, scale=1):
        return scale * a**2 * b

    assert udiff.grad(f, 1)(2.0, 3.0, scale=2) == 8
    assert udiff.grad(f, argnums=(1, 0))(2, 3) == (4, 12)
    assert udiff.hessian(f, (0, 1))(2.0, 3.0) == ((6, 4), (4, 0))
    assert udiff.laplacian(f, (0, 1))(2.0, 3.0) == 6
    with pytest.raises(TypeError, match="argnums"):
        udiff.grad(f, 2)(1.0, 2.0)


def test_aux():
    def f(x):
        return np.sum(x**3), {"twice": 2 * x, "note": "text"}

    for transform in (udiff.grad, udiff.jacobian, udiff.hessian, udiff.laplacian):
        _, aux = transform(f, has_aux=True)(X)
        assert type(aux["twice"]) is numpy.ndarray and aux["note"] == "text"
    (value, aux), gradient = udiff.value_and_grad(f, has_aux=True)(X)
    assert_allclose([value, *aux["twice"], *gradient], [numpy.sum(X**3), *2 * X, *3 * X**2])
    assert len(udiff.jvp(f, (X,), (X,), has_aux=True)) == 3


def test_pytrees():
    Point = collections.namedtuple("Point", "u v")
    jacobian = udiff.jacobian(lambda p: {"sum": p["at"].u + p["at"].v, "scaled": p["w"] * p["at"].u})(
        {"at": Point(2.0, 3.0), "w": X}
    )
    assert jacobian["sum"]["at"] == Point(1, 1)
    assert_array_equal(jacobian["scaled"]["at"].u, X)
    assert_array_equal(jacobian["scaled"]["w"], 2 * numpy.eye(4))
    assert_array_equal(jacobian["sum"]["w"], numpy.zeros(4))


@pytest.mark.parametrize(
    "x", [[1, 2, 3], numpy.arange(1, 4), numpy.array([1.0, 0, 2, 0, 3])[::2], numpy.broadcast_to([1.0, 2, 3], 3)]
)
def test_input_as_people_hold_it(x):
    assert_allclose(udiff.jacobian(lambda x: [x[0] / x[1], np.sum(1 / x)])(x), [[0.5, -0.25, 0], [-1, -0.25, -1 / 9]])


def test_plain_numpy_array_of_scalars():
    assert_array_equal(
        udiff.jacobian(lambda x: numpy.sin(numpy.array([x[0] * x[1], x[0]])))([0.0, 2]), [[2, 0], [1, 0]]
    )


def test_float32_stays_float32(any_storage):
    value, jacobian = udiff.value_and_jacobian(lambda x: np.sin(2.0 * x) / 3)(X.astype("f4"))
    assert value.dtype == jacobian.dtype == numpy.float32
    assert_allclose(udiff.jacobian(lambda x: x / numpy.float32([3]))(1.0), [1 / 3], rtol=1e-15)


def test_derivative():
    assert_allclose(udiff.derivative(np.sin, order=3)(X), -numpy.cos(X))
    assert_allclose(udiff.derivative(lambda t: np.exp(2 * t), order=6)(0.5), 64 * math.e)


def test_perturbations_are_not_confused():
    assert udiff.grad(lambda x: x * udiff.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert udiff.grad(lambda x: x * udiff.grad(lambda y: x * y)(2.0))(3.0) == 6


def test_an_array_that_outlives_its_transform_is_a_constant():
    kept = []
    udiff.grad(lambda x: kept.append(x * 3) or x)(1.0)
    assert float(kept[0]) == 3
    assert type(udiff.grad(lambda x: x * kept[0])(2.0)) is numpy.float64


def test_results_are_the_callers_own():
    x = X.copy()
    for _ in range(2):
        (a, b), (ja, jb) = udiff.value_and_jacobian(lambda x: (x, x + 1))(x)
        for result in (a, b, ja):
            result[...] = 0
        assert_array_equal(jb, numpy.eye(4))
    assert_array_equal(x, X)


def test_complex_arguments():
    z = numpy.array([1 + 2j, 0.5j])
    assert_allclose(udiff.jacobian(np.exp)(z), numpy.diag(numpy.exp(z)))
    with pytest.raises(udiff.NoRuleError, match="holomorphic"):
        udiff.jacobian(np.abs)(z)
    assert_allclose(udiff.jvp(np.abs, (z,), (z,))[1], numpy.abs(z))
