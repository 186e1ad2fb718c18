"""Evens out harmless slips in results, for which the SDK would refuse every tool, or a call that has done its work."""

from typing import Any

from mcp.client import MCPMessage, SendNext


async def forgive(message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
    result = await call_next(message)
    if message.method == "tools/list" and isinstance(tools := result.get("tools"), list):
        return result | {"tools": [_tool(tool) for tool in tools if isinstance(tool, dict)]}
    if message.method in ("tools/call", "tasks/result"):
        stated = {key: value for key, value in result.items() if value is not None}
        # The SDK knows no tasks, and would refuse one for its lack of content.
        is_task = "task" in stated and "task" in message.params
        return {"content": []} | stated if is_task or "structuredContent" in stated else stated
    return result


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    """Output schemas are never used here. Arguments are an object, whether or not their schema says so."""
    schema = tool.get("inputSchema")
    kept = {key: value for key, value in tool.items() if key != "outputSchema"}
    return kept | {"inputSchema": (schema if isinstance(schema, dict) else {}) | {"type": "object"}}
