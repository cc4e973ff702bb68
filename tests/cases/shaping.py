import warnings

import numpy

from tests.cases.point import INDEX, MASK, PICK, C, cube
from tests.harness import needs_numbers

CASES = {
    "append": lambda np, x: np.append(x, x[:1], axis=0),
    "array": lambda np, x: np.array([[x[0, 0], 1.0], [x[1, 2], x[2, 3]]]),
    "array_split": lambda np, x: np.array_split(x, 3, axis=1),
    "asanyarray": lambda np, x: np.asanyarray(x),
    "asarray": lambda np, x: np.asarray(x, dtype=float),
    "ascontiguousarray": lambda np, x: np.ascontiguousarray(x.T),
    "asfortranarray": lambda np, x: np.asfortranarray(x),
    "astype": lambda np, x: np.astype(x, complex),
    "atleast_1d": lambda np, x: np.atleast_1d(x[0, 1]),
    "atleast_2d": lambda np, x: np.atleast_2d(x[0]),
    "atleast_3d": lambda np, x: np.atleast_3d(x),
    "block": lambda np, x: np.block([[x, C], [C, x**2]]),
    "broadcast_arrays": lambda np, x: np.broadcast_arrays(x[0], x[:, :1]),
    "broadcast_to": lambda np, x: np.broadcast_to(x[0], (2, 4)),
    "column_stack": lambda np, x: np.column_stack([x, x[:, 0]]),
    "compress": lambda np, x: np.compress(MASK[0], x, axis=1),
    "concatenate": lambda np, x: np.concatenate([x, C, x**2], axis=1),
    "concatenate axis=None": lambda np, x: np.concatenate([x, x[0]], axis=None),
    "copy": lambda np, x: np.copy(x),
    "delete": lambda np, x: np.delete(x, 1, axis=1),
    "diag": lambda np, x: np.diag(x[0], k=1),
    "diag of matrix": lambda np, x: np.diag(x),
    "diagflat": lambda np, x: np.diagflat(x[:2, :2]),
    "diagonal": lambda np, x: np.diagonal(x, offset=1),
    "dsplit": lambda np, x: np.dsplit(cube(x), 2),
    "dstack": lambda np, x: np.dstack([x, x**2]),
    "expand_dims": lambda np, x: np.expand_dims(x, (0, -1)),
    "extract": lambda np, x: np.extract(MASK, x),
    "flip": lambda np, x: np.flip(x),
    "fliplr": lambda np, x: np.fliplr(x),
    "flipud": lambda np, x: np.flipud(x),
    "full": lambda np, x: np.full((2, 3), x[0, 1]),
    "full_like": lambda np, x: np.full_like(x, x[0, 1]),
    "hsplit": lambda np, x: np.hsplit(x, 2),
    "hstack": lambda np, x: np.hstack([x, x**2]),
    "insert": lambda np, x: np.insert(x, 1, x[2], axis=0),
    "matrix_transpose": lambda np, x: np.matrix_transpose(cube(x)),
    "meshgrid": lambda np, x: np.meshgrid(x[0], x[:, 1], indexing="ij"),
    "moveaxis": lambda np, x: np.moveaxis(cube(x), 0, -1),
    "ones_like": lambda np, x: np.ones_like(x) * x,
    "pad": lambda np, x: np.pad(x, 1, mode="constant", constant_values=2.0),
    "pad reflect": lambda np, x: np.pad(x, ((1, 0), (2, 1)), mode="reflect"),
    "ravel": lambda np, x: np.ravel(x, order="F"),
    "repeat": lambda np, x: np.repeat(x, 2, axis=1),
    "reshape": lambda np, x: np.reshape(x, (2, -1), order="F"),
    "resize": lambda np, x: np.resize(x, (3, 5)),
    "roll": lambda np, x: np.roll(x, 1, axis=1),
    "rollaxis": lambda np, x: np.rollaxis(cube(x), 2),
    "rot90": lambda np, x: np.rot90(x),
    "split": lambda np, x: np.split(x, [1, 3], axis=1),
    "squeeze": lambda np, x: np.squeeze(x[:1]),
    "stack": lambda np, x: np.stack([x, x**2], axis=-1),
    "swapaxes": lambda np, x: np.swapaxes(cube(x), 0, 1),
    "take": lambda np, x: np.take(x, INDEX, axis=1),
    "take_along_axis": lambda np, x: np.take_along_axis(x, PICK, axis=1),
    "tile": lambda np, x: np.tile(x, (2, 1, 2)),
    "transpose": lambda np, x: np.transpose(cube(x), (1, 2, 0)),
    "tril": lambda np, x: np.tril(x),
    "triu": lambda np, x: np.triu(x, k=1),
    "unstack": lambda np, x: np.unstack(x, axis=1),
    "vsplit": lambda np, x: np.vsplit(x, 3),
    "vstack": lambda np, x: np.vstack([x, x[0]]),
    "where": lambda np, x: np.where(x > 0.5, x**2, x[0]),
    "zeros_like": lambda np, x: np.zeros_like(x) + x,
    "array of rows": lambda np, x: np.array([x[0], C[0], [x[1, 1], 2, 3, 4]], ndmin=3),
    "arange": needs_numbers(lambda np, x: np.arange(x[0, 0], 4.0, x[0, 1] + 1)),
    "creation": lambda np, x: [np.eye(3, 4) * x, np.zeros((3, 4)) + x, np.ones(4) * x, np.tri(3, 4) * x],
    "concatenate with a sum": lambda np, x: np.concatenate([x[0] ** 2, np.sum(x**2)[None], C[0]]),
    "pad moving value": lambda np, x: np.pad(x[0], 2, mode="linear_ramp", end_values=3.0),
    "pad mean": lambda np, x: np.pad(x, 1, mode="mean"),
    "ravel K": needs_numbers(lambda np, x: np.ravel(x.T, order="K")),
    "sliding_window_view": lambda np, x: np.lib.stride_tricks.sliding_window_view(x, 2, axis=1).sum(-1),
    "stack of scalars": lambda np, x: np.stack([x[0, 0] * x[1, 1], C[0, 0], x[2, 2]]),
    "take wrap": lambda np, x: np.take(x, [13, -1], mode="wrap"),
    "empty": lambda np, x: [x[:0].sum() + x[0, 0], np.concatenate([x[:, :0], x], axis=1), x[:0] @ C.T],
}


def row_stack(np, x):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return np.row_stack([x, x[0]])


if hasattr(numpy, "row_stack"):
    CASES["row_stack"] = row_stack
