"""A call of any size for every rule in the registry, and for the features that are not functions."""

import functools
import math
import operator

import numpy
import scipy.special

import udiff
import udiff.numpy
from udiff.rules.kinds import Constant, Refused, name_of


class Inputs:
    """The arrays that calls are written in. Those in `MOVING` are differentiated; the rest are constant."""

    MOVING = ("x", "y", "ordered", "few", "m", "stack", "a", "b", "v", "s")

    def __init__(self, size, rows):
        rng, side = numpy.random.default_rng(0), math.isqrt(size)
        self.n, self.rows = size, rows
        self.x, self.y, self.c = rng.uniform(0.1, 0.9, (3, size))
        self.ordered, self.few, self.s = numpy.sort(self.c), rng.uniform(0.1, 0.9, 4), numpy.float64(0.7)
        self.m = self.x[: side * side].reshape(side, side).copy()
        self.stack = self.x[: size // 3 * 3].reshape(-1, 3).copy()
        self.b, self.v = rng.normal(size=(rows, rows)), rng.normal(size=rows)
        self.a = self.b @ self.b.T / rows + numpy.eye(rows)
        self.mask, self.index = self.c > 0.5, rng.integers(size, size=size)
        self.bins = self.index % 10


# The arguments of the functions that the patterns below would not suit.
ARGUMENTS = {
    "x, few": "convolve correlate polymul",
    "few, x": "polyval",
    "few,": "poly roots",
    "few, few": "polydiv",
    "x, ordered, y": "interp",
    "x, y, 3": "polyfit",
    "x, 3": "vander roll repeat tile pad partition",
    "x, 2": "split array_split hsplit",
    "x + 1,": "arccosh",
    "x, 0.3": "quantile nanquantile percentile nanpercentile",
    "x, 0.3, 0.7": "clip",
    "x, index": "take",
    "x, index, 0": "take_along_axis",
    "x, 1, s": "insert",
    "x, 1": "delete expand_dims",
    "x, (2, -1)": "reshape",
    "x, (2, n)": "broadcast_to resize",
    "x, bins": "ldexp",
    "x, float": "astype",
    "x, s": "full_like",
    "x, y": "append trapezoid",
    "x, x[::2]": "intersect1d",
    "-x,": "ndtri_exp",
    "2, 3.0, 2.0, x": "eval_sh_jacobi",
    "n, s": "full",
    "s, s + 1, n": "linspace logspace geomspace",
    "s, s + n": "arange",
    "mask, x, y": "where",
    "mask, x": "compress extract",
    "bins, x": "bincount",
    "bins % 2, [x, y]": "choose",
    "[mask, ~mask], [x, y]": "select",
    "x, [mask], [numpy.sin, numpy.cos]": "piecewise",
    "numpy.sum, 0, m": "apply_along_axis",
    "numpy.sum, m, 0": "apply_over_axes",
    "[x, y],": "concatenate stack hstack vstack dstack column_stack block row_stack",
    "m,": "transpose diag diagonal trace triu tril fliplr flipud rot90 matrix_transpose unstack",
    "m, None": "fft2 ifft2 rfft2 irfft2",
    "m, 0, 1": "swapaxes moveaxis",
    "m, 1": "rollaxis vsplit",
    "m[None], 1": "dsplit",
    "stack, stack[::-1]": "cross",
    "stack.T,": "cov corrcoef",
    "v,": "diagflat",
    "v, v": "outer meshgrid kron",
    "a, b": "matmul dot inner tensordot solve",
    "a, v": "matvec lstsq tensorsolve",
    "v, a": "vecmat",
    "a, 3": "matrix_power",
    "a, 1": "tensorinv",
    "[a, b, a],": "multi_dot",
    "'ij,jk', a, b": "einsum",
    "2, x": "jv yv iv kv jve yve ive kve jn yn kn expn eval_legendre eval_hermite eval_hermitenorm",
    "x, 4": "sliding_window_view",
    "n, s + 1": "fftfreq rfftfreq kaiser",
}
_ARGUMENTS_OF = {name: arguments for arguments, names in ARGUMENTS.items() for name in names.split()}
PATTERNS = ("x,", "x, y", "2.0, x", "2.0, 3.0, x", "0.6, 0.7, x", "2.0, 3.0, 4.0, x", "m,")

_WRITES = {
    **dict.fromkeys(("put", "add.at"), "index, y"),
    **dict.fromkeys(("place", "putmask"), "mask, y"),
    "copyto": "y",
    "put_along_axis": "index, y, 0",
}
FEATURES = [
    *(f"x {symbol} {other}" for symbol in ("+", "-", "*", "/", "**", "%") for other in ("y", "c", "2.0")),
    *"-x; abs(x); c * x; s * c; a @ b; a @ v; x @ y; x > y; m.T; m[0] + m; x.sum(); m.sum(0); m.mean(1)".split("; "),
    *"x.copy(); x.astype('f4'); x.reshape(2, -1); x[1]; x[1:]; x[::-1]; x[index]; x[mask]; m[:, 1]".split("; "),
    *(f"written(x, {key}, {new})" for key, new in [(1, "s"), ("slice(1, None)", "y[1:]"), ("mask", 0), ("index", "y")]),
    *(f"changed(np.{func}, x, {rest})" for func, rest in _WRITES.items()),
    "changed(np.fill_diagonal, m, s)",
    *"changed(operator.iadd, x, y); np.add.reduce(x); np.multiply.outer(v, v)".split("; "),
    *"np.maximum.accumulate(x); np.add.reduceat(x, numpy.arange(0, n, 5)); np.array([s, s * s])".split("; "),
]


def changed(write, x, *args):
    x = x.copy()
    write(x, *args)
    return x


def written(x, key, new):
    return changed(operator.setitem, x, key, new)


def function_of(source, inputs):
    """`(f, arrays)`: the expression is `f(np, *arrays)`, and the arrays are those that move."""
    names = [name for name in Inputs.MOVING if name in compile(source, "call", "eval").co_names]
    scope = {**globals(), **vars(inputs)}
    return eval(f"lambda np, {', '.join(names)}: {source}", scope), [scope[name] for name in names]


def _gives_floats(source, inputs):
    f, arrays = function_of(source, inputs)
    try:
        result = f(numpy, *map(numpy.copy, arrays))
    except Exception:
        return False
    try:
        udiff.jvp(lambda *moving: f(udiff.numpy, *moving), arrays, arrays)
    except udiff.NoRuleError:  # such as the order of a Bessel function
        return False
    parts = result if isinstance(result, (tuple, list)) else [result]
    return any(part.dtype.kind in "fc" and not numpy.isnan(part).all() for part in map(numpy.asarray, parts))


def _path(func):
    """How a call names `func`, if it is public."""
    for prefix in ("np", "np.linalg", "np.fft", "np.emath", "np.lib.stride_tricks", "scipy.special"):
        module = functools.reduce(getattr, prefix.split(".")[1:], numpy if prefix[0] == "n" else scipy)
        if vars(module).get(getattr(func, "__name__", "")) is func:
            return f"{prefix}.{func.__name__}"


def all_calls():
    """The source of each call, and the public functions with a formula for which none was found."""
    inputs, sources, missing = Inputs(10, 4), list(FEATURES), []
    special = [f for f in vars(scipy.special).values() if isinstance(f, numpy.ufunc) and f in udiff.registry]
    for func in dict.fromkeys([*udiff.registry, *special]):
        if (path := _path(func)) and not isinstance(udiff.registry[func], (Constant, Refused)):
            patterns = ("a,", "x, y") if "linalg" in path else PATTERNS
            if isinstance(func, numpy.ufunc):  # a further argument would be `out`
                patterns = [p for p in patterns if len(p.strip(",").split(",")) == func.nin]
            own = [_ARGUMENTS_OF[func.__name__]] if func.__name__ in _ARGUMENTS_OF else []
            found = (f"{path}({arguments.strip(',')})" for arguments in (*own, *patterns))
            if source := next((source for source in found if _gives_floats(source, inputs)), None):
                sources.append(source)
            elif not any(path in source for source in FEATURES):
                missing.append(name_of(func))
    return sources, sorted(missing)
