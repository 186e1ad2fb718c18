from contextlib import ExitStack

import pytest

from tests.grpc_face.face import Face
from tests.support.waiting import wait_until


@pytest.fixture(scope="package")
def shared_face(tmp_path_factory):
    with Face(tmp_path_factory.mktemp("face")) as face:
        yield face


@pytest.fixture
def face(shared_face):
    """One server with the default settings does for most tests. Each finds it idle."""
    shared_face.forget_calls()
    yield shared_face
    shared_face.cancel_all()
    wait_until(lambda: shared_face.active()["count"] == 0)


@pytest.fixture
def serve(tmp_path_factory):
    """Starts a server for this test alone."""
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(Face(tmp_path_factory.mktemp("face"), *flags, **options))
