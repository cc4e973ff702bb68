"""Compiled code gives what eager code gives, at a point other than the traced one."""

import os

import numpy
import pytest
from hypothesis import given, settings

import udiff
import udiff.numpy as np
from tests.cases import CASES
from tests.cases.point import X
from tests.harness import assert_close, packed, storage
from tests.programs import arrays_of, programs, run
from udiff.compiler import native

EXAMPLES = int(os.environ.get("UDIFF_EXAMPLES", "60"))
RNG = numpy.random.default_rng(0)


def compiled_result(f, traced_at, *args):
    g = udiff.jit(f)
    g(traced_at, *args[1:])
    result = g(*args)
    assert (g.stats.traces, g.stats.eager_runs) == (1, 0), g.stats
    return result


@pytest.mark.parametrize("part", range(8))
def test_every_case(part):
    names, compiled = list(CASES)[part::8], 0
    for name in names:
        f = udiff.value_and_jacobian(packed(CASES[name], np))
        g = udiff.jit(f)
        g(X * 0.999)
        for actual, expected in zip(g(X), f(X), strict=True):
            assert actual.dtype == expected.dtype, name
            tolerance = 1e-10 if expected.real.dtype == float else 1e-4
            numpy.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=name)
        compiled += not g.stats.eager_runs
    assert compiled >= 0.9 * len(names)


@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
@given(programs())
def test_random_programs(program):
    x, steps = program
    for actual, expected in zip(
        compiled_result(lambda x: arrays_of(np, x, steps), x + 0.1, x), arrays_of(numpy, x, steps), strict=True
    ):
        assert_close(actual, expected, 1e-11)
    f = udiff.value_and_jacobian(lambda x: run(np, x, steps))
    for kind in ("small", "terms"):
        with storage(kind):
            for actual, expected in zip(compiled_result(f, x + 0.1, x), f(x), strict=True):
                assert_close(actual, expected, 1e-11)


@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
@given(programs(sides=(1, 2, 3, 5, 13, 19, 40, 150), limit=500_000))
def test_random_programs_in_loops(program):
    x, steps = program
    weights = numpy.cos(numpy.arange(run(numpy, x, steps).size))

    def f(x):
        y, change = udiff.jvp(lambda x: run(np, x, steps), (x,), (np.sin(x),))
        return y, change, udiff.grad(lambda x: run(np, x, steps) @ weights)(x)

    for actual, expected in zip(compiled_result(f, x + 0.1, x), f(x), strict=True):
        assert_close(actual, expected, 1e-10 * max(1, abs(expected).max()))


def stencil(z):
    u = z.reshape(37, 41)
    out = np.zeros(u.shape)
    out[1:-1] = u[2:] - u[:-2] ** 2
    return out + np.roll(u, 1, 1) * np.tanh(u)


def pairs(r):
    d = r.reshape(-1, 1, 3) - r.reshape(1, -1, 3)
    return np.sum(np.exp(-np.sqrt(np.sum(d * d, axis=-1))))


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


ENDS = RNG.integers(100, size=(2, 700))


def springs(r):
    d = r.reshape(100, 3)[ENDS[0]] - 2 * r.reshape(100, 3)[ENDS[1]]
    return d / np.linalg.norm(d, axis=1, keepdims=True)


def many_steps(p):
    u = np.ones(2)
    for i in range(300):
        u = u + 0.01 * np.stack([p[0] * u[1] + i / 300, -p[1] * np.sin(u[0])])
    return u


def diffusion(u):
    for _ in range(20):
        u = u + 0.1 * (np.roll(u, 1) - u**2) / np.max(u)
    return u


LARGER = {
    "sparse stencil": (udiff.jacobian(stencil, sparse=True), 37 * 41),
    "pairs": (udiff.grad(pairs), 3 * 29),
    "gradient": (udiff.grad(rosenbrock), 1003),
    "sparse hessian": (udiff.hessian(rosenbrock, sparse=True), 1003),
    "dense hessian": (udiff.hessian(pairs), 3 * 7),
    "hvp": (lambda x: udiff.hvp(rosenbrock)(x, x**2), 1003),
    "laplacian": (udiff.laplacian(rosenbrock), 303),
    "derivative": (udiff.derivative(lambda t: np.sin(t) / t, 3), 303),
    "gathers": (udiff.jacobian(springs, sparse=True), 300),
    "scatters": (udiff.grad(lambda r: np.sum(springs(r) ** 3)), 300),
    "a long loop": (udiff.jacobian(many_steps), 2),
    "time steps": (lambda u: udiff.jvp(diffusion, (u,), (u,))[1], 500),
    "small systems": (
        lambda a: np.linalg.solve(a.reshape(-1, 4, 4), a[:4]) + np.linalg.slogdet(a.reshape(-1, 4, 4))[0][:, None],
        16 * 33,
    ),
    "a network": (
        udiff.grad(lambda w: np.sum(np.tanh(np.tanh(ENDS.T @ w[:60].reshape(2, 30) / 99) @ w[60:].reshape(30, 9)))),
        330,
    ),
    "softmax": (udiff.grad(lambda x: np.log(np.sum(np.exp(x - np.max(x))))), 5000),
    "threads": (lambda x: np.sum(np.sin(x.reshape(-1, 101)) ** 2, axis=0) + np.max(np.cos(x)), 101 * 9001),
    "masks": (lambda x: np.where((x > 1) & ~(x > 1.3), x, np.sum(x > 1)), 1001),
}


@pytest.fixture(params=["this CPU", "generic", "x86-64-v3"])
def cpu(request, monkeypatch):
    if request.param == "x86-64-v3" and native.target().lanes < 4:
        pytest.skip("this CPU has no AVX2")
    if request.param != "this CPU":
        monkeypatch.setenv("UDIFF_CPU", request.param)
    native.target.cache_clear()
    yield
    native.target.cache_clear()


@pytest.mark.parametrize("name", LARGER)
def test_larger_problems(name, cpu):
    f, size = LARGER[name]
    x = RNG.uniform(0.5, 1.5, size)
    actual, expected = compiled_result(f, x[::-1].copy(), x), f(x)
    if "sparse" in name or name == "gathers":
        assert actual.has_canonical_format
        actual, expected = actual.toarray(), expected.toarray()
    assert_close(actual, expected, 1e-10)


SPECIAL = [0.0, -0.0, 5e-324, -1e-310, 1e-300, 1, -1, 709.7, -745, -746, -800, 710, 1e22, -1e300, numpy.inf, -numpy.inf]
FUNCTIONS = """exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh
arcsinh arccosh arctanh cbrt sqrt sign floor rint power arctan2 hypot maximum minimum copysign""".split()


@pytest.mark.parametrize("name", [*FUNCTIONS, *range(-4, 8)])
def test_within_four_ulp_of_numpy(name, cpu):
    f = getattr(np, name) if isinstance(name, str) else lambda x: x**name
    wide = RNG.normal(size=20_000) * 10.0 ** RNG.integers(-320, 308, 20_000)
    x = numpy.concatenate([SPECIAL, [numpy.nan], wide, *(RNG.normal(size=20_000) * k for k in (0.5, 5, 300))])
    args = [x]
    if getattr(f, "nin", 1) == 2:
        edges = numpy.meshgrid(x[:17], x[:17])
        args = [numpy.append(x, edges[0]), numpy.append(RNG.permutation(x), edges[1])]
    with numpy.errstate(all="ignore"):
        actual, expected = compiled_result(f, args[0] * 0, *args), f(*args)
    finite = numpy.isfinite(expected)
    numpy.testing.assert_array_equal(actual[~finite], expected[~finite])
    numpy.testing.assert_array_max_ulp(actual[finite], expected[finite], 4)


def test_float32_and_python_floats():
    def f(x, t):
        return np.exp(x * (2 * t)) / np.sum(x), t * 2

    x = RNG.uniform(0, 1, 500).astype("f4")
    (actual, doubled), (expected, _) = compiled_result(f, x * 2, x, 0.3), f(x, 0.3)
    assert actual.dtype == numpy.float32 and type(doubled) is float
    numpy.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", [float, "f4"])
def test_logaddexp_at_every_kind_of_number(dtype):
    special = numpy.array([0, 1e-30, -1, 1, 50, -800, 800, 1e30, -numpy.inf, numpy.inf, numpy.nan], dtype)
    x, y = (grid.copy() for grid in numpy.meshgrid(special, special))
    with numpy.errstate(invalid="ignore"):
        actual, expected = (
            compiled_result(lambda x, y: np.logaddexp(x, y), numpy.ones_like(x), x, y),
            np.logaddexp(x, y),
        )
    numpy.testing.assert_allclose(actual, expected, 4 * numpy.finfo(dtype).eps)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 1)])
@pytest.mark.parametrize("shape", [(3, 2), (40, 50)])
def test_norms_and_spreads(axis, shape):
    def f(x):
        return np.linalg.norm(x, axis=axis), np.linalg.norm(x, 2, axis, True), np.var(x, axis), x.std(axis, ddof=1)

    x = 1000 + RNG.normal(size=shape)
    for actual, expected in zip(compiled_result(f, x / 2, x), f(x), strict=True):
        assert_close(actual, expected, 1e-12)
