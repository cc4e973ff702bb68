"""References that owe nothing to udiff, and ways to force each storage."""

import contextlib
import math
from unittest import mock

import numpy

from udiff import blocks, loops
from udiff.array import seeds
from udiff.rules import inverses
from udiff.tangents import jacobians, kernels, policy, reordering

_SPARSE = {"SMALL": 0, "DENSE_FILL": math.inf, "BLAS_ADVANTAGE": 0}
STORAGES = {
    "small": {},
    "dense": {"SMALL": 0, "DENSE_FILL": 0},
    "terms": _SPARSE,
    "entries": {**_SPARSE, "MAX_TERMS": 0},
    "factored": {"SMALL": 0, "WIDE": 1, "LARGE": 0, "MAX_DEPTH": 3},
    "large": {"SMALL": 0},
    "put off": {"SMALL": 0, "NARROW": 0, "FEWEST_PUT_OFF": 0},
}
# Under "large", the smallest arrays take the shortcuts that are meant for the largest.
_SHORTCUTS = {
    loops: {"SHORT": 0, "SEVERAL_PASSES": 1, "LARGE": 1, "SHARED": 4, "COSTLY": 2, "_CHUNK": 7},
    blocks: {"LARGE": 64},
    kernels: {"_DOT": 5},
    inverses: {"_WORTHWHILE": range(2, 4096), "_LEAF": 1},
}


@contextlib.contextmanager
def storage(name):
    with contextlib.ExitStack() as stack:
        for module, settings in {policy: STORAGES[name], **(_SHORTCUTS if name == "large" else {})}.items():
            if settings:
                stack.enter_context(mock.patch.multiple(module, **settings))
        if name == "put off":  # every step, from the seed on
            stack.enter_context(mock.patch.object(seeds.Seed, "_identity", staticmethod(_identity_put_off)))
        yield


def _identity_put_off(*args):
    return reordering._started(jacobians.identity(*args))


def differences(f, step=2e-4):
    """The Jacobian by central differences of fourth order."""

    def jacobian(x):
        x = numpy.asarray(x, float)
        shifts = step * numpy.eye(x.size).reshape(x.size, *x.shape)
        columns = [(8 * (f(x + h) - f(x - h)) - f(x + 2 * h) + f(x - 2 * h)) / (12 * step) for h in shifts]
        return numpy.stack(columns, axis=-1).reshape(numpy.shape(columns[0]) + x.shape)

    return jacobian


def packed(case, np):
    """A case as a function with one array for a result."""

    def f(x):
        with numpy.errstate(all="ignore") if getattr(case, "warns", False) else contextlib.nullcontext():
            y = case(np, x)
        return np.concatenate([np.ravel(part) for part in y]) if isinstance(y, (tuple, list)) else y

    return f


def warning(case):
    """Mark a case whose own arithmetic gives floating-point warnings under NumPy."""
    case.warns = True
    return case


def needs_numbers(case):
    """Mark a case that itself asks for an ndarray's numbers or layout, which a duck array withholds."""
    case.needs_numbers = True
    return case


def assert_close(actual, expected, tolerance):
    assert numpy.shape(actual) == numpy.shape(expected)
    numpy.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
