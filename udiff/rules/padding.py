"""`pad`. NumPy's own source writes through views; its usual modes are only a join along each axis."""

from typing import Any

import numpy as np

from udiff.boxes import Array, Box, innermost
from udiff.rules.callbacks import CallsBack
from udiff.rules.kinds import register
from udiff.rules.views import along

_COPYING = ("edge", "wrap", "reflect", "symmetric")


def _joined(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    fill = options.pop("constant_values", 0) if mode == "constant" else 0
    if options or mode not in ("constant", *_COPYING) or type(fill) not in (int, float) or not _is_plain(array):
        return None
    widths = np.asarray(pad_width if type(pad_width) in (int, tuple, list) else None)
    if widths.dtype.kind != "i" or widths.shape not in ((), (2,), (array.ndim, 2)) or widths.min() < 0:
        return None
    for axis, (before, after) in enumerate(np.broadcast_to(widths, (array.ndim, 2)).tolist()):
        n, pieces = array.shape[axis], []
        if mode == "constant":
            for width in (before, after):
                pieces.append(np.full((*array.shape[:axis], width, *array.shape[axis + 1 :]), fill, array.dtype))
        elif max(before, after) < n:
            pieces = [array[along(axis, array.ndim, key)] for key in _sources(mode, n, before, after)]
        else:
            return None
        array = np.concatenate([pieces[0], array, pieces[1]], axis)
    return array


def _is_plain(array: Any) -> bool:
    layout = innermost(array)
    is_ordered = isinstance(array, Box) and type(layout) is np.ndarray and layout.flags.c_contiguous
    return bool(is_ordered and layout.dtype.kind in "fc" and layout.size and layout.ndim)


def _sources(mode: str, n: int, before: int, after: int) -> tuple[Any, Any]:
    """Where the two borders of an axis are copied from."""
    if mode == "edge":
        return np.zeros(before, int), np.full(after, n - 1)
    if mode == "wrap":
        return np.arange(n - before, n), np.arange(after)
    skipped = mode == "reflect"
    return np.arange(before)[::-1] + skipped, n - 1 - skipped - np.arange(after)


register(CallsBack(shortcut=_joined), np.pad)
