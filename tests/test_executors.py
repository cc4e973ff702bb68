"""Blocks of columns on threads, on processes and on a Dask cluster of local processes."""

import concurrent.futures
import multiprocessing
import os
import threading

import numpy
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import udiff
import udiff.numpy as np
from tests.test_blocks import V, W, rosenbrock
from udiff.numpy import sin


@pytest.fixture(scope="module", params=["threads", "processes", "cluster"])
def executor(request):
    if request.param == "cluster":
        yield request.getfixturevalue("client").get_executor()
    elif request.param == "threads":
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            yield pool
    else:
        with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with distributed.Client(cluster, set_as_default=False) as client:
            yield client


def test_the_same_answer_as_serial(executor):
    def f(p, scale):
        return {"y": scale * sin(W @ p["x"]) * p["s"]}, lambda: "any aux"

    p = {"x": V, "s": 2.0}
    (y, aux), jacobian = udiff.value_and_jacobian(f, has_aux=True, executor=executor)(p, scale=3)
    assert aux() == "any aux"
    assert_allclose(y["y"], 6 * numpy.sin(W @ V))
    assert_allclose(jacobian["y"]["x"], 6 * numpy.cos(W @ V)[:, None] * W)
    assert_allclose(jacobian["y"]["s"], 3 * numpy.sin(W @ V))
    expected = scipy.optimize.rosen_hess(V)
    assert_allclose(udiff.hessian(lambda x: rosenbrock(x), executor=executor, chunk_size=30)(V), expected)
    assert_allclose(udiff.hessian(rosenbrock, executor=executor, sparse=True)(V).toarray(), expected)


def test_one_share_for_each_worker():
    threads = []
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        udiff.grad(lambda x: threads.append(threading.current_thread()) or np.sum(x), executor=pool)(V)
    assert len(threads) == 3 and threading.current_thread() not in threads


def test_a_closure_is_read_anew_at_each_call(executor):
    scale = [1.0]
    gradient = udiff.grad(lambda x: scale[0] * np.sum(x), executor=executor)
    for scale[0] in (2.0, 3.0):
        assert_allclose(gradient(V[:2]), scale * 2)


def test_an_exception_comes_back_as_itself(executor):
    def f(x):
        raise LookupError("no such sample", 7)

    with pytest.raises(LookupError) as caught:
        udiff.jacobian(f, executor=executor)(V)
    assert caught.value.args == ("no such sample", 7)
    with pytest.raises(udiff.DroppedDerivativeError):
        udiff.jacobian(lambda x: float(x[0]), executor=executor)(V)
    with pytest.raises(ValueError, match="different values"):
        udiff.jacobian(lambda x: x * numpy.random.default_rng().normal(), executor=executor)(V)


def test_rules_go_with_the_function(executor):
    inner, outer = udiff.primitive(lambda x: numpy.cos(x)), udiff.primitive(lambda x: numpy.sin(x))
    udiff.defjvp(inner, lambda ans, x: lambda g: -g * outer(x))
    udiff.defjvp(outer, lambda ans, x: lambda g: g * inner(x))
    udiff.defjvp(np.trunc, lambda ans, x: lambda g: g)
    lock = threading.Lock()  # cannot be pickled, and need not be
    udiff.def_linear(udiff.primitive(lambda x: lock and x))
    hessian = udiff.hessian(lambda x: np.sum(outer(x) + x * np.trunc(x)), executor=executor)(V[:3])
    assert_allclose(hessian, numpy.diag(2 - numpy.sin(V[:3])))


def test_inside_another_transform(executor):
    def f(a):
        return udiff.grad(lambda x: a**2 * np.sum(x**2), executor=executor)(V[:3])

    assert_allclose(udiff.jacobian(f)(3.0), 12 * V[:3])


def test_under_jit(executor):
    compiled = udiff.jit(udiff.grad(lambda x, a: a * np.sum(x**2), executor=executor))
    for a in (2.0, 3.0):
        assert_allclose(compiled(V[:3], a), 2 * a * V[:3])
    at_a_constant = udiff.jit(lambda a: udiff.grad(lambda x: np.sum(a * x**2), executor=executor)(V[:3]))
    for a in (V[:3], V[3:6]):
        assert_allclose(at_a_constant(a), 2 * a * V[:3])


def test_a_worker_killed_midway(client, tmp_path):
    def f(x):
        with open(tmp_path / "calls", "a") as calls:
            calls.write(".")
            is_fatal = calls.tell() >= 4 and not (tmp_path / "killed").exists()
        if is_fatal:
            (tmp_path / "killed").touch()
            os._exit(1)
        return rosenbrock(x)

    assert_allclose(udiff.hessian(f, executor=client.get_executor(), chunk_size=10)(V), scipy.optimize.rosen_hess(V))
    assert (tmp_path / "killed").exists()


def test_a_dask_client_stands_for_its_executor(client):
    assert_allclose(udiff.grad(rosenbrock, executor=client)(V), scipy.optimize.rosen_der(V))


@pytest.mark.parametrize("wrong", [4, concurrent.futures.ThreadPoolExecutor])
def test_not_an_executor(wrong):
    with pytest.raises(TypeError, match="running concurrent"):
        udiff.jacobian(np.sin, executor=wrong)
