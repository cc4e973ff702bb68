"""Reuse of large blocks of memory. Fresh pages from the system cost more than arithmetic on them."""

import collections
import math
import threading
import weakref
from typing import Any

import numpy as np

LARGE = 1 << 21
"""The size in bytes from which a block is kept."""
KEPT = 1 << 28
"""How many bytes may lie unused."""

_unused: collections.deque[Any] = collections.deque()
_taking = threading.Lock()

# Smaller blocks are left to the allocator. Freeing one large block makes glibc keep freed memory
# too, as it does in any program that has worked on big arrays.
np.empty((1 << 25) - (1 << 16), np.uint8)


def empty(shape: tuple[int, ...], dtype: Any = float) -> Any:
    """`np.empty`, in a block that comes back when the array and all its views are gone."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not LARGE <= size <= KEPT // 4:
        return np.empty(shape, dtype)
    with _taking:
        found = next((block for block in reversed(list(_unused)) if size <= len(block) <= 1.25 * size), None)
        if found is not None:
            _unused.remove(found)
    block = found or _Block(size)
    lease = np.frombuffer(block.memory.data, np.uint8, size)
    weakref.finalize(lease, _give_back, block).atexit = False
    return lease.view(dtype).reshape(shape)


class _Block:
    def __init__(self, size: int) -> None:
        self.memory = np.empty(size, np.uint8)

    def __len__(self) -> int:
        return len(self.memory)


def _give_back(block: _Block) -> None:
    _unused.append(block)
    if _taking.acquire(blocking=False):  # a finaliser can run anywhere, so it must not wait
        while sum(map(len, list(_unused))) > KEPT:
            _unused.popleft()
        _taking.release()


def copy(array: Any) -> Any:
    """`array.copy(order="K")` for an ndarray."""
    if array.nbytes < LARGE or not array.flags.c_contiguous or array.dtype.hasobject:
        return array.copy(order="K")
    result = empty(array.shape, array.dtype)
    result[...] = array
    return result
