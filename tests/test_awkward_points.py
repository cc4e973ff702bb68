"""Statistics, sampled data and polynomials at ties, holes, zeros and empty inputs."""

import warnings

import numpy
import pytest
from numpy import eye, inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import udiff
import udiff.numpy as np
from udiff.errors import DroppedDerivativeError, HiddenSlopeError, NoRuleError

pytestmark = pytest.mark.usefixtures("any_storage")
THIRD = 1 / 3


def raised_at(x, slots):
    y = np.zeros(2)
    np.maximum.at(y, slots, x)
    return y


JACOBIANS = {
    # Ties share equally.
    "median of three equal": (np.median, [1, 2, 2, 2, 5], [0, THIRD, THIRD, THIRD, 0]),
    "median beside a tie": (np.median, [1, 1, 2, 5], [1 / 4, 1 / 4, 1 / 2, 0]),
    "min + median + max": (lambda x: np.min(x) + np.median(x) + np.max(x), [2, 2, 3], [1, 1, 1]),
    "top quantile is max": (lambda x: np.quantile(x, 1), [2, 1, 2], [1 / 2, 0, 1 / 2]),
    "nanmedian": (np.nanmedian, [2, nan, 2, 7], [1 / 2, 0, 1 / 2, 0]),
    "nanmax": (np.nanmax, [2, nan, 2], [1 / 2, 0, 1 / 2]),
    "ptp of equals": (np.ptp, [2, 2], [0, 0]),
    "running max": (np.maximum.accumulate, [2, 2, 1], [[1, 0, 0], [1 / 2, 1 / 2, 0], [1 / 2, 1 / 2, 0]]),
    "maximum.at": (lambda x: raised_at(x, [1, 1, 1]), [2, 2, 2], [[0, 0, 0], [THIRD] * 3]),
    "maximum.reduceat": (lambda x: np.maximum.reduceat(x, [0, 3]), [2, 2, 2, 1], [[*[THIRD] * 3, 0], eye(4)[3]]),
    "unique": (np.unique, [2, 1, 2], [[0, 1, 0], [1 / 2, 0, 1 / 2]]),
    "sort pairs with argsort": (
        lambda x: np.sort(x) @ numpy.arange(300)[np.argsort(x)],
        numpy.arange(300) % 3,
        numpy.arange(300),
    ),
    "partition pairs with argpartition": (
        lambda x: np.sum(np.partition(x, 150)[:150]) - np.sum(x[np.argpartition(x, 150)[:150]]),
        numpy.arange(300) % 3,
        numpy.zeros(300),
    ),
    "std of equals": (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    # What is dropped stays dropped.
    "nanmean": (lambda x: np.nanmean(np.sqrt(x)), [-1, 4, 1], [0, 1 / 8, 1 / 4]),
    "nanvar": (lambda x: np.nanvar(np.sqrt(x)), [-1, 9, 1], [0, 1 / 6, -1 / 2]),
    "nanstd": (lambda x: np.nanstd(np.sqrt(x)), [-1, 9, 1], [0, 1 / 12, -1 / 4]),
    "nancumprod": (lambda x: np.nancumprod(np.sqrt(x))[2], [4, -1, 9], [3 / 4, 0, 1 / 3]),
    "nanquantile": (lambda x: np.nanquantile(np.sqrt(x), 1), [-1, 4, 1], [0, 1 / 4, 0]),
    "fmax.reduce": (lambda x: np.fmax.reduce(np.sqrt(x)), [-1, 4], [0, 1 / 4]),
    "median between infinities": (np.median, [-inf, 1, inf], [0, 1, 0]),
    "median beside an infinite slope": (lambda x: np.median(np.sqrt(x)), [0, 1, 4], [0, 1 / 2, 0]),
    "nan_to_num": (lambda x: np.nan_to_num(np.log(x)), [-1, 0, 2], numpy.diag([0, 0, 1 / 2])),
    "select": (lambda x: np.select([x > 0], [np.sqrt(x)], x), [-1, 4], numpy.diag([1, 1 / 4])),
    "choose": (lambda x: np.choose([1, 0], [np.sqrt(x), x]), [-1, 4], numpy.diag([1, 1 / 4])),
    "interp on a knot": (lambda x: np.interp([0, 2], [0, 1, 2], np.sqrt(x)), [1, -1, 4], eye(3)[::2] / [2, 1, 4]),
    "interp outside": (lambda x: np.interp(x, [0, 1], [2, 5]), [-inf, 0.5, inf], numpy.diag([0, 3, 0])),
    "convolve a hole": (lambda x: np.convolve(np.sqrt(x), [1, 2])[2:], [-1, 1, 4], [[0, 1, 1 / 4], [0, 0, 1 / 2]]),
    "convolve with a hole": (lambda x: np.convolve([nan, 1, 4], x)[2:], [1, 2], [[4, 1], [0, 4]]),
    "steep kernel": (lambda x: np.convolve([3, 1, 4], np.sqrt(x))[0], [1, 0], [3 / 2, 0]),
    "gradient over a hole": (lambda x: np.gradient(np.sqrt(x), [0, 1, 2])[1], [1, -1, 4], [-1 / 4, 0, 1 / 8]),
    "histogram range": (lambda x: np.histogram([0, 5], 1, (0, 1), weights=np.sqrt(x))[0], [4, -1], [[1 / 4, 0]]),
    "linspace from an infinite slope": (lambda x: np.linspace(np.sqrt(x[0]), x[1], 3)[-1], [0, 1], [0, 1]),
    "cumsum before an infinite slope": (
        lambda x: np.cumsum(np.sqrt(x), axis=1)[0, 0],
        [[1, 0], *[[1, 1]] * 9],
        [[1 / 2, 0], *[[0, 0]] * 9],
    ),
    # Points at which NumPy's source takes a shortcut.
    "linspace of no length": (lambda x: np.linspace(x[0], x[1], 3), [1, 1], [[1, 0], [1 / 2, 1 / 2], [0, 1]]),
    "linear_ramp to its own end": (lambda x: np.pad(x, (2, 0), "linear_ramp"), [0], [[0], [1 / 2], [1]]),
    "gradient on an even grid": (lambda x: np.gradient([0, 1, 4], x)[1], [0, 1, 2], [0, 2, -2]),
    "zero weight": (lambda x: np.average([1, 3], weights=x), [0, 1], [-2, 0]),
    "inner zero": (np.trim_zeros, [1, 0, 2], eye(3)),
    "polyval with a leading zero": (lambda x: np.polyval(x, 2), [0, 1, 1], [4, 2, 1]),
    "polymul by zero": (lambda x: np.polymul(x, [1, 2]), [0], [[1], [2]]),
    "root at zero": (np.roots, [2, 0], [[0, -1 / 2]]),
    "quotient without a remainder": (lambda x: np.polydiv(x, [1, 0, 1])[0], [1, 0, 1], [[1, 0, 0]]),
    "vander at zero": (lambda x: np.vander(x, 3)[0], [0], [[0], [1], [0]]),
    "poly of the identity": (lambda x: np.poly(x)[1:], eye(2), [-eye(2), eye(2)]),
    "polyfit without a residual": (lambda y: np.polyfit([-1, 0, 1], y, 1)[1], [1, 2, 3], [THIRD] * 3),
    "histogram of equals": (lambda x: np.histogram_bin_edges(x, 1), [1, 1], numpy.full((2, 2), 1 / 2)),
    # Knots take the segment to their right, and the last one that to its left.
    "interp at the knots": (lambda x: np.interp(x, [0, 1, 2], [0, 1, 4]), [0, 1, 2], numpy.diag([1, 3, 3])),
    "interp among falling knots": (lambda x: np.interp(1.5, [2, 1, 0], x), [0, 1, 4], [0, 0, 1]),
    "quantile of tied integers": (lambda q: np.quantile([0, 0, 4], q), 0.75, 8),
    "interp at a jump": (lambda x: np.interp(1, [0, 1, 1], x), [0, 1, 4], [0, 0, 1]),
    "quantile at the knots": (lambda q: np.quantile([0, 1, 4], q), [0, 0.5, 1], numpy.diag([2, 6, 6])),
    # A cast to real drops the imaginary slope too.
    "real product": (lambda x: np.prod(x * (1 + 1j), dtype=float), [2, 3], [3, 2]),
    "real sum": (lambda x: np.sum(x * (1 + 1j), dtype=float), [2, 3], [1, 1]),
}


@pytest.mark.parametrize("name", JACOBIANS)
def test_jacobian(name):
    f, x, expected = JACOBIANS[name]
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(udiff.jacobian(f)(numpy.array(x, float)), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.median(x) ** 2, [1, 2, 2, 3], numpy.pad(numpy.full((2, 2), 1 / 2), 1)),
        (lambda x: np.sum(np.sort(x) ** 2), [2, 2], 2 * eye(2)),
        (lambda x: np.corrcoef([-1, 0, 1], [-1, x[0], 1])[0, 1], [0], [[-THIRD]]),
        (lambda x: np.interp(x[0], [0, 1], [0, x[1]]), [0, 3], [[0, 1], [1, 0]]),
        (lambda x: np.nanmean(np.sqrt(x)), [-1, 1], numpy.diag([0, -1 / 4])),
        (lambda x: np.nanvar(np.sqrt(x) ** 2), [-1, 1, 4], numpy.pad([[1 / 2, -1 / 2], [-1 / 2, 1 / 2]], (1, 0))),
    ],
)
def test_hessian(f, x, expected):
    with numpy.errstate(all="ignore"):
        assert_allclose(udiff.hessian(f)(numpy.array(x, float)), expected, atol=1e-14)


@pytest.mark.parametrize(
    "f",
    [
        np.max,
        np.median,
        lambda x: np.unique(x)[1],
        lambda x: np.maximum.accumulate(x)[2],
        lambda x: np.maximum.reduceat(x, [0])[0],
    ],
)
def test_a_tie_has_no_curvature(f):
    assert numpy.isnan(udiff.hessian(f)(numpy.array([2.0, 2, 1]))[:2, :2]).all()


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda t: np.roots([1, -2 * t, t**2]), 0.0),
        (lambda t: np.polydiv([1, t, 1], [1, 0, 1])[1], 0.0),
        (lambda t: np.poly([1 + 1j * t, 1 - 1j])[1:], 1.0),
    ],
)
def test_no_derivative_is_nan(f, x):
    assert numpy.isnan(udiff.jacobian(f)(x)).all()


@pytest.mark.parametrize("f", [np.trim_zeros, np.roots, lambda p: np.polymul(p, [1, 2])])
def test_a_trimmed_zero_that_moves(f):
    with pytest.raises(HiddenSlopeError, match="would be trimmed"):
        udiff.jacobian(f)(numpy.array([0.0, 1, 2]))


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: np.roll(numpy.ones(3), x[0]), NoRuleError),
        (lambda x: np.cov(numpy.eye(2), fweights=x), NoRuleError),
        (lambda x: np.pad(numpy.arange(3), 1, constant_values=x[0]), DroppedDerivativeError),
        (lambda x: np.piecewise(numpy.arange(2), [[True, False]], [lambda k: k * x[0]]), DroppedDerivativeError),
        (lambda x: np.putmask(np.arange(2), [True, False], x), DroppedDerivativeError),
    ],
)
def test_a_derivative_with_nowhere_to_go(f, error):
    with pytest.raises(error):
        udiff.jacobian(f)(numpy.array([1.0, 2.0]))


def test_characteristic_polynomial_with_a_wide_spectrum_and_a_tie():
    rng = numpy.random.default_rng(0)
    values, basis = numpy.append(1, numpy.geomspace(1, 1000, 11)), numpy.linalg.qr(rng.normal(size=(12, 12)))[0]
    change = udiff.jvp(np.poly, (basis * values @ basis.T,), (eye(12),))[1]
    assert_allclose(change[1:], -numpy.polyder(numpy.poly(values)), rtol=1e-9)


def test_overwrite_input_of_a_constant():
    a = udiff.DiffArray([3.0, 1, 2])
    assert np.median(a, overwrite_input=True) == 2
    assert numpy.nanquantile(a, 1, None, None, True) == 3


def test_interp_among_knots_out_of_order():
    rng = numpy.random.default_rng(0)
    knots, at = numpy.arange(12) + rng.normal(0, 2, 12), rng.uniform(0, 11, 50)
    jacobian = udiff.jacobian(lambda x: np.interp(at, knots, x))(rng.normal(size=12))
    known = ~numpy.isnan(jacobian).any(axis=1)
    expected = numpy.transpose([numpy.interp(at, knots, column) for column in eye(12)])
    assert known.sum() > 25
    assert_allclose(jacobian[known], expected[known], atol=1e-14)


@pytest.mark.parametrize("f", [lambda y: np.diff(y, 0), lambda y: np.polyder(y, 0), np.trim_zeros, np.require])
def test_an_argument_handed_back_is_no_copy(f):
    def doubled_through(x):
        y = x + 1
        f(y)[...] *= 2
        return y

    assert_array_equal(udiff.jacobian(doubled_through)(numpy.ones(2)), 2 * eye(2))


EVERY_SIZE = """average corrcoef cov cumprod cumsum cumulative_prod diff ediff1d gradient histogram
histogram_bin_edges max mean median nan_to_num nancumprod nanmax nanmean nanmedian nanprod nanstd nanvar poly polyder
polyint prod ptp real_if_close roots sort sort_complex std trapezoid trim_zeros unique unique_counts unwrap vander var
""".split()
WITH_ITSELF = """append convolve correlate geomspace intersect1d linspace logspace polyadd polydiv polymul polyval
setdiff1d setxor1d union1d""".split()
CALLS = {
    **{name: lambda np, x, name=name: getattr(np, name)(x) for name in EVERY_SIZE},
    **{name: lambda np, x, name=name: getattr(np, name)(x, x) for name in WITH_ITSELF},
    **{
        f"{ufunc}.{method}": lambda np, x, ufunc=ufunc, method=method: getattr(getattr(np, ufunc), method)(x)
        for ufunc in ("add", "multiply", "maximum", "fmin", "hypot", "subtract")
        for method in ("reduce", "accumulate")
    },
    "quantile": lambda np, x: np.quantile(x, [0.2, 1], axis=-1),
    "nanquantile": lambda np, x: np.nanquantile(x, 0.2, method="nearest"),
    "interp at": lambda np, x: np.interp(x, [0, 2], [1, 5]),
    "interp in": lambda np, x: np.interp(0.5, x, x),
    "bincount": lambda np, x: np.bincount(numpy.zeros(x.shape, int), x),
    "pad": lambda np, x: np.pad(x, 1),
    "pad edge": lambda np, x: np.pad(x, 1, "edge"),
    "zero weights": lambda np, x: np.average(x, weights=x - 1.5),
    "geomspace from zero": lambda np, x: np.geomspace(x - 1.5, 1),
}


def outcome(call, np, x):
    """The results, or the type of the error, and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            y = call(np, x)
        except Exception as error:
            return type(error), None
    parts = y if isinstance(y, tuple) else [y]
    return [getattr(part, "value", part) for part in parts], {str(warning.message) for warning in caught}


@pytest.mark.parametrize("name", CALLS)
def test_degenerate_input_does_as_in_numpy(name):
    for x in (numpy.ones(0), numpy.ones((0, 2)), numpy.ones((2, 0)), numpy.array([1.5]), numpy.full(2, nan)):
        found = []
        udiff.jacobian(lambda x, found=found: found.append(outcome(CALLS[name], np, x)) or x)(x)
        (results, messages), (expected, expected_messages) = found[0], outcome(CALLS[name], numpy, x)
        if isinstance(expected, type):
            assert results is expected, x
            continue
        assert not isinstance(results, type), x
        assert messages <= expected_messages, x
        for result, value in zip(results, expected, strict=True):
            assert_array_equal(result, value, strict=True)
