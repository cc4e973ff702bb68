"""A tangent that is worked out only if something uses it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from udiff.boxes import Shape, quiet
from udiff.tangents.tangent import Tangent, wrap


class Postponed(Tangent):
    """For a costly result that callers often discard, such as the vectors of an SVD."""

    __slots__ = ("shape", "source")

    def __init__(self, compute: Callable[[], Tangent], shape: Shape) -> None:
        self.source: Callable[[], Tangent] | Tangent = compute
        self.shape = shape

    def computed(self) -> Tangent:
        source = self.source
        if not isinstance(source, Tangent):
            source = self.source = quiet().run(source).broadcast_to(self.shape)
        return source.computed() if isinstance(source, Postponed) else source

    def __reduce__(self) -> tuple[Any, ...]:
        return wrap, (self.stored(),)


def _forwarded(name: str) -> property:
    return property(lambda self: getattr(self.computed(), name))


for _name in (
    "performed chain stored basis_in_use is_real is_reorderable scale combine keep conj real imag index move "
    "_reshaped transpose _summed scatter product"
).split():
    setattr(Postponed, _name, _forwarded(_name))
