"""Jacobians in blocks of columns."""

import itertools
from unittest import mock

import numpy
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import udiff
import udiff.numpy as np
from benchmarks.growth import peak_bytes
from tests.cases import CASES
from tests.cases.point import X
from tests.harness import assert_close, packed
from udiff.tangents import policy

RNG = numpy.random.default_rng(0)
W, V = RNG.normal(size=(300, 100)) / 10, RNG.normal(size=100)


class Counted:
    def __init__(self, f):
        self.f, self.calls = f, 0

    def __call__(self, *args):
        self.calls += 1
        return self.f(*args)


def spread_out(x):
    """Its tangent grows to 300 x 100 x 100 entries, dense."""
    return np.sum(np.cumsum(np.sin(np.tanh(W @ x)[:, None] * np.cumsum(x)), axis=1))


def spread_out_gradient(x):
    h, c = numpy.tanh(W @ x), numpy.cumsum(x)
    slope = numpy.cos(h[:, None] * c) * numpy.arange(100, 0, -1)
    return W.T @ ((slope @ c) * (1 - h**2)) + numpy.cumsum((h @ slope)[::-1])[::-1]


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.fixture
def small_budget():
    """No step is put off either, so gradients too need their dense tangents."""
    with mock.patch.multiple(policy, WORKING=1 << 14, BLOCK=1 << 13, FEWEST_PUT_OFF=1 << 30):
        yield


@pytest.mark.parametrize("name", CASES)
def test_every_rule_in_blocks(name):
    f = packed(CASES[name], udiff.numpy)
    whole = udiff.jacobian(f)(X)
    assert_close(udiff.jacobian(f, chunk_size=7)(X), whole, 1e-11)
    with mock.patch.object(policy, "FEW_DIRECTIONS", 0):  # sparse seeds
        assert_close(udiff.jacobian(f, chunk_size=7)(X), whole, 1e-11)


@pytest.mark.parametrize("chunk_size", [1, 3, 20, 1000])
def test_chunk_size_with_trees_and_aux(chunk_size, any_storage):
    def f(p, k):
        return {"a": p["w"] @ p["b"] * k, "b": (np.sum(p["w"][1] ** 2) * p["s"], numpy.arange(2))}, 2 * p["b"]

    p, counted = {"w": W[:5, :6], "b": V[:6], "s": 2.0, "none": numpy.zeros((0, 2))}, Counted(f)
    (_, aux), blocks = udiff.value_and_jacobian(counted, has_aux=True, chunk_size=chunk_size)(p, 3)
    whole, _ = udiff.jacobian(f, has_aux=True)(p, 3)
    assert counted.calls == -(-37 // chunk_size)
    assert_allclose(aux, 2 * V[:6])
    for name in p:
        assert_close(blocks["a"][name], whole["a"][name], 1e-14)
        assert_close(blocks["b"][0][name], whole["b"][0][name], 1e-14)
        assert_close(blocks["b"][1][name], whole["b"][1][name], 0)
    assert type(blocks["b"][0]["s"]) is numpy.float64


@pytest.mark.parametrize("chunk_size", [7, 40])
def test_hessians_and_sparse_results(chunk_size):
    expected = scipy.optimize.rosen_hess(V)
    assert_allclose(udiff.hessian(rosenbrock, chunk_size=chunk_size)(V), expected)
    matrix = udiff.hessian(rosenbrock, sparse=True, chunk_size=chunk_size)(V)
    assert type(matrix) is scipy.sparse.csr_array and matrix.nnz == 298
    assert_allclose(matrix.toarray(), expected)
    assert_allclose(udiff.jacobian(udiff.grad(rosenbrock, chunk_size=chunk_size), chunk_size=33)(V), expected)


def test_types_are_those_of_one_pass():
    z = V[:5] + 1j * V[5:10]
    assert_allclose(udiff.jacobian(lambda z: z * z[0], chunk_size=2)(z), udiff.jacobian(lambda z: z * z[0])(z))
    with pytest.raises(udiff.NoRuleError, match="holomorphic"):
        udiff.jacobian(np.abs, chunk_size=2)(z)
    assert udiff.jacobian(np.sin, chunk_size=2)(V.astype("f4")).dtype == numpy.float32
    assert udiff.jacobian(np.sin, chunk_size=2)(numpy.zeros(0)).shape == (0, 0)
    assert_allclose(udiff.grad(lambda x: x @ x, chunk_size=2)([1, 2, 3]), [2, 4, 6])
    with pytest.raises(TypeError, match="one scalar"):
        udiff.grad(np.sin, chunk_size=2)(V)


def test_blocks_are_automatic(small_budget):
    counted = Counted(spread_out)
    assert_allclose(udiff.grad(counted)(V), spread_out_gradient(V))
    assert counted.calls > 2 and policy.current.budget is None
    counted.calls = 0
    udiff.grad(counted, chunk_size=100)(V)
    assert counted.calls == 1


def test_blocks_bound_the_memory(small_budget):
    whole, in_blocks = (peak_bytes(udiff.grad(spread_out, chunk_size=size), V) for size in (100, None))
    assert in_blocks < whole / 4


@pytest.mark.parametrize("finish", [lambda y: y, lambda y: np.concatenate([y, y])])
def test_products_that_were_put_off_are_split_too(finish):
    counted = Counted(lambda w: finish(np.tanh(np.tanh(W[:, :20] @ w.reshape(20, 30)) @ W[:30, :40]) @ W[:40, :30]))
    whole = udiff.jacobian(counted)(W[:6].ravel())
    with mock.patch.multiple(policy, WORKING=1 << 20, BLOCK=1 << 20):
        assert_close(udiff.jacobian(counted)(W[:6].ravel()), whole, 1e-13)
    assert counted.calls > 2


def test_automatic_blocks_nest(small_budget):
    step = 1e-6 * V[::-1]
    expected = (spread_out_gradient(V + step) - spread_out_gradient(V - step)) / 2e-6
    assert_allclose(udiff.hvp(spread_out)(V, V[::-1]), expected, 1e-5)

    def f(x):
        return np.sum(np.cumsum(np.sin(np.tanh(W[:20, :40] @ x)[:, None] * np.cumsum(x)), axis=1))

    assert_allclose(udiff.hessian(f)(V[:40]), udiff.hessian(f, chunk_size=40)(V[:40]))


def test_the_function_cannot_swallow_the_switch_to_blocks(small_budget):
    def careful(x):
        try:
            return spread_out(x)
        except Exception:
            return 0.0

    assert_allclose(udiff.grad(careful)(V), spread_out_gradient(V))


def test_few_directions_are_split_only_if_they_do_not_fit(small_budget):
    t = numpy.linspace(0, 1, 20_000)
    counted = Counted(lambda p: np.sum(np.cumsum(np.sin(np.sum(p**2) * t))))
    expected = udiff.grad(counted)(V[:8])
    assert counted.calls == 1
    with mock.patch("psutil.virtual_memory", return_value=mock.Mock(available=1_000_000)):
        assert_allclose(udiff.grad(counted)(V[:8]), expected)
    assert counted.calls > 3


def test_sparse_problems_take_one_pass(small_budget):
    x = RNG.normal(size=20_000)
    wide, narrow = Counted(lambda x: np.sum(sum(np.roll(x, k) for k in range(25)) ** 2)), Counted(rosenbrock)
    udiff.grad(wide)(x)
    udiff.hessian(narrow, sparse=True)(x)
    assert wide.calls == narrow.calls == 1


def test_hopeless_problems_are_refused_at_once():
    for f, size in ((np.cumsum, 200_000), (lambda x: np.cumsum(x)[-2:] ** 2, 1_000_000)):
        counted = Counted(f)
        with pytest.raises(udiff.TooLargeError, match="sparse"):
            udiff.jacobian(counted)(numpy.ones(size))
        assert counted.calls <= 2


def test_values_must_agree_between_passes():
    rng, lengths = numpy.random.default_rng(0), itertools.count(1)
    for f in (lambda x: x * rng.normal(), lambda x: x[: next(lengths)]):
        with pytest.raises(ValueError, match=r"different values.*fixed seed"):
            udiff.jacobian(f, chunk_size=50)(V)
    holes = numpy.array([numpy.nan, numpy.inf, 1.0])
    assert_allclose(udiff.jacobian(lambda x: x + holes, chunk_size=1)(V[:3]), numpy.eye(3))


def test_a_function_that_writes_into_its_argument():
    def f(x):
        x *= x
        x[0] = x[1]
        return x

    assert_allclose(udiff.jacobian(f, chunk_size=2)([1.0, 2, 3]), [[0, 4, 0], [0, 4, 0], [0, 0, 6]])


def test_progress(capsys):
    udiff.grad(rosenbrock, chunk_size=30)(V)
    assert not capsys.readouterr().err
    assert_allclose(udiff.grad(rosenbrock, chunk_size=30, progress=True)(V), scipy.optimize.rosen_der(V))
    assert "100/100" in capsys.readouterr().err


@pytest.mark.parametrize("chunk_size", [0, -1, 2.5, "auto"])
def test_bad_chunk_size(chunk_size):
    with pytest.raises(ValueError, match="chunk_size must be a positive integer"):
        udiff.jacobian(np.sin, chunk_size=chunk_size)


def test_under_jit(small_budget):
    for gradient in (udiff.grad(spread_out), udiff.grad(spread_out, chunk_size=60)):
        compiled = udiff.jit(gradient)
        for x in (V, V[::-1].copy()):
            assert_allclose(compiled(x), spread_out_gradient(x))
        assert compiled.stats.compiled_calls
