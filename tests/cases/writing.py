import operator

from tests.cases.point import INDEX, MASK, PICK, cplx, mutated, square


def filled_in_a_loop(np, x):
    y = np.ones((3, 4))
    for i in range(3):
        for j in range(1, 4):
            y[i, j] += y[i - 1][j - 1] * x[i, j]
    return y


def written_through_views(np, x):
    y = np.zeros((4, 3))
    a, b, c = y.T
    flat = y.reshape(-1)
    a[:] = x[0]
    b += a * x[1]
    flat[2::3] = b**2
    c /= x[2]
    return [y, flat[::-1], a]


CASES = {
    "[]= slice": lambda np, x: mutated(x, lambda y: operator.setitem(y, 0, x[1] ** 2)),
    "[]= mask": lambda np, x: mutated(x, lambda y: operator.setitem(y, MASK, 0.0)),
    "*= on a view": lambda np, x: mutated(x, lambda y: operator.imul(y[0], x[1])),
    ".fill": lambda np, x: mutated(x, lambda y: y.fill(x[0, 1])),
    ".sort": lambda np, x: mutated(x, lambda y: y.sort(axis=0)),
    "add.at": lambda np, x: mutated(x[0], lambda y: np.add.at(y, INDEX, x[1])),
    "multiply.at": lambda np, x: mutated(x[0], lambda y: np.multiply.at(y, INDEX, x[1])),
    "sin out": lambda np, x: mutated(x, lambda y: np.sin(x, out=y, where=MASK)),
    "copyto": lambda np, x: mutated(x, lambda y: np.copyto(y, x**2, where=MASK)),
    "fill_diagonal": lambda np, x: mutated(x, lambda y: np.fill_diagonal(y, x[0, 1])),
    "place": lambda np, x: mutated(x, lambda y: np.place(y, MASK, x[0])),
    "put": lambda np, x: mutated(x, lambda y: np.put(y, PICK[0], x[1, :2])),
    "put_along_axis": lambda np, x: mutated(x, lambda y: np.put_along_axis(y, PICK, 0, 1)),
    "putmask": lambda np, x: mutated(x, lambda y: np.putmask(y, MASK, x**2)),
    "[]= loop": filled_in_a_loop,
    "[]= through views": written_through_views,
    "[]= repeated": lambda np, x: mutated(x[0], lambda y: operator.setitem(y, INDEX, x[1] ** 2)),
    "[]= overlapping": lambda np, x: mutated(x, lambda y: operator.setitem(y, slice(1, None), y[:-1])),
    "[]= whole": lambda np, x: mutated(x, lambda y: operator.setitem(y, ..., x[0] ** 2)),
    ".real =": lambda np, x: mutated(cplx(x), lambda y: operator.setitem(y[1:].imag, 0, x[0] ** 3)),
    ".flat =": lambda np, x: mutated(x, lambda y: operator.setitem(y.T.flat, [1, 5], x[0, 0] ** 2)),
    "+= broadcast": lambda np, x: mutated(x, lambda y: operator.iadd(y, x[0] ** 2)),
    "exp.at": lambda np, x: mutated(x, lambda y: np.exp.at(y, ([0, 0, 1], [1, 1, 2]))),
    "maximum.at": lambda np, x: mutated(x[0], lambda y: np.maximum.at(y, INDEX, x[1])),
    "subtract.at": lambda np, x: mutated(x, lambda y: np.subtract.at(y, (slice(None), INDEX), x[1] ** 2)),
    "divide.at": lambda np, x: mutated(x[0], lambda y: np.divide.at(y, INDEX, x[1])),
    "sum out": lambda np, x: mutated(x, lambda y: np.sum(x**2, 0, None, y[1])),
    "multiply out": lambda np, x: mutated(x, lambda y: np.multiply(x[0], x[1], y)),
    "einsum view": lambda np, x: mutated(square(x), lambda y: operator.imul(np.einsum("ii->i", y), x[:, 3])),
}
