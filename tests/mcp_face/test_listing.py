"""What a planner is told of tools and their results."""

import json

import pytest

from planrun import Journal
from planrun._journal.shapes import shape_of
from planrun._plan.results import succeeded
from planrun._tools.provider import Tool
from planrun._tools.summaries import listing_of, result_shape, tool_in_full
from tests.mcp_face.host import hosting_here
from tests.support.plans import do, for_each, sequence, shell
from tests.support.programs import planrun
from tests.support.servers import Unruly

ROW = {"type": "object", "properties": {"id": {"type": "integer", "description": "Never reused."}}, "required": ["id"]}
ROWS = {"type": "object", "properties": {"result": {"type": "array", "items": {"$ref": "#/$defs/Row"}}}}
LIMIT = {"anyOf": [{"type": "integer", "maximum": 50}, {"type": "null"}], "default": 20, "description": "A page."}
LISTED = {
    "name": "rows",
    "description": "List rows.\n\n    They come in pages.",
    "inputSchema": {"type": "object", "properties": {"limit": LIMIT}},
    "outputSchema": ROWS | {"$defs": {"Row": ROW}},
}
IN_FULL = """s.rows(limit?: integer|null)
    List rows.
    They come in pages.
    limit: A page. (default 20, at most 50)
    -> .structured.result: [{id: int}]
    .structured.result[].id: Never reused."""


async def test_few_tools_are_listed_in_full_and_many_in_brief(tmp_path):
    tools = [LISTED] + [LISTED | {"name": f"other{number}", "description": "Go. " * 100} for number in range(60)]
    async with hosting_here(mcp=Unruly("stdio", tmp_path / "log", {"tools": tools}).mcp) as host:
        assert await host.text("list_capabilities", query="s.rows") == IN_FULL
        everything = await host.text("list_capabilities")
    assert "s.rows(limit?: integer|null)\n    List rows.\n    -> .structured.result: [{id: int}]\n" in everything
    assert "cut short" in everything


async def test_a_tool_with_no_schema_shows_the_shape_of_its_last_result_until_that_is_pruned(workspace, tmp_path):
    server = Unruly("stdio", tmp_path / "log", {})
    (workspace / ".mcp.json").write_text(json.dumps(server.mcp))
    async with hosting_here(mcp=server.mcp) as host:
        assert "->" not in await host.text("list_capabilities", query="s.act")
        items = [{"first": 1}, {"who": "Ada", "n": [1]}]
        await host("run_plan", plan=for_each(do("s.act", {"$cel": "item"}), in_=items))
        shape = ".data: {n: [int], who: string} (last time)"
        assert (await host.text("list_capabilities", query="s.act")).endswith(shape)
        assert json.loads(planrun("tools", "s.act", "--json").stdout)["tools"][0]["result"] == shape
        with Journal() as journal:
            journal.prune(0)
        assert "->" not in await host.text("list_capabilities", query="s.act")


@pytest.mark.parametrize(
    ("value", "shape"),
    [
        ([{"id": 1, "to": None}, {"id": 2.5, "to": "x", "on": True}], "[{id: number, to: null|string, on?: bool}]"),
        ({"rows": [], "next": [], "sha256": "a"}, "{rows: [any], next: [any], sha256: string}"),
        ({"ada@example.com": 1}, "{<key>: int}"),
        ({"total": 2, "u1": 1, "ord_7": 1, "user1": 1, "user2": 1, "a/b": 1}, "{total: int, <key>: int}"),
        ({"ada": {"age": 1}, "bob": {"age": 2}}, "{<key>: {age: int}}"),
        ({"Ada": 1, "Bob": 2}, "{<key>: int}"),
        ({"rates": {"USD": 1.5}}, "{rates: {<key>: number}}"),
        ([{"ada": 1}, {"bob": 2}], "[{<key>: int}]"),
        ({"by": {"ada": 1, "bob": 2}, "best": "bob"}, "{by: {<key>: int}, best: string}"),
        ({"asked": {"age": 1}}, "{<key>: {age: int}}"),
    ],
)
def test_a_shape_has_no_values_and_no_keys_that_are_data(value, shape):
    shapes = {"s.t": shape_of(succeeded(json.dumps(value)), {"name": "asked"})}
    assert result_shape(Tool("s", "t", "", {}), shapes) == f".data: {shape} (last time)"


def test_text_that_the_sdk_wraps_is_shown_as_text():
    wrapped = {"type": "object", "properties": {"result": {"type": "string"}}}
    tool = Tool("s", "t", "", {}, output_schema=wrapped)
    shown = [result_shape(tool, {"s.t": shape_of(succeeded(text, {"result": text}), {})}) for text in ("hi", "[1]")]
    assert shown == [".text", ".text; last time .data: [int]"]


@pytest.mark.parametrize(
    "schema",
    [
        {"anyOf": [{"$ref": "#"}] * 50},
        {"properties": {str(number): {"$ref": "#"} for number in range(50)}},
        {"type": [1], "properties": {"a": True, "b": {"items": [], "enum": 3, "$ref": "#/no/where"}}, "required": 1},
    ],
)
def test_any_schema_can_be_listed(schema):
    tool = Tool("s", "t", "", schema, output_schema=schema)
    assert listing_of([tool], {}) == ([tool_in_full(tool, {})], True)
    assert len(tool_in_full(tool, {})) < 20_000


async def test_a_saved_plan_shows_the_shape_of_what_it_last_computed(workspace):
    (workspace / "plans").mkdir()
    plan = sequence(shell("echo private", bind="said"), result="{'words': said.lines}")
    (workspace / "plans" / "say.json").write_text(json.dumps(plan))
    async with hosting_here() as host:
        await host("run_plan", plan=do("plans.say"))
        listed = await host.text("list_capabilities", query="plans")
    assert listed == "plans.say()\n    -> .data: {words: [string]} (last time)"
