"""The file of servers, as Claude, Cursor and VS Code write it and as people save it."""

import json
from pathlib import Path

import pytest

from planrun import ConfigError, Runtime
from tests.support.plans import do, problems_of, run_plan, sequence


@pytest.mark.parametrize(
    "document",
    [
        lambda entry: {"mcpServers": {"s": entry | {"env": {}, "autoApprove": []}, "off": {"disabled": True}}},
        lambda entry: {"inputs": [], "servers": {"s": entry | {"type": "stdio"}}},
        lambda entry: {"editor.tabSize": 2, "mcp": {"servers": {"s": entry}}},
        lambda entry: {"s": entry},
    ],
    ids=["Claude and Cursor", "VS Code", "VS Code settings", "bare"],
)
async def test_each_editor_s_file_is_read(unruly, document):
    Path(".mcp.json").write_text(json.dumps(document(unruly().entry)))
    assert (await run_plan(do("act"), mcp=".mcp.json")).state == "succeeded"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_comments_commas_and_windows_encodings_lose_no_server(unruly, encoding):
    local, remote = unruly(), unruly("http")
    text = f"""// Für das Team
    {{
      "note": "extra", /* a comment */
      "mcpServers": {{
        "a": {json.dumps(local.entry)}, // the local one
        "b": {{"url": "{remote.entry["url"]}//v1"}},
      }},
    }}"""
    Path(".mcp.json").write_text(text, encoding=encoding, newline="\r\n")
    assert (await run_plan(sequence(do("a.act"), do("b.act")), mcp=".mcp.json")).state == "succeeded"
    assert remote.messages("tools/call")[0]["path"] == "/mcp//v1"


@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
async def test_variables_are_filled_in(unruly, transport, monkeypatch):
    monkeypatch.setenv("API_KEY", "k$1")
    written, meant = "${API_KEY} ${env:API_KEY} ${input:api-key} ${API_KEY:-x} ${NOT_SET:-x}", "k$1 k$1 k$1 k$1 x"
    server = unruly(transport)
    if transport == "stdio":
        server.entry["args"].append(written)
    server.entry.update(env={"KEY": written}, headers={"X-Key": written, "X-Unset": None})
    about = (await run_plan(do("s.about"), mcp=server.mcp)).result.data
    if transport == "stdio":
        assert (about["argv"], about["env"]["KEY"]) == ([meant], meant)
    else:
        assert {message["headers"]["x-key"] for message in server.messages()} == {meant}


async def test_cwd_and_env_file_are_relative_to_the_workspace(unruly, workspace):
    (workspace / "inner").mkdir()
    (workspace / ".env").write_text("FIRST=file\r\nSECOND=file\r\n", encoding="utf-8-sig")
    server = unruly()
    server.entry.update(cwd="inner", envFile=".env", env={"SECOND": 2})
    about = (await run_plan(do("s.about"), mcp=server.mcp)).result.data
    assert (about["cwd"], about["env"]["FIRST"], about["env"]["SECOND"]) == (str(workspace / "inner"), "file", "2")


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"command": "true", "args": ["${NOT_SET}"], "env": {"A": "${env:NOR_THIS}"}}, "NOR_THIS, NOT_SET"),
        ({"command": "no-such-program"}, "no-such-program"),
        ({"command": "true", "args": "--all"}, "args"),
        ({"command": "true", "args": ["a\0b"]}, "failed to start"),
        ({"command": "true", "cwd": "nowhere"}, "nowhere"),
        ({"command": "true", "envFile": "nothing.env"}, "nothing.env"),
        ({"command": "true", "envFile": "a\0b"}, "envFile"),
        ({"command": "true", "type": "stdoi"}, "stdio"),
        ({"url": "mcp"}, "http://"),
        ({"url": "http://"}, "not a web address"),
        ({"url": "http://127.0.0.1:PORT/mcp"}, "not a web address"),
        ({"url": "http://127.0.0.1:99999/mcp"}, "not a web address"),
        ({}, "command"),
    ],
)
async def test_a_faulty_entry_is_explained(entry, said):
    [problem] = await problems_of(do("s.act"), mcp={"mcpServers": {"s": entry}})
    assert "'s'" in problem.message and said in str(problem)


@pytest.mark.parametrize("text", ["", "[]", "null", '{"mcpServers": []}', '{"mcpServers": {"s": {', '{"other": 1}'])
def test_an_unusable_file_is_named(text):
    Path("servers.json").write_text(text)
    with pytest.raises(ConfigError, match=r"servers\.json"):
        Runtime(mcp="servers.json")
