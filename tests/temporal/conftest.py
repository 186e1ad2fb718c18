import pytest

from tests.engine.conftest import tools  # noqa: F401
from tests.temporal.cluster import own_namespace


@pytest.fixture
async def address(monkeypatch):
    return await own_namespace(monkeypatch)
