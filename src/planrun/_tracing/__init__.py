"""OpenTelemetry spans. Nothing here imports OpenTelemetry until the process has a tracer provider."""

import sys
from typing import TYPE_CHECKING

from planrun._plan.nodes import Node

if TYPE_CHECKING:
    from planrun._tracing.run_trace import RunTrace


def has_provider() -> bool:
    # Whoever has set one has imported the module.
    if "opentelemetry.trace" not in sys.modules:
        return False
    from opentelemetry import trace

    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def trace_of(run_id: str, root: Node) -> "RunTrace | None":
    """Begins the run's span, under the caller's current one. None if tracing is off."""
    if not has_provider():
        return None
    from planrun._tracing.run_trace import RunTrace

    return RunTrace(run_id, root)
