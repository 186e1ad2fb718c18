"""MCP's own tasks (protocol 2025-11-25), dressed as the start, status and cancel calls of a job."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeAlias

import mcp_types
from mcp.shared.exceptions import MCPError

from planrun._plan.nodes import Json
from planrun._plan.results import Result, failed, with_output
from planrun._plan.stop import Stop
from planrun._plan.wording import shorten
from planrun._tools.mcp.elicitation import Caller, Elicitations
from planrun._tools.mcp.replies import is_relayed_loss, lost_call, result_of, tells_of_loss
from planrun._tools.provider import Attempt, Tool, nobody

Request: TypeAlias = Callable[[str, dict[str, Json]], Awaitable[dict[str, Any]]]

_BY_ID = {"type": "object", "required": ["run_id"]}
_STATES = {"working": "RUNNING", "input_required": "RUNNING", "cancelled": "CANCELED"}
_LOST_ON_THE_WAY = (mcp_types.CONNECTION_CLOSED, mcp_types.REQUEST_TIMEOUT)


class Control(Tool):
    """A method of the protocol, which no plan can call. A server's tool may have the same name."""


def as_job(tool: Tool) -> Tool:
    get, cancel = (Control(tool.provider, method, "", _BY_ID) for method in ("tasks/get", "tasks/cancel"))
    # The protocol has a server mark a task as cancelled at once, whether or not its work goes on.
    return replace(tool, job=(get.name, cancel.name), _controls=(get, cancel), _confirms_stops=False)


def runs_as_task(tool: mcp_types.Tool, server: mcp_types.ServerCapabilities) -> bool:
    support = tool.execution and tool.execution.task_support
    requests = server.tasks and server.tasks.requests
    return support == "required" or (
        support == "optional" and bool(requests and requests.tools and requests.tools.call)
    )


class _Followed(Caller):
    token: str | None = None
    fraction: float | None = None
    fetch: asyncio.Future[dict[str, Any]] | None = None
    """The `tasks/result` that is held open, since that is what carries the task's questions."""


class Tasks:
    """The tasks of one session. A request that fails raises, as the SDK's do."""

    def __init__(self, request: Request, elicitations: Elicitations, most_bytes: int) -> None:
        self._request = request
        self._elicitations = elicitations
        self._most_bytes = most_bytes
        self._followed: dict[str, _Followed] = {}

    async def call(self, tool: Tool, args: dict[str, Json], attempt: Attempt) -> Result:
        if not isinstance(tool, Control):
            return await self._start(tool, args, attempt)
        if "run_id" not in args:
            return failed("CONNECTION_LOST", "The server gave no id for the task.", "See the server's log.", "none")
        task_id = args["run_id"]
        if tool.name == "tasks/get":
            return await self._status(task_id, attempt)
        try:
            await self._request("tasks/cancel", {"taskId": task_id})
        except MCPError as error:
            # So it says of a task that has ended, or that it does not know. The next poll tells which.
            if error.code != mcp_types.INVALID_PARAMS:
                raise
        finally:
            # Only now: a task whose question is dismissed first may carry on without the answer.
            self._leave(task_id)
        return _reply()

    def note_progress(self, progress: mcp_types.ProgressNotificationParams) -> None:
        for followed in self._followed.values():
            if followed.token == progress.progress_token and progress.total:
                followed.fraction = progress.progress / progress.total

    async def _start(self, tool: Tool, args: dict[str, Json], attempt: Attempt) -> Result:
        # The SDK's own progress token would end with this request, and the task's lasts as long as the task.
        token = secrets.token_hex(8)
        params = {"name": tool.name, "arguments": args, "task": {}, "_meta": {"progressToken": token}}
        with self._elicitations.during(attempt):
            reply = await self._request("tools/call", params)
        if "task" not in reply:
            return _reply(outcome=self._result_in(reply))
        task_id = reply["task"].get("taskId") if isinstance(reply["task"], dict) else None
        if not (isinstance(task_id, str) and task_id):
            raise ValueError("its task has no taskId")
        self._follow(task_id, attempt).token = token
        return _reply(run_id=task_id)

    async def _status(self, task_id: str, attempt: Attempt) -> Result:
        # Whoever only looks at a task must not draw its question, which nobody would answer.
        followed = None if attempt.ask is nobody else self._follow(task_id, attempt)
        try:
            task = await self._request("tasks/get", {"taskId": task_id})
        except MCPError as error:
            if error.code != mcp_types.INVALID_PARAMS:
                raise
            self._leave(task_id)
            return _reply(state="FAILED", known=False, detail=shorten(error.message, 300))
        status, detail = str(task.get("status")), task.get("statusMessage")
        if status in ("completed", "failed"):
            outcome = await self._outcome(task_id, status, detail)
            self._leave(task_id)
            return _reply(state="SUCCEEDED" if outcome.ok else "FAILED", outcome=outcome)
        if status not in _STATES:
            raise ValueError(f"its task has the status {shorten(status)!r}")
        if status == "cancelled":
            self._leave(task_id)
        elif status == "input_required" and followed and not _is_promising(followed.fetch):
            followed.fetch = asyncio.ensure_future(self._request("tasks/result", {"taskId": task_id}))
            followed.fetch.add_done_callback(_is_promising)  # An error that is never looked at would be logged.
        interval = task.get("pollInterval")
        return _reply(
            state=_STATES[status],
            detail=detail,
            progress=followed and followed.fraction,
            poll_after=interval / 1000 if isinstance(interval, int | float) else None,
        )

    async def _outcome(self, task_id: str, status: str, detail: Json) -> Result:
        fetch = followed.fetch if (followed := self._followed.get(task_id)) else None
        said = shorten(detail, 2000) if isinstance(detail, str) else ""
        hint = "The task reported this itself. See its server's log."
        try:
            if fetch and _is_promising(fetch):
                result = self._result_in(await asyncio.shield(fetch))
            else:
                result = self._result_in(await self._request("tasks/result", {"taskId": task_id}))
        except MCPError as error:
            if status == "completed" or error.code in _LOST_ON_THE_WAY:
                raise
            message = f"{said} {shorten(error.message, 2000)}".strip()
            is_lost = is_relayed_loss(error) or tells_of_loss(said)
            return lost_call(message) if is_lost else failed("TOOL_ERROR", message, hint, "finished")
        if status == "failed" and tells_of_loss(said):
            return with_output(lost_call(said), result)
        if status == "failed" and result.ok:
            return with_output(failed("TOOL_ERROR", said or "The task failed.", hint, "finished"), result)
        return result

    def _result_in(self, reply: dict[str, Any]) -> Result:
        return result_of(mcp_types.CallToolResult.model_validate(reply, by_name=False), self._most_bytes)

    def _follow(self, task_id: str, attempt: Attempt) -> _Followed:
        if task_id not in self._followed:
            self._followed[task_id] = self._elicitations.tasks[task_id] = _Followed(attempt.ask, Stop())
        return self._followed[task_id]

    def _leave(self, task_id: str) -> None:
        if followed := self._followed.pop(task_id, None):
            del self._elicitations.tasks[task_id]
            followed.over.request()
            if followed.fetch:
                followed.fetch.cancel()

    def leave_all(self) -> None:
        for task_id in list(self._followed):
            self._leave(task_id)


def _is_promising(fetch: asyncio.Future[Any] | None) -> bool:
    return fetch is not None and not (fetch.done() and (fetch.cancelled() or fetch.exception()))


def _reply(**answer: Any) -> Result:
    return Result("succeeded", "finished", data=answer)
