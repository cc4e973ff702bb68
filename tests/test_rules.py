"""Every rule against differences of NumPy itself, in every storage, to second order."""

import functools

import numpy
import pytest

import udiff
import udiff.numpy
from tests.cases import CASES
from tests.cases.point import X
from tests.duck import Duck, unducked
from tests.harness import STORAGES, assert_close, differences, packed, storage
from udiff.array import dispatch
from udiff.rules.kinds import Constant, Refused, name_of

DIRECTION = numpy.random.default_rng(1).uniform(-1, 1, X.shape)
each_case = pytest.mark.parametrize("name", CASES)


@functools.cache
def reference(name):
    """The value, the Jacobian, and the Hessian along one direction."""
    f = packed(CASES[name], numpy)
    jacobian = differences(f)
    return f(X.copy()), jacobian(X), differences(lambda t: jacobian(X + t * DIRECTION))(0.0)


@each_case
def test_first_order(name):
    value, jacobian, _ = reference(name)
    for kind in STORAGES:
        with storage(kind):
            y, derivative = udiff.value_and_jacobian(packed(CASES[name], udiff.numpy))(X)
        assert y.dtype == value.dtype, kind
        assert_close(y, value, 1e-13)
        assert_close(derivative, jacobian, 1e-7)


@each_case
def test_sparse_output_and_one_direction(name):
    _, jacobian, _ = reference(name)
    f = packed(CASES[name], udiff.numpy)
    for kind in ("small", "terms", "large"):
        with storage(kind):
            matrix = udiff.jacobian(f, sparse=True)(X)
        assert all((numpy.diff(row) > 0).all() for row in numpy.split(matrix.indices, matrix.indptr))
        assert_close(matrix.toarray(), jacobian.reshape(-1, X.size), 1e-7)
    for kind in ("small", "large"):
        with storage(kind):
            assert_close(udiff.jvp(f, (X,), (DIRECTION,))[1], numpy.tensordot(jacobian, DIRECTION), 1e-7)


@each_case
def test_gradient_from_the_end(name):
    value, jacobian, hessian = reference(name)
    weights = numpy.exp(1j * numpy.arange(numpy.size(value))).reshape(numpy.shape(value))
    f = packed(CASES[name], udiff.numpy)
    gradient = udiff.grad(lambda x: numpy.sum(f(x) * weights).real)
    with storage("put off"):
        assert_close(gradient(X), numpy.tensordot(weights, jacobian, weights.ndim).real, 1e-6)
        curvature = udiff.jvp(gradient, (X,), (DIRECTION,))[1]
    assert_close(curvature, numpy.tensordot(weights, hessian, weights.ndim).real, 1e-4)


@each_case
def test_second_order(name):
    for kind in STORAGES:
        with storage(kind):
            hessian = udiff.hessian(packed(CASES[name], udiff.numpy))(X)
        assert_close(numpy.tensordot(hessian, DIRECTION), reference(name)[2], 1e-5)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not hasattr(case, "needs_numbers")])
def test_duck_array_as_value(name):
    value, jacobian, _ = reference(name)
    for kind in ("small", "terms"):
        with storage(kind):
            y, derivative = udiff.value_and_jacobian(packed(CASES[name], udiff.numpy))(Duck(X))
        assert_close(unducked(y), value, 1e-13)
        assert_close(unducked(derivative), jacobian, 1e-7)


def test_every_rule_has_a_case():
    used = set()

    def record(proceed, func, args, kwargs):
        used.add(func)
        return proceed(func, args, kwargs)

    dispatch.watchers.append(record)
    try:
        for case in CASES.values():
            with storage("terms"):
                udiff.hessian(packed(case, udiff.numpy))(X)
    finally:
        dispatch.watchers.remove(record)
    # A declaration that a function is constant or refused has no formula to check.
    wanted = {func for func, rule in udiff.registry.items() if not isinstance(rule, (Constant, Refused))}
    assert not sorted(map(name_of, wanted - used))
