"""`spy`: the pattern of a Jacobian."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from udiff.array import DiffArray
from udiff.teaching.pictures import NEGATIVE, POSITIVE, UNDEFINED, binned
from udiff.transforms.derivatives import jacobian

_CELLS = 160  # a side: each stays wider than a pixel in a small figure


def spy(y: Any, x: Any = None, *, ax: Any = None) -> Any:
    """Plot where a Jacobian is not zero, without making it dense. This needs Matplotlib.

    Positive entries are orange, negative ones blue, and inf or NaN purple. In a large matrix
    each cell stands for a block, and shows the largest entry there.

    Parameters
    ----------
    y
        A DiffArray, a function of one array, or a dense or sparse matrix.
    x
        For a DiffArray, the variable, which may be left out if there is only one.
        For a function, the point.
    ax
        The Matplotlib axes to draw on; new ones by default.

    Returns
    -------
    :
        The axes.
    """
    try:
        from matplotlib import colors, pyplot, ticker
    except ImportError as error:
        raise ImportError("udiff.spy needs Matplotlib: pip install matplotlib") from error
    matrix = _matrix(y, x)
    if not min(matrix.shape):
        raise ValueError(f"A Jacobian of shape {matrix.shape} has no entries to plot.")
    cells, (height, width) = binned(matrix, _CELLS), matrix.shape
    palette = colors.ListedColormap(
        np.array([(0, 0, 0, 0), (*POSITIVE, 255), (*NEGATIVE, 255), (*UNDEFINED, 255)]) / 255
    )
    ax = ax or pyplot.subplots(figsize=(3.6, 3.6), layout="constrained")[1]
    ax.imshow(
        np.select([~np.isfinite(cells), cells < 0, cells > 0], [3, 2, 1]),
        cmap=palette,
        vmin=-0.5,
        vmax=3.5,
        interpolation="nearest",
        extent=(-0.5, width - 0.5, height - 0.5, -0.5),
        aspect="equal" if max(height, width) <= 8 * min(height, width) else "auto",
    )
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(ticker.MaxNLocator(4, integer=True, min_n_ticks=1))
    ax.set(xlabel="input", ylabel="output", title=f"{height:,} x {width:,}, {matrix.count_nonzero():,} nonzero")
    ax.grid(False)
    return ax


def _matrix(y: Any, x: Any) -> Any:
    if callable(y):
        if x is None:
            raise TypeError("spy needs the point at which to take the Jacobian: spy(f, x).")
        y, x = jacobian(y, sparse=True)(x), None
        if not issparse(y):
            raise TypeError("spy plots one Jacobian, so the function must take one array and return one.")
    if isinstance(y, DiffArray) and (x is not None or y._has_derivative()):
        if x is None and len(y.diffs) != 1:
            raise TypeError(f"This array depends on {list(y.diffs)}. Say which one to plot: spy(y, x).")
        return y.diffs.sparse(next(iter(y.diffs)) if x is None else x)
    if x is not None:
        raise TypeError(f"spy(y, x) needs a DiffArray or a function as y, not {type(y).__name__}.")
    y = y if issparse(y) else np.atleast_2d(np.asarray(y))
    if y.ndim != 2:
        raise ValueError(f"spy plots a matrix, not an array of shape {y.shape}. Reshape it to (y.size, x.size).")
    return csr_array(y)
