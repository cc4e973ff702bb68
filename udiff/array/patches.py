"""A few rectangular writes into a large array, joined by slicing instead of element by element."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from udiff.boxes import Array, Shape, hollow
from udiff.tangents.parts import is_basic


class Patch(NamedTuple):
    """`contents` has the lengths of `ranges`, one for each axis."""

    ranges: tuple[range, ...]
    contents: Array


def patch_for(key: Any, piece: Array, shape: Shape) -> Patch | None:
    """The patch that `array[key] = piece` writes, if it is a valid write of one rectangle."""
    if type(key) is not tuple or not is_basic(key) or any(k is None for k in key):
        return None
    written = hollow(shape)[key].shape
    if piece.ndim > len(written) or any(
        n not in (1, m) for n, m in zip(piece.shape[::-1], written[::-1], strict=False)
    ):
        return None
    dots = next((i for i, k in enumerate(key) if k is ...), len(key))
    after = key[dots + 1 :]
    entries = (*key[:dots], *(slice(None),) * (len(shape) - dots - len(after)), *after)
    ranges = tuple(
        range(n)[k] if type(k) is slice else range(k % n, k % n + 1) for k, n in zip(entries, shape, strict=True)
    )
    if any(r.step != 1 for r in ranges):
        return None
    return Patch(
        ranges, (piece if piece.shape == written else np.broadcast_to(piece, written)).reshape([*map(len, ranges)])
    )


def patched(patches: list[Patch], region: tuple[range, ...], axis: int = 0) -> Array:
    """The contents of `region` when each patch lies over those before it. The first covers all."""
    patches = [
        p
        for p in patches
        if all(max(r.start, s.start) < min(r.stop, s.stop) for r, s in zip(p.ranges, region, strict=True))
    ]
    top = patches[-1]
    pairs = list(zip(top.ranges, region, strict=True))
    if all(r.start <= s.start and s.stop <= r.stop for r, s in pairs):
        return top.contents[tuple(slice(s.start - r.start, s.stop - r.start) for r, s in pairs)]
    whole = region[axis]
    edges = {whole.start, whole.stop} | {
        e for p in patches for e in (p.ranges[axis].start, p.ranges[axis].stop) if e in whole
    }
    slabs = [(*region[:axis], range(*ends), *region[axis + 1 :]) for ends in itertools.pairwise(sorted(edges))]
    parts = [patched(patches, slab, axis + 1) for slab in slabs]
    return np.concatenate(parts, axis) if len(parts) > 1 else parts[0]
