"""The table of supported functions, from the registry: a hook for MkDocs, and a script that prints it."""

import collections
import importlib

import numpy as np

import udiff
from udiff.rules.kinds import Constant, Refused

MARKER = "<!-- table of functions -->"
MODULES = ["numpy", "numpy.linalg", "numpy.fft", "numpy.emath", "numpy.polynomial.polynomial", "scipy.special"]
SECTIONS = ["Differentiated", "Constant: the derivative is zero", "Refused", "No rule"]


def section_of(func: object) -> str | None:
    rule = udiff.registry.get(func)
    if rule is None:  # only a ufunc is sure to meet the registry; other functions may call ones that have rules
        return SECTIONS[3] if isinstance(func, np.ufunc) else None
    return SECTIONS[1 if isinstance(rule, Constant) else 2 if isinstance(rule, Refused) else 0]


def table() -> str:
    names: dict[tuple[str | None, str], list[str]] = collections.defaultdict(list)
    for path in MODULES:
        module = np.emath if path == "numpy.emath" else importlib.import_module(path)
        for name in sorted(module.__all__, key=str.lower):
            if callable(func := vars(module).get(name)):
                names[section_of(func), path].append(f"`{name}`")
    lines = []
    for section in SECTIONS:
        lines += [f"## {section}", "", "| Module | Functions |", "| --- | --- |"]
        lines += [f"| `{path}` ({len(row)}) | {', '.join(row)} |" for path in MODULES if (row := names[section, path])]
        lines.append("")
    return "\n".join(lines)


def on_page_markdown(markdown: str, **context: object) -> str:
    return markdown.replace(MARKER, table()) if MARKER in markdown else markdown


if __name__ == "__main__":
    print(table())
