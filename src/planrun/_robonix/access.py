"""Who may call: the address, TLS and the bearer token."""

import hmac
import ipaddress
import os
import re
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from planrun._plan.errors import ConfigError, PlanError
from planrun._plan.reading.text import decode

_TOKEN_VARIABLE = "PLANRUN_TOKEN"
_ADDRESS = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<v4>[^:]+)):(?P<port>[0-9]{1,5})")


class Listen(NamedTuple):
    host: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if self.host.version == 6 else f"{self.host}:{self.port}"

    def advertised(self) -> "Listen":
        """No one can connect to "every interface"."""
        return self._replace(host=ipaddress.IPv4Address("127.0.0.1")) if self.host.is_unspecified else self


def read_listen(text: str) -> Listen:
    if (parts := _ADDRESS.fullmatch(text.strip())) and int(parts["port"]) < 2**16:
        host = parts["v6"] or parts["v4"]
        try:
            return Listen(ipaddress.ip_address("127.0.0.1" if host == "localhost" else host), int(parts["port"]))
        except ValueError:
            pass
    raise ConfigError(f"Cannot listen on {text!r}. Give a numeric address and a port, such as 127.0.0.1:50061.")


class Access(NamedTuple):
    listen: Listen
    tls: grpc.ServerCredentials | None
    token: str | None

    @property
    def is_open_to_all(self) -> bool:
        return not (self.listen.host.is_loopback or self.tls or self.token)


def read_access(listen: str, tls_cert: str | None, tls_key: str | None, token_file: str | None) -> Access:
    # Taken out of the environment, so that the commands which plans run do not inherit it.
    token = os.environ.pop(_TOKEN_VARIABLE, None)
    if token_file:
        try:
            token = decode(Path(token_file).read_bytes())
        except (OSError, PlanError) as error:
            raise ConfigError(f"The token file {token_file} cannot be read: {error}") from None
    if token is not None and not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise ConfigError(f"The token in {token_file or _TOKEN_VARIABLE} must be one word of printable ASCII.")
    return Access(read_listen(listen), _read_tls(tls_cert, tls_key), token)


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
        self._token = token.encode()

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        given = dict(details.invocation_metadata or ()).get("authorization", "")
        scheme, _, token = str(given).partition(" ")
        has_token = scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode(), self._token)
        if has_token or details.method.startswith("/grpc.health.v1.Health/"):
            return await continuation(details)
        return grpc.stream_stream_rpc_method_handler(_turn_away)


async def _turn_away(_: object, context: Any) -> None:
    await context.abort(grpc.StatusCode.UNAUTHENTICATED, "Send the metadata 'authorization: Bearer TOKEN'.")
