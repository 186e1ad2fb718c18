"""On the real bubblewrap."""

import os
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from planrun import ConfigError, Runtime
from tests.policy.rules import agent, task
from tests.support.lifetimes import running
from tests.support.plans import do, finish, parallel, run_plan, sequence, shell
from tests.support.programs import planrun, require
from tests.support.waiting import eventually, wait_until


@pytest.fixture(autouse=True)
def bubblewrap():
    require("bwrap")


@pytest.fixture
def outside():
    """A directory that a command can see. The sandbox has a /tmp of its own."""
    with TemporaryDirectory(dir="/var/tmp") as path:
        yield Path(path)


async def succeeding(*commands, sandbox=True, **options):
    ran = await run_plan(parallel(*map(shell, commands)), sandbox=sandbox, **options)
    return [command for command, item in zip(commands, ran.result.items, strict=True) if item.ok]


async def test_a_command_writes_only_in_the_workspace(outside, tmp_path):
    (outside / "old").write_text("old")
    Path("link").symlink_to(outside)
    allowed = ["touch inside", f"grep old {outside}/old", "touch ../beside", "mktemp"]
    refused = [f"touch {outside}/new", "echo > link/old", "rm link/old", "ln link/old twin"]
    assert await succeeding(*allowed, *refused) == allowed
    assert Path("inside").exists()
    assert not (tmp_path / "beside").exists()


async def test_a_command_in_a_directory_has_the_whole_workspace():
    Path("sub").mkdir()
    await run_plan(do("run_command", {"command": "tee here ../above", "cwd": "sub", "stdin": "x"}), sandbox=True)
    assert Path("sub/here").read_text() == Path("above").read_text() == "x"


async def test_a_command_has_no_network():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        assert await succeeding(connect, sandbox=False)
        assert not await succeeding(connect)


@pytest.mark.parametrize("isolate", [False, True])
async def test_a_check_is_confined_too(isolate, outside, workspace):
    for arguments in ("init -q", "-c user.name=A -c user.email=a@example.com commit -q --allow-empty -m first"):
        subprocess.run(["git", *arguments.split()], check=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        script = (
            f"test -e work && touch checked && git status && ! touch {outside}/a"
            f" && ! echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]} && {'! ' * isolate}touch {workspace}/b"
        )
        config = {"sandbox": True, "executors": {"mine": agent("touch work; echo done")}}
        ran = await run_plan(task(check=["bash", "-c", script], isolate=isolate), config=config)
    assert ran.result.data["verified"], ran.result.failure


async def test_a_tasks_dir_that_becomes_a_symlink_opens_nothing(outside):
    Path("d").mkdir()
    config = {"executors": {"mine": agent(f"cd ..; rmdir d; ln -s {outside} d; echo done")}}
    ran = await run_plan(task(dir="d", check=["touch", "a"]), config=config, sandbox=True)
    assert (ran.state, list(outside.iterdir())) == ("failed", [])


@pytest.mark.parametrize("own_journal", [True, False])
async def test_the_journal_and_the_control_sockets_are_hidden(own_journal, outside, monkeypatch):
    monkeypatch.setenv("PLANRUN_HOME", str(outside))
    looks = [f"find {outside} -type s | grep .", f"cat {outside}/* 2> /dev/null | grep -a 'CREATE TABLE'"]
    options = {} if own_journal else {"journal": None}
    async with Runtime():
        assert await succeeding(*looks, sandbox=False, **options) == looks
        assert await succeeding(*looks, **options) == []


async def test_what_governs_the_plan_cannot_be_rewritten_even_inside_the_workspace():
    files = {"config": "a/b/planrun.toml", "mcp": "mcp.json", "journal": "state/journal.db"}
    Path("a/b").mkdir(parents=True)
    Path(files["config"]).write_text("# rules")
    Path(files["mcp"]).write_text('{"mcpServers": {}}')
    ways = [
        "echo x > {}",
        "rm {}",
        "mv {} away",
        "f=$(mktemp -p .) && mv $f {}",
        "f=$(mktemp -up .) && ln {} $f && echo x > $f",
        "f=$(mktemp -up .) && ln -s {} $f && echo x > $f",
    ]
    attempts = [way.format(path) for way in ways for path in (*files.values(), "state/journal.db-wal")]
    attempts += ["mv a z", "mv a/b a/z", "mv state z", "mv state/journal.db.locks z"]
    assert await succeeding(*attempts, "touch a/b/other", **files) == ["touch a/b/other"]
    assert Path(files["config"]).read_text() == "# rules"
    assert (await run_plan(do("list_dir"), **files)).state == "succeeded"


@pytest.mark.parametrize("name", ["symlink", "symlink on the way", "hard link", "journal"])
def test_a_second_name_in_the_workspace_is_refused(name, tmp_path, workspace):
    real = tmp_path / "real.toml"
    real.touch()
    (os.link if name == "hard link" else os.symlink)(tmp_path if name == "journal" else real, "link")
    (tmp_path / "first").symlink_to(workspace / "link")
    config = {"symlink": "link", "symlink on the way": tmp_path / "first"}.get(name, real)
    with pytest.raises(ConfigError, match="link"):
        Runtime(sandbox=True, config=config, journal="link/journal.db" if name == "journal" else None)


@pytest.mark.parametrize(
    ("fault", "said"), [("missing", "Install"), ("failing", "no namespaces"), ("inside", "replace")]
)
def test_without_a_sound_bwrap_nothing_runs(fault, said, tmp_path, workspace):
    directory = workspace if fault == "inside" else tmp_path
    if fault != "missing":
        (directory / "bwrap").write_text("#!/bin/sh\necho no namespaces >&2; exit 1")
        (directory / "bwrap").chmod(0o755)
    done = planrun("run", "-", "--sandbox", plan=shell("echo > ran"), env=os.environ | {"PATH": str(directory)})
    assert (done.returncode, said in done.stderr, Path("ran").exists()) == (2, True, False)


async def test_a_command_gets_its_variables_and_not_planruns_secrets(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-0123456789")
    handed = do("run_command", {"command": 'printf %s "$KEY" > key', "env": {"KEY": {"$env": "TOKEN"}}})
    plan = sequence(handed, shell("cat /proc/[0-9]*/environ > seen; true"))
    await run_plan(plan, config={"secrets": ["TOKEN"]}, sandbox=True)
    assert Path("key").read_text() == "hunter2-0123456789"
    assert (b"PATH=" in Path("seen").read_bytes(), b"hunter2" in Path("seen").read_bytes()) == (True, False)


@pytest.mark.parametrize(
    ("args", "kind"),
    [
        ({"command": "exit 3"}, "NONZERO_EXIT"),
        ({"command": "kill -9 $$"}, "SIGNAL_KILLED"),
        ({"argv": ["no-such-program"]}, "NOT_EXECUTABLE"),
        ({"argv": ["true"], "env": {"A": "\0--bind"}}, "BAD_ARGUMENTS"),
        ({"argv": ["true"], "env": {"A=": ""}}, "BAD_ARGUMENTS"),
        ({"argv": ["./a=b", "true"]}, "BAD_ARGUMENTS"),
    ],
)
async def test_failures_keep_their_kinds(args, kind):
    Path("a=b").touch(0o755)
    assert (await run_plan(do("run_command", args), sandbox=True)).result.failure.kind == kind


def processes_in(directory):
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found += [entry] * (f"MARK={directory}\0".encode() in (entry / "environ").read_bytes())
    return found


def marked(command, directory):
    return do("run_command", {"command": command, "env": {"MARK": str(directory)}})


@pytest.mark.parametrize(("trap", "grace", "said"), [("sleep 0.2; echo bye; exit", 60, "bye\n"), ("", 0.1, "")])
async def test_a_cancel_gives_the_grace_and_then_kills(trap, grace, said, workspace):
    async with Runtime(sandbox=True, config={"timing": {"grace": grace}}) as runtime:
        run = await runtime.start(marked(f"trap '{trap}' TERM; setsid sleep 600 & touch ready; wait", workspace))
        await eventually(Path("ready").exists)
        run.cancel()
        result = (await finish(run)).result
        assert (result.state, result.effect, result.text) == ("canceled", "stopped", said)
        assert processes_in(workspace) == []


def test_nothing_survives_a_kill(workspace):
    with running(marked("trap '' TERM; setsid sleep 600 & touch ready; wait", workspace), "--sandbox") as process:
        wait_until(lambda: Path("ready").exists() and len(processes_in(workspace)) >= 2)
        process.kill()
        wait_until(lambda: not processes_in(workspace))
