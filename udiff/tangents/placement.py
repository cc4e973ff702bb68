"""Keeping a tangent where its value is: on a device, or among Dask's tasks."""

from udiff.boxes import Array
from udiff.devices import beside, is_elsewhere
from udiff.tangents.dense import Dense
from udiff.tangents.tangent import Tangent, total, wrap


def placed(tangent: Tangent, value: Array) -> Tangent:
    """`tangent` with no dense part left on the host, where it might later be broadcast to the value's size."""
    if not is_elsewhere(value):
        return tangent
    summands = tangent.chain().resolved()
    dense = [a for _, factor, s in summands if type(s) is Dense for a in (s.part, factor) if a is not None]
    if all(map(is_elsewhere, dense)):
        return tangent
    moved = []
    for weight, factor, storage in summands:
        slope = weight if factor is None else (weight, beside(factor, value), False)
        moved.append(wrap(storage.map(lambda part: beside(part, value))).scale(slope, tangent.shape))
    return total(moved)
