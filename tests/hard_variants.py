"""More inputs of each hard kind. Elementwise ones are also repeated until their tangents are large."""

from dataclasses import replace
from math import exp, inf, log, nan, pi, sqrt

import numpy
from numpy import diag, eye
from scipy import special

from tests.hard_cases import Case, logsumexp

# The kind, the function, the points, and the first and second derivatives there.
ELEMENTWISE = {
    "where_log": ("masked NaN", lambda np, x: np.where(x > 0, np.log(x), x), [-1, 0, 2], [1, 1, 0.5], [0, 0, -0.25]),
    "where_overflow": ("masked NaN", lambda np, x: np.where(x > 9, x, np.log1p(np.exp(x))), [0, 1e3],
                       [0.5, 1], [0.25, 0]),
    "where_nested": ("masked NaN", lambda np, x: np.where(x < 1, np.where(x > -1, np.arcsin(x), 0), np.arccosh(x)),
                     [-3, 0, 1.25], [0, 1, 4 / 3], [0, 0, -80 / 27]),
    "fmax_nan": ("masked NaN", lambda np, x: np.fmax(np.sqrt(x), x), [-1, 0.25], [1, 1], [0, -2]),
    "masked_write": ("masked NaN", lambda np, x: written(np.sqrt(x), x < 0, 0), [-1, 4], [0, 0.25], [0, -1 / 32]),
    "power_zero": ("power", lambda np, x: x**0 + x**1 + x**2 + x**3, [0, -1], [1, 2], [2, -4]),
    "power_numpy_exponent": ("power", lambda np, x: sum(x ** numpy.int64(k) for k in range(4)), [0], [1], [2]),
    "power_unsigned": ("power", lambda np, x: x ** numpy.uint8(0) + x ** numpy.uint8(2), [0, 3], [0, 6], [2, 2]),
    "power_fraction": ("power", lambda np, x: x**2.5, [0, 4], [0, 20], [0, 7.5]),
    "power_three_halves": ("power", lambda np, x: x**1.5, [0, 4], [0, 3], [inf, 0.375]),
    "power_of_zero": ("power", lambda np, x: 0.0**x, [2, 0.5], [0, 0], [0, 0]),
    "float_power_zero": ("power", lambda np, x: np.float_power(x, 0) + np.float_power(x, 1), [0], [1], [0]),
    "power_complex_zero": ("power", lambda np, x: ((x + 0j) ** 2 + (x + 0j) ** numpy.array(1)).real, [0], [1], [2]),
    "relu_power": ("zero times inf", lambda np, x: np.maximum(x, 0) ** 0.5, [-1, 4], [0, 0.25], [0, -1 / 32]),
    "clipped_arccos": ("zero times inf", lambda np, x: np.arccos(np.clip(x, -1, 1)), [2, 0], [0, -1], [0, 0]),
    "exp_minus_inf": ("overflow", lambda np, x: np.exp(x), [-inf, 0], [0, 1], [0, 1]),
    "tanh_huge": ("overflow", lambda np, x: np.tanh(x), [800, -inf], [0, 0], [0, 0]),
    "arctan_huge": ("overflow", lambda np, x: np.arctan(x), [1e100, 1e200], [1e-200, 0], [-2e-300, 0]),
    "arcsinh_huge": ("overflow", lambda np, x: np.arcsinh(x), [1e150, 1e200], [1e-150, 1e-200], [-1e-300, 0]),
    "softplus_ends": ("overflow", lambda np, x: np.logaddexp(x, 0), [-inf, 1e3, inf], [0, 1, 1], [0, 0, 0]),
    "sigmoid": ("overflow", lambda np, x: 1 / (1 + np.exp(-x)), [800, 0], [0, 0.25], [0, 0]),
    "sigmoid_tail": ("overflow", lambda np, x: 1 / (1 + np.exp(-x)), [-200], [exp(-200)], [exp(-200)]),
    "reciprocal_tiny": ("overflow", lambda np, x: 1 / x, [1e-100], [-1e200], [2e300]),
    "log_of_exp": ("overflow", lambda np, x: np.log(np.exp(x)), [-700, 700], [1, 1], None),
    "hypot_tail": ("cancellation", lambda np, x: np.hypot(x, 1), [1e9, 0], [1, 0], [1e-27, 1]),
    "arctan2_axis": ("cancellation", lambda np, x: np.arctan2(x, 1), [1e-9], [1], [-2e-9]),
    "arcsin_small": ("cancellation", lambda np, x: np.arcsin(x), [1e-9], [1], [1e-9]),
    "arcsinh_small": ("cancellation", lambda np, x: np.arcsinh(x), [1e-9], [1], [-1e-9]),
    "expm1_tail": ("cancellation", lambda np, x: np.expm1(x), [-50], [exp(-50)], [exp(-50)]),
    "sinc_small": ("cancellation", lambda np, x: np.sinc(x), [0, 1e-9], [0, -pi**2 / 3e9], [-pi**2 / 3] * 2),
    "i0_zero": ("cancellation", lambda np, x: np.i0(x), [0], [0], [0.5]),
    "exprel_zero": ("cancellation", lambda np, x: special.exprel(x), [0, 1e-20], [0.5, 0.5], [1 / 3, 1 / 3]),
    "expit_tail": ("cancellation", lambda np, x: special.expit(x), [50, -800], [exp(-50), 0], [-exp(-50), 0]),
    "log_ndtr_tails": ("cancellation", lambda np, x: special.log_ndtr(x), [-1e9, 50], [1e9, 0], [-1, 0]),
    "j1_zero": ("cancellation", lambda np, x: special.j1(x) + special.i1(x) + special.jv(2, x), [0], [1], [0.25]),
    "ellipk_zero": ("cancellation", lambda np, x: special.ellipk(x), [0], [pi / 8], [9 * pi / 64]),
    "boxcox_log": ("cancellation", lambda np, x: special.boxcox(2, x), [0], [log(2) ** 2 / 2], [log(2) ** 3 / 3]),
    "sici_zero": ("cancellation", lambda np, x: special.sici(x)[0], [0], [1], [0]),
    "spence_one": ("cancellation", lambda np, x: special.spence(x), [1], [-1], [0.5]),
    "rgamma_pole": ("zero times inf", lambda np, x: special.rgamma(x), [0], [1], [2 * numpy.euler_gamma]),
    "xlogy_zero": ("zero times inf", lambda np, x: special.xlogy(0, x) + special.rel_entr(0, x), [0, 2],
                   [0, 0], [0, 0]),
    "gammainc_ends": ("power", lambda np, x: special.gammainc(1, x) + special.gammainc(2, x), [0, inf], [1, 0], [0, 0]),
    "gammainc_shape_ends": ("power", lambda np, x: special.gammainc(x, 0) + special.betainc(x, 2, 1), [2], [0], [0]),
    "betainc_ends": ("power", lambda np, x: special.betainc(2, 1, x), [0, 1], [0, 2], [2, 2]),
    "quantile_ends": ("power", lambda np, x: special.gammaincinv(x, 0) + special.betaincinv(x, 2, 1), [2], [0], [0]),
    "constant_chebyshev": ("power", lambda np, x: special.eval_chebyt(0.0, x), [0.5, -3], [0, 0], [0, 0]),
    "poisson_zero": ("power", lambda np, x: special.pdtr(0, x), [0], [-1], [1]),
    "lorentzian": ("zero times inf", lambda np, x: special.voigt_profile(x, 0, 1), [1], [-0.5 / pi], [0.5 / pi]),
    "gaussian_tail": ("cancellation", lambda np, x: special.voigt_profile(x, 1, 0) * sqrt(2 * pi), [20],
                      [-20 * exp(-200)], [399 * exp(-200)]),
    "erf_ends": ("overflow", lambda np, x: special.erf(x) + special.ndtr(x), [inf, -inf, 1e200], [0] * 3, [0] * 3),
    "abs_kink": ("ties", lambda np, x: np.abs(x), [0, -1], [0, -1], [nan, 0]),
    "maximum_tie": ("ties", lambda np, x: np.maximum(x, 3 * x), [0, 1], [2, 3], [nan, 0]),
    "angle_of_real": ("ties", lambda np, x: np.angle(x) + x, [0, -1], [1, 1], [0, 0]),
    "arcsin_on_cut": ("complex", lambda np, x: np.arcsin(x + 0j).imag, [1.25, -1.25], [4 / 3, -4 / 3], [-80 / 27] * 2),
    "arccosh_on_cut": ("complex", lambda np, x: np.arccosh(np.conj(x + 0j)).real, [-1.25], [-4 / 3], [-80 / 27]),
}  # fmt: skip


def written(a, where, value):
    a[where] = value
    return a


def elementwise_cases():
    for name, (kind, f, points, *derivatives) in ELEMENTWISE.items():
        for copies in (1, 100):
            x = numpy.tile(numpy.array(points, float), copies)
            first = Case(f"{name}_{copies}", kind, f, x, diag(numpy.tile(derivatives[0], copies)))
            yield first
            if derivatives[1]:
                expected = diag(numpy.tile(derivatives[1], copies))
                total = lambda np, x, f=f: f(np, x).sum()  # noqa: E731
                yield replace(first, name=f"{first.name}_second", f=total, expected=expected, order=2)


def overlapping_write(np, x):
    y = x * x
    y[1:] += y[:-1]
    return y


def slope_overwritten(np, x):
    y = np.exp(x)
    z = np.sin(y * 0) + y * y
    y[:] = 0
    return z


def vectors_overwritten(np, t):
    a = diag([1.0, 3.0]) + t * (1 - eye(2))
    w, v = np.linalg.eigh(a)
    a[:], w[:] = 0, 0
    return v[0, 1] * v[1, 1]


LONG = numpy.arange(120.0)
HOLED = numpy.where(LONG == 7, 0, 1.0)
TWO_HOLES = numpy.where((LONG == 7) | (LONG == 90), 0, 1.0)
CASES = [
    *elementwise_cases(),
    Case("sinc_fourth", "cancellation", lambda np, x: np.sinc(x), 0.0, pi**4 / 5, order=4),
    Case("sinc_sixth", "cancellation", lambda np, x: np.sinc(x), 1e-12, -(pi**6) / 7, order=6),
    Case("gammaln_fourth", "nesting", lambda np, x, jacobian: special.gammaln(x), 1.0, pi**4 / 15, order=4),
    Case("power_both_moving", "power", lambda np, x: x[0] ** x[1], [0.0, 2], diag([2, 0]), order=2),
    Case("power_moving_zero_exponent", "power", lambda np, x: x[0] ** x[1], [2.0, 0], [[0, 0.5], [0.5, log(2) ** 2]],
         order=2),
    Case("power_negative_constant_exponent", "power", lambda np, x: x[0] ** np.array([3, x[1]])[0], [-2.0, 1],
         diag([-12, 0]), order=2),
    Case("prod_long_zero", "product", lambda np, x: np.prod(x), HOLED, 1 - HOLED),
    Case("prod_long_two_zeros", "product", lambda np, x: np.prod(x), TWO_HOLES,
         numpy.outer(1 - TWO_HOLES, 1 - TWO_HOLES) - diag(1 - TWO_HOLES), order=2),
    Case("prod_underflow", "product", lambda np, x: np.prod(x), [1e-200, 1e-200, 3], [3e-200, 3e-200, 0]),
    Case("prod_overflow", "product", lambda np, x: np.prod(x), [1e200, 1e200], [1e200, 1e200]),
    Case("cumprod_long_zero", "product", lambda np, x: np.cumprod(x)[-1], HOLED, 1 - HOLED),
    Case("multiply_reduce_zero", "product", lambda np, x: np.multiply.reduce(x), [0.0, 2, 3], [6, 0, 0]),
    Case("max_long_tie", "ties", lambda np, x: np.max(x), HOLED, HOLED / 119),
    Case("std_of_equals", "ties", lambda np, x: np.std(x), [1.0, 1, 1], [0, 0, 0]),
    Case("var_of_equals", "ties", lambda np, x: np.var(x), [1.0, 1], [[0.5, -0.5], [-0.5, 0.5]], order=2),
    Case("logsumexp_tie_second", "ties", logsumexp, [1.0, 1], [[0.25, -0.25], [-0.25, 0.25]], order=2, may_refuse=True),
    Case("abs_complex_squared", "norm", lambda np, x: np.abs(x[0] + 1j * x[1]) ** 2, [0.0, 0], 2 * eye(2), order=2,
         may_refuse=True),
    Case("abs_complex_huge", "overflow", lambda np, x: np.abs(x[0] + 1j * x[1]), [3e300, 4e300], [0.6, 0.8]),
    Case("angle_tiny", "overflow", lambda np, x: np.angle(x[0] + 1j * x[1]), [3e-200, 4e-200], [-1.6e199, 1.2e199]),
    Case("hypot_infinite", "overflow", lambda np, x: np.hypot(x[0], x[1]), [inf, 1], [1, 0], may_refuse=True),
    Case("logsumexp_long", "overflow", logsumexp, numpy.where(HOLED, 1000, -inf), HOLED / 119),
    Case("logaddexp_both_minus_inf", "overflow", lambda np, x: np.logaddexp(np.logaddexp(x[0], x[1]), x[2]),
         [-inf, -inf, 0], [0, 0, 1]),
    Case("matmul_nan_row", "masked NaN", lambda np, x: (np.array([[1, 2], [nan, 1]]) @ x)[0], [1.0, 1], [1, 2]),
    Case("matmul_long_infinite_slope", "zero times inf", lambda np, x: np.ones(120) @ np.sqrt(x), HOLED,
         numpy.where(HOLED, 0.5, inf)),
    Case("einsum_inf_neighbour", "zero times inf", lambda np, x: np.einsum("i,i->i", x, [inf, 2]), [1.0, 1],
         diag([inf, 2])),
    Case("cumsum_infinite_slope", "zero times inf", lambda np, x: np.cumsum(np.sqrt(x))[5], HOLED, (LONG <= 5) / 2),
    Case("fft_nan_row", "masked NaN", lambda np, x: np.fft.fft(np.sqrt(x))[1, 0].real, [[-1.0, 1], [1, 1]],
         [[0, 0], [0.5, 0.5]]),
    Case("overlapping_write", "mutation", overlapping_write, LONG, 2 * LONG * (eye(120) + eye(120, k=-1))),
    Case("slope_overwritten", "mutation", slope_overwritten, 0 * LONG, 2 * eye(120)),
    Case("vectors_overwritten", "mutation", vectors_overwritten, 0.0, 0.5),
    Case("nested_sum", "nesting", lambda np, x, jacobian: x * jacobian(lambda y: x + y)(1.0), 1.0, 1),
    Case("nested_norm", "nesting", lambda np, x, jacobian: jacobian(lambda y: np.linalg.norm([x, y]))(4.0), 3.0,
         -12 / 125),
    Case("nested_det", "nesting", lambda np, x, jacobian: jacobian(lambda y: np.linalg.det(np.diag([x, y, 2, 3])))(0.0),
         0.0, 6),
]  # fmt: skip
