"""The doors: uarray, unumpy and `udiff.numpy`."""

import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
import uarray as ua
import unumpy
import unumpy.numpy_backend
from numpy.testing import assert_allclose

import udiff
import udiff.numpy
from tests.cases.point import C, X
from tests.harness import assert_close, differences, packed
from udiff import DiffArray, DiffArrayBackend

INTEGERS = numpy.array([3, 6, 2, 9])
SPECIAL_CALLS = {
    "arange": lambda np, x: np.arange(1, 5) * x,
    "argpartition": lambda np, x: x[0][np.argpartition(x[1], 1)],
    "block": lambda np, x: np.block([[x, C]]),
    "broadcast_arrays": lambda np, x: np.broadcast_arrays(x, x[0]),
    "broadcast_to": lambda np, x: np.broadcast_to(x, (2, 3, 4)),
    "compress": lambda np, x: np.compress([True, False, True], x, axis=0),
    "extract": lambda np, x: np.extract(x > 0.5, x),
    "eye": lambda np, x: np.eye(3, 4) * x,
    "full": lambda np, x: np.full((2,), x[0, 0]),
    "isin": lambda np, x: np.isin(x, [0.0]) + x,
    "ldexp": lambda np, x: np.ldexp(x, INTEGERS),
    "matmul": lambda np, x: np.matmul(x, x.T),
    "pad": lambda np, x: np.pad(x, 1, "edge"),
    "partition": lambda np, x: np.partition(x, 2),
    "reshape": lambda np, x: np.reshape(x, (4, 3)),
    "searchsorted": lambda np, x: np.searchsorted([0.5], x) * x,
    "where": lambda np, x: np.where(x > 0.5, x, 0),
    "arccosh": lambda np, x: np.arccosh(x + 1),
}
CALLS_BY_KIND = {
    "zeros ones": lambda f, x: f((3, 4)) + x,
    "concatenate stack column_stack hstack vstack": lambda f, x: f([x, x**2]),
    "intersect1d setdiff1d setxor1d union1d": lambda f, x: f(x[:2], x[1:]),
    "swapaxes rollaxis moveaxis": lambda f, x: f(x, 1, 0),
    "bitwise_and bitwise_or bitwise_xor left_shift right_shift gcd lcm": lambda f, x: f(INTEGERS, 2) * x,
    "invert": lambda f, x: f(INTEGERS) * x,
}
OWN_TESTS = {"msort", "in1d", "nbytes", "isnat"}
EXPORTED = sorted(
    name
    for name, item in vars(unumpy._multimethods).items()
    if isinstance(item, (unumpy.ufunc, type(unumpy.sum))) and not name.startswith("_") and name not in OWN_TESTS
)


def call_of(name):
    for names, call in CALLS_BY_KIND.items():
        if name in names.split():
            return lambda np, x, call=call: call(getattr(np, name), x)
    if getattr(getattr(numpy, name), "nin", 1) == 2 and name not in SPECIAL_CALLS:
        return lambda np, x: getattr(np, name)(x, C)
    return SPECIAL_CALLS.get(name, lambda np, x: getattr(np, name)(x))


@pytest.mark.parametrize("name", EXPORTED)
def test_everything_that_unumpy_exports(name):
    plain = packed(call_of(name), numpy)
    value, jacobian = udiff.value_and_jacobian(packed(call_of(name), unumpy))(X)
    assert_close(value, plain(X), 1e-14)
    assert_close(jacobian, differences(lambda x: 1.0 * plain(x), 1e-5)(X), 1e-7)


def test_what_unumpy_has_and_numpy_no_longer():
    assert_allclose(udiff.jvp(unumpy.msort, (X,), (X,))[1], numpy.sort(X, axis=0))
    with DiffArrayBackend():
        assert unumpy.in1d(unumpy.asarray([[1.0, 2.0]]), [2.0]).tolist() == [False, True]
        assert unumpy.isnat(numpy.datetime64("NaT", "s"))
        assert unumpy.add.identity == 0 and "dd->d" in unumpy.add.types


def test_what_unumpy_lacks_is_served():
    from unumpy.linalg import inv

    def f(np, x):
        return [np.dot(x, x.T), np.linalg.solve(x[:, :3], x), np.multiply.outer(x[0], x[1]), np.add.reduce(x) * np.pi]

    assert_close(udiff.jacobian(packed(f, unumpy))(X), differences(packed(f, numpy))(X), 1e-7)
    assert inv is udiff.numpy.linalg.inv
    assert unumpy.sum is unumpy._multimethods.sum


def test_with_no_backend_it_is_numpy():
    assert type(udiff.numpy.zeros(2)) is numpy.ndarray
    assert udiff.numpy.add.reduce([1, 2]) == 3 and udiff.numpy.add.nin == 2
    assert all(hasattr(udiff.numpy, name) for name in numpy.__all__ if not name.startswith("_"))
    assert pickle.loads(pickle.dumps(udiff.numpy.linalg.inv)) is udiff.numpy.linalg.inv


@pytest.mark.parametrize("inner", [None, numpy, unumpy.numpy_backend])
def test_inner_backends_that_mean_numpy(inner):
    with DiffArrayBackend(inner):
        assert type(unumpy.zeros(2).value) is numpy.ndarray
        assert type(unumpy.ones(2) > 0) is numpy.ndarray


@pytest.mark.parametrize("enter", [ua.set_backend, lambda backend: backend])
def test_threads_share_one_backend(enter):
    backend, together = DiffArrayBackend(), threading.Barrier(4, timeout=30)

    def work(k):
        with enter(backend):
            together.wait()
            x = unumpy.asarray([1.0, k])
            x.var = udiff.Variable("x")
            y = udiff.grad(lambda t: together.wait() * 0 + unumpy.sum(x**2) * t)(1.0)
        return isinstance(x, DiffArray) and y.diffs[x].tolist(), type(udiff.numpy.zeros(1))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [([2, 2 * k], numpy.ndarray) for k in range(4)]


def test_import_leaves_heavy_libraries_alone():
    code = "import sys, udiff; assert not {'scipy', 'llvmlite', 'optree', 'psutil'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
