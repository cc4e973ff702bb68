import math

import numpy
import pytest
import scipy.ndimage
import unumpy
from numpy.testing import assert_allclose

import udiff
import udiff.numpy as np

X = numpy.array([0.5, 1.5, -1.0])


def test_the_registry_is_read_only():
    assert numpy.exp in udiff.registry and unumpy.exp in udiff.registry and np.add.reduce in udiff.registry
    assert udiff.registry[np.sum] is udiff.registry[unumpy.sum]
    with pytest.raises(TypeError):
        udiff.registry[numpy.exp] = None


@pytest.mark.parametrize(
    "define",
    [
        lambda f: udiff.register_diff(f, lambda x: x[1] * np.cos(x[0])),
        lambda f: udiff.defjvp(f, lambda ans, x: lambda g: g * numpy.cos(x)),
        lambda f: udiff.defjvp_argnum(f, lambda argnum, ans, args, kwargs: lambda g: np.multiply(np.cos(args[0]), g)),
    ],
)
def test_a_one_line_rule(define, any_storage):
    sine = udiff.primitive(numpy.vectorize(math.sin))
    define(sine)
    assert_allclose(udiff.jacobian(sine)(X), numpy.diag(numpy.cos(X)))
    assert_allclose(udiff.hessian(lambda x: np.sum(sine(x)))(X), numpy.diag(-numpy.sin(X)))
    assert_allclose(udiff.derivative(sine, 3)(0.5), -math.cos(0.5))


def test_a_rule_stays_sparse():
    cube = udiff.primitive(lambda x: x**3)
    udiff.defjvp(cube, lambda ans, x: lambda g: 3 * x**2 * g)
    assert udiff.jacobian(cube, sparse=True)(numpy.ones(300_000)).nnz == 300_000


def test_a_rule_replaces_a_built_in_one_at_every_door():
    udiff.register_diff(unumpy.multiply, lambda a, b: a[1] + a[1] + a[1])
    for multiply in (unumpy.multiply, np.multiply, numpy.multiply, lambda a, b: a * b):
        assert udiff.grad(multiply)(2.0, 5.0) == 3


def test_opaque_code_gets_one_direction_at_a_time(any_storage):
    def blur(x):
        return scipy.ndimage.uniform_filter1d(x, 3)

    matrix = blur(numpy.eye(3)).T
    by_rule, by_linearity = udiff.primitive(blur), udiff.primitive(blur)
    udiff.defjvp(by_rule, lambda ans, x: blur)
    udiff.def_linear(by_linearity)
    for f in (by_rule, by_linearity):
        assert_allclose(udiff.jacobian(lambda x, f=f: f(x**2))(X), matrix * 2 * X)
    assert_allclose(udiff.hessian(lambda x: by_linearity(x**2)[0])(X), numpy.diag(2 * matrix[0]))


def test_same_and_none():
    scaled = udiff.primitive(lambda x, y, k: x * y * math.floor(k))
    udiff.defjvp(scaled, "same", "same", None)
    assert udiff.grad(scaled, (0, 1, 2))(2.0, 3.0, 2.5) == (6, 4, 0)
    assert udiff.grad(lambda y: scaled(2.0, y=y, k=2))(3.0) == 4


def test_several_results():
    both = udiff.primitive(lambda x: (math.sin(x), math.cos(x)))
    udiff.defjvp(both, lambda ans, x: lambda g: (g * ans[1], -g * ans[0]))
    assert_allclose(udiff.derivative(both, 2)(0.5), (-math.sin(0.5), -math.cos(0.5)))


def test_bad_rules_are_named():
    f = udiff.primitive(lambda x, y=1: x * y)
    udiff.defjvp(f, lambda ans, x, y=1: lambda g: g[:2])
    with pytest.raises(ValueError, match="tangent of shape"):
        udiff.jacobian(f)(X)
    with pytest.raises(udiff.NoRuleError, match="argument 1"):
        udiff.jacobian(f, 1)(X, X)
    udiff.defjvp(f, lambda ans, x: lambda g: np.cos(x))
    with pytest.raises(ArithmeticError, match="linear"):
        udiff.jacobian(f)(X)
    with pytest.raises(TypeError, match="primitive"):
        udiff.defjvp(lambda x: x, None)


def test_stop_gradient():
    assert udiff.grad(lambda x: x * udiff.stop_gradient(x))(3.0) == 3
    assert udiff.hessian(lambda x: x**2 * udiff.stop_gradient({"x": x})["x"])(3.0) == 6


def iterated(g):
    total, rest = 0 * g, g
    while np.linalg.norm(rest) > 1e-17:
        total, rest = total + rest, rest / 2
    return total


@pytest.mark.parametrize(
    "linear_map", [lambda g: 2 * g if np.any(g) else None, lambda g: np.where(abs(g) > 0, 2 * g, 0), iterated]
)
def test_a_rule_that_looks_at_its_tangent(linear_map):
    double = udiff.primitive(lambda a: a * 2)
    udiff.defjvp(double, lambda ans, a: linear_map)
    assert_allclose(udiff.jacobian(lambda x: double(x[1:]))(X), 2 * numpy.eye(3)[1:])
