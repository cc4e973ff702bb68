"""SciPy, with twins of the functions that models are made of, which carry derivatives.

Every other name and submodule is SciPy's own, so `import udiff.scipy as scipy` changes nothing else.
"""

import sys
from typing import Any

from udiff.scipy._mirror import Aliases, mirror

sys.meta_path.insert(0, Aliases())
__getattr__: Any = mirror(__name__)
