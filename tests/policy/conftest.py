from datetime import UTC, datetime

import pytest

from tests.support.servers import Unruly


@pytest.fixture
def server(tmp_path):
    return Unruly("stdio", tmp_path / "unruly.log", {})


@pytest.fixture
def clock(monkeypatch):
    """The policy's `now` is `clock.time`."""

    class Clock:
        time = datetime(2026, 1, 5, 12, tzinfo=UTC)

        @classmethod
        def now(cls, _):
            return cls.time

    monkeypatch.setattr("planrun._steps.policy.datetime", Clock)
    return Clock
