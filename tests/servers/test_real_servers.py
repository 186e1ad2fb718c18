import subprocess

import pytest

from planrun import Runtime
from tests.support.plans import cel, do, finish, parallel, run_plan, sequence
from tests.support.programs import require
from tests.support.servers import SDK, TRANSPORTS, Listening, stdio_entry
from tests.support.waiting import eventually


async def test_a_plan_passes_values_between_the_time_filesystem_and_git_servers(workspace):
    for command in ("init -q", "config user.name Ada", "config user.email ada@example.com"):
        subprocess.run(["git", *command.split()], check=True)
    servers = {
        "git": {"command": require("mcp-server-git")},
        "time": {"command": require("mcp-server-time"), "args": ["--local-timezone", "UTC"]},
        "files": {"command": require("mcp-server-filesystem"), "args": ["${workspaceFolder}"]},
    }
    note, repo = str(workspace / "note.txt"), {"repo_path": "."}
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    edits = [
        do("files.edit_file", {"path": note, "edits": [{"oldText": word, "newText": word.upper()}]})
        for word in ("one", "two")
    ]
    plan = sequence(
        do("time.convert_time", noon, bind="tokyo"),
        do("files.write_file", {"path": note, "content": cel("'one two ' + tokyo.data.time_difference")}),
        parallel(*edits),
        do("git_add", repo | {"files": ["note.txt"]}),
        do("git.git_commit", repo | {"message": "Add a note"}),
        do("git.git_show", repo | {"revision": "HEAD"}, op_id="shown"),
        do("time.get_current_time", {"timezone": "Nowhere/Land"}, op_id="wrong"),
    )
    ran = await run_plan(plan, mcp={"mcpServers": servers})
    assert "+ONE TWO +9.0h" in ran["shown"].text
    assert "Nowhere/Land" in ran["wrong"].failure.message
    assert ran["wrong"].effect == "finished"


@pytest.fixture(scope="module")
def sdk_entries():
    server = Listening([*SDK, "http"])
    yield {
        "stdio": stdio_entry([*SDK, "stdio"]),
        "http": {"url": f"{server.url}/mcp"},
        "sse": {"url": f"{server.url}/sse"},
    }
    server.kill()


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_the_sdk_server_answers_reports_progress_and_hears_a_cancel(sdk_entries, transport, workspace):
    started, cancelled = workspace / "started", workspace / "cancelled"
    async with Runtime(mcp={"s": sdk_entries[transport]}, config={"timing": {"grace": 0.1}}) as runtime:
        ran = await finish(await runtime.start(do("s.add", {"a": 2, "b": 3})))
        assert ran.result.data == {"sum": 5}
        assert [(e.fraction, e.message) for e in ran.events if e.event == "progress"] == [(0.5, "half way")]
        run = await runtime.start(do("s.linger", {"started": str(started), "cancelled": str(cancelled)}))
        await eventually(started.exists)
        run.cancel()
        assert (await run.wait()).result.effect == "unknown"
        await eventually(cancelled.exists)
