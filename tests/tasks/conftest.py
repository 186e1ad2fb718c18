import os

import pytest

from tests.tasks.crew import git


@pytest.fixture(autouse=True)
def no_settings_of_the_users(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for name in [name for name in os.environ if name.startswith("FIST_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def repository(workspace, no_settings_of_the_users):
    git("init", "-qb", "main")
    return workspace
