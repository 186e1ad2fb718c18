"""Exports spans where the standard OTEL_* variables ask for it. A program that embeds planrun sets that up itself."""

import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from planrun._faces.cli.display.text import complain
from planrun._plan.results import Result
from planrun._plan.stop import Stop
from planrun._tools.provider import Attempt
from planrun._tools.threads import Threads
from planrun._tracing import has_provider

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

_FLUSH_SECONDS = 3
# Steps can end faster than their spans are sent, and the SDK drops what its queue of 2,048 does not hold.
_QUEUED_SPANS = 65_536


@asynccontextmanager
async def exporting(hurry: Stop) -> AsyncIterator[None]:
    """Trouble with tracing is reported, and never stops a run."""
    flush = None
    try:
        if (names := _exporters_asked_for()) and not has_provider():
            flush = _set_provider(names)
    except ImportError:
        complain("planrun: OTEL_* variables ask for traces, but none will be sent. Install 'planrun[otel]'.")
    except (ValueError, OSError) as error:
        complain(f"planrun: no traces will be sent: {error}")
    if has_provider():
        from opentelemetry import context, propagate

        context.attach(propagate.extract({name.lower(): value for name, value in os.environ.items()}))
    try:
        yield
    finally:
        if flush:
            with Stop(hurry) as stop, stop.after(_FLUSH_SECONDS):
                if isinstance(await Threads().run(flush, Attempt(stop)), Result):
                    complain("planrun: the last spans could not be sent in time. Is the collector running?")


def _setting(*names: str) -> str:
    return next(filter(None, (os.environ.get(f"OTEL_{name}", "").strip().lower() for name in names)), "")


def _exporters_asked_for() -> set[str]:
    if _setting("SDK_DISABLED") == "true":
        return set()
    implied = "otlp" if _setting("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT") else ""
    return {name.strip() for name in (_setting("TRACES_EXPORTER") or implied).split(",")} - {"", "none"}


def _set_provider(names: set[str]) -> Callable[[], object]:
    from opentelemetry import trace
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "planrun"}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    queued = None if _setting("BSP_MAX_QUEUE_SIZE") else _QUEUED_SPANS
    for exporter in list(map(_exporter, names)):
        provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=queued))
    trace.set_tracer_provider(provider)
    return provider.force_flush


def _exporter(name: str) -> "SpanExporter":
    if name == "console":
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter

        # Standard output belongs to --json, or to an MCP client.
        return ConsoleSpanExporter(out=sys.stderr)
    if name != "otlp":
        raise ValueError(f"OTEL_TRACES_EXPORTER must be otlp, console or none, not {name!r}.")
    protocol = _setting("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL") or "http/protobuf"
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as OverGrpc

        return OverGrpc()
    if protocol != "http/protobuf":
        raise ValueError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc, not {protocol!r}.")
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter()
