"""The differentiation rules. Importing a module of rules registers them."""

import importlib
import pkgutil

# Subpackages hold rules for libraries that are slow to import, and load themselves on demand.
for _module in pkgutil.iter_modules(__path__):
    if not _module.ispkg:
        importlib.import_module(f"{__name__}.{_module.name}")
