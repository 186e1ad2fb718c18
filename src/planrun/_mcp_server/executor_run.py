"""FIST-Mbt's `executor_run`, as a plan of one task. So it has the policy, the journal and a true cancel."""

import asyncio
import math
from dataclasses import replace
from typing import Any

from planrun._journal.ledger import Ledger
from planrun._mcp_server.following import follow
from planrun._plan.errors import Mistake
from planrun._plan.results import Result
from planrun._plan.wording import shorten
from planrun._runtime.core import Core
from planrun._tasks.office import Office
from planrun._tasks.order import directory_of, read_order
from planrun._tasks.routers import router_for

_TIMEOUT_MS = 180_000
_CONTENT = 32_000


class ExecutorRun:
    def __init__(self, core: Core, budget: float | None) -> None:
        self._core = core
        self._budget = budget

    async def executor_run(
        self,
        project_dir: str,
        executor: str,
        prompt: str,
        model: str = "",
        namespace: str = "default",
        timeout_ms: int = _TIMEOUT_MS,
        dry_run: bool = False,
        config_json: dict[str, Any] | str = "",
    ) -> dict[str, Any]:
        """Run one agent on a prompt."""
        core = self._core
        timeout_ms = timeout_ms if timeout_ms > 0 else _TIMEOUT_MS
        args = {"task": prompt, "executor": executor, "dir": project_dir} | ({"model": model} if model.strip() else {})

        def look_ahead(ledger: Ledger) -> tuple[Office, dict[str, Any]]:
            router = router_for(
                ledger, core.shared.office.models, project_dir, namespace, config_json, save=not dry_run
            )
            office, order = replace(core.shared.office, models=router.settings, router=router.name), read_order(args)
            if office.choose(ledger, args).is_handed_over:
                raise Mistake(f"{executor!r} is a client or a person, and no program.", "Give it a task with run_plan.")
            if isinstance(directory := directory_of(order, office.workspace), Result):
                assert directory.failure is not None
                raise Mistake(directory.failure.message, directory.failure.hint)
            return office, office.preview(ledger, args, order, directory)

        try:
            office, ahead = await core.shared.office.books.transact(look_ahead)
        except Mistake as mistake:
            return {"ok": False, "executor": executor, "error": f"{mistake.message} {mistake.hint}".strip()}
        receipt = {
            "executor": executor,
            "model": ahead["model"],
            "route": ahead["route"] and {"decision": ahead["route"]},
        }
        receipt |= {"binary": ahead["argv"][0]} if "argv" in ahead else {}
        if dry_run:
            return receipt | _dry_run(ahead, timeout_ms)
        plan = core.read({"op": "do", "op_id": "task", "timeout": timeout_ms / 1000, **args})
        run = await core.start(plan, {}, None, self._budget, core.shared._replace(office=office))
        try:
            await follow(run, math.inf, until_asked=False)
        except asyncio.CancelledError:
            run.controls.cancel("the client cancelled its request")
            raise
        return receipt | {"run": run.id} | _outcome(run.task.result().result, ahead)


def _dry_run(ahead: dict[str, Any], timeout_ms: int) -> dict[str, Any]:
    told = {"ok": True, "executed": False, "dry_run": True, "quota_touched": False, "hint": "Nothing ran."}
    if "argv" in ahead:
        return told | {"argv": ahead["argv"][1:], "workdir": ahead["dir"], "timeout_ms": timeout_ms}
    return told | {key: ahead[key] for key in ("url", "request_body") if key in ahead}


def _outcome(result: Result, ahead: dict[str, Any]) -> dict[str, Any]:
    task, failure = result.data or {"attempts": [], "model": "", "cost": 0.0}, result.failure
    was_called = result.effect != "none"
    code = task["attempts"][-1]["code"] if task["attempts"] else None
    told = {
        key: task[key] for key in ("model", "tokens_in", "tokens_out", "duration_ms", "changed_files") if key in task
    }
    return told | {
        "ok": result.ok,
        "executed": was_called,
        "retried": [attempt["model"] for attempt in task["attempts"][:-1]],
        "quota": f"recorded({task['model']})"
        if ahead["route"] and was_called
        else "not_routed(no pool chose the model)",
        **({"http_status": code or 0} if "url" in ahead else {"exit_code": -1 if code is None else max(code, -1)}),
        "failure_kind": failure.kind if failure else "NONE" if result.ok else "UNKNOWN",
        "cost_estimate": task["cost"],
        "content": shorten(result.text, _CONTENT),
        "error" if "url" in ahead else "error_tail": failure.message if failure else "" if result.ok else "canceled",
        "hint": failure.hint if failure else "",
    }
