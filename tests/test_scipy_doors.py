"""SciPy's own functions and operators on DiffArrays: sparse products, `scipy.fft` and the array API."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.fft
import scipy.sparse
import uarray as ua

import udiff
from tests.cases.point import X
from tests.harness import assert_close, differences

DENSE = np.array([[2.0, 0, 0, 1], [0, 0, 0, 0], [0, -3, 4, 0]])
KINDS = ["csr_array", "csc_array", "coo_array", "dia_array", "lil_array", "bsr_array", "csr_matrix"]


@pytest.mark.parametrize("kind", KINDS)
def test_sparse_products(kind, any_storage):
    def products(a):
        return lambda x: np.concatenate([a @ x[0] ** 2, x[:, 0] @ a, (a @ x.T).ravel(), (x.T @ a).ravel()])

    value, jacobian = udiff.value_and_jacobian(products(getattr(scipy.sparse, kind)(DENSE)))(X)
    assert_close(value, products(DENSE)(X), 1e-14)
    assert_close(jacobian, udiff.jacobian(products(DENSE))(X), 1e-14)


def test_the_star_of_a_sparse_matrix_is_its_product():
    assert_close(udiff.jacobian(lambda x: scipy.sparse.csr_matrix(DENSE) * x)(X[0]), DENSE, 0)
    assert_close(udiff.jacobian(lambda x: x * scipy.sparse.csr_matrix(DENSE))(X[:, 0]), DENSE.T, 0)
    with pytest.raises(TypeError):
        udiff.jacobian(lambda x: scipy.sparse.csr_array(DENSE) * x)(X[0])


def test_a_sparse_product_keeps_the_tangent_sparse():
    n = 200_000  # a dense Jacobian would take 320 GB
    a = scipy.sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(n, n), format="csr")
    x = np.linspace(1, 2, n)
    jacobian = udiff.jacobian(lambda x: a @ (x**2 @ a), sparse=True)(x)
    assert abs(jacobian - a @ a @ scipy.sparse.diags_array(2 * x)).max() < 1e-13


def test_only_a_sparse_product_gets_the_opaque_array():
    with pytest.raises(udiff.DroppedDerivativeError):
        udiff.jacobian(lambda x: np.asanyarray(x))(X)
    with pytest.raises(ValueError, match="dimension mismatch"):
        udiff.jacobian(lambda x: scipy.sparse.csr_array(DENSE) @ x)(X)


TRANSFORMS = [name for name in scipy.fft.__all__ if hasattr(getattr(scipy.fft, name), "domain")]


@pytest.mark.parametrize("name", TRANSFORMS)
def test_every_transform_of_scipy_fft(name):
    if name.endswith("fht"):
        calls = [{"dln": 0.3, "mu": 0.5}]
    elif name[-1] in "2n":
        calls = [{}, {"s": (4, 5), "norm": "ortho"}, {"axes": (1, 0), "overwrite_x": True}]
    else:
        calls = [{}, {"n": 5, "axis": 0, "norm": "forward", "overwrite_x": True}]
    for options in calls:

        def f(x, options=options):
            return getattr(scipy.fft, name)(x**2, **options)

        value, jacobian = udiff.value_and_jacobian(f)(X)
        assert_close(value, f(X), 0)
        assert_close(jacobian, differences(f)(X), 1e-9)


@pytest.mark.parametrize("coerce", [False, True])
def test_scipy_fft_under_the_backend(coerce):
    x = udiff.DiffArray(X[0])
    x.var = udiff.Variable("x")
    with ua.set_backend(udiff.DiffArrayBackend(), coerce=coerce):
        y, plain = scipy.fft.dct(x, 3), scipy.fft.dct(np.eye(4), 3, axis=0)
    assert type(plain) is np.ndarray
    assert_close(y.diffs[x].value, plain, 1e-14)


def test_array_api_code_needs_no_backend():
    x = udiff.DiffArray([3.0, 4.0])
    x.var = udiff.Variable("x")
    xp = x.__array_namespace__(api_version="2023.12")
    y = xp.zeros(2, dtype=xp.float64, device=x.device)
    y[0] = xp.linalg.vector_norm(xp.asarray(x))
    y[1] = xp.sum(xp.pow(xp.concat([x, xp.astype(x, xp.float64)]), 2))
    assert_close(y.diffs[x].value, [[0.6, 0.8], [12, 16]], 1e-15)
    with pytest.raises(ValueError, match="not supported"):
        x.__array_namespace__(api_version="1999.01")


SCIPYS_OWN = """
import numpy as np
from scipy import integrate, special, stats
from scipy.spatial.transform import Rotation

import udiff
from tests.cases.point import X
from tests.harness import assert_close, differences

for f in [
    special.logsumexp,
    lambda x: special.logsumexp(x, axis=1, b=x**2),
    lambda x: special.softmax(x, axis=0),
    special.log_softmax,
    stats.zscore,
    stats.skew,
    stats.gmean,
    integrate.cumulative_trapezoid,
    lambda x: Rotation.from_rotvec(x[:, :3]).as_matrix(),
    lambda x: Rotation.from_rotvec(x[0, :3]).apply(x[:, 1:]),
    lambda x: Rotation.from_rotvec(x[0, :3] - X[0, :3]).as_matrix(),
    lambda x: (Rotation.from_quat(x[0]) * Rotation.from_euler("xyz", x[1, :3]).inv()).as_rotvec(),
]:
    value, jacobian = udiff.value_and_jacobian(f)(X)
    assert_close(value, f(X), 1e-13)
    assert_close(jacobian, differences(f)(X), 1e-7)
"""


@pytest.mark.skipif(np.lib.NumpyVersion(scipy.__version__) < "1.17.0", reason="Rotation takes any array from 1.17")
def test_scipys_own_array_api_code():
    root = os.path.dirname(os.path.dirname(__file__))
    environment = {**os.environ, "SCIPY_ARRAY_API": "1"}
    subprocess.run([sys.executable, "-W", "error", "-c", SCIPYS_OWN], env=environment, cwd=root, check=True)
