import pytest

from tests.harness import STORAGES, storage
from udiff.rules import kinds


@pytest.fixture(params=STORAGES)
def any_storage(request):
    with storage(request.param):
        yield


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
