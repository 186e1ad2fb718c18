"""The SDK makes a span for each request, and passes its context on. This brings the span up to the conventions."""

from typing import Any

from mcp.client import MCPMessage
from opentelemetry.trace import Span, Status, get_current_span


def describe_request(message: MCPMessage[Any], is_stdio: bool) -> None:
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
