"""Jumps and kinks under a solver: an error if the derivative would miss one, and the right value otherwise."""

import math

import numpy as np
import pytest

import udiff
from tests.harness import assert_close
from udiff.errors import HiddenSlopeError
from udiff.scipy import integrate, interpolate, optimize

A = 0.3
METHODS = ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"]

JUMPS = {
    "if": lambda t, a: 1.0 if t < a else 0.0,
    "if, scaled": lambda t, a: a * t if t <= a else 0.0,
    "where": lambda t, a: np.where(t < a, 1.0, 0.0),
    "mask": lambda t, a: np.cos(t) * (a > t),
    "heaviside": lambda t, a: np.heaviside(t - a, 0.5),
    "sign": lambda t, a: np.sign(t - a),
    "floor": lambda t, a: np.floor(t + a),
    "round": lambda t, a: np.round(t + a),
    "int": lambda t, a: [1.0, 2.0][int(t + a)],
    "Python's round": lambda t, a: round(t + a),
    "math.ceil": lambda t, a: math.ceil(t + a),
    "astype": lambda t, a: (t + a).astype(int),
    "remainder": lambda t, a: (t + a) % 1,
    "divmod": lambda t, a: divmod(t + a, 1)[0],
    "copysign": lambda t, a: np.copysign(1, t - a),
    "a quotient of abs": lambda t, a: abs(t - a + 1e-3) / (t - a + 1e-3),
    "arctan2": lambda t, a: np.arctan2(t - a, -1),
    "arctan": lambda t, a: np.arctan(1 / (t - a + 1e-3)),
    "angle": lambda t, a: np.angle(1j * (t - a) - 1),
    "searchsorted": lambda t, a: np.searchsorted([a, 5], t),
    "digitize": lambda t, a: np.digitize(t - a, [0, 5]),
    "argmax": lambda t, a: np.argmax(np.stack([t, a])),
    "interp": lambda t, a: np.interp(t - a, [0, 1], [1, 2], left=0),
    "PPoly": lambda t, a: interpolate.PPoly([[0.0, 1.0]], [-1, 0, 1])(t - a),
    "splev": lambda t, a: interpolate.splev(t - a, ([0, 0, 1, 1], [1, 2], 1), ext=1),
    "small": lambda t, a: np.exp(a * t) + 1e-6 * (t < a),
    "narrow": lambda t, a: 1.0 * (a < t < 1.001 * a),
    "narrow, by abs": lambda t, a: 1.0 * (abs(t - a) < 1e-3 * a),
    "close to the end": lambda t, a: 1.0 * (t < a + 0.6999),
    "under a fixed branch": lambda t, a: 1.0 * (t < a) if 0.2 < t < 0.6 else np.cos(9 * t),
    "after kinks": lambda t, a: abs(np.sin(9 * t - a)) + (t > 3 * a),
}

# Each is `(f(t, a), the derivative in a of its integral from 0 to 1)`.
KINKS = {
    "abs": (lambda t, a: abs(t - a), 2 * A - 1),
    "maximum": (lambda t, a: np.maximum(t, a), A),
    "max": (lambda t, a: np.max(np.stack([t, a])), A),
    "Python's max": (lambda t, a: max(t, a), A),
    "where": (lambda t, a: np.where(t < a, t * t, a * t), (1 - A**2) / 2),
    "through an angle": (lambda t, a: np.abs(np.arctan2(np.sin(t - a), np.cos(t - a))), 2 * A - 1),
    "clip": (lambda t, a: np.clip(t, a, 2), A),
    "interp": (lambda t, a: np.interp(t - a, [0, 1], [0, 1]), A - 1),
    "median": (lambda t, a: np.median(np.stack([t, a, 2])), A),
    "splev": (lambda t, a: interpolate.splev(t - a, ([-1, -1, 0, 1, 1], [0, 0, 1], 1)), A - 1),
    "norm": (lambda t, a: np.linalg.norm(np.stack([t - a, 1]), 1), 2 * A - 1),
}

# Each is `(f(t, a), its integral from 0 to 1)`.
HARMLESS = {
    "fixed": (lambda t, a: a**2 if t < 0.5 else a, lambda a: (a**2 + a) / 2),
    "fixed, by moving values": (lambda t, a: a**2 * np.sign(a * (t - 0.75)), lambda a: -(a**2) / 2),
    "fixed, then compared": (lambda t, a: a**2 * ((0.0 if t < 0.5 else 1.0) > a), lambda a: a**2 / 2),
    "fixed, then tested": (lambda t, a: a**2 if t < 0.5 or a > 1 else 0.0, lambda a: a**2 / 2),
    "out of reach": (lambda t, a: a**2 if t < a + 1 else 0.0, lambda a: a**2),
    "only compared": (lambda t, a: 1.0 if a > 0 else 0.0, lambda a: 1 + 0 * a),
    "a smooth joint": (lambda t, a: np.maximum(t - a, 0) ** 3, lambda a: (1 - a) ** 4 / 4),
}


@pytest.fixture(params=["args", "closure"])
def passing(request):
    """Calls `solve(f, args=...)` so that `f` gets the parameter one way or the other."""
    if request.param == "args":
        return lambda solve, f: lambda a: solve(f, args=(a,))
    return lambda solve, f: lambda a: solve(lambda t: f(t, a), args=())


def by_quad(f, args):
    return integrate.quad(f, 0, 1, args)[0]


def by_ode(f, args, **options):
    return integrate.solve_ivp(lambda t, y, *args: [f(t, *args)], (0, 1), [0.0], args=args, **options).y[0, -1]


def by_tight_ode(f, args):
    return by_ode(f, args, rtol=1e-8, atol=1e-10, t_eval=[1])


@pytest.mark.parametrize("name", JUMPS)
@pytest.mark.parametrize(("solve", "advice"), [(by_quad, "points="), (by_ode, "event")])
def test_a_moving_jump_is_refused(name, solve, advice, passing):
    with pytest.raises(HiddenSlopeError, match=f"jump.*{advice}"):
        udiff.grad(passing(solve, JUMPS[name]))(A)


@pytest.mark.parametrize("name", KINKS)
@pytest.mark.parametrize("solve", [by_quad, by_tight_ode])
def test_a_moving_kink_has_a_first_derivative_only(name, solve, passing):
    f, slope = KINKS[name]
    assert_close(udiff.grad(passing(solve, f))(A), slope, 1e-6)
    with pytest.raises(HiddenSlopeError, match="kink"):
        udiff.hessian(passing(solve, f))(A)


@pytest.mark.parametrize("name", HARMLESS)
@pytest.mark.parametrize("solve", [by_quad, by_tight_ode])
def test_harmless_switches(name, solve, passing):
    f, exact = HARMLESS[name]
    for transform in (udiff.grad, udiff.hessian):
        assert_close(transform(passing(solve, f))(A), transform(exact)(A), 1e-6)


@pytest.mark.parametrize("a", [1e-4, 0.5005, 0.9999])
def test_a_kink_between_the_nodes_of_quad(a):
    assert_close(udiff.grad(lambda a: integrate.quad(lambda t: abs(t - a), 1, 0)[0])(a), 1 - 2 * a, 1e-12)
    slope = udiff.grad(lambda a: integrate.quad(lambda t: np.maximum(t, a) * np.exp(-t), 0, np.inf)[0])(a)
    assert_close(slope, 1 - np.exp(-a), 1e-9)


def test_only_a_point_that_moves_names_a_moving_jump():
    def integral(a, point):
        return integrate.quad(lambda t: np.heaviside(t - a, 0.5) * t, 0, 1, points=[point])[0]

    assert_close(udiff.grad(lambda a: integral(a, a))(A), -A, 1e-12)
    assert_close(udiff.hessian(lambda a: integral(a, a))(A), -1, 1e-12)
    with pytest.raises(HiddenSlopeError):
        udiff.grad(integral)(A, A)


def test_a_jump_matters_only_to_the_directions_that_move_it():
    def integral(p):
        return integrate.quad(lambda t: p[0] * (t < p[1]), 0, 1)[0]

    assert_close(udiff.jvp(integral, (np.array([2, A]),), (np.array([1.0, 0]),))[1], A, 1e-7)
    mixed = udiff.grad(lambda b: udiff.grad(lambda a: integrate.quad(lambda t: b * abs(t - a), 0, 1)[0])(A))
    assert_close(mixed(2.0), 2 * A - 1, 1e-7)


def test_other_ways_to_a_jump():
    a = udiff.DiffArray(A)
    a.var = udiff.Variable("a")
    with pytest.raises(HiddenSlopeError, match=r"at 0\.3,"):
        integrate.quad(lambda t: np.exp(-t) * (t > a), 0, np.inf)
    with pytest.raises(HiddenSlopeError, match=r"at t = 0\.3,"):
        integrate.solve_ivp(lambda t, y: -y * (t > a), (1, 0), [1.0], t_eval=[0])
    with pytest.raises(HiddenSlopeError):
        integrate.quad(lambda x: integrate.quad(lambda y: y * (x < a), 0, 1)[0], 0, 1)
    with pytest.raises(np.linalg.LinAlgError):
        integrate.solve_ivp(lambda t, y: -y, (0, 1), [1.0], events=lambda t, y: np.sign(t - a))


@pytest.mark.parametrize("method", METHODS)
def test_switches_on_the_state(method):
    def final(fun):
        return udiff.grad(lambda y0: integrate.solve_ivp(fun, (0, 2), [y0], method).y[0, -1])(1.0)

    with pytest.raises(HiddenSlopeError, match="jump"):
        final(lambda t, y: np.where(y > 0.5, -1.0, -2.0))
    assert_close(final(lambda t, y: -np.where(y > 0.5, 0.5, y)), np.exp(-1), 5e-3)
    assert_close(final(lambda t, y: -y if y[0] > -0.1 else [1.0]), np.exp(-2), 1e-2)


def test_a_small_jump_at_a_late_time():
    def final(a):
        return integrate.solve_ivp(lambda t, y: np.sin(t) - y + 1e-3 * (t < a), (1e7, 1e7 + 1), [1.0]).y[0, -1]

    with pytest.raises(HiddenSlopeError):
        udiff.grad(final)(1e7 + A)


def test_a_steep_joint_is_no_jump():
    slope = udiff.grad(lambda a: by_quad(lambda t: np.sqrt(t - a) if t > a else 0.0, ()))(A)
    assert_close(slope, -np.sqrt(1 - A), 1e-6)


def test_a_slope_that_is_only_rounding_is_no_jump():
    rates = np.linspace(1, 2, 200)

    def fun(t, y, a):
        return np.concatenate([[abs(t - a)], np.log(np.exp(rates * y[0])) - rates * y[0]])

    final = udiff.grad(lambda a: integrate.solve_ivp(fun, (0, 1), np.ones(201), args=(a,)).y[0, -1])
    assert_close(final(A), 2 * A - 1, 2e-3)


def test_a_jump_that_shows_only_after_compiling():
    def final(x0):
        def fun(t, y):
            return [y[1], -y[0] + (0.01 * np.sign(y[0]) if 70 < t < 71 else 0)]

        return integrate.solve_ivp(fun, (0, 80), [x0, 0.1], t_eval=[80], rtol=1e-6).y[0, -1]

    with pytest.raises(HiddenSlopeError):
        udiff.grad(final)(1.0)


def test_a_dose_in_two_pieces():
    def level(a):
        options = {"rtol": 1e-9, "atol": 1e-11}
        y = integrate.solve_ivp(lambda t, y: 1 - y, (0, a), [0.0], **options).y[:, -1]
        return integrate.solve_ivp(lambda t, y: -y, (a, 1), y, **options).y[0, -1]

    assert_close([udiff.grad(level)(A), udiff.hessian(level)(A)], [np.exp(A - 1)] * 2, 1e-7)


def test_the_slope_at_a_moving_end_is_not_taken_from_beyond_a_jump():
    with pytest.raises(HiddenSlopeError, match="without that switch"):
        udiff.grad(lambda a: integrate.solve_ivp(lambda t, y: [1.0 * (t < a)], (0, a), [0.0]).y[0, -1])(A)


def test_an_iteration_inside_the_integrand():
    def square_root(t, a):
        x = 1.0
        while abs(x * x - (t + a)) > 1e-13:
            x = (x + (t + a) / x) / 2
        return x

    assert_close(udiff.grad(lambda a: by_quad(square_root, (a,)))(A), np.sqrt(1 + A) - np.sqrt(A), 1e-7)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, a: 1.0 if x > a else -1.0,
        lambda x, a: np.sign(x - a),
        lambda x, a: x - 0.5 + np.where(x > a, 1, -1),
        lambda x, a: x - A + 1e-8 * np.sign(x - a),
        lambda x, a: np.floor(x - a) + 0.5,
    ],
)
def test_a_root_on_a_jump_is_refused(f, passing):
    with pytest.raises(HiddenSlopeError, match=r"brentq stopped at a jump.*smooth"):
        udiff.grad(passing(lambda f, args: optimize.brentq(f, 0, 1, args), f))(A)


def test_a_root_away_from_a_jump(passing):
    def root(f):
        return udiff.grad(passing(lambda f, args: optimize.brentq(f, 0, 1, args), f))(A)

    assert_close([root(lambda x, a: x - 2 * a - (x < a)), root(lambda x, a: x - 0.5 - (x < a))], [2, 0], 1e-12)
