"""The SDK makes a span for each request, and passes its context on. This brings the span up to the conventions."""

from typing import Any

from mcp.client import MCPMessage
from opentelemetry.trace import get_current_span


def describe_request(message: MCPMessage[Any], is_stdio: bool) -> None:
    span = get_current_span()
    # A notification has no span, so the current one is somebody else's.
    if message.is_notification or not span.is_recording():
        return
    span.update_name(message.method)
    span.set_attribute("network.transport", "pipe" if is_stdio else "tcp")
    if version := message.context.protocol_version:
        span.set_attribute("mcp.protocol.version", version)
    if message.method == "tools/call":
        span.update_name(f"tools/call {message.params['name']}")
        span.set_attribute("gen_ai.tool.name", message.params["name"])
