"""One provider that Atlas lists. Its tools are its MCP contracts, named by their ids.

A step costs one Query. Endpoints, sessions and a skill's activation are kept for as long as the session lasts: a
provider that has restarted has forgotten its session, and then all three are made anew.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from planrun._plan.errors import Mistake
from planrun._plan.nodes import Json
from planrun._plan.results import FailureKind, Result, failed, parse_container
from planrun._plan.stop import Interrupt, Stop
from planrun._process.runner import Command
from planrun._providers.jobs import with_jobs
from planrun._providers.mcp.provider import McpServer
from planrun._providers.mcp.servers_file import Address
from planrun._providers.provider import Attempt, Tool, Unavailable
from planrun._robonix.atlas.activation import activate, is_skill
from planrun._robonix.atlas.client import Atlas, AtlasError
from planrun._robonix.atlas.shared_work import SharedWork
from planrun._robonix.contracts import lenient
from planrun._robonix.stubs import atlas_pb2

_STDIO = "stdio://"


class Surroundings(NamedTuple):
    atlas: Atlas
    own_id: str
    make_server: Callable[[str, Callable[[], Command | Address]], McpServer]
    stdio_directory: Path | None
    """Where a `stdio://` endpoint starts, if those are allowed."""
    work: SharedWork
    refresh: Callable[[str], Awaitable[object]]


class _Link(NamedTuple):
    endpoint: str
    channel_id: str
    server: McpServer


class AtlasProvider:
    def __init__(self, name: str, surroundings: Surroundings) -> None:
        self._name = name
        self._around = surroundings
        self._entry = atlas_pb2.CapabilityProvider()
        self._tools: Mapping[str, Tool] = {}
        self._links: dict[str, _Link] = {}
        self._activated = False

    def update(self, entry: atlas_pb2.CapabilityProvider) -> None:
        if entry.capabilities != self._entry.capabilities:
            contracts = (each for each in entry.capabilities if each.transport == atlas_pb2.TRANSPORT_MCP)
            self._tools = with_jobs({each.contract_id: self._describe(each) for each in contracts}, {})
        if entry.state == atlas_pb2.STATE_ACTIVE:
            # From here on Atlas's word counts. If it says INACTIVE later, the skill has gone idle or restarted.
            self._activated = False
        self._entry = entry

    def _describe(self, capability: atlas_pb2.Capability) -> Tool:
        schema = parse_container(capability.params.mcp.input_schema_json)
        schema = schema if isinstance(schema, dict) else {}
        return lenient(Tool(self._name, capability.contract_id, capability.description, schema))

    async def tools(self) -> Mapping[str, Tool]:
        return self._tools

    async def call(self, tool: Tool, args: dict[str, Json], attempt: Attempt) -> Result:
        result, turned_away = await self._send(tool, args, attempt)
        if turned_away:
            # It was never read. The provider may have restarted, at another address.
            result, _ = await self._send(tool, args, attempt)
        return result

    async def _send(self, tool: Tool, args: dict[str, Json], attempt: Attempt) -> tuple[Result, bool]:
        try:
            with Interrupt(attempt.stop):
                server, name = await self._prepare(tool, attempt.follows_up)
        except Unavailable as unavailable:
            return unavailable.result, False
        if attempt.stop.cause:
            return attempt.stop.result("none"), False
        result, _ = await server.send_once(replace(tool, name=name), args, attempt)
        return result, result.effect == "none" and server.has_lost_its_session

    async def _prepare(self, tool: Tool, follows_up: bool) -> tuple[McpServer, str]:
        """The server, with its session open, and what it calls the tool."""
        around = self._around
        link = self._links.get(tool.name)
        if link and link.server.has_lost_its_session:
            self._activated = False
        # A job's status and cancel never wait for an activation.
        if (
            not follows_up
            and is_skill(self._entry)
            and not (self._activated or self._entry.state == atlas_pb2.STATE_ACTIVE)
        ):
            await around.work.join((self._name, "activate"), self._activate)
        server = await self._server(tool.name)
        for contract in tool.job or ():
            # Now, so that a cancel needs nothing of Atlas.
            await self._server(contract)
        return server, _name_on_server(tool.name, await server.tools())

    async def _activate(self) -> None:
        await activate(self._around.atlas, self._entry)
        self._activated = True
        with suppress(Unavailable):
            await self._around.refresh(self._name)

    async def _server(self, contract: str) -> McpServer:
        link = self._links.get(contract)
        if link is None or link.server.has_lost_its_session:
            link = await self._around.work.join((self._name, "link", contract), partial(self._link, contract))
        return link.server

    async def _link(self, contract: str) -> _Link:
        around, old = self._around, self._links.get(contract)
        try:
            opened = await around.atlas.connect(
                around.own_id, self._name, contract, atlas_pb2.TRANSPORT_MCP, patient=not old
            )
            endpoint, channel_id = opened.endpoint, opened.channel_id
        except AtlasError as error:
            if old is None:
                kind: FailureKind = "NETWORK_ERROR" if error.unreachable else "NOT_EXECUTABLE"
                raise Unavailable(
                    failed(kind, str(error), "Check that Atlas and the provider are up.", "none")
                ) from None
            # Atlas may be down, or have restarted empty, while a robot still has to be stopped.
            endpoint, channel_id = old.endpoint, old.channel_id
        live = (each.server for each in self._links.values() if each.endpoint == endpoint)
        server = next((each for each in live if not each.has_lost_its_session), None)
        link = self._links[contract] = _Link(
            endpoint, channel_id, server or around.make_server(self._name, partial(self._target, endpoint))
        )
        if old:
            around.work.start(object(), partial(self._retire, old))
        return link

    async def _retire(self, old: _Link) -> None:
        if all(link.channel_id != old.channel_id for link in self._links.values()):
            await self._around.atlas.disconnect(old.channel_id)
        if all(link.server is not old.server for link in self._links.values()):
            await old.server.aclose(Stop())

    def _target(self, endpoint: str) -> Command | Address:
        if not endpoint.startswith(_STDIO):
            url = endpoint if endpoint.startswith("http") else f"http://{endpoint}"
            return Address(url if "/mcp" in url else f"{url.rstrip('/')}/mcp", {}, "http")
        directory, argv = self._around.stdio_directory, endpoint.removeprefix(_STDIO).split()
        if directory is None:
            message = "Atlas gives a stdio:// endpoint, which would start a program here; that needs --allow-stdio."
            raise Mistake(message, "Allow it only if all who can register with Atlas may run programs here.")
        if not argv:
            raise Mistake("its stdio:// endpoint names no program.", "Correct its declaration.")
        return Command(argv, directory, os.environ)

    async def aclose(self, hurry: Stop) -> None:
        links = list(self._links.values())
        await asyncio.gather(
            *(server.aclose(hurry) for server in {link.server for link in links}),
            *(self._around.atlas.disconnect(link.channel_id) for link in links),
        )


def _name_on_server(contract: str, listed: Mapping[str, Tool]) -> str:
    """Robonix's name is the last segment. Two jobs on one server would share `status`, so a longer name comes first."""
    *before, last = contract.split("/")
    longer = (
        [contract, f"{before[-1]}/{last}", f"{before[-1]}_{last}"] if before and last in ("status", "cancel") else []
    )
    return next((name for name in longer if name in listed), last)
