"""Cut long straight-line code into pieces, at places that recur with the Python loop it came from.

The turns of that loop then have the same text and are compiled once. LLVM's time also grows much
faster than a function's length.
"""

from __future__ import annotations

import numpy as np

from udiff.compiler.expressions import Address, Buffer, Loop
from udiff.compiler.graph import F64

LONGEST = 1200
_SHORTEST = 150
_CONTEXT = 24  # how many expressions decide whether a place is a cut


def outlined(loop: Loop) -> list[Loop]:
    if loop.domain or len(loop.expressions) <= LONGEST:
        return [loop]
    expressions = loop.expressions
    steps = [number for number in loop.needed() if expressions[number][0] not in ("constant", "load")]
    pieces = [_Piece(loop, steps[start:stop]) for start, stop in _cuts(loop, steps)]
    homes: dict[int, _Piece] = {}
    for piece in pieces:
        piece.copy_steps(homes)

    def located(number: int) -> tuple[Loop, int]:
        piece = homes.get(number, pieces[0])
        return piece.loop, piece.local(number, homes)

    for address, number in loop.stores:
        target, local = located(number)
        target.stores.append((address, local))
    for kind in ("guards", "finite"):
        for target, local in map(located, getattr(loop, kind)):
            getattr(target, kind).append(local)
    return [piece.finished() for piece in pieces]


def _cuts(loop: Loop, steps: list[int]) -> list[tuple[int, int]]:
    """Each cut is where a hash of the operations just before it is least, within reach of the last."""
    places = {number: place for place, number in enumerate(steps)}
    codes = np.array(
        [
            hash((len(op), ord(op[0]), *[min(place - places.get(arg, -_CONTEXT), _CONTEXT) for arg in args])) % 65521
            for place, (op, _, *args) in enumerate(map(loop.expressions.__getitem__, steps))
        ]
        or [0]
    )
    hashes = np.convolve(codes, 3 ** np.arange(_CONTEXT) % 65521)[: len(steps)] % 1000003
    cuts, start = [], 0
    while len(steps) - start > LONGEST:
        stop = start + _SHORTEST + int(np.argmin(hashes[start + _SHORTEST : start + LONGEST]))
        cuts.append((start, stop))
        start = stop
    return [*cuts, (start, len(steps))]


class _Piece:
    def __init__(self, whole: Loop, steps: list[int]) -> None:
        self.whole, self.steps, self.loop = whole, steps, Loop(())
        self.locals: dict[int, int] = {}
        self.exports: dict[int, Address] = {}
        self.outboxes: dict[object, Buffer] = {}
        self.table = Buffer((), F64)
        self.numbers: list[float] = []

    def copy_steps(self, homes: dict[int, _Piece]) -> None:
        for number in self.steps:
            op, dtype, *args = self.whole.expressions[number]
            self.locals[number] = self.loop.add((op, dtype, *[self.local(arg, homes) for arg in args]))
            homes[number] = self

    def local(self, number: int, homes: dict[int, _Piece]) -> int:
        if number not in self.locals:
            op, dtype, *_ = expression = self.whole.expressions[number]
            if op == "constant" and dtype == F64:  # from a table, since they may differ from turn to turn
                self.locals[number] = self.loop.add(("load", F64, Address(self.table, len(self.numbers), ())))
                self.numbers.append(self.whole.constants[number])
            elif op == "constant":
                self.locals[number] = self.loop.constant(self.whole.constants[number])
            else:
                self.locals[number] = self.loop.add(
                    expression if op == "load" else ("load", dtype, homes[number].export(number))
                )
        return self.locals[number]

    def export(self, number: int) -> Address:
        if number not in self.exports:
            dtype = self.whole.expressions[number][1]
            outbox = self.outboxes.setdefault(dtype, Buffer((0,), dtype))
            self.exports[number] = Address(outbox, outbox.shape[0], ())
            outbox.shape = (outbox.shape[0] + 1,)
            self.loop.stores.append((self.exports[number], self.locals[number]))
        return self.exports[number]

    def finished(self) -> Loop:
        self.table.constant = np.array(self.numbers, F64)
        return self.loop
