"""Calls that between them use every rule. Each module has `CASES`: a name for each `f(np, x)`."""

import importlib
import pkgutil

CASES = {
    f"{module.name}: {name}": case
    for module in pkgutil.iter_modules(__path__)
    for name, case in getattr(importlib.import_module(f"{__name__}.{module.name}"), "CASES", {}).items()
}
