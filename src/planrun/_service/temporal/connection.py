"""Connects to Temporal. The namespace, TLS and the API key come from its own variables and config file."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import msgspec
from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowQueryFailedError
from temporalio.converter import CompositePayloadConverter, DataConverter, EncodingPayloadConverter
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError, RPCStatusCode

from planrun._engine.operators import load_plan
from planrun._plan.errors import ConfigError, JournalError
from planrun._plan.nodes import Json, Node
from planrun._plan.tree import Tree

_PASSING = (RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED, RPCStatusCode.FAILED_PRECONDITION)

logging.getLogger("temporalio").addHandler(logging.NullHandler())


def _stored(tree: Tree) -> Node:
    return tree.root


def _loaded(_: type[Tree], stored: Json) -> Tree:
    return Tree(load_plan(stored))


class _Json(EncodingPayloadConverter):
    @property
    def encoding(self) -> str:
        return "json/plain"

    def to_payload(self, value: Any) -> Payload:
        return Payload(metadata={"encoding": self.encoding.encode()}, data=msgspec.json.encode(value, enc_hook=_stored))

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        return msgspec.json.decode(payload.data, type=type_hint or Any, dec_hook=_loaded)


class _Payloads(CompositePayloadConverter):
    def __init__(self) -> None:
        super().__init__(_Json())


CONVERTER = DataConverter(payload_converter_class=_Payloads)


@cache
def _runtime() -> Runtime:
    """Left to itself, Temporal's core writes to the terminal, in colour, over a run's display or its JSON."""
    forwarding = LogForwardingConfig(
        logging.getLogger("temporalio.core"), prepend_target_on_message=False, append_log_fields_to_message=False
    )
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(TelemetryFilter("WARN", "ERROR"), forwarding)))


async def connect(address: str, identity: str | None = None) -> Client:
    try:
        settings = ClientConfig.load_client_connect_config()
        settings["target_host"] = address
        return await Client.connect(**settings, data_converter=CONVERTER, identity=identity, runtime=_runtime())
    except (RuntimeError, ValueError, OSError) as error:
        cause = "the connection was refused" if "ConnectionRefused" in str(error) else str(error)[:500]
        raise ConfigError(f"Temporal cannot be reached at {address}: {cause}.") from None


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        hint = " A run can be read and steered only while a planrun worker is up." if error.status in _PASSING else ""
        raise JournalError(f"Temporal answered: {error.message.rstrip('.')}.{hint}") from None
    except WorkflowQueryFailedError as error:
        raise JournalError(f"The run's history cannot be read: {error.message}") from None
