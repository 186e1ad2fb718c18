import pytest

from tests.dry_runs.shop import Shop


@pytest.fixture
def shop():
    return Shop()
