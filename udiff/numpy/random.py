"""`numpy.random`, with draws that are differentiable in their location and scale.

A draw is a standard one, shifted and stretched, so a seed gives the numbers that it gives in NumPy
and the derivative is that of the sample with its noise held fixed.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from udiff.array.state import Carrier, wrap
from udiff.boxes import Array, Box, Function, as_array, find_box, value_of
from udiff.doors.classes import extended
from udiff.doors.multimethods import is_under_backend, serve
from udiff.errors import NoRuleError


def _parameters(size: Any, *given: Any) -> tuple[Any, ...]:
    """The size to draw, and the parameters as arrays of float64."""
    arrays = [as_array(x).astype(float, casting="safe") for x in given]
    shape = np.broadcast_shapes(*(a.shape for a in arrays))
    if size is not None and np.broadcast_shapes(shape, size) != np.broadcast_shapes(size):
        raise ValueError(f"Output size {size} is not compatible with broadcast dimensions of inputs {shape}.")
    return (shape or None) if size is None else size, *arrays


def _checked(scale: Array, name: str = "scale") -> Array:
    if np.any(value_of(scale) < 0):
        raise ValueError(f"{name} < 0")
    return scale


def _shifted(draw: Function, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
    size, loc, scale = _parameters(size, loc, scale)
    return loc + _checked(scale) * draw(size=size)


def _stretched(draw: Function, scale: Any = 1.0, size: Any = None) -> Array:
    size, scale = _parameters(size, scale)
    return _checked(scale) * draw(size=size)


def _uniform(draw: Function, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Array:
    size, low, high = _parameters(size, low, high)
    is_strict = isinstance(draw.__self__, np.random.Generator)  # type: ignore[attr-defined]
    return low + (_checked(high - low, "high - low") if is_strict else high - low) * draw(size=size)


def _lognormal(draw: Function, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Array:
    return np.exp(_shifted(_sibling(draw, "normal"), mean, sigma, size))


def _gamma(draw: Function, shape: Any, scale: Any = 1.0, size: Any = None) -> Array:
    size, shape, scale = _parameters(size, _fixed(shape, draw), scale)
    return _checked(scale) * draw(shape, size=size)


def _triangular(draw: Function, left: Any, mode: Any, right: Any, size: Any = None) -> Array:
    size, left, mode, right = _parameters(size, left, mode, right)
    below, above = _checked(mode - left, "mode - left"), _checked(right - mode, "right - mode")
    share, width = _sibling(draw, "uniform")(size=size), below + above
    if np.any(value_of(width) == 0):
        raise ValueError("left == right")
    is_rising = share <= value_of(below / width)
    distance = np.sqrt(np.where(is_rising, share * below, (1 - share) * above) * width)
    return np.where(is_rising, left + distance, right - distance)[()]


def _multivariate_normal(draw: Function, mean: Any, cov: Any, size: Any = None, *args: Any, **options: Any) -> Array:
    mean, cov = as_array(mean), as_array(cov)
    if options.get("method") != "cholesky" or find_box((cov,)) is None:
        advice = "Pass method='cholesky' to a Generator, or write mean + z @ np.linalg.cholesky(cov).T."
        return mean + draw(np.zeros(mean.shape), _fixed(cov, draw, advice), size, *args, **options)
    noise = draw(np.zeros(mean.shape), np.eye(len(cov)), size, *args, **options)
    return mean + noise @ np.linalg.cholesky(cov).T


def _permutation(draw: Function, x: Any, axis: int = 0) -> Array:
    x = as_array(x)
    return np.take(x, draw(x.shape[axis]), axis) if x.shape else draw(_fixed(x, draw))


def _shuffle(draw: Function, x: Any, axis: int = 0) -> None:
    if isinstance(x, list):
        return draw(x)
    x[...] = _permutation(_sibling(draw, "permutation"), x, axis)


def _permuted(draw: Function, x: Any, *, axis: Any = None) -> Array:
    x = as_array(x)
    return x.reshape(-1)[draw(np.arange(x.size).reshape(x.shape), axis=axis)]


def _choice(
    draw: Function, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0, **options: Any
) -> Array:
    a, p = as_array(a), _fixed(p, draw)
    if not a.shape:
        return draw(_fixed(a, draw), size, replace, p, **options)
    return np.take(a, draw(a.shape[axis], size, replace, p, **options), axis)


_DIFFERENTIABLE: dict[str, Function] = {
    **dict.fromkeys(("normal", "laplace", "logistic", "gumbel"), _shifted),
    **dict.fromkeys(("exponential", "rayleigh"), _stretched),
    "uniform": _uniform,
    "lognormal": _lognormal,
    "gamma": _gamma,
    "triangular": _triangular,
    "multivariate_normal": _multivariate_normal,
    "permutation": _permutation,
    "permuted": _permuted,
    "shuffle": _shuffle,
    "choice": _choice,
}


def _sibling(draw: Any, name: str) -> Function:
    kind = np.random.Generator if isinstance(draw.__self__, np.random.Generator) else np.random.RandomState
    return getattr(kind, name).__get__(draw.__self__)


def _fixed(parameter: Any, draw: Function, advice: str = "Hold it constant with udiff.stop_gradient.") -> Any:
    if find_box((parameter,)) is None:
        return parameter
    parameter = as_array(parameter)
    if isinstance(parameter, Carrier) and parameter._has_derivative():
        raise NoRuleError(
            f"A draw from {draw.__name__} has no derivative in a parameter that sets its shape or its odds. {advice}"
        )
    return np.asarray(parameter)[()]


def _sample(draw: Function, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(out := kwargs.get("out"), Box):
        size = {} if draw.__name__ == "permuted" else {"size": out.shape}  # type: ignore[attr-defined]
        del kwargs["out"]
        out[...] = _sample(draw, *args, **size | kwargs)  # type: ignore[index]
        return out
    if find_box((*args, *kwargs.values())) is not None:
        if draw.__name__ in _DIFFERENTIABLE:
            return _DIFFERENTIABLE[draw.__name__](draw, *args, **kwargs)
        args, kwargs = tuple(_fixed(x, draw) for x in args), {name: _fixed(x, draw) for name, x in kwargs.items()}
    result = draw(*args, **kwargs)
    is_new = type(result) is np.ndarray and result.dtype.kind == "f" and not any(result is x for x in (out, *args))
    return wrap(result) if is_new and is_under_backend() else result  # so that `noise += x` works


def _method(original: Any) -> Function:
    return functools.wraps(original)(lambda self, *args, **kwargs: _sample(original.__get__(self), *args, **kwargs))


def _source(original: type, **attributes: Any) -> Any:
    draws = {name: _method(member) for name, member in vars(original).items() if name[0] != "_" and callable(member)}
    return extended(original, "numpy.random", **draws, **attributes)


def _function(original: Function, module: str) -> Function:
    twin = functools.wraps(original)(lambda *args, **kwargs: _sample(original, *args, **kwargs))
    twin.__module__, twin.__qualname__ = module, original.__name__
    return twin


Generator = _source(np.random.Generator, __reduce__=lambda self: (type(self), (self.bit_generator,)))
RandomState = _source(
    np.random.RandomState, __reduce__=lambda self: (type(self), (self._bit_generator,), self.__getstate__())
)


def default_rng(seed: Any = None) -> Any:
    """See `numpy.random.default_rng`. Given one of NumPy's Generators, it draws from the same stream."""
    if isinstance(seed, np.random.Generator) and type(seed) is not np.random.Generator:
        return seed
    return Generator(np.random.default_rng(seed).bit_generator)


serve(__name__, np.random, _function)
