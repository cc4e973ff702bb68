"""Long loops, many variables and large sparse results: right values, in memory that the job needs."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.growth import JOBS, peak_bytes

# Bytes for each unit of size. A dense Jacobian or a kept history would take far more.
LINEAR = {
    "writing_elements": 2000,
    "writing_a_recurrence": 2000,
    "adding_up_elements": 500,
    "cumsum_of_short_rows": 3000,
    "cumsum_of_few_entries": 500,
    "cumsum_gradient": 200,
    "concatenating_pieces": 20_000,
    "one_dense_row": 500,
    "one_dense_column": 500,
    "arrowhead_hessian": 1000,
}


@pytest.mark.parametrize("name", LINEAR)
def test_memory_is_linear(name):
    func, size = JOBS[name]
    func(10)
    assert peak_bytes(func, size) < LINEAR[name] * size


@pytest.mark.parametrize("name", ["long_scalar_loop", "long_sparse_loop", "repeated_calls", "repeated_variables"])
def test_no_history_is_kept(name):
    func, _ = JOBS[name]
    func(100)
    # Python keeps up to 2,000 freed tuples of each length, so the shorter run must fill those lists too.
    assert peak_bytes(func, 4500) < peak_bytes(func, 2500) + 100_000


@pytest.mark.parametrize(
    ("name", "size"),
    [("long_scalar_loop", 100_000), ("long_sparse_loop", 5000), ("separate_variables", 1000),
     ("separate_arguments", 1000), ("eighth_derivative", 10), ("wide_stencil_hessian", 200)],
)  # fmt: skip
def test_right_at_a_large_size(name, size):
    JOBS[name][0](size)  # each job checks its answer


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux reports it")
def test_a_network_of_20000_weights_stays_under_2_gb():
    command = [sys.executable, "-c", "from benchmarks.growth import network; print(*network())"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(__file__).parents[1])
    peak, error = map(float, done.stdout.split())
    assert peak < 2e9 and error < 1e-10
