"""A function at a point, as a map between real vectors, and the search for where its Jacobian is wrong."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import hstack

from udiff.array.seeds import independent
from udiff.array.state import wrap
from udiff.boxes import as_array, value_of
from udiff.doors.backend import DiffArrayBackend
from udiff.teaching import differences
from udiff.teaching.arguments import Inputs, paths
from udiff.teaching.differences import Side, Vector
from udiff.transforms.derivatives import value_and_jacobian
from udiff.transforms.forward import flatten, is_list_of_numbers

GROUPS = 24
"""More columns than this are tried in as many random combinations."""


def _real_parts(name: str, array: Any) -> list[tuple[str, str, Any]]:
    if array.dtype.kind == "c":
        return [(name, ".real", array.real), (name, ".imag", array.imag)]
    return [(name, "", array)]


def _entry_name(parts: list[tuple[str, str, Any]], position: int) -> str:
    for name, suffix, array in parts:
        if position < array.size:
            index = ", ".join(map(str, np.unravel_index(position, array.shape)))
            return f"{name}[{index}]{suffix}" if index else name + suffix
        position -= array.size
    raise IndexError(position)


@dataclass
class Mismatch:
    """One entry of the Jacobian, and what differences say of it."""

    row: int
    column: int
    claimed: float
    left: float
    right: float
    error: float
    is_unsettled: bool
    scale: float  # of the steps

    @property
    def gap(self) -> float:
        gaps = [abs(slope - self.claimed) for slope in (self.left, self.right) if not math.isnan(slope)]
        return max(gaps, default=math.inf)

    @property
    def is_corner(self) -> bool:
        return self.is_unsettled or self.sides_differ

    @property
    def sides_differ(self) -> bool:
        return abs(self.left - self.right) > 0.1 * self.gap + 8 * self.error


class Comparison:
    """The Jacobian that udiff gives at one point, beside differences. All is in double precision."""

    def __init__(self, inputs: Inputs, rtol: float, atol: float) -> None:
        self.call, self.rtol, self.atol = inputs.call, rtol, atol
        arrays = [np.asarray(value_of(independent(x, "An argument to differentiate in"))) for x in inputs.leaves]
        self.inputs = [part for name, a in zip(inputs.names, arrays, strict=True) for part in _real_parts(name, a)]
        self.outputs: list[tuple[str, str, Any]] = []
        self.point = np.concatenate([array.reshape(-1) for *_, array in self.inputs]).astype(float)
        self.eps = float(np.finfo(float).eps)

    def _pieces(self, point: Vector) -> list[Any]:
        pieces = np.split(point, np.cumsum([array.size for *_, array in self.inputs])[:-1])
        return [piece.reshape(array.shape)[()] for piece, (*_, array) in zip(pieces, self.inputs, strict=True)]

    def _flat(self, *pieces: Any) -> Any:
        leaves: list[Any] = []
        for piece, (_, suffix, _) in zip(pieces, self.inputs, strict=True):
            leaves.append(leaves.pop() + 1j * piece if suffix == ".imag" else piece)
        result = self.call(leaves)
        arrays = [as_array(x) for x in flatten(result, is_list_of_numbers).leaves]
        if not arrays or any(array.dtype.kind not in "fciub" for array in arrays):
            raise TypeError("check needs a function that returns arrays, numbers, or tuples and dicts of them.")
        parts = [part for path, a in zip(paths(result), arrays, strict=True) for part in _real_parts("y" + path, a)]
        if not self.outputs:
            self.outputs = parts
            self.eps = max([self.eps] + [float(np.finfo(a.dtype).eps) for *_, a in parts if a.dtype.kind == "f"])
        return np.concatenate([array.reshape(-1) * 1.0 for *_, array in parts])

    def differentiate(self) -> None:
        pieces = self._pieces(self.point)
        self.base, blocks = value_and_jacobian(self._flat, tuple(range(len(pieces))), sparse=True)(*pieces)
        self.jacobian = hstack(blocks, format="csc")

    def values(self, point: Vector) -> Vector:
        """NaN where the function is not defined. The arguments are constant DiffArrays, so watchers see the work."""
        try:
            with DiffArrayBackend(), np.errstate(all="ignore"):
                values = np.asarray(value_of(self._flat(*map(wrap, self._pieces(point.copy())))), float)
        except (ArithmeticError, AssertionError, ValueError, RuntimeError, Warning):
            return np.full(self.base.shape, np.nan)
        return values if values.shape == self.base.shape else np.full(self.base.shape, np.nan)

    def entry_name(self, row: int, column: int) -> str:
        return f"d {self.output_name(row)} / d {self.input_name(column)}"

    def output_name(self, row: int) -> str:
        return _entry_name(self.outputs, row)

    def input_name(self, column: int) -> str:
        return _entry_name(self.inputs, column)

    @functools.cached_property
    def own_scales(self) -> Vector:
        """Steps in proportion to each input suit a function such as log."""
        return np.where((self.point == 0) | ~np.isfinite(self.point), 1.0, abs(self.point))

    @functools.cached_property
    def unit_scales(self) -> Vector:
        """Steps that stay long near zero suit a function such as exp."""
        return np.maximum(self.own_scales, 1.0)

    def direction(self, columns: Vector, scales: Vector) -> Vector:
        direction = np.zeros(self.point.shape)
        weights = np.random.default_rng(0).uniform(0.5, 1, len(columns)) if len(columns) > 1 else 1
        direction[columns] = weights * scales[columns]
        return direction

    def groups(self, columns: Vector) -> list[Vector]:
        return np.array_split(columns, min(GROUPS, len(columns))) if len(columns) else []

    def size(self) -> Vector:
        """The size of the numbers that each output was probably rounded among."""
        return abs(self.base) + abs(self.jacobian) @ abs(np.nan_to_num(self.point, posinf=0.0, neginf=0.0))

    def _sides(self, columns: Vector, scales: Vector) -> list[Side]:
        direction, size = self.direction(columns, scales), self.size()
        atol = self.atol * direction.sum()

        def side(ahead: Vector) -> Side:
            return differences.one_sided(
                lambda step: self.values(self.point + step * ahead),
                self.base, self.jacobian @ ahead, size, self.rtol, atol, self.eps,
            )  # fmt: skip

        return [side(-direction), side(direction)]

    def _worst(self, columns: Vector) -> Mismatch | None:
        """The worst output along one direction in these columns."""
        matters = np.ones(self.base.shape, bool)
        for scales in (self.own_scales, self.unit_scales):
            left, right = self._sides(columns, scales)
            fails = matters & (left.fails | right.fails | ~(left.is_defined | right.is_defined))
            if fails.any():
                direction = self.direction(columns, scales)
                claimed, scale = self.jacobian @ direction, direction.max()
                gaps = np.fmax(abs(-left.slope - claimed), abs(right.slope - claimed))
                row = int(np.argmax(np.where(fails, np.nan_to_num(gaps, nan=np.inf), -1)))
                error = max([side.error[row] for side in (left, right) if side.is_defined[row]], default=0.0)
                slopes = np.array([claimed[row], -left.slope[row], right.slope[row], error]) / scale
                is_unsettled = bool(left.is_unsettled[row] or right.is_unsettled[row])
                return Mismatch(row, int(columns[0]), *slopes.tolist(), is_unsettled, scale)  # type: ignore[call-arg]
            matters &= (left.is_faint | ~left.is_defined) & (right.is_faint | ~right.is_defined)
            if not matters.any() or self.own_scales[columns].min() > 1 / 16:
                break
        return None

    def mismatch(self, columns: Vector) -> Mismatch | None:
        """The worst entry. Among many columns, the worst group is split again."""
        found = [(worst, group) for group in self.groups(columns) if (worst := self._worst(group))]
        for worst, group in sorted(found, key=lambda pair: -pair[0].gap):
            if entry := worst if len(group) == 1 else self.mismatch(group):
                return entry
        return None

    def wide_mismatches(self, columns: Vector) -> Iterator[tuple[Mismatch, tuple[int, ...]]]:
        """Entries that long steps clearly contradict, and the sides on which they do."""
        size = self.size()
        for group in self.groups(columns):
            direction = self.direction(group, self.unit_scales)
            claimed, floor = (
                self.jacobian @ direction,
                self.atol * direction.sum() + self.eps**0.4 * (size + 1e-4 * size.max()),
            )
            line = functools.partial(self._along, direction)
            for slope, error, sides in differences.wide(line, self.base):
                gaps = abs(slope - claimed)
                clear = (gaps > 1e6 * error) & (gaps > max(1e-2, self.rtol) * abs(slope) + floor)
                if not clear.any():
                    continue
                if len(group) > 1:
                    yield from self.wide_mismatches(group)
                    break
                row, scale = int(np.argmax(np.where(clear, gaps, -1))), direction[group[0]]
                left, right = (slope[row] / scale if side in sides else np.nan for side in (-1, 1))
                yield (
                    Mismatch(row, int(group[0]), claimed[row] / scale, left, right, error[row] / scale, False, scale),
                    sides,
                )

    def _along(self, direction: Vector, step: float) -> Vector:
        return self.values(self.point + step * direction)
