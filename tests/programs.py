"""Random NumPy programs: broadcasting, indexing, views, writes and reductions."""

import numpy
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

UNARY = {
    "sin": lambda np, a: np.sin(a),
    "tanh": lambda np, a: np.tanh(a),
    "softened": lambda np, a: np.sqrt(a * a + 1),
    "bell": lambda np, a: np.exp(-(a**2)),
    "scaled": lambda np, a: -0.7 * a + 1,
    "centred": lambda np, a: a - np.mean(a),
    "copy": lambda np, a: a.copy(),
    "T": lambda np, a: a.T,
    "ravel": lambda np, a: a.ravel(),
    "flat": lambda np, a: a.reshape(-1),
    "flip": lambda np, a: np.flip(a),
    "zeros_like": lambda np, a: np.zeros_like(a),
}
BINARY = {
    "add": lambda np, a, b: a + b,
    "subtract": lambda np, a, b: a - b,
    "multiply": lambda np, a, b: a * b,
    "divide": lambda np, a, b: a / (b * b + 1),
    "where": lambda np, a, b: np.where(numpy.arange(a.size).reshape(a.shape) % 2 == 0, a, b),
    "outer": lambda np, a, b: a[..., None] * b.ravel()[:3],
    "join": lambda np, a, b: np.concatenate([a, b], axis=None),
    "stack": lambda np, a, b: np.stack(np.broadcast_arrays(a, b), axis=-1),
    "matmul": lambda np, a, b: a @ b.T,
}
ALONG_AXIS = {
    "sum": lambda np, a, axis: np.sum(a, axis),
    "mean": lambda np, a, axis: a.mean(axis, keepdims=True),
    "prod": lambda np, a, axis: np.prod(np.cos(a), axis),
    "cumsum": lambda np, a, axis: np.cumsum(a, axis),
    "roll": lambda np, a, axis: np.roll(a, 1, axis),
    "repeat": lambda np, a, axis: np.repeat(a, 2, axis),
}


def execute(np, pool, step):
    kind, i, *rest = step
    a = pool[i]
    if kind in UNARY:
        pool.append(UNARY[kind](np, a))
    elif kind in BINARY:
        pool.append(BINARY[kind](np, a, pool[rest[0]]))
    elif kind in ALONG_AXIS:
        pool.append(ALONG_AXIS[kind](np, a, rest[0]))
    elif kind == "get":
        pool.append(a[rest[0]])
    elif kind == "set":
        a[rest[0]] = pool[rest[1]]
    elif kind == "add at":
        np.add.at(a, rest[0], np.sin(pool[rest[1]]))
    elif kind == "+=":
        a[rest[0]] += pool[rest[1]]
    else:
        pool[i] *= np.cos(pool[rest[0]])


def arrays_of(np, x, steps):
    pool = [x * 1.0, np.ones(x.shape)]
    for step in steps:
        execute(np, pool, step)
    return pool


def run(np, x, steps):
    return np.concatenate(arrays_of(np, x, steps), axis=None)


def _keys(shape):
    basic = arrays.basic_indices(shape, allow_newaxis=True)
    if not shape or 0 in shape:
        return basic
    rows = st.lists(st.integers(-shape[0], shape[0] - 1), min_size=1, max_size=4).map(numpy.array)
    masks = st.integers(0, 9).map(lambda seed: numpy.random.default_rng(seed).random(shape) < 0.5)
    return basic | basic | rows | masks | arrays.integer_array_indices(shape, result_shape=st.just((2,)))


@st.composite
def programs(draw, sides=(1, 2, 3), limit=400):
    """`(x, steps)`. A step that NumPy rejects is left out."""
    shape = tuple(
        draw(st.lists(st.sampled_from(sides), min_size=1, max_size=3).filter(lambda s: numpy.prod(s) < limit**0.5 + 8))
    )
    x = numpy.random.default_rng(draw(st.integers(0, 99))).uniform(-1, 1, shape)
    pool, steps = [x * 1.0, numpy.ones(shape)], []
    for _ in range(draw(st.integers(3, 14))):
        i, j = (draw(st.integers(0, len(pool) - 1)) for _ in range(2))
        kind = draw(st.sampled_from([*UNARY, *BINARY, *ALONG_AXIS, *["get", "set", "+=", "*="] * 4, "add at"]))
        if kind in UNARY:
            step = (kind, i)
        elif kind in ALONG_AXIS:
            step = (kind, i, draw(st.integers(0, max(pool[i].ndim - 1, 0))))
        elif kind in BINARY or kind == "*=":
            step = (kind, i, j)
        else:
            step = (kind, i, draw(_keys(pool[i].shape)), j)
        try:
            if pool[i].size and pool[j].size and pool[i].size * pool[j].size < limit and _is_defined(pool, step):
                execute(numpy, pool, step)
                steps.append(step)
        except (ValueError, TypeError, IndexError, DeprecationWarning):
            pass
    return x, steps


def _is_defined(pool, step):
    """NumPy leaves open what a write gives if it overlaps its own source, other than by slices."""
    if step[0] == "add at":
        return pool[step[1]].ndim > 0 and numpy.ndim(pool[step[1]][step[2]]) >= pool[step[3]].ndim
    return step[0] != "set" or not numpy.shares_memory(pool[step[1]], pool[step[3]])
