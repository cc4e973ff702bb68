import numpy
import pytest

from tests.harness import STORAGES, storage
from udiff.rules import kinds


@pytest.fixture(params=STORAGES)
def any_storage(request):
    with storage(request.param):
        yield


@pytest.fixture(autouse=True)
def _same_draws(request, monkeypatch):
    """A test draws the same numbers whichever tests its worker ran before."""
    if hasattr(request.module, "RNG"):
        monkeypatch.setattr(request.module, "RNG", numpy.random.default_rng(3))


@pytest.fixture(autouse=True)
def _registry_restored():
    """Undo the rules that a test registers."""
    from udiff.doors.custom import Custom

    before = dict(kinds.rules)
    yield
    for func in [
        func for func, rule in kinds.rules.items() if isinstance(rule, Custom) and rule is not before.get(func)
    ]:
        del kinds.rules[func]
    kinds.rules.update(before)
