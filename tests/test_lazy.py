"""Dask arrays as values: nothing is computed until it is asked for."""

import tracemalloc

import numpy
import pytest
from numpy.testing import assert_allclose

import udiff
import udiff.numpy as np

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

P = numpy.array([1.0, 2.0, 3.0])


def written(p, t, a):
    out = np.zeros_like(a[:2] * p)
    out[:, 1:] = a[2:4, :2] * p[1]
    return out


MODELS = {
    "curve": lambda p, t, a: np.sum((p[0] * np.exp(-p[1] * t) + p[2] - t) ** 2),
    "residuals": lambda p, t, a: p[0] * np.sin(p[1] * t),
    "linear": lambda p, t, a: np.linalg.norm(a @ p - t),
    "logistic": lambda p, t, a: np.mean(np.logaddexp(0, np.einsum("ij,j", a, p))),
    "network": lambda p, t, a: np.maximum(np.tanh(a @ (p[:, None] * numpy.linspace(-1, 1, 40))), 0).sum(),
    "gram": lambda p, t, a: (a * p**2).T @ a,
    "shifted": lambda p, t, a: np.dot(t * p[0], t + p[1]),
    "spread": lambda p, t, a: np.std(t ** p[0]) + np.abs(t - p[1] / 4).sum(),
    "selected": lambda p, t, a: np.max(np.where(t > p[0] / 2, t * p[1], t / p[2])),
    "running": lambda p, t, a: np.cumsum(np.diff(t * p[0]) ** 2)[-1],
    "joined": lambda p, t, a: np.nansum(np.vstack([t * p[0], t + p[1], t]) ** 2, axis=1),
    "written": written,
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def forbidden(*args, **kwargs):
    raise AssertionError("a Dask array was computed")


def data(size, chunk):
    rng = da.random.default_rng(0)
    return rng.random(size, chunks=chunk), rng.random((size, 3), chunks=(chunk, 2))


def by_variable(f):
    def jacobian(p):
        with udiff.DiffArrayBackend(da):
            x = np.asarray(p)
            x.var = udiff.Variable("x")
            y = f(x)
        assert isinstance(y.value, da.Array)
        return y.diffs[x].value

    return jacobian


@each_model
def test_lazy_and_right(model):
    t, a = data(50, 20)
    numbers = dask.compute(t, a, scheduler="sync")
    for transform, p in [(by_variable, P), (udiff.jacobian, P), (udiff.jacobian, da.asarray(P)), (udiff.hessian, P)]:
        with dask.config.set(scheduler=forbidden):
            result = transform(lambda p: model(p, t, a))(p)
        assert isinstance(result, da.Array)
        expected = (udiff.jacobian if transform is by_variable else transform)(lambda p: model(p, *numbers))(P)
        assert_allclose(result.compute(scheduler="sync"), expected, 1e-10, 1e-12)


@each_model
def test_data_far_larger_than_memory(model):
    t, a = data(10**13, 10**12)
    with dask.config.set(scheduler=forbidden):
        for transform in (by_variable, udiff.jacobian):
            assert isinstance(transform(lambda p: model(p, t, a))(P), da.Array)


@pytest.mark.parametrize(
    "call",
    """asarray([1,2],float) array([1.,2],ndmin=2) zeros(3,int) ones((2,3),'f4') zeros(shape=3) eye(3,4) eye(3,4,1)
    full(3,2,float) full((2,2),[1.,2]) arange(0,1,.25) arange(0,4,1,float) arange(3) linspace(0,1,5,False) identity(3)
    linspace([0,1],2,3) zeros_like([1.,2],int) ascontiguousarray([1.,2]) full_like([1.,2],3) tri(3,4)""".split(),
)
def test_the_backend_makes_what_numpy_would(call):
    with udiff.DiffArrayBackend(da):
        made = eval(f"np.{call}").value
    assert isinstance(made, da.Array)
    numpy.testing.assert_array_equal(made.compute(scheduler="sync"), eval(f"numpy.{call}"), strict=True)


def test_the_backend_allocates_nothing():
    with udiff.DiffArrayBackend(da), dask.config.set({"scheduler": forbidden, "array.chunk-size": "1TB"}):
        for made in (np.zeros(10**12), np.arange(10**12), np.linspace(0, 1, 10**12), np.asarray(da.ones(10**12))):
            assert isinstance(made.value, da.Array)


def test_out_of_core():
    t = da.linspace(0, 1, 8_000_000, chunks=50_000)
    gradient = udiff.grad(lambda p: np.mean((p[0] * t + p[1] - t**2) ** 2))(P[:2])
    tracemalloc.start()
    result = gradient.compute(scheduler="sync")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < t.nbytes / 4
    assert_allclose(result, [2 / 3 + 2 - 1 / 2, 1 + 4 - 2 / 3], 1e-6)


def test_a_long_variable_blocks_and_sparse_results():
    x = numpy.linspace(0, 1, 200)
    lazy = da.from_array(x, 64)
    with dask.config.set(scheduler=forbidden):
        gradients = [udiff.grad(lambda x: np.sum(x[1:] * x[:-1]), chunk_size=n)(lazy) for n in (None, 90)]
    for gradient in gradients:
        assert_allclose(gradient.compute(scheduler="sync"), numpy.convolve(x, [1, 0, 1], "same"))
    assert_allclose(udiff.jacobian(np.sin, sparse=True)(lazy).toarray(), numpy.diag(numpy.cos(x)))
