"""Who may call: the address, TLS and the bearer token."""

import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from planrun._faces.listening import Listen, bears, read_listen, read_token
from planrun._plan.errors import ConfigError


class Access(NamedTuple):
    listen: Listen
    tls: grpc.ServerCredentials | None
    token: str | None

    @property
    def is_open_to_all(self) -> bool:
        return not (self.listen.host.is_loopback or self.tls or self.token)


def read_access(listen: str, tls_cert: str | None, tls_key: str | None, token_file: str | None) -> Access:
    return Access(read_listen(listen), _read_tls(tls_cert, tls_key), read_token(token_file))


def _read_tls(cert: str | None, key: str | None) -> grpc.ServerCredentials | None:
    if not (cert or key):
        return None
    if not (cert and key):
        raise ConfigError("TLS needs both --tls-cert and --tls-key.")
    try:
        # gRPC would only say, later, that it cannot listen.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
        return grpc.ssl_server_credentials([(Path(key).read_bytes(), Path(cert).read_bytes())])
    except OSError as error:
        raise ConfigError(f"{cert} and {key} are not a PEM certificate and its unencrypted key: {error}.") from None


class RequireToken(grpc.aio.ServerInterceptor):
    """Standard health checks pass without it, since probes cannot send one."""

    def __init__(self, token: str) -> None:
        self._token = token

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        given = dict(details.invocation_metadata or ()).get("authorization", "")
        if bears(str(given), self._token) or details.method.startswith("/grpc.health.v1.Health/"):
            return await continuation(details)
        return grpc.stream_stream_rpc_method_handler(_turn_away)


async def _turn_away(_: object, context: Any) -> None:
    await context.abort(grpc.StatusCode.UNAUTHENTICATED, "Send the metadata 'authorization: Bearer TOKEN'.")
