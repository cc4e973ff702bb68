"""Views, in-place operators and `out=`: each program must do what it does under NumPy."""

import numpy
import pytest
from numpy.testing import assert_array_equal

import udiff
import udiff.numpy
from tests.duck import Duck, unducked
from tests.harness import assert_close, differences
from tests.test_variables import variable

PROGRAMS = []


def program(f):
    PROGRAMS.append(f)
    return f


@program
def view_taken_while_constant(np, x):
    grid = np.zeros((2, 2))
    column = grid.T[1]
    grid[0] = x[:2] ** 2
    column *= x[0]
    return grid


@program
def alias_and_copy(np, x):
    y = x**2
    alias, other = y, y + 0.0
    y *= x
    return alias + 10 * other


@program
def plain_scratch_reused(np, x):
    weight, total = numpy.zeros(4), 0.0
    for k in (1.0, 2.0):
        weight += k
        total = total + weight * np.sin(x) + np.asarray(weight) * x**2 + weight @ x**3
    weight[:] = 0
    return total


@program
def value_overwritten_after_use(np, x):
    y = np.exp(x)
    z = y * y
    y[:2] = 0
    return z + y


@program
def scalars_are_immutable(np, x):
    total = x[0]
    total += x[1]
    total *= x[2]
    return total * x


@program
def zero_dimensional_arrays_are_not(np, x):
    cell = np.asarray(x[0] ** 2)
    alias = cell
    alias *= x[1]
    y = x * 1
    y[2, ...] *= cell
    return cell * y


@program
def reshape_copies_when_numpy_does(np, x):
    y = (x**2).reshape(2, 2)
    y.T.reshape(-1)[0] = 0
    y.reshape(-1)[1] = x[0] * x[1]
    y.ravel()[2] *= x[3]
    y.flatten()[3] = 0
    return y


@program
def swapped_rows(np, x):
    y = (x**3).reshape(2, 2)
    y[[0, 1]] = y[[1, 0]]
    y[0], y[1] = y[1], y[0] * x[0]
    return y


@program
def the_argument_itself(np, x):
    x[0] = x[1] * x[2]
    x /= x[3]
    return x


@program
def many_writes(np, x):
    y = np.ones(3)
    for i in range(300):
        y[i % 3] = np.sin(y[(i + 1) % 3] + x[i % 4])
    return y


@program
def out_and_where(np, x):
    y = 5 * x
    np.divide(x, np.array([0.0, 1, 2, 0]) * x**3, out=y, where=np.array([False, True, True, False]))
    return y


@pytest.mark.parametrize("f", PROGRAMS)
@pytest.mark.parametrize("kind", [numpy.asarray, Duck])
def test_program(f, kind, any_storage):
    x = numpy.array([0.3, 0.8, 1.1, 0.6])
    x.flags.writeable = False
    reference = differences(lambda x: f(numpy, x.copy()))
    value, jacobian = udiff.value_and_jacobian(lambda x: f(udiff.numpy, x))(kind(x))
    assert_close(unducked(value), f(numpy, x.copy()), 1e-14)
    assert_close(unducked(jacobian), reference(x), 1e-8)
    if f is not many_writes:
        assert_close(unducked(udiff.hessian(lambda x: f(udiff.numpy, x))(kind(x))), differences(reference)(x), 1e-6)


def test_read_only_views():
    x = variable([1.0, 2.0])
    for view in (numpy.broadcast_to(x, (2, 2)), numpy.diagonal(x[:, None] * x)):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1


def test_a_conversion_shares_no_writable_memory():
    a = udiff.DiffArray([1.0, 2.0])
    numpy.asarray(a)[0] = 9
    assert_array_equal(a.value, [1, 2])


@pytest.mark.parametrize("order", ["C", "F"])
def test_rectangles_written_into_a_large_grid(order):
    def f(np, u):
        out = np.ones(u.shape, order=order)
        out[1:-1, 1:-1] = (u.T[2:, 1:-1] ** 2).T[: len(u) - 2] - u[:-2, 1:-1]
        out[0], out[:, -1], out[-1, 3] = u[1], 2.0, u[0, 0]
        out[5:] += u[5:] * out[4]
        out[2:2] = 7
        flat = out.reshape(-1)
        flat[-1] = 0
        return out

    u, direction = numpy.random.default_rng(0).normal(size=(2, 100, 100))
    value, matrix = udiff.value_and_jacobian(lambda u: f(udiff.numpy, u), sparse=True)(u)
    assert_array_equal(value, f(numpy, u))
    assert_close(matrix @ direction.ravel(), differences(lambda t: f(numpy, u + t * direction).ravel())(0.0), 1e-8)


def test_a_write_through_a_long_column():
    def f(a):
        b = a * 1
        b.T[:1].T[...] *= 3
        return b.sum()

    assert_array_equal(udiff.grad(f)(numpy.ones((10_000, 2))), numpy.tile([3, 1], (10_000, 1)))
