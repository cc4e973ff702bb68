"""Arrays and Jacobians in brief: a few characters, or a small heat map."""

from __future__ import annotations

import base64
import struct
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from udiff.boxes import Array, Function, quiet

POSITIVE, NEGATIVE, UNDEFINED = (230, 97, 50), (52, 134, 220), (200, 60, 200)  # legible on white and on black
LISTED = 6
"""Up to this many numbers are written out."""
_READ_WHOLE = 1 << 22  # entries of a Jacobian, zeros included
_CELLS = 64


def number(x: Any, digits: int = 4) -> str:
    return str(x) if isinstance(x, (bool, np.bool_, int, np.integer)) else format(x + 0.0, f".{digits}g")


def brief(array: Array) -> str:
    """The numbers of a small array; the first ones and the shape of a large one."""
    if not isinstance(array, (np.ndarray, np.generic)):
        return f"{type(array).__name__} {array.shape}"
    array = np.asarray(array)
    if not array.shape:
        return number(array[()])
    if array.size <= LISTED and len(array) <= LISTED:
        return f"[{', '.join(map(brief, array))}]"
    return f"[{''.join(f'{number(x)}, ' for x in array.flat[:2])}...] {array.shape}"


@dataclass
class Sketch:
    """A Jacobian as a sparse matrix: all of it, or some evenly spaced rows if it may be large."""

    matrix: Any
    rows: int

    @classmethod
    def of(cls, array: Any, width: int, read: Function) -> Sketch:
        """`read(array)` gives the sparse Jacobian, which is `width` wide."""
        count = max(min(_READ_WHOLE // max(width, 1), 4 * _CELLS), 8)
        if array.size * width <= _READ_WHOLE or array.size <= count:
            return cls(read(array), array.size)
        picked = np.linspace(0, array.size - 1, count).astype(np.intp)
        return cls(read(array._frozen()[np.unravel_index(picked, array.shape)]), array.size)

    @property
    def is_whole(self) -> bool:
        return bool(self.matrix.shape[0] == self.rows)

    @property
    def summary(self) -> str:
        (count, width), nonzeros = self.matrix.shape, self.matrix.count_nonzero()
        return f"{self.rows:,} x {width:,}, {nonzeros:,} nonzero" + (
            "" if self.is_whole else f" in {count} sampled rows"
        )

    def image(self, side: int) -> str:
        """An HTML image, about `side` pixels along its longer edge."""
        if not min(self.matrix.shape):
            return ""
        cells = binned(self.matrix, min(_CELLS, side, _CELLS if self.is_whole else self.matrix.shape[0]))
        height, width = (max(min(side // max(cells.shape), 24), 1, 8 // n) for n in cells.shape)
        pixels = quiet().run(_coloured, cells).repeat(height, 0).repeat(width, 1)
        if min(height, width) >= 6:
            pixels[::height] = pixels[:, ::width] = 0
        data = base64.b64encode(_png(pixels)).decode()
        style = "display:inline-block;vertical-align:middle;margin:0;max-width:none;background:none"
        return f'<img alt="heat map" style="{style}" src="data:image/png;base64,{data}">'


def binned(matrix: Any, most: int) -> np.ndarray:
    """At most `most` cells a side, each with the entry of largest size that falls in it, or NaN if one is."""
    entries = matrix.tocoo()
    shape = tuple(min(n, most) for n in matrix.shape)
    at = tuple(
        index.astype(np.int64) * cells // n for index, cells, n in zip(entries.coords, shape, matrix.shape, strict=True)
    )
    values = np.abs(entries.data) if entries.dtype.kind == "c" else entries.data
    highest, lowest = np.zeros(shape), np.zeros(shape)
    quiet().run(np.maximum.at, highest, at, values)
    quiet().run(np.minimum.at, lowest, at, values)
    return np.where(highest >= -lowest, highest, lowest)


def largest_finite(values: np.ndarray) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0.0))


def _coloured(cells: np.ndarray) -> np.ndarray:
    """RGBA. Size shows as opacity, so the page's own background stands for zero in any theme."""
    is_finite = np.isfinite(cells)
    colours = np.array([(128, 128, 128), POSITIVE, NEGATIVE, UNDEFINED])[
        np.select([~is_finite, cells < 0, cells > 0], [3, 2, 1])
    ]
    opacity = np.select([~is_finite, cells == 0], [255, 36], 80 + 175 * np.abs(cells) / largest_finite(cells))
    return np.dstack([colours, opacity]).astype(np.uint8)


def _png(pixels: np.ndarray) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, _ = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0)  # 8 bits a channel, RGBA
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows, 9)) + chunk(b"IEND", b"")
