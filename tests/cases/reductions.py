import numpy

from tests.cases.point import HOLES, INDEX, MASK, C, X, cplx, cube

CASES = {
    "amax": lambda np, x: np.amax(x, axis=0),
    "amin": lambda np, x: np.amin(x),
    "cumprod": lambda np, x: np.cumprod(x, axis=1),
    "cumsum": lambda np, x: np.cumsum(x),
    "max": lambda np, x: np.max(x, axis=1, keepdims=True),
    "max initial": lambda np, x: np.max(x - 0.5, axis=0, initial=0.25),
    "mean": lambda np, x: np.mean(cube(x), axis=(0, 2)),
    "mean where": lambda np, x: np.mean(x, axis=1, where=MASK),
    "max of repeats": lambda np, x: np.max(np.repeat(np.sin(x), 3, axis=1), axis=1),
    "min": lambda np, x: np.min(x, axis=-1),
    "nanmax": lambda np, x: np.nanmax(x + HOLES, axis=1),
    "nanmin": lambda np, x: np.nanmin(x + HOLES),
    "nanprod": lambda np, x: np.nanprod(x + HOLES, axis=0),
    "nansum": lambda np, x: np.nansum(x + HOLES, axis=0),
    "partition": lambda np, x: np.partition(x, 1, axis=1)[:, 1],
    "prod": lambda np, x: np.prod(x, axis=0),
    "prod with a zero": lambda np, x: np.prod(x[0] - X[0] * MASK[1] * MASK[2]),
    "sort": lambda np, x: np.sort(x),
    "sort axis=None": lambda np, x: np.sort(x, axis=None),
    "sort_complex": lambda np, x: np.sort_complex(x[0] + 1j * x[1]),
    "std": lambda np, x: np.std(x, axis=0, ddof=1),
    "sum": lambda np, x: np.sum(x, axis=1, keepdims=True),
    "sum initial where": lambda np, x: np.sum(x, axis=0, initial=2.0, where=MASK),
    "var": lambda np, x: np.var(x, axis=1),
    "intersect1d": lambda np, x: np.intersect1d(x[:2], x[1:]),
    "setdiff1d": lambda np, x: np.setdiff1d(x, x[0]),
    "setxor1d": lambda np, x: np.setxor1d(x[:2], x[1:]),
    "union1d": lambda np, x: np.union1d(x[0], x[1]),
    "unique": lambda np, x: np.unique(x),
    "cumprod with a zero": lambda np, x: np.cumprod(x - X * (INDEX == 0), axis=1),
    "prod initial where": lambda np, x: np.prod(x, axis=1, initial=2.0, where=MASK),
    "centred": lambda np, x: np.sum((x - np.mean(x)) ** 2 * C) + (x / np.sum(x))[1, 2],
    "centred rows": lambda np, x: np.exp(x - np.mean(x, axis=1, keepdims=True)).T[::2] @ C,
    "var complex": lambda np, x: np.var(cplx(x), axis=0, ddof=1),
    "std where mean": lambda np, x: np.std(x, axis=1, where=MASK, mean=x[:, :1] ** 2, keepdims=True),
    "unique rows": lambda np, x: np.unique(x[[2, 0, 2]], axis=0),
    "indices": lambda np, x: [
        x.ravel()[[np.argmax(x), np.argmin(x), np.nanargmax(x), np.nanargmin(x), np.count_nonzero(x) - 1]],
        x[0, np.argsort(x[1])] + x[0, np.lexsort(x)] + x[0, np.argpartition(x[1], 1)[1]],
        x[np.nonzero(x)].sum() + x.ravel()[np.flatnonzero(x)] + np.argwhere(x)[:, 0],
        x[0, np.searchsorted([0.3, 0.6], x[1])] + np.digitize(x[1], [0.5]),
    ],
    "tests": lambda np, x: [
        x * test
        for test in (
            np.all(x),
            np.any(x),
            np.allclose(x, C),
            np.isclose(x, C),
            np.array_equal(x, C),
            np.array_equiv(x, C),
            np.isin(x, C),
            np.isreal(x),
            np.iscomplex(x),
            np.isposinf(x),
            np.isneginf(x),
        )
    ],
}

if hasattr(numpy, "minmax"):
    CASES["minmax"] = lambda np, x: [*np.minmax(x, 1), *np.minmax(x, 0, initial=(0.3, x[0, 0] / 2), where=MASK)]
if hasattr(numpy, "top_k"):
    CASES["top_k"] = lambda np, x: [*np.top_k(x, 2), np.top_k(x, 3, axis=None, mode="smallest")[0]]
    CASES["descending"] = lambda np, x: [np.sort(x, descending=True), np.partition(x, 1, descending=True)[:, 1]]
