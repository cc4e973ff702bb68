"""The sine from the cosine and the reverse.

NumPy vectorises `tan` for AVX-512 but not `sin` or `cos`, which then take ten times as long.
"""

import functools

import numpy as np

from udiff import loops
from udiff.boxes import Array


@functools.cache
def _has_vector_tangent() -> bool:
    from numpy.lib.introspect import opt_func_info

    targets = opt_func_info("^tan$", "float64").get("tan", {}).values()
    return any("baseline" not in target["current"] for target in targets)


def _prefers_tangent(x: Array, known: Array) -> bool:
    """`known` must be as precise as `x`, or its zeros would miss the tangent's zeros and poles."""
    is_long = type(x) is np.ndarray and x.size > loops.SEVERAL_PASSES
    return is_long and x.dtype == known.dtype == float and _has_vector_tangent()


def cosine(x: Array, sine: Array) -> Array:
    if not _prefers_tangent(x, sine):
        return np.cos(x)
    result = np.tan(x)
    np.divide(sine, result, out=result)
    np.copyto(result, 1, where=x == 0)
    return result


def sine(x: Array, cosine: Array) -> Array:
    return cosine * np.tan(x) if _prefers_tangent(x, cosine) else np.sin(x)
