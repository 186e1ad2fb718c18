import os
import socket
import subprocess
from pathlib import Path

import pytest

from planrun._faces.robonix.upstream_settings import read_settings
from planrun._plan.errors import ConfigError
from tests.robonix.deployment import EXECUTOR, free_address
from tests.support.wire import Client, ServerProcess, builtin

FILE = "atlas_endpoint: 127.0.0.1:1\nlisten: 127.0.0.1:2\nid: filed\nunknown: [1]\n"
VARIABLES = {
    "ROBONIX_ATLAS_ENDPOINT": "127.0.0.1:3",
    "ROBONIX_ATLAS": "127.0.0.1:4",
    "ROBONIX_EXECUTOR_LISTEN": "127.0.0.1:5",
    "ROBONIX_EXECUTOR_PROVIDER_ID": "inherited",
    "SCRIBE_FILE_LEVEL": "warn",
}
FLAGS = {"atlas": "127.0.0.1:6", "listen": "127.0.0.1:7", "own_id": "flagged", "log": "error"}
MANIFEST = {"manifest": '{"log": "debug", "listen": "127.0.0.1:8", "id": "ignored"}'}


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in (*VARIABLES, "ROBONIX_CONFIG_PATH"):
        monkeypatch.delenv(name, raising=False)


def settings(**flags):
    return read_settings(**dict.fromkeys(("atlas", "listen", "own_id", "config", "log", "manifest")) | flags)


@pytest.mark.parametrize(
    ("flags", "variables", "expected"),
    [
        ({}, {}, ("127.0.0.1:50051", "127.0.0.1:50061", "executor", "INFO")),
        (MANIFEST, {}, ("127.0.0.1:50051", "127.0.0.1:50061", "executor", "DEBUG")),
        ({}, {"ROBONIX_CONFIG_PATH": "e.yaml", "ROBONIX_ATLAS": ""}, ("127.0.0.1:1", "127.0.0.1:2", "filed", "INFO")),
        (
            {"config": "e.yaml"},
            {"ROBONIX_CONFIG_PATH": "missing.yaml", "ROBONIX_ATLAS": "127.0.0.1:4"},
            ("127.0.0.1:4", "127.0.0.1:2", "filed", "INFO"),
        ),
        ({"config": "e.yaml"} | MANIFEST, VARIABLES, ("127.0.0.1:3", "127.0.0.1:5", "inherited", "WARNING")),
        ({"config": "e.yaml"} | MANIFEST | FLAGS, VARIABLES, ("127.0.0.1:6", "127.0.0.1:7", "flagged", "ERROR")),
    ],
)
def test_a_flag_beats_the_environment_which_beats_the_file(flags, variables, expected, monkeypatch):
    Path("e.yaml").write_text(FILE)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert settings(**flags) == expected


@pytest.mark.parametrize(
    ("content", "own_id"),
    [
        (b"", "executor"),
        (b"# id: arm\nid:\n", "executor"),
        (b"\xef\xbb\xbfid: arm\r\n", "arm"),
        (b"---\nid: 'arm'  # The left one.", "arm"),
    ],
)
def test_the_file_is_read_as_editors_save_it(content, own_id):
    Path("e.yaml").write_bytes(content)
    assert settings(config="e.yaml").own_id == own_id


@pytest.mark.parametrize(
    ("content", "complaint"),
    [("- id", "must be a YAML mapping"), ("listen: 50061", "listen must be text"), ("id: [a\n", "line")],
)
def test_a_bad_file_is_named_with_its_fault(content, complaint):
    Path("e.yaml").write_text(content)
    with pytest.raises(ConfigError, match=rf"e\.yaml.*{complaint}"):
        settings(config="e.yaml")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--config", "missing.yaml"], "missing.yaml cannot be read"),
        (["--config-json", "{log"], "--config-json is not JSON"),
        (["--listen", "robot:80"], "numeric address"),
        (["--atlas", "127.0.0.1:port"], "not the address of an Atlas"),
        ([], "port in use"),
    ],
)
def test_what_cannot_work_is_refused_in_a_line(flags, complaint):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        argv = [*EXECUTOR, "--atlas", free_address(), "--listen", f"127.0.0.1:{taken.getsockname()[1]}", *flags]
        done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert complaint in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_the_program_takes_its_settings_from_all_three_places(site):
    site.start_atlas()
    listen = free_address()
    Path("e.yaml").write_text(f"atlas_endpoint: http://{site.atlas_address}\nlisten: {listen}\nid: filed\n")
    (site.directory / "note.txt").write_text("dock")
    variables = {"ROBONIX_EXECUTOR_PROVIDER_ID": "arm", "ROBONIX_WORKSPACE": str(site.directory)}
    # Read here first, so that a fault in reading cannot send the program to the default addresses.
    assert settings(config="e.yaml")[:2] == (f"http://{site.atlas_address}", listen)
    argv = [*EXECUTOR, "--config", "e.yaml", "--config-json", '{"log": "info"}']
    with ServerProcess(argv, site.directory, env=os.environ | variables), Client(listen) as client:
        site.atlas.wait_for("SetLifecycleState", id="arm")
        assert client.call(builtin("a", "read_file", {"path": "note.txt"}, own_id="arm")).output == "dock"
