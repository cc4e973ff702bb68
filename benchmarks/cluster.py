"""Executors and Dask on this machine: the speed-up from workers, the cost of a task, and data out of core.

python benchmarks/cluster.py [WORKERS]
"""

import concurrent.futures
import multiprocessing
import os
import sys
import time

for variable in ("OPENBLAS_NUM_THREADS", "UDIFF_THREADS"):  # or the serial run would use every core too
    os.environ[variable] = "1"

import dask.array  # noqa: E402
import distributed  # noqa: E402
import numpy  # noqa: E402

import udiff  # noqa: E402

MEMORY_LIMIT = 500_000_000


def recurrence(n, steps):
    weights = numpy.random.default_rng(0).normal(size=(n, n)) / n**0.5

    def f(x):
        for _ in range(steps):
            x = numpy.tanh(weights @ x)
        return x

    return f


def best(call, tries=2):
    times = []
    for _ in range(tries):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def compare(executors):
    f, x = recurrence(512, 300), numpy.linspace(-1, 1, 512)
    serial, expected = best(lambda: udiff.jacobian(f)(x))
    print(f"serial     {serial:5.2f} s")
    for name, executor in executors.items():
        overhead, _ = best(lambda: udiff.jacobian(numpy.sum, executor=executor, chunk_size=1)(x[:100]))  # noqa: B023
        seconds, jacobian = best(lambda: udiff.jacobian(f, executor=executor)(x))  # noqa: B023
        numpy.testing.assert_allclose(jacobian, expected, atol=1e-9 * abs(expected).max())
        print(f"{name:10} {seconds:5.2f} s, {serial / seconds:.2f} times as fast; {overhead * 10:.2f} ms an empty task")


def out_of_core(client):
    t = dask.array.linspace(0, 1, 200_000_000, chunks=1_000_000)
    gradient = udiff.grad(lambda p: numpy.mean((p[0] * t + p[1] - t**2) ** 2))(numpy.array([1.0, 2.0]))
    seconds, result = best(lambda: client.compute(gradient).result(), 1)
    numpy.testing.assert_allclose(result, [13 / 6, 13 / 3], 1e-6)
    print(f"gradient over {t.nbytes / 1e9:.1f} GB on workers limited to {MEMORY_LIMIT / 1e9:.1f} GB: {seconds:.1f} s")


def main(workers=2):
    # Dask's default makes every process started later give freed memory straight back, and fault it in again.
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        concurrent.futures.ThreadPoolExecutor(workers) as threads,
        concurrent.futures.ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as processes,
        distributed.LocalCluster(
            n_workers=workers, threads_per_worker=1, memory_limit=MEMORY_LIMIT, **options
        ) as local,
        distributed.Client(local) as client,
    ):
        compare({"threads": threads, "processes": processes, "dask": client.get_executor()})
        out_of_core(client)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
