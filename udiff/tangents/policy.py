"""The thresholds that choose a tangent's storage. They change speed, never the answer."""

from udiff.errors import TooLargeError

SMALL = 8192
"""Up to this many entries a dense tangent is computed at once: bookkeeping would cost more."""
FEW_DIRECTIONS = 16
"""A variable this short starts dense even if its values are traced or nested."""
DENSE_FILL = 0.5
"""A sparse tangent turns dense when it fills this share of its directions."""
BLAS_ADVANTAGE = 16
"""A dense matrix product may do this many times the work of a sparse one and still win."""
FEW_ENTRIES = 12
"""A scalar's tangent with up to this many entries is kept in plain Python numbers."""
WIDE = 16
"""A broadcast tangent with more slots than this stays a factor instead of being multiplied out."""
LARGE = 1 << 20
"""Past this many entries, factors survive indexing and reshaping too."""
MAX_TERMS = 96
"""More terms than this are sorted into single entries, which merges the repeated ones."""
MAX_DEPTH = 48
"""The longest chain of deferred scalings."""
DEFERRED_ELEMENTS = 1 << 24
"""Chains on large arrays are shorter, to hold about this many elements at most."""

_SURELY_FITS = 1 << 25


def require_memory(rows: int, columns: int) -> None:
    """Refuse a derivative that cannot fit, before it is allocated."""
    if rows * columns > _SURELY_FITS:
        import psutil

        needed, free = 8 * rows * columns, psutil.virtual_memory().available
        if needed > free / 2:  # the other half is working space
            raise TooLargeError(
                f"A dense {rows:,} x {columns:,} derivative needs {needed / 1e9:,.1f} GB and as much "
                f"again to work in, but {free / 1e9:.1f} GB is free. Ask for a sparse one with "
                "sparse=True or y.diffs.sparse(x), or for one direction with jvp."
            )
