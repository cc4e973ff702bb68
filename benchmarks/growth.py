"""How time and memory grow: each job at its usual size and at ten times that.

    python benchmarks/growth.py [NAME ...]

A job that is linear in its size has a ratio of times near 10. Every answer is checked.
`network` is run only when named: it takes derivatives in 20,000 weights over a batch of 500.
"""

import gc
import itertools
import math
import sys
import time
import tracemalloc
from pathlib import Path

import numpy
from numpy.testing import assert_allclose

import udiff
import udiff.numpy as np
from udiff import blocks

JOBS = {}


def job(usual):
    def register(func):
        JOBS[func.__name__] = (func, usual)
        return func

    return register


def point(n):
    return numpy.linspace(0.1, 0.9, n)


@job(2000)
def writing_elements(n):
    def f(x):
        out = np.zeros(n)
        for i in range(n):
            out[i] = x[i] * x[i - 1]
        return out

    x = point(n)
    assert_allclose(udiff.jacobian(f, sparse=True)(x) @ numpy.ones(n), x + numpy.roll(x, 1))


@job(2000)
def writing_a_recurrence(n):
    def f(p):
        out = np.ones(n)
        for i in range(1, n):
            out[i] = p[0] * out[i - 1] + p[1]
        return out

    assert_allclose(udiff.jacobian(f)([1.0, 0.0])[-1], [n - 1, n - 1])


@job(2000)
def adding_up_elements(n):
    def f(x):
        total = 0.0
        for i in range(n):
            total += x[i] ** 2
        return total

    assert_allclose(udiff.grad(f)(point(n)), 2 * point(n))


def _decayed(state, rate, n):
    for _ in range(n):
        state = state - rate * state / n
    return state


@job(10_000)
def long_scalar_loop(n):
    assert_allclose(udiff.grad(lambda rate: _decayed(1.0, rate, n))(1.0), -((1 - 1 / n) ** (n - 1)))


@job(10_000)
def long_sparse_loop(n):
    x = point(200)
    jacobian = udiff.jacobian(lambda rates: _decayed(numpy.ones(200), rates, n), sparse=True)(x)
    assert_allclose(jacobian.diagonal(), -((1 - x / n) ** (n - 1)))


@job(100)
def separate_variables(n):
    variables = [udiff.DiffArray(value) for value in point(n)]
    for variable in variables:
        variable.var = udiff.Variable()
    total = sum(variable**2 for variable in variables)
    assert_allclose([total.diffs[variable].value for variable in variables], 2 * point(n))


@job(100)
def separate_arguments(n):
    gradient = udiff.grad(lambda p: sum(value**2 for value in p.values()))(dict(enumerate(point(n))))
    assert_allclose([gradient[i] for i in range(n)], 2 * point(n))


@job(10_000)
def cumsum_of_short_rows(n):
    jacobian = udiff.jacobian(lambda x: np.cumsum(x.reshape(n, 5) ** 2, axis=1), sparse=True)(numpy.ones(5 * n))
    assert jacobian.nnz <= 25 * n and jacobian.sum() == 30 * n


@job(10_000)
def cumsum_of_few_entries(n):
    def f(x):
        return np.cumsum(np.concatenate([numpy.ones(n), x[:3] ** 2]))

    assert udiff.jacobian(f, sparse=True)(numpy.ones(n)).sum() == 12


@job(100_000)
def cumsum_gradient(n):
    assert_allclose(udiff.grad(lambda x: np.sum(np.cumsum(x)))(point(n)), numpy.arange(n, 0, -1))


@job(200)
def concatenating_pieces(n):
    def f(x):
        return np.concatenate([row[1:] * row[:-1] for row in x])

    assert udiff.jacobian(f, sparse=True)(numpy.ones((n, 50))).sum() == 98 * n


@job(100_000)
def one_dense_row(n):
    jacobian = udiff.jacobian(lambda x: np.append(x**2, np.sum(x**3)), sparse=True)(numpy.ones(n))
    assert jacobian.nnz == 2 * n and jacobian.sum() == 5 * n


@job(100_000)
def one_dense_column(n):
    jacobian = udiff.jacobian(lambda x: x[1:] ** 2 * x[0], sparse=True)(numpy.ones(n + 1))
    assert jacobian.nnz == 2 * n and jacobian.sum() == 3 * n


@job(100_000)
def arrowhead_hessian(n):
    hessian = udiff.hessian(lambda x: np.sum(x[1:] ** 2 * x[0]), sparse=True)(numpy.ones(n + 1))
    assert hessian.sum() == 6 * n


@job(2000)
def wide_stencil_hessian(n):
    hessian = udiff.hessian(lambda x: np.sum(np.convolve(x, numpy.ones(15)) ** 2), sparse=True)(point(n))
    assert hessian.nnz <= 29 * n and hessian.sum() == 2 * numpy.sum(numpy.convolve(numpy.ones(n), numpy.ones(15)) ** 2)


@job(100)
def eighth_derivative(n):
    x = point(n)
    expected = 16 * numpy.exp(x) * numpy.sin(x) + math.factorial(8) / (1 + x) ** 9
    assert_allclose(udiff.derivative(lambda x: np.exp(x) * np.sin(x) + 1 / (1 + x), order=8)(x), expected)


@job(1000)
def repeated_calls(n):
    gradient, x = udiff.grad(lambda x: np.sum(np.sin(x) * x[0])), point(5)
    for _ in range(n):
        result = gradient(x)
    assert_allclose(result[1:], numpy.cos(x[1:]) * x[0])


@job(1000)
def repeated_variables(n):
    x = udiff.DiffArray(point(5))
    for _ in range(n):
        x.var = udiff.Variable()
        x = x - np.sum(x**2).diffs[x] / (2 * n)
    assert_allclose(x.value, point(5) * (1 - 1 / n) ** n)


def peak_bytes(func, *args):
    """The most memory that a call holds at once, whatever ran before it."""
    gc.collect()
    blocks._unused.clear()  # a block that is used again would not be counted
    tracemalloc.start()
    try:
        func(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def network(by_sample=False, sizes=(20, 128, 128, 8), batch=500):
    """The peak resident memory in bytes, on Linux, and the derivative's error along a random direction."""
    rng = numpy.random.default_rng(0)
    inputs, targets = rng.normal(size=(batch, sizes[0])), rng.normal(size=(batch, sizes[-1]))
    shapes = [(before + 1, after) for before, after in itertools.pairwise(sizes)]
    ends = numpy.cumsum([math.prod(shape) for shape in shapes])

    def loss(weights):
        h = inputs
        for piece, shape in zip(np.split(weights, ends[:-1]), shapes, strict=True):
            layer = piece.reshape(shape)
            h = np.tanh(h @ layer[:-1] + layer[-1])
        return np.mean((h - targets) ** 2, axis=1 if by_sample else None)

    weights, direction = rng.normal(size=(2, ends[-1])) / 10
    error = udiff.jacobian(loss)(weights) @ direction - loss(weights + 1e-30j * direction).imag * 1e30
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024, numpy.abs(error).max()


def _seconds(func, n):
    start = time.perf_counter()
    func(n)
    return time.perf_counter() - start


def main(names):
    if "network" in names:
        for label, by_sample in (("gradient", False), ("Jacobian by sample", True)):
            start, (peak, error) = time.perf_counter(), network(by_sample)
            print(f"{label}: {time.perf_counter() - start:.1f} s, peak {peak / 1e9:.2f} GB, error {error:.0e}")
    print(f"{'job':24}{'size':>10}{'ms':>9}{'MB':>8}{'10x: ms':>10}{'MB':>8}{'ratio':>7}")
    for name, (func, usual) in JOBS.items():
        if name in names or not names:
            small, large = (min(_seconds(func, n) for _ in range(3)) for n in (usual, 10 * usual))
            low, high = (peak_bytes(func, n) / 1e6 for n in (usual, 10 * usual))
            print(
                f"{name:24}{usual:10,}{small * 1e3:9.1f}{low:8.2f}{large * 1e3:10.1f}{high:8.2f}{large / small:7.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
