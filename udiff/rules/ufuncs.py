"""Slopes of NumPy's elementwise functions.

A slope is a factor, or `(weight, factor, steep)` for `weight * factor`. `steep` marks slopes
that grow faster than a square root's, where a zero tangent is no proof of a zero derivative.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from udiff import loops
from udiff.boxes import Array, find_box, is_complex, is_moving, overridable, possibly, value_of
from udiff.errors import HiddenSlopeError
from udiff.rules.kinds import Constant, Operand, composite, elementwise, formula, named, register
from udiff.rules.kinks import kink, unit
from udiff.rules.sines import cosine, sine
from udiff.tangents import Slope, Tangent
from udiff.tangents.kernels import finite_product, guarded_product

LN2, LN10 = math.log(2), math.log(10)
STEEP, GENTLE = True, False


@overridable
def sech_squared(x: Array) -> Array:
    """1 - tanh(x)^2 without its cancellation in the tails."""
    return np.square(1 / np.cosh(x))


@overridable
def logistic(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _inverse(y: Operand) -> Operand:
    if type(y) is np.ndarray and y.size >= loops.SHARED:
        return loops.binary(np.divide, 1.0, y)
    return 1.0 / y if type(y) not in (int, float, complex, bool) or y else math.inf


def _is_negative(exponent: Operand) -> bool:
    """Whether the exponent is a negative Python number. It then has no tangent."""
    return type(exponent) in (int, float) and exponent < 0


def power_by_base(ans: Array, x: Operand, y: Operand) -> Slope:
    if isinstance(y, (int, float)):
        y = float(y)
        if y in (0, 1):
            return y
        if y in (2, 3, 4, 5):  # products are many times faster than pow
            return y, x if y == 2 else x * x if y == 3 else x * x * x if y == 4 else (x * x) ** 2, GENTLE
        return y, loops.power(x, y - 1), y < 0.5
    exponent = value_of(y)
    flat = (exponent == 0) & (value_of(x) == 0)  # x ** 0 is level at 0 too
    return 1.0, y * x ** (np.where(flat, 1, y - 1) if possibly(flat) else y - 1), np.real(exponent) < 0.5


def power_by_exponent(ans: Array, x: Operand, y: Operand) -> Slope:
    x, exponent = x + 0j if is_complex(ans) else x * 1.0, np.real(value_of(y))
    vanishes = (value_of(x) == 0) & (exponent > 0)  # 0 ** y is 0 for all such y
    if not possibly(vanishes):
        return ans * np.log(x)
    return kink(ans * np.log(np.where(vanishes, 1, x)), x, vanishes & (exponent <= 1))


def _gap(x: Operand, y: Operand) -> Array:
    """x - y, which is 0 between equal infinities."""
    gap = x - y
    undefined = np.isnan(gap)
    return np.where(undefined & (value_of(x) == value_of(y)), 0, gap) if possibly(undefined) else gap


def abs_slope(x: Array) -> Array:
    if is_complex(x):
        return np.conjugate(unit(x, np.abs(x)))
    return kink(np.sign(value_of(x)), x, is_moving(x) and value_of(x) == 0)


def _length(x: Operand, y: Operand) -> Array:
    """`hypot`, which is slow, unless the squares of large plain arrays stay well in range."""
    is_long = any(type(a) is np.ndarray and a.size > loops.SEVERAL_PASSES and a.dtype == float for a in (x, y))
    if is_long and find_box((x, y)) is None:
        squared = np.square(x, dtype=float) + np.square(y, dtype=float)
        if type(squared) is np.ndarray and squared.min() > 1e-290 and squared.max() < np.inf:
            return np.sqrt(squared, out=squared)
    return np.hypot(x, y)


def _over_squared_length(a: Operand, x: Operand, y: Operand) -> Array:
    length = _length(x, y)
    return a / length / length


def leg_slope(x: Operand, y: Operand, length: Array) -> Array:
    """The slope in `x` of `length = hypot(x, y)`."""
    return _cosine(x, y) if is_moving(length) else unit(x, length)


@overridable
def _cosine(x: Operand, y: Operand) -> Array:
    """With slopes of its own, since those of a quotient would cancel near an axis."""
    return unit(x, np.hypot(x, y))


def _arctangent_slope(x: Array) -> Array:
    if is_moving(x) and not is_complex(x):
        return np.square(1 / np.hypot(1, x))  # whose own slope does not underflow early
    return 1 / (1 + x * x)


def _quotient(ans: Array, x: Operand, y: Operand) -> Array:
    return np.rint(value_of((ans - x) / y))


def _arcsine_slope(x: Array) -> Array:
    if is_complex(x):
        return 1 / (np.sqrt(_one_plus(-x)) * np.sqrt(_one_plus(x)))
    return 1 / np.sqrt(_one_minus_square(x))


def _one_plus(z: Array) -> Array:
    """1 + z, keeping the sign of a zero imaginary part, which picks the side of a branch cut."""
    return -(-z - 1)


@overridable
def _one_minus_square(x: Array) -> Array:
    return (1 - x) * (1 + x)


elementwise(np.add, lambda ans, x, y: 1, lambda ans, x, y: 1)
elementwise(np.subtract, lambda ans, x, y: 1, lambda ans, x, y: -1)
elementwise(np.multiply, lambda ans, x, y: y, lambda ans, x, y: x)
# A quotient's slope is applied in two steps, since their product can leave the range of floats first.
elementwise(
    np.divide,
    lambda ans, x, y: 1,
    lambda ans, x, y: (-1.0, ans, GENTLE),
    finish=lambda change, ans, x, y: change.scale((1.0, _inverse(y), STEEP), ans.shape),
)
for _power in (np.power, np.float_power):
    elementwise(
        _power,
        lambda ans, x, y: (float(y), ans, GENTLE) if _is_negative(y) else power_by_base(ans, x, y),
        power_by_exponent,
        finish=lambda change, ans, x, y: change.scale((1.0, 1 / x, STEEP), ans.shape) if _is_negative(y) else change,
    )
elementwise(np.remainder, lambda ans, x, y: 1, _quotient)
elementwise(np.fmod, lambda ans, x, y: 1, _quotient)
elementwise(np.positive, lambda ans, x: 1)
elementwise(np.negative, lambda ans, x: -1)
elementwise(np.square, lambda ans, x: (2.0, x, GENTLE))
elementwise(
    np.reciprocal, lambda ans, x: ans, finish=lambda change, ans, x: change.scale((-1.0, ans, STEEP), ans.shape)
)
elementwise(np.sqrt, lambda ans, x: 0.5 / ans)
elementwise(np.cbrt, lambda ans, x: (1 / 3, 1 / (ans * ans), STEEP))
elementwise(np.absolute, lambda ans, x: abs_slope(x), finish=lambda dy, ans, x: dy.real if is_complex(x) else dy)
elementwise(np.fabs, lambda ans, x: abs_slope(x))
elementwise(np.copysign, lambda ans, x, y: abs_slope(x) * np.copysign(1, value_of(y)), None)
elementwise(np.nextafter, lambda ans, x, y: 1, None)
elementwise(np.ldexp, lambda ans, x, n: np.exp2(n), None)
elementwise(np.heaviside, None, lambda ans, x, y: np.where(value_of(x) == 0, 1.0, 0.0))
elementwise(np.hypot, lambda ans, x, y: leg_slope(x, y, ans), lambda ans, x, y: leg_slope(y, x, ans))

elementwise(np.exp, lambda ans, x: ans)
elementwise(np.exp2, lambda ans, x: (LN2, ans, GENTLE))
elementwise(np.expm1, lambda ans, x: np.exp(x))
elementwise(np.log, lambda ans, x: (1.0, 1 / x, STEEP))
elementwise(np.log2, lambda ans, x: (1 / LN2, 1 / x, STEEP))
elementwise(np.log10, lambda ans, x: (1 / LN10, 1 / x, STEEP))
elementwise(np.log1p, lambda ans, x: (1.0, 1 / (1 + x), STEEP))
elementwise(np.logaddexp, lambda ans, x, y: logistic(_gap(x, y)), lambda ans, x, y: logistic(_gap(y, x)))
elementwise(np.logaddexp2, lambda ans, x, y: logistic(LN2 * _gap(x, y)), lambda ans, x, y: logistic(LN2 * _gap(y, x)))

elementwise(np.sin, lambda ans, x: cosine(x, sine=ans))
elementwise(np.cos, lambda ans, x: (-1.0, sine(x, cosine=ans), GENTLE))
elementwise(np.tan, lambda ans, x: sech_squared(1j * x) if is_complex(x) else 1 + ans * ans)
elementwise(np.arcsin, lambda ans, x: _arcsine_slope(x))
elementwise(np.arccos, lambda ans, x: (-1.0, _arcsine_slope(x), GENTLE))
elementwise(np.arctan, lambda ans, x: _arctangent_slope(x))
elementwise(
    np.arctan2,
    lambda ans, y, x: _over_squared_length(x, x, y),
    lambda ans, y, x: (-1.0, _over_squared_length(y, x, y), GENTLE),
)
elementwise(np.sinh, lambda ans, x: np.cosh(x))
elementwise(np.cosh, lambda ans, x: np.sinh(x))
elementwise(np.tanh, lambda ans, x: sech_squared(x))
elementwise(np.arcsinh, lambda ans, x: 1 / np.cosh(ans) if is_complex(x) else 1 / _length(1, x))
elementwise(np.arccosh, lambda ans, x: 1 / (np.sqrt(x - 1) * np.sqrt(_one_plus(x))))
elementwise(np.arctanh, lambda ans, x: (1.0, 1 / _one_minus_square(x), STEEP))
for _to_radians in (np.deg2rad, np.radians):
    elementwise(_to_radians, lambda ans, x: math.pi / 180)
for _to_degrees in (np.rad2deg, np.degrees):
    elementwise(_to_degrees, lambda ans, x: 180 / math.pi)

elementwise(sech_squared, lambda ans, x: (-2.0, ans * np.tanh(x), GENTLE))
elementwise(logistic, lambda ans, x: (0.25, sech_squared(x / 2), GENTLE))
elementwise(
    _cosine,
    lambda ans, x, y: _cosine(y, x) ** 2 / np.hypot(x, y),
    lambda ans, x, y: (-1.0, ans * _cosine(y, x) / np.hypot(x, y), GENTLE),
)
elementwise(_one_minus_square, lambda ans, x: (-2.0, x, GENTLE))
elementwise(finite_product, lambda ans, x, y: y, lambda ans, x, y: x)

register(Constant(), *named("ceil floor floor_divide rint spacing trunc"))
register(
    Constant(),
    *named("""greater greater_equal less less_equal isfinite isinf isnan isnat signbit logical_and
    logical_not logical_or logical_xor bitwise_and bitwise_count bitwise_or bitwise_xor invert
    left_shift right_shift gcd lcm"""),
)


@formula(guarded_product)
def _guarded_product(ans: Array, values: Array, factor: Array, *, dvalues: Tangent, dfactor: Tangent) -> Tangent:
    return dvalues * factor + dfactor.keep(value_of(values) != 0) * values


@formula(np.conjugate)
def _conjugate(ans: Array, z: Array, *, dz: Tangent) -> Tangent:
    return dz.conj() if is_complex(z) else dz


@formula(np.sign)
def _direction(ans: Array, z: Array, *, dz: Tangent) -> Tangent | None:
    return (dz * np.conjugate(ans)).imag * (1j * ans / np.abs(z)) if is_complex(z) else None


@composite(np.divmod)
def _divmod(x: Operand, y: Operand) -> tuple[Array, Array]:
    return np.floor_divide(x, y), np.remainder(x, y)


@formula(np.modf)
def _modf(ans: Any, x: Array, *, dx: Tangent) -> tuple[Tangent, None]:
    return dx, None


@formula(np.frexp)
def _frexp(ans: Any, x: Array, *, dx: Tangent) -> tuple[Tangent, None]:
    return dx * np.exp2(-1.0 * ans[1]), None


def attains(x: Operand, extreme: Array) -> Array:
    """Where `x` is the element that a max or min returned, a NaN included."""
    x, extreme = value_of(x), value_of(extreme)
    hits, lost = x == extreme, np.isnan(extreme)
    return hits | (lost & np.isnan(x)) if possibly(lost) else hits


@formula(np.maximum, np.minimum, np.fmax, np.fmin)
def _extreme(ans: Array, x: Operand, y: Operand, *, dx: Tangent, dy: Tangent, **casting: Any) -> Tangent:
    if casting:
        x, y = np.astype(x + np.zeros(()), ans.dtype), np.astype(y + np.zeros(()), ans.dtype)
    from_x, from_y = attains(x, ans), attains(y, ans)
    picked = dx.keep(from_x) + dy.keep(from_y)
    tied = from_x & from_y
    if not possibly(tied):
        return picked
    share = np.where(tied, 0.5, 1.0)
    if is_moving(ans):
        return dx.keep(from_x) * kink(share, x - y, tied) + dy.keep(from_y) * kink(share, y - x, tied)
    return picked * share


@formula(np.equal, np.not_equal)
def _equality(ans: Array, x: Operand, y: Operand, *, dx: Tangent, dy: Tangent, **casting: Any) -> None:
    moving = [tangent for tangent in (dx, dy) if not tangent.is_zero]
    if len(moving) == 1 and possibly(equal := value_of(x) == value_of(y)):
        if np.any(equal & moving[0].stored().moving()):
            raise HiddenSlopeError(
                "A value that carries a derivative was tested for equality with a constant that it "
                "equals. The branch taken holds at this one point only, so it hides the slope. If "
                "that branch is right nearby too, test udiff.stop_gradient(x) or x.value instead."
            )
