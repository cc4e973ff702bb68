"""Derivatives that autodiff libraries often get wrong or refuse.

The right value is the derivative of what f computes under NumPy, with these
conventions: abs, norm and hypot have derivative 0 at 0; ties in max and min
share equally; floor, round and sign have derivative 0; an output that does not
depend on an input has derivative exactly 0, even next to inf or NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import cos, exp, inf, log, nan, pi, sin

import numpy
from numpy import diag, eye


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    f: Callable  # f(np, x); kind "nesting" takes f(np, x, jacobian)
    x: object
    expected: object  # shape y.shape + order * x.shape
    order: int = 1
    rtol: float = 1e-12  # per entry, so an expected 0 must be exactly 0
    atol: float = 0.0  # only for rounding noise from a matrix factorisation
    may_refuse: bool = False  # an exception or NaN also counts as right


def top_eigenvector(np, t):
    a = np.diag(np.array([1.0, 1.0, 3.0])) + t * np.array([[0.0, 0, 1], [0, 0, 0], [1, 0, 0]])
    v = np.linalg.eigh(a)[1][:, -1]
    return v[0] * v[2]


def square_by_eigh(np, t):
    w, v = np.linalg.eigh(np.eye(2) + t * np.array([[1.0, 2.0], [2.0, 3.0]]))
    return (v * w**2) @ v.T


def logsumexp(np, x):
    top = np.max(x)
    return top + np.log(np.sum(np.exp(x - top)))


def fill_preallocated(np, x):
    y = np.ones(3)
    for i in (1, 2):
        y[i] = y[i - 1] * x[i - 1]
    return y


def write_through_view(np, x):
    grid = np.zeros((2, 2))
    column = grid.T[1]  # taken while grid is still constant
    grid[0] = x
    column *= x[0]
    return grid[0]


def alias_and_copy(np, x):
    y = x + 1.0
    alias, other = y, y + 0.0
    y *= 3.0
    return alias + 10.0 * other


def scratch_reused(np, x):
    weight, total = np.zeros(2), 0.0
    for k in (1.0, 2.0):
        weight += k
        total = total + np.sum(weight * x)
    return total


def repeated_index_write(np, x):
    y = np.zeros(2)
    y[np.array([1, 0, 1])] = x  # the last write wins
    return y


def add_at_repeats(np, x):
    y = np.zeros(2)
    np.add.at(y, np.array([1, 0, 1]), x**2)
    return y


def out_and_where(np, x):
    y = 5.0 * x
    np.divide(1.0, x, out=y, where=np.array([False, True]))
    return y


def write_into_callers_array(np, x):
    plain = numpy.zeros(2)
    np.asarray(plain)[0] = x[0]
    return x + plain


def scalar_accumulator(np, x):
    total = x[0]
    total += x[1]  # rebinds total; x stays as it is
    return total * x[0]


def branch_on_zero(np, x):
    if x[0] == 0:
        return x[1]
    return x[1] * np.exp(x[0])


CASES = [
    Case(
        "where_sqrt_negative",
        "masked NaN",
        lambda np, x: np.where(x > 0, np.sqrt(x), 0.0),
        [-2.0, 4.0],
        diag([0, 1 / 4]),
    ),
    Case(
        "where_log_hessian",
        "masked NaN",
        lambda np, x: np.sum(np.where(x > 0, x * np.log(x), 0.0)),
        [-1.0, 0.5],
        diag([0, 2]),
        order=2,
    ),
    Case(
        "nansum_missing_data",
        "masked NaN",
        lambda np, x: np.nansum((x * np.array([1.0, 2.0, 3.0]) - np.array([1.0, nan, 2.0])) ** 2),
        2.0,
        26,
    ),
    Case("power_series_at_zero", "power", lambda np, x: x ** np.arange(4), 0.0, [0, 1, 0, 0]),
    Case("power_series_hessian", "power", lambda np, x: np.sum(x ** np.arange(4.0)), 0.0, 2, order=2),
    Case("power_zero_base", "power", lambda np, x: np.array([0.0, 2.0]) ** x, 1.5, [0, 2**1.5 * log(2)]),
    Case(
        "power_negative_base",
        "power",
        lambda np, x: x ** np.array([3.0, x[1]]),
        [-2.0, 2.0],
        diag([12, 4 * (1 + log(2))]),
    ),
    Case("sqrt_zero_neighbour", "zero times inf", lambda np, x: np.sqrt(x), [0.0, 4.0], diag([inf, 1 / 4])),
    Case(
        "arccos_constant_entry",
        "zero times inf",
        lambda np, x: np.arccos(np.concatenate([np.ones(1), x])),
        [0.6],
        [[0], [-1.25]],
    ),
    Case("sqrt_of_clipped", "zero times inf", lambda np, x: np.sqrt(np.maximum(x, 0.0)), [-1.0, 9.0], diag([0, 1 / 6])),
    Case(
        "kernel_zero_diagonal",
        "zero times inf",
        lambda np, x: np.sum(np.exp(-np.sqrt((np.array([[0.0, 2.0], [2.0, 0.0]]) / x) ** 2))),
        2.0,
        exp(-1),
    ),
    Case("sqrt_of_fourth_power", "chain rule limit", lambda np, x: np.sqrt(x**4), 0.0, 0, may_refuse=True),
    Case("cbrt_of_cube", "chain rule limit", lambda np, x: np.cbrt(x**3), 0.0, 1, may_refuse=True),
    Case("prod_one_zero", "product", lambda np, x: np.prod(x), [3.0, 0.0, 5.0], [0, 15, 0]),
    Case(
        "prod_two_zeros_hessian",
        "product",
        lambda np, x: np.prod(x),
        [0.0, 0.0, 7.0],
        [[0, 7, 0], [7, 0, 0], [0, 0, 0]],
        order=2,
    ),
    Case("cumprod_zero", "product", lambda np, x: np.cumprod(x), [2.0, 0.0, 5.0], [[1, 0, 0], [0, 2, 0], [0, 10, 0]]),
    Case("norm_at_zero", "norm", lambda np, x: np.linalg.norm(x - 1.0) + x[0], [1.0, 1.0], [1, 0]),
    Case(
        "pairwise_distances",
        "norm",
        lambda np, x: np.sum(np.linalg.norm(x[:, None] - x[None], axis=-1)),
        [[1.0, 1.0], [4.0, 5.0]],
        [[-1.2, -1.6], [1.2, 1.6]],
    ),
    Case(
        "norm_squared_hessian",
        "norm",
        lambda np, x: np.linalg.norm(x) ** 2,
        [0.0, 0.0, 0.0],
        2 * eye(3),
        order=2,
        may_refuse=True,
    ),
    Case("hypot_origin", "norm", lambda np, x: np.hypot(x[0], x[1]), [0.0, 0.0], [0, 0]),
    Case("det_singular", "linalg", lambda np, x: np.linalg.det(x), [[2.0, 6.0], [1.0, 3.0]], [[3, -1], [-6, 2]]),
    Case("eigh_isolated_vector", "linalg", top_eigenvector, 0.0, 1 / 2),
    Case("eigh_repeated_rebuild", "linalg", square_by_eigh, 0.0, [[2, 4], [4, 6]], may_refuse=True),
    Case(
        "cholesky_reads_lower",
        "linalg",
        lambda np, x: np.linalg.cholesky(x)[1, 0],
        [[4.0, 2.0], [2.0, 5.0]],
        [[-1 / 8, 0], [1 / 2, 0]],
        atol=1e-14,
    ),
    Case("max_three_way_tie", "ties", lambda np, x: np.max(x), [2.0, 2.0, 1.0, 2.0], [1 / 3, 1 / 3, 0, 1 / 3]),
    Case(
        "clip_moving_bounds",
        "ties",
        lambda np, x: np.clip(x[:3], x[3], x[4]),
        [-5.0, 0.5, 9.0, 0.0, 1.0],
        eye(5)[[3, 1, 4]],
    ),
    Case(
        "sort_ties",
        "ties",
        lambda np, x: np.sum(np.sort(x, axis=-1) ** 2 * np.array([1.0, 5.0, 5.0])),
        [[3.0, 1.0, 3.0], [4.0, 4.0, 2.0]],
        [[30, 2, 30], [40, 40, 4]],
    ),
    Case(
        "abs_and_steps",
        "ties",
        lambda np, x: np.abs(x) + x * np.floor(x + 0.5) + np.round(x) + np.sign(x + 1),
        [0.0, -2.25],
        diag([0, -3]),
    ),
    Case("sinc_hessian_at_zero", "cancellation", lambda np, x: np.sinc(x), 0.0, -(pi**2) / 3, order=2),
    Case("sinc_near_zero", "cancellation", lambda np, x: np.sinc(x), 1e-9, -(pi**2) / 3 * 1e-9),
    Case("tanh_tail", "cancellation", lambda np, x: np.tanh(x), [25.0, -300.0], diag([4 * exp(-50), 4 * exp(-600)])),
    Case(
        "softplus_hessian",
        "cancellation",
        lambda np, x: np.sum(np.logaddexp(0.0, x)),
        [0.0, 45.0],
        diag([1 / 4, exp(-45)]),
        order=2,
    ),
    Case("logaddexp_huge_tie", "cancellation", lambda np, x: np.logaddexp(x[0], x[1]), [1e18, 1e18], [0.5, 0.5]),
    Case("divide_tiny", "overflow", lambda np, x: x[0] / x[1], [3e-200, 1e-200], [1e200, -3e200]),
    Case("arctan2_huge", "overflow", lambda np, x: np.arctan2(x[0], x[1]), [3e200, 4e200], [1.6e-201, -1.2e-201]),
    Case("hypot_tiny", "overflow", lambda np, x: np.hypot(x[0], x[1]), [3e-200, 4e-200], [0.6, 0.8]),
    Case("logsumexp_minus_inf", "overflow", logsumexp, [1000.0, 1000.0, -inf], [0.5, 0.5, 0]),
    Case("cbrt_negative", "negative input", lambda np, x: np.cbrt(x), -27.0, 1 / 27),
    Case(
        "mod_negative",
        "negative input",
        lambda np, x: np.stack([np.mod(x[0], x[1]), np.fmod(x[0], x[1])]),
        [-7.0, 2.0],
        [[1, 4], [1, 3]],
    ),
    Case("integer_input", "dtype", lambda np, x: x**2 + 1 / x, [2, 4], diag([4 - 1 / 4, 8 - 1 / 16])),
    Case(
        "float32_divide",
        "dtype",
        lambda np, x: x[0] / x[1],
        numpy.float32([2.0**70, 2.0**70]),
        [2.0**-70, -(2.0**-70)],
        rtol=1e-6,
    ),
    Case(
        "complex_phase",
        "complex",
        lambda np, x: np.angle((x[0] + 1j * x[1]) * np.exp(1j * x[0])),
        [0.6, 0.8],
        [0.2, 0.6],
    ),
    Case("fft_power", "complex", lambda np, x: np.abs(np.fft.fft(x)[1]) ** 2, [1.0, 2.0, 4.0, 3.0], [-6, -2, 6, 2]),
    Case(
        "nested_closure", "nesting", lambda np, x, jacobian: x**2 * jacobian(lambda y: np.sin(x * y) + x)(0.0), 2.0, 12
    ),
    Case("fill_preallocated", "mutation", fill_preallocated, [2.0, 3.0], [[0, 0], [1, 0], [3, 2]]),
    Case("write_through_view", "mutation", write_through_view, [2.0, 3.0], [[1, 0], [3, 2]]),
    Case("alias_and_copy", "mutation", alias_and_copy, [2.0, 3.0], 13 * eye(2)),
    Case(
        "write_into_callers_array", "mutation", write_into_callers_array, [2.0, 3.0], [[2, 0], [0, 1]], may_refuse=True
    ),
    Case("scalar_accumulator", "mutation", scalar_accumulator, [2.0, 3.0], [7, 2]),
    Case("scratch_reused", "mutation", scratch_reused, [2.0, 3.0], [4, 4]),
    Case("repeated_index_write", "repeated index", repeated_index_write, [1.0, 2.0, 3.0], [[0, 1, 0], [0, 0, 1]]),
    Case("add_at_repeats", "repeated index", add_at_repeats, [1.0, 2.0, 3.0], [[0, 4, 0], [2, 0, 6]]),
    Case("out_and_where", "keyword", out_and_where, [0.0, 2.0], diag([5, -1 / 4])),
    Case(
        "std_ddof",
        "keyword",
        lambda np, x: np.std(x, ddof=1),
        [0.0, 3.0, 3.0, 2.0],
        numpy.array([-2, 1, 1, 0]) / (3 * 2**0.5),
    ),
    Case(
        "max_initial",
        "keyword",
        lambda np, x: np.max(x, axis=1, initial=3.0),
        [[1.0, 2.0], [5.0, 4.0]],
        [[[0, 0], [0, 0]], [[0, 0], [1, 0]]],
    ),
    Case(
        "einsum_repeated", "axes", lambda np, x: np.einsum("ii,ij->", x, x), [[1.0, 2.0], [3.0, 4.0]], [[4, 1], [4, 11]]
    ),
    Case(
        "transpose_negative_axes",
        "axes",
        lambda np, x: np.transpose(x.reshape(2, 2, 2), (0, -1, 1)).ravel(),
        numpy.arange(8.0),
        eye(8)[[0, 2, 1, 3, 4, 6, 5, 7]],
    ),
    Case("empty_pieces", "axes", lambda np, x: np.sum(np.diff(x)) + np.prod(x[:0]) * x[0] ** 2, [3.0], [6]),
    Case(
        "interp_table",
        "idiom",
        lambda np, x: np.interp(x[0], np.array([0.0, 1.0, 3.0]), x[1:]),
        [1.5, 7.0, 2.0, 8.0],
        [3, 0, 0.75, 0.25],
    ),
    Case(
        "constant_dot_method",
        "idiom",
        lambda np, x: np.array([[1.0, 2.0], [3.0, 4.0]]).dot(x),
        [5.0, 6.0],
        [[1, 2], [3, 4]],
    ),
    Case("math_module", "idiom", lambda np, x: sin(x[0]) * x[1], [1.0, 2.0], [2 * cos(1), sin(1)], may_refuse=True),
    Case("branch_on_zero", "branch", branch_on_zero, [0.0, 3.0], [3, 1], may_refuse=True),
    Case(
        "where_patched_hole",
        "branch",
        lambda np, x: np.where(x == 0, 1.0, np.expm1(x) / x),
        0.0,
        1 / 2,
        may_refuse=True,
    ),
]
