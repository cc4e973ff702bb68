"""Bad input gets an error that names the cause and the fix, and changes nothing."""

import math
import operator

import numpy
import pytest
from numpy.testing import assert_array_equal

import udiff
import udiff.numpy as np
from tests.test_variables import variable
from udiff import DiffArray, DiffArrayBackend, DroppedDerivativeError, NoRuleError, Variable


@pytest.mark.parametrize(
    "drop",
    [
        lambda x: float(x[0]),
        lambda x: complex(x[0]),
        lambda x: math.sin(x[0]),
        lambda x: numpy.asarray(x),
        lambda x: numpy.asarray(x[0], dtype=float),
        lambda x: operator.setitem(numpy.zeros(2), slice(None), x),
        lambda x: operator.iadd(numpy.zeros(2), x),
        lambda x: numpy.sin(x, out=numpy.zeros(2)),
        lambda x: numpy.add.at(numpy.zeros(2), [0, 0], x),
        lambda x: numpy.copyto(numpy.zeros(2), x),
        lambda x: operator.setitem(DiffArray([1, 2]), 0, x[0]),
        lambda x: hash(x[0]),
    ],
)
def test_a_dropped_derivative_raises(drop):
    x = variable([1.0, 2.0])
    with pytest.raises(DroppedDerivativeError, match="derivative"):
        drop(x)
    assert_array_equal(x.diffs[x], numpy.eye(2))


def test_one_element_written_into_an_ndarray():
    with pytest.raises(ValueError) as caught:
        numpy.zeros(2)[0] = variable(1.0)
    assert isinstance(caught.value.__cause__, DroppedDerivativeError)


def test_a_callers_memory_takes_no_derivative():
    plain = numpy.zeros(3)
    with DiffArrayBackend():
        for shared in (np.asarray(plain), np.asarray(plain)[1:], np.reshape(plain, -1), np.atleast_1d(plain)):
            with pytest.raises(DroppedDerivativeError, match=r"np\.array"):
                shared[0] = variable(1.0)
            shared[-1] += 1
    assert_array_equal(plain, [0, 0, 4])


def test_a_function_with_no_rule():
    with pytest.raises(NoRuleError, match=r"opaque has no differentiation rule.*defjvp"):

        @udiff.primitive
        def opaque(x):
            return x

        opaque(variable(1.0))


def test_a_keyword_with_no_rule():
    x = variable(numpy.eye(2))
    with pytest.raises(NoRuleError, match="keyword 'axes'"):
        numpy.matmul(x, x, axes=[(1, 0), (0, 1), (0, 1)])
    with pytest.raises(TypeError, match="nonsense"):
        x.sum(nonsense=1)


def test_an_argument_with_no_derivative():
    with pytest.raises(NoRuleError, match="ddof"):
        numpy.var(variable([1.0, 2.0]), ddof=variable(1.0))


def test_a_tangent_of_the_wrong_shape():
    x, v = DiffArray([1.0, 2.0]), Variable("x", tangent=[1, 2, 3])
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        x.var = v
    assert not x.var
    DiffArray([1.0, 2.0, 3.0]).var = v
    with pytest.raises(ValueError, match="tangent of shape"):
        udiff.jvp(np.sin, (numpy.ones(2),), (numpy.ones(3),))


def test_grad_of_a_non_scalar():
    with pytest.raises(TypeError, match=r"\(2,\).*jacobian"):
        udiff.grad(np.sin)(numpy.ones(2))


def test_a_variable_of_strings():
    with pytest.raises(TypeError, match="numbers"):
        variable(["a", "b"])
    with pytest.raises(TypeError, match="numbers"):
        udiff.grad(np.sum)(numpy.array(["1"]))


def test_a_variable_that_is_missing_or_late():
    x = DiffArray([1.0, 2.0])
    y = x * 2
    with pytest.raises(udiff.UnknownDerivativeError, match=r"x\.var = Variable"):
        y.diffs[x]
    x.var = Variable("x")
    for late in (y, y[:1]):
        with pytest.raises(udiff.UnknownDerivativeError, match="bound after"):
            late.diffs[x]


def test_a_dense_jacobian_too_large_for_memory():
    x = variable(numpy.ones(1_000_000))
    y = x**2
    with pytest.raises(udiff.TooLargeError, match="sparse"):
        y.diffs[x]
    with pytest.raises(MemoryError, match="sparse"):
        udiff.jacobian(np.sin)(x.value)
    assert y.diffs.sparse(x).nnz == x.size


def test_equality_that_hides_a_slope():
    x = variable([0.0, 2.0])
    for test in (lambda: x == 0, lambda: x != 2, lambda: bool(x[0]), lambda: 2.0 in x):
        with pytest.raises(udiff.HiddenSlopeError, match=r"stop_gradient.*\.value"):
            test()
    assert_array_equal(x == 1, [False, False])
    assert_array_equal(x == x.max(), [False, True])
    assert_array_equal(udiff.stop_gradient(x) == 0, [True, False])
    assert_array_equal(numpy.maximum(x - 1, 0) == 0, [True, False])


def test_an_error_leaves_the_backend_and_the_array_alone():
    with pytest.raises(ZeroDivisionError):
        udiff.grad(lambda x: 1 / 0)(1.0)
    assert type(np.zeros(2)) is numpy.ndarray
    x = variable([1.0, 2.0])
    y = x * 2
    for key, value, error in [(5, 1.0, IndexError), ([0, 5], x, IndexError), (..., numpy.ones(3), ValueError)]:
        with pytest.raises(error):
            y[key] = value
    assert_array_equal(y.diffs[x], 2 * numpy.eye(2))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("make", [numpy.ma.masked_array, numpy.matrix])
def test_array_subclasses_are_refused_by_name(make):
    other = make([[1.0, 2.0]])
    with pytest.raises(TypeError, match=type(other).__name__):
        variable([1.0, 2.0]) * other
    with pytest.raises(TypeError, match=type(other).__name__):
        udiff.jacobian(np.sin)(other)


def test_a_write_into_plain_integers():
    with pytest.raises((DroppedDerivativeError, ValueError)) as caught:
        numpy.array([0, 0])[0] = variable(1.5)
    assert "integers" in f"{caught.value}{caught.value.__cause__}"


def test_a_direction_nested_otherwise():
    with pytest.raises(TypeError, match="nested"):
        udiff.hvp(lambda p: p["a"] * p["b"])({"a": 1.0, "b": 1.0}, {"a": 1.0, "c": 0.0})
