import copy
import pickle

import numpy
import pytest
import scipy.sparse
import uarray as ua
import unumpy
from numpy.testing import assert_allclose, assert_array_equal

import udiff
import udiff.numpy
from udiff import DiffArray, DiffArrayBackend, UnknownDerivativeError, Variable


def variable(value, name="x", **options):
    x = DiffArray(value)
    x.var = Variable(name, **options)
    return x


@pytest.mark.parametrize("np", [unumpy, udiff.numpy])
@pytest.mark.parametrize("coerce", [False, True])
def test_opening_example(np, coerce):
    with ua.set_backend(DiffArrayBackend(), coerce=coerce):
        x = np.asarray([1.0, 2.0, 3.0])
        x.var = Variable("x")
        y = np.exp(2 * x)
    expected = numpy.exp([2.0, 4.0, 6.0])
    assert isinstance(y, DiffArray)
    assert_array_equal(y.value, expected)
    assert_array_equal(y.arr, expected)
    assert not y.value.flags.writeable
    assert_allclose(y.diffs[x], numpy.diag(2 * expected))
    assert_allclose(y.diffs[x.var].value, numpy.diag(2 * expected))
    assert isinstance(y.diffs.sparse(x), scipy.sparse.csr_array)
    assert_allclose(y.diffs.sparse(x).toarray(), numpy.diag(2 * expected))


def test_several_variables(any_storage):
    x, w, unused = variable([1.0, 2.0]), variable(3, "w"), variable(numpy.ones((2, 3)), "unused")
    y = x * w + w**2
    assert_allclose(y.diffs[x], 3 * numpy.eye(2))
    assert_allclose(y.diffs[w], [7, 8])
    assert_allclose(y.diffs.sparse(w).toarray(), [[7], [8]])
    assert_array_equal(y.diffs[unused], numpy.zeros((2, 2, 3)))
    assert y.diffs.sparse(unused).shape == (2, 6)
    assert list(y.diffs) == [x.var, w.var]
    assert x in y.diffs and unused not in y.diffs


def test_var_is_both_the_variable_and_the_variance():
    x, v = DiffArray([1, 2, 6]), Variable("x")
    assert not x.var
    x.var = v
    assert x.var and x.var == v and v == x.var and hash(x.var) == hash(v) and x.var.name == "x"
    assert x.dtype == float
    assert_allclose(x.var(ddof=1).diffs[x], [-2, -1, 3])


def test_binding_drops_tangents_and_stops_sharing():
    x = variable([1.0, 2.0])
    y = 3 * x
    view = y[:1]
    y.var = Variable("y")
    y[0] = 0
    assert view.value[0] == 3
    assert_array_equal((y * 2).diffs[x], numpy.zeros((2, 2)))
    with pytest.raises(ValueError, match="already belongs"):
        DiffArray(1.0).var = y.var


def test_one_direction():
    grid = numpy.linspace(0, 1, 5)
    x = variable(grid, tangent=1, order=2)
    assert_allclose(numpy.sin(x).diffs[x].value, numpy.cos(grid))
    assert_allclose(numpy.sin(x).diffs[x].diffs[x], -numpy.sin(grid))


def test_higher_and_mixed_derivatives(any_storage):
    x, y = variable(2.0, order=3), variable([1.0, 3.0], "y", order=2)
    z = x**3 * numpy.sum(y**2)
    assert_allclose(z.diffs[x].diffs[x].diffs[x], 60)
    assert_allclose(z.diffs[x].diffs[y], [24, 72])
    assert_allclose(z.diffs[y].diffs[x], [24, 72])
    assert_allclose((x * z.diffs[x]).diffs[x].value, 360)
    with pytest.raises(UnknownDerivativeError):
        z.diffs[x].diffs[y].diffs[x]


def test_a_derivative_past_the_order_is_unknown():
    x, w = variable([1.0, 2.0]), variable(2.0, "w")
    slope = numpy.sum(x**2).diffs[x]
    stored = numpy.zeros_like(x)
    stored[:1] = slope[:1]
    for result in (slope, x - 0.1 * slope, stored + x, numpy.sort(slope) * x):
        with pytest.raises(UnknownDerivativeError, match=r"order=.*new Variable"):
            result.diffs[x]
    assert_allclose((w * slope).diffs[w], [2, 4])
    x = x - 0.25 * slope
    assert float(x[0]) == 0.5
    x.var = Variable("x")
    assert_allclose(numpy.sum(x**2).diffs[x], [1, 2])


def test_a_jacobian_just_read_converts_freely():
    x = variable([1.0, 2.0])
    jacobian = (x**2).diffs[x]
    assert jacobian.tolist() == [[2, 0], [0, 4]]
    assert (jacobian == [[2, 0], [0, 4]]).all()
    assert_array_equal(pickle.loads(pickle.dumps(jacobian)), numpy.array(jacobian))
    assert_allclose(scipy.linalg.inv(jacobian), [[0.5, 0], [0, 0.25]])


def test_a_tangent_set_by_hand():
    x, w = variable([1.0, 2.0]), variable(3.0, "w")
    y = x * w
    y.diffs[x] = [[1, 2], [3, 4]]
    assert_allclose((2 * y).diffs[x], [[2, 4], [6, 8]])
    assert_allclose(y.diffs[w], [1, 2])
    with pytest.raises(ValueError, match="shape"):
        y.diffs[x] = numpy.ones(3)


def test_variables_and_transforms_nest():
    a = variable(3.0)
    assert_allclose(udiff.grad(lambda t: a**2 * t**2)(1.0).diffs[a], 12)

    def slope(t):
        x = variable(2.0)
        return (t**2 * x**2).diffs[x]

    assert_allclose(udiff.grad(slope)(3.0), 24)


def test_copies_keep_derivatives():
    x = variable([1.0, 2.0])
    for duplicate in (copy.copy(x), copy.deepcopy(x), x.copy()):
        duplicate[0] *= 3
        assert_array_equal(duplicate.diffs[x], [[3, 0], [0, 1]])
    assert_array_equal(x.value, [1, 2])
