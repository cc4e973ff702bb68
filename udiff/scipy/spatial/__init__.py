"""`scipy.spatial`. Only `distance` has a twin."""

from typing import Any

from udiff.scipy._mirror import mirror

__getattr__: Any = mirror(__name__)
