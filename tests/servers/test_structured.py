"""A result's structured content and resources, and the schemas that describe them."""

import json
from dataclasses import dataclass

import msgspec
import pydantic
import pytest

from planrun import Runtime
from planrun._plan.results import Result, succeeded, with_data
from tests.support.plans import cel, do, finish, run_plan, sequence

ROWS = [{"id": 1}]
FILE = {"uri": "file:///rows.csv", "mimeType": "text/csv", "text": "id\n1"}
LINK = {"uri": "file:///more.csv", "name": "more"}
REPLY = {
    "content": [
        {"type": "text", "text": '{"count": 1}'},
        {"type": "resource", "resource": FILE},
        {"type": "resource_link", **LINK},
    ],
    "structuredContent": {"rows": ROWS},
}


@pytest.mark.parametrize(
    ("text", "structured", "data", "copies"),
    [
        ('{"id": 77}', {"id": 77}, {"id": 77}, 2),
        ("77 rows", {"id": 1}, {"id": 1}, 1),
        ("[77]", {"result": [77]}, [77], 2),
        ("[77]", {"result": "[77]"}, [77], 2),
        ('{"id": 77}', {"result": [{"id": 77}]}, {"id": 77}, 3),
        ('{"id": 77, "a": 1}', {"id": 77, "a": True}, {"id": 77, "a": 1}, 3),
    ],
)
def test_structured_content_is_exact_and_is_sent_only_if_it_says_something_new(text, structured, data, copies):
    sent = msgspec.json.encode(succeeded(text, structured))
    result = msgspec.json.decode(sent, type=Result)
    assert json.dumps([result.data, result.structured]) == json.dumps([data, structured])
    assert (with_data(result, 0).structured, sent.count(b"77")) == (structured, copies)


async def test_structured_content_and_resources_are_read_by_a_later_step_after_a_resume(unruly):
    tries = []

    def take(value):
        tries.append(value)
        if len(tries) == 1:
            raise OSError("not yet")

    read = cel("[x.data, x.structured.rows, x.resources]")
    plan = sequence(sequence(do("s.act", {"result": REPLY}), bind="x"), do("take", {"value": read}))
    async with Runtime(mcp=unruly().mcp, functions={"take": take}) as runtime:
        failed = await finish(await runtime.start(plan))
        await finish(await runtime.resume(failed.run))
    assert tries == [[{"count": 1}, ROWS, [FILE, LINK]]] * 2


async def test_structured_content_is_redacted(unruly, monkeypatch):
    monkeypatch.setenv("KEY", "a-long-secret")
    reply = REPLY | {"structuredContent": {"key": "a-long-secret"}}
    ran = await run_plan(do("s.act", {"result": reply}), mcp=unruly().mcp, config={"secrets": ["KEY"]})
    assert ran.result.structured == {"key": "[redacted]"}


async def test_a_resource_is_read_from_the_only_server_that_can_be_meant(unruly):
    def having(**resources):
        return unruly(capabilities={"resources": {}}, resources={f"x:{k}": v for k, v in resources.items()}).entry

    servers = {"a": having(rows={"text": "[1]"}, both={"text": "a"}), "b": having(both={"blob": "AAAA"})}
    async with Runtime(mcp={"mcpServers": servers | {"plain": unruly().entry}}) as runtime:

        async def read(**args):
            return (await finish(await runtime.start(do("executor.read_resource", args)))).result

        rows = await read(uri="x:rows")
        assert (rows.text, rows.data, rows.resources) == ("[1]", [1], [{"uri": "x:rows", "text": "[1]"}])
        assert (await read(uri="x:both", server="b")).resources == [{"uri": "x:both", "blob": "AAAA"}]
        assert (await read(uri="x:both")).failure.hint == "Give server: one of a, b."
        assert (await read(uri="x:none", server="a")).failure.kind == "TOOL_ERROR"
        assert "Did you mean 'plain'" in (await read(uri="x:rows", server="plane")).failure.hint


@dataclass
class Point:
    x: int


class Order(pydantic.BaseModel):
    count: int


async def test_a_function_is_described_by_its_return_annotation():
    def points() -> list[Point]: ...
    def order() -> Order: ...
    def text() -> str: ...
    def nothing() -> None: ...
    def unknown(): ...

    async with Runtime(functions={each.__name__: each for each in (points, order, text, nothing, unknown)}) as runtime:
        schemas = {tool.name: tool.output_schema for tool in await runtime.tools()}
    assert schemas["points"]["$defs"]["Point"]["properties"] == {"x": {"type": "integer"}}
    assert schemas["order"]["properties"]["count"]["type"] == "integer"
    assert list(schemas["run_command"]["properties"]) == ["exit_code", "stderr"]
    assert [schemas[name] for name in ("text", "nothing", "unknown")] == [None] * 3
