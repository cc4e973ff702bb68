"""What the cases of single rules do not reach: LAPACK's other paths, types, errors and sparsity."""

import numpy
import pytest

import udiff
import udiff.numpy as np
from tests.cases import fourier
from tests.cases.point import X
from tests.harness import assert_close, differences, packed

RNG = numpy.random.default_rng(0)


def random(shape, kind):
    return RNG.normal(size=shape) + (1j * RNG.normal(size=shape) if kind is complex else 0)


def assert_right_along_a_line(call, shape, kind):
    a, direction = random(shape, kind), random(shape, kind)
    f = packed(lambda np, t: call(np.linalg, a + t * direction), np)
    assert_close(udiff.jacobian(f)(0.0), differences(f, 1e-6)(0.0), 1e-6)


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("rows", [1, 6, 7, 8, 10, 11, 12, 13, 30])
def test_full_svd_on_either_side_of_lapacks_crossover(rows, kind):
    for shape in [(rows, 6), (6, rows), (2, rows, 7)]:
        assert_right_along_a_line(lambda la, a: la.svd(a), shape, kind)


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("name", ["eigvals", "eigh", "svd", "qr", "pinv"])
@pytest.mark.parametrize("n", [1, 2, 40])
def test_signs_and_phases_of_blocked_algorithms(name, n, kind):
    assert_right_along_a_line(lambda la, a: getattr(la, name)(a), (n, n), kind)


@pytest.mark.parametrize("kind", [float, complex])
def test_phases_of_a_large_eig(kind):
    # Squared, since the signs depend on how many sweeps LAPACK takes, which flips them between close points.
    assert_right_along_a_line(lambda la, a: la.eig(a)[1] ** 2, (40, 40), kind)


@pytest.mark.parametrize("name", "cholesky det eig eigh eigvals eigvalsh norm pinv qr svd svdvals cond".split())
def test_float32_stays_float32(name):
    a = X @ X.T + numpy.diag([1, 2, 4])
    f = packed(lambda np, a: getattr(np.linalg, name)(a), np)
    value, jacobian = udiff.value_and_jacobian(f)(a.astype("f"))
    assert value.dtype == jacobian.dtype == f(a.astype("f")).dtype
    assert_close(jacobian, udiff.jacobian(f)(a), 1e-4)
    assert udiff.hessian(f)(a.astype("f")).dtype == value.dtype


@pytest.mark.parametrize("name", ["fft", "irfft", "two axes", "sinc", "i0", "angle"])
def test_float32_signals(name):
    f = packed(fourier.CASES[name], np)
    value, jacobian = udiff.value_and_jacobian(f)(X.astype("f"))
    assert value.dtype == jacobian.dtype == f(X.astype("f")).dtype
    assert_close(jacobian, udiff.jacobian(f)(X), 1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.linalg.cholesky(-a[:, :3]),
        lambda a: np.linalg.det(a),
        lambda a: np.linalg.eigh(a[:, :3], "X"),
        lambda a: np.linalg.eig(a[:, :3] * numpy.nan),
        lambda a: np.linalg.qr(a, "all"),
        lambda a: np.linalg.svd(a[0]),
        lambda a: np.linalg.norm(a, 3),
        lambda a: np.linalg.norm(a, 0),
        lambda a: np.linalg.norm(a[0], "nuc"),
        lambda a: np.linalg.norm(a, axis=(0, 0)),
        lambda a: np.linalg.lstsq(a, a[0]),
        lambda a: np.linalg.pinv(a, 0.1, rtol=0.1),
        lambda a: np.linalg.tensorsolve(a, a[:, 0]),
        lambda a: np.fft.fft(a, 0),
        lambda a: np.fft.rfft(a * 1j),
    ],
)
def test_errors_are_numpys(call):
    with pytest.raises((ValueError, TypeError)) as plain:
        call(X)
    with pytest.raises(plain.type) as ours:
        udiff.jacobian(call)(X)
    assert str(ours.value).split() == str(plain.value).split()


@pytest.mark.parametrize("name", "cholesky det eig eigh pinv qr svd norm".split())
def test_stacks_stay_sparse(name):
    a = 0.1 * RNG.normal(size=(3000, 2, 2)) + numpy.diag([1, 2])
    f = packed(lambda np, a: np.linalg.norm(a, axis=-1) if name == "norm" else getattr(np.linalg, name)(a), np)
    jacobian, direction = udiff.jacobian(f, sparse=True)(a), RNG.normal(size=a.shape)
    assert jacobian.nnz <= 4 * jacobian.shape[0]
    assert_close(jacobian @ direction.ravel(), udiff.jvp(f, (a,), (direction,))[1].ravel(), 1e-10)


def test_unused_vectors_cost_nothing():
    points = RNG.normal(size=(1500, 3))  # the tangent of the full U would take 80 GB
    vh = numpy.linalg.svd(points, full_matrices=False)[2]
    gradient = udiff.grad(lambda a: np.linalg.svd(a)[1][0] ** 2)(points)
    assert_close(gradient, 2 * numpy.outer(points @ vh[0], vh[0]), 1e-10)
