"""What planrun adds to each request of the SDK: a fuller span, and tolerance of slips in its result."""

from typing import Any

from mcp.client import MCPMessage, SendNext
from opentelemetry.trace import Span, Status, get_current_span

OUTPUT_SCHEMA = "planrun/outputSchema"
"""Where a tool's `_meta` has its output schema, out of the way of the SDK: one odd schema would cost it all tools."""


async def forgive(message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
    """Even out harmless slips, for which the SDK would refuse every tool, or a call that has done its work."""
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
    """Arguments are an object, whether or not their schema says so."""
    schema, output = tool.get("inputSchema"), tool.get("outputSchema")
    kept = {key: value for key, value in tool.items() if key != "outputSchema"}
    kept["_meta"] = {OUTPUT_SCHEMA: output} if isinstance(output, dict) else {}
    return kept | {"inputSchema": (schema if isinstance(schema, dict) else {}) | {"type": "object"}}


def describe_request(message: MCPMessage[Any], is_stdio: bool) -> None:
    """The SDK makes a span for each request, and passes its context on. Bring the span up to the conventions."""
    span = get_current_span()
    # A notification has no span, so the current one is somebody else's.
    if message.is_notification or not span.is_recording():
        return
    _keep_messages_out(span)
    span.update_name(message.method)
    span.set_attribute("network.transport", "pipe" if is_stdio else "tcp")
    if version := message.context.protocol_version:
        span.set_attribute("mcp.protocol.version", version)
    if message.method == "tools/call":
        span.update_name(f"tools/call {message.params['name']}")
        span.set_attribute("gen_ai.tool.name", message.params["name"])


def _keep_messages_out(span: Span) -> None:
    """The SDK would record a server's error text, which may quote arguments and secrets. It has no setting for that."""
    set_status = span.set_status

    def without_text(status: Any, description: str | None = None) -> None:
        set_status(status.status_code if isinstance(status, Status) else status)

    getattr(span, "__dict__", {}).update(set_status=without_text, record_exception=lambda *_, **__: None)
