import os

import numpy
from hypothesis import given, settings

import udiff
import udiff.numpy
from tests.harness import STORAGES, assert_close, differences, storage
from tests.programs import programs, run

EXAMPLES = int(os.environ.get("UDIFF_EXAMPLES", "150"))


@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
@given(programs())
def test_random_programs(program):
    x, steps = program
    value, reference = run(numpy, x, steps), differences(lambda x: run(numpy, x, steps))(x)

    def f(x):
        return run(udiff.numpy, x, steps)

    dense = udiff.jacobian(f)(x)
    assert_close(dense, reference, 1e-6)
    for kind in STORAGES:
        with storage(kind):
            y, sparse = udiff.value_and_jacobian(f, sparse=True)(x)
        assert_close(y, value, 1e-13)
        assert_close(sparse.toarray().reshape(dense.shape), dense, 1e-11)


@settings(max_examples=EXAMPLES // 3, derandomize=True, deadline=None, database=None)
@given(programs())
def test_random_programs_under_hessian(program):
    x, steps = program

    def f(x):
        return udiff.numpy.sum(udiff.numpy.sin(run(udiff.numpy, x, steps)))

    reference = differences(udiff.grad(f))(x)
    gradient = udiff.grad(f)(x)
    for kind in STORAGES:
        with storage(kind):
            assert_close(udiff.grad(f)(x), gradient, 1e-11)
            assert_close(udiff.hessian(f)(x), reference, 1e-6)
