from tests.cases.point import HOLES, INDEX, MASK

CASES = {
    "add.reduce": lambda np, x: np.add.reduce(x),
    "multiply.reduce": lambda np, x: np.multiply.reduce(x, axis=1, keepdims=True),
    "maximum.reduce": lambda np, x: np.maximum.reduce(x, axis=None),
    "logaddexp.reduce": lambda np, x: np.logaddexp.reduce(x, axis=1),
    "add.accumulate": lambda np, x: np.add.accumulate(x),
    "multiply.accumulate": lambda np, x: np.multiply.accumulate(x, axis=1),
    "minimum.accumulate": lambda np, x: np.minimum.accumulate(x, axis=1),
    "subtract.outer": lambda np, x: np.subtract.outer(x[0], x[:, 1]),
    "multiply.outer": lambda np, x: np.multiply.outer(x, x[0]),
    "add.reduceat": lambda np, x: np.add.reduceat(x, INDEX, axis=1),
    "multiply.reduceat": lambda np, x: np.multiply.reduceat(x[0], INDEX[1:3]),
    "subtract.reduce": lambda np, x: np.subtract.reduce(x, axis=1, initial=2.0),
    "hypot.reduce where": lambda np, x: np.hypot.reduce(x, axis=(0, 1), where=MASK, keepdims=True),
    "fmax.reduce": lambda np, x: np.fmax.reduce(x + HOLES, axis=1),
    "logaddexp.accumulate": lambda np, x: np.logaddexp.accumulate(x, axis=1),
    "maximum.accumulate": lambda np, x: np.maximum.accumulate(x),
    "power.outer": lambda np, x: np.power.outer(x[0], x[1]),
    "maximum.reduceat": lambda np, x: np.maximum.reduceat(x, [0, 2], axis=1),
}
