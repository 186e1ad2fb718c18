import pytest

from tests.support.servers import TRANSPORTS, Unruly


@pytest.fixture
def unruly(tmp_path):
    started = []

    def start(transport="stdio", **options):
        started.append(Unruly(transport, tmp_path / f"server-{len(started)}.log", options))
        return started[-1]

    yield start
    for server in started:
        server.kill()


@pytest.fixture(params=TRANSPORTS)
def server(request, unruly):
    """An unruly server, over each transport in turn."""
    return unruly(request.param)
