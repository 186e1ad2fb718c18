"""Calls to Atlas. Each has a deadline."""

import asyncio
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from planrun._faces.robonix.stubs import atlas_pb2

_DEADLINE_SECONDS = 3
_SERVICE = atlas_pb2.DESCRIPTOR.services_by_name["Atlas"]
# gRPC's own wait between tries grows to two minutes.
_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", 64 * 2**20),
]


class AtlasError(Exception):
    def __init__(self, method: str, error: grpc.aio.AioRpcError) -> None:
        super().__init__(f"{method} failed: {error.code().name}: {error.details()}")
        self.unreachable = error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


def open_channel(endpoint: str) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(endpoint.strip().removeprefix("http://").rstrip("/"), options=_OPTIONS)


class Atlas:
    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint
        self._channel = open_channel(endpoint)
        self._watch: asyncio.Task[None] | None = None

    async def call(
        self, method: str, request: Message, *, seconds: float = _DEADLINE_SECONDS, patient: bool = True
    ) -> Any:
        """A patient call waits out its deadline for an Atlas that is restarting. Raises AtlasError."""
        response_type = GetMessageClass(_SERVICE.methods_by_name[method].output_type)
        stub: Any = self._channel.unary_unary(f"/{_SERVICE.full_name}/{method}")
        try:
            return response_type.FromString(
                await stub(request.SerializeToString(), timeout=seconds, wait_for_ready=patient)
            )
        except grpc.aio.AioRpcError as error:
            raise AtlasError(method, error) from None

    async def connect(
        self, consumer: str, provider: str, contract: str, transport: atlas_pb2.Transport, *, patient: bool = True
    ) -> atlas_pb2.ConnectCapabilityResponse:
        request = atlas_pb2.ConnectCapabilityRequest(
            consumer_id=consumer, provider_id=provider, contract_id=contract, transport=transport
        )
        channel: atlas_pb2.ConnectCapabilityResponse = await self.call("ConnectCapability", request, patient=patient)
        return channel

    async def disconnect(self, channel_id: str) -> None:
        with suppress(AtlasError):
            request = atlas_pb2.DisconnectCapabilityRequest(channel_id=channel_id)
            await self.call("DisconnectCapability", request, seconds=1, patient=False)

    async def connection_lost(self, within: float) -> None:
        """Return when the connection drops, or after `within` seconds."""
        # gRPC holds on to a watch that is given up, so one serves until the connection does drop.
        if self._watch is None or self._watch.done():
            self._watch = asyncio.create_task(self._channel.wait_for_state_change(grpc.ChannelConnectivity.READY))
        await asyncio.wait([self._watch], timeout=within)

    async def aclose(self) -> None:
        if self._watch:
            self._watch.cancel()
        await self._channel.close()
