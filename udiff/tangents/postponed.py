"""A tangent that is worked out only if something uses it."""

from __future__ import annotations

from collections.abc import Callable

from udiff.boxes import Shape, quiet
from udiff.tangents.storage import Storage
from udiff.tangents.tangent import Deferred, Tangent


class Postponed(Tangent):
    """For a costly result that callers often discard, such as the vectors of an SVD."""

    __slots__ = ("shape", "source")

    def __init__(self, compute: Callable[[], Tangent], shape: Shape) -> None:
        self.source: Callable[[], Tangent] | Tangent = compute
        self.shape = shape

    def _computed(self) -> Tangent:
        source = self.source
        if not isinstance(source, Tangent):
            source = self.source = quiet().run(source).broadcast_to(self.shape)
        return source

    def chain(self) -> Deferred:
        return self._computed().chain()

    def stored(self) -> Storage:
        return self._computed().stored()
