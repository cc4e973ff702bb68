"""`udiff.scipy` as a mirror of SciPy, and its twins at their hard points. Their rules are among the cases."""

import importlib
import inspect
import pickle
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.stats

import udiff
import udiff.numpy
import udiff.scipy
from tests.cases.point import X
from tests.cases.scipy_twins import CASES
from tests.harness import assert_close, packed
from tests.test_scipy_through import PROBLEMS, P
from udiff.scipy import linalg, special
from udiff.scipy.sparse.linalg import spsolve
from udiff.scipy.spatial import distance


def test_what_has_no_twin_is_scipys_own():
    from udiff.scipy.stats.mstats import gmean

    assert gmean is scipy.stats.mstats.gmean
    assert udiff.scipy.stats is scipy.stats is importlib.import_module("udiff.scipy.stats")
    assert udiff.scipy.linalg.eigh is scipy.linalg.eigh
    assert udiff.scipy.sparse.csr_array is scipy.sparse.csr_array
    assert udiff.scipy.sparse.linalg.spsolve is spsolve
    assert udiff.scipy.__version__ == scipy.__version__
    assert not hasattr(udiff.scipy.linalg, "nothing")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("udiff.scipy.nothing")


def test_a_submodule_of_a_twin_can_be_imported():
    from udiff.scipy.linalg.lapack import dgetrf

    assert dgetrf is scipy.linalg.lapack.dgetrf


@pytest.mark.parametrize(
    "name", ["optimize", "integrate", "linalg", "special", "fft", "sparse.linalg", "spatial.distance"]
)
def test_twins_have_scipys_signatures(name):
    module, original = (importlib.import_module(f"{package}.{name}") for package in ("udiff.scipy", "scipy"))
    twins = {name: twin for name, twin in vars(module).items() if name in original.__all__ and callable(twin)}
    assert twins
    assert module.__all__ == original.__all__
    for name, twin in twins.items():
        assert inspect.signature(twin) == inspect.signature(getattr(original, name))
        assert pickle.loads(pickle.dumps(twin)) is twin


A = X[:, :3] + np.eye(3)


@pytest.mark.parametrize(
    "call",
    [
        lambda la, a: la.solve(a * [1, 1, 0], X),
        lambda la, a: la.solve(-a, X, assume_a="pos"),
        lambda la, a: la.solve(a, X.T),
        lambda la, a: la.solve(a[:2], X[:2]),
        lambda la, a: la.solve(a * np.nan, X),
        lambda la, a: la.solve(a, X, assume_a="round"),
        lambda la, a: la.solve(a[[0, 0, 2]] + 3e-16 * np.eye(3), X),
        lambda la, a: la.solve_triangular(a * [1, 0, 1], X),
        lambda la, a: la.solve_banded((2, 0), a * [1, 0, 1], X),
        lambda la, a: la.solve_banded((2, 1), a, X),
        lambda la, a: la.cholesky(-a),
        lambda la, a: la.expm(a[:2]),
    ],
)
def test_errors_and_warnings_are_scipys_own(call):
    with pytest.raises((ValueError, Warning)) as expected:
        call(scipy.linalg, A)
    with pytest.raises(expected.type) as raised:
        udiff.jacobian(lambda a: call(linalg, a))(A)
    assert str(raised.value) == str(expected.value)


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize(
    "f",
    [
        lambda a: linalg.sqrtm(a[:2].T @ a[:2]),
        lambda a: linalg.lu(a * [0, 1, 1])[1],
        lambda a: spsolve(scipy.sparse.csc_array(A * [1, 1, 0]), a),
    ],
)
def test_a_singular_matrix_has_no_derivative(f):
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        udiff.jacobian(f)(A)


def test_one_factorisation_serves_every_direction_and_order():
    with mock.patch.object(scipy.linalg, "get_lapack_funcs", wraps=scipy.linalg.get_lapack_funcs) as looked_up:
        udiff.hessian(lambda a: linalg.solve(a, a[0] ** 2))(A)
    assert [call.args[0] for call in looked_up.call_args_list] == [("getrf", "gecon")]


@pytest.mark.parametrize(
    "a", [np.zeros((3, 3)), np.eye(3, k=1) - 2 * np.eye(3), 30 * (A - A.T), A - np.diag([1e4, 1, 0])]
)
def test_expm_against_scipys_frechet_derivative(a):
    direction = X[:, 1:]
    assert_close(udiff.jvp(linalg.expm, (a,), (direction,))[1], scipy.linalg.expm_frechet(a, direction)[1], 1e-11)


def test_sqrtm_at_repeated_eigenvalues():
    assert_close(udiff.jvp(linalg.sqrtm, (4 * np.eye(3),), (A,))[1], A / 4, 1e-15)


@pytest.mark.parametrize("offset", [0, 1e12, -1e12])
def test_the_tails_keep_their_relative_accuracy(offset, any_storage):
    x, tail, signs = offset + np.array([0.0, -200.0]), np.exp(-200), np.array([[1, -1], [-1, 1]])
    np.testing.assert_allclose(udiff.grad(special.logsumexp)(x), [1, tail], rtol=1e-14)
    np.testing.assert_allclose(udiff.hessian(special.logsumexp)(x), tail * signs, rtol=1e-14)
    np.testing.assert_allclose(udiff.jacobian(special.softmax)(x), tail * signs, rtol=1e-14)
    np.testing.assert_allclose(udiff.jacobian(special.log_softmax)(x), [[tail, -tail], [-1, 1]], rtol=1e-14)


def test_logsumexp_at_ties_and_infinities(any_storage):
    x = np.array([[1e15, 1e15], [0, -np.inf], [np.inf, 3], [-np.inf, -np.inf]])
    gradients = udiff.jacobian(lambda x: special.logsumexp(x, axis=1))(x).sum(axis=1)
    assert_close(gradients, [[0.5, 0.5], [1, 0], [1, 0], [0, 0]], 0)
    assert_close(udiff.hessian(special.logsumexp)(x[0]), [[0.25, -0.25], [-0.25, 0.25]], 0)
    assert_close(udiff.grad(lambda x: special.logsumexp(x, b=[0, 2]))(np.array([1e4, 0])), [0, 1], 0)


def test_points_that_coincide():
    points = np.array([[0.0, 0], [0, 0], [3, 4]])
    expected = [[-0.6, -0.8], [-0.6, -0.8], [1.2, 1.6]]
    assert_close(udiff.grad(lambda x: distance.pdist(x).sum())(points), expected, 1e-15)
    assert_close(udiff.grad(lambda x: distance.cdist(x, x).sum() / 2)(points), expected, 1e-15)
    curvature = udiff.hessian(lambda x: distance.cdist(x[None], points, "sqeuclidean").sum())(points[0])
    assert_close(curvature, 6 * np.eye(2), 0)


def test_a_weight_of_zero():
    slopes = udiff.jacobian(lambda w: distance.pdist([[0, 0], [0, 0], [3, 4]], w=w))(np.array([0.0, 1]))
    assert_close(slopes, [[0, 0], [9 / 8, 2], [9 / 8, 2]], 1e-15)


def test_what_the_distances_refuse():
    with pytest.raises(udiff.NoRuleError, match="canberra"):
        udiff.jacobian(lambda x: distance.pdist(x, "canberra"))(X)
    with pytest.raises(udiff.NoRuleError, match="in p"):
        udiff.jacobian(lambda p: distance.pdist(X, "minkowski", p=p))(3.0)
    with pytest.raises(udiff.DroppedDerivativeError):
        udiff.jacobian(lambda x: distance.pdist(x, out=np.empty(3)))(X)
    with pytest.raises(ValueError, match="same number of columns"):
        udiff.jacobian(lambda x: distance.cdist(x, x.T))(X)


@pytest.mark.parametrize("name", CASES)
def test_twins_compile(name):
    eager = udiff.value_and_jacobian(packed(CASES[name], udiff.numpy))
    jitted = udiff.jit(eager)
    for x in (X, X[::-1, ::-1] * 0.9):
        for actual, expected in zip(jitted(x.copy()), eager(x), strict=True):
            assert_close(actual, expected, 1e-11)
    assert jitted.stats.compiled_calls == 2, jitted.stats


@pytest.mark.parametrize("name", PROBLEMS)
def test_jit_of_a_solve_is_right_at_a_second_point(name):
    solve, f, exact = PROBLEMS[name]
    for g in (lambda p: solve(f, args=(p,)), lambda p: solve(lambda *at: f(*at, p))):
        plain, gradient = udiff.jit(g), udiff.jit(udiff.grad(g))
        for p in (P, 1.2 * P**2, P):
            assert_close(plain(p), exact(p), 1e-7)
            assert_close(gradient(p), udiff.grad(exact)(p), 1e-7)


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("size", [2, 3, 8, 30])
def test_sqrtm_is_refused_however_a_zero_eigenvalue_rounds(size):
    for factor in np.random.default_rng(0).normal(size=(25, size - 1, size)):
        with pytest.raises(np.linalg.LinAlgError, match="singular"):
            udiff.jvp(linalg.sqrtm, (factor.T @ factor,), (np.eye(size),))
