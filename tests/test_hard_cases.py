"""The hard points, in every storage."""

import numpy
import pytest

import udiff
import udiff.numpy
from tests.hard_cases import CASES as FIRST
from tests.hard_matrices import CASES as MATRICES
from tests.hard_variants import CASES as VARIANTS
from udiff import errors

REFUSALS = (errors.DroppedDerivativeError, errors.HiddenSlopeError, errors.NoRuleError)


def derivative(case):
    extra = (udiff.jacobian,) if case.kind == "nesting" else ()

    def f(x):
        with numpy.errstate(all="ignore"):
            return case.f(udiff.numpy, x, *extra)

    for _ in range(case.order):
        f = udiff.jacobian(f)
    return f(numpy.array(case.x))


@pytest.mark.parametrize("case", FIRST + VARIANTS + MATRICES, ids=lambda case: case.name)
def test_hard_case(case, any_storage):
    expected = numpy.array(case.expected, float)
    try:
        got = derivative(case)
    except REFUSALS:
        if case.may_refuse:
            return
        raise
    assert got.shape == expected.shape and got.dtype.kind == "f"
    if case.may_refuse:
        got = numpy.where(numpy.isnan(got), expected, got)
    numpy.testing.assert_allclose(got, expected, rtol=case.rtol, atol=case.atol)
