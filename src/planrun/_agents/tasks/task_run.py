"""One task of a run, through its life cycle: claimed, worked on, checked, and perhaps worked on again."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random

from msgspec.structs import replace

from planrun._agents.agent import Agent, AgentResult, Assignment
from planrun._agents.tasks import quota
from planrun._agents.tasks.account import Account, Budget, usage_of
from planrun._agents.tasks.dispatcher import Dispatcher
from planrun._agents.tasks.git import Git, GitFailed
from planrun._agents.tasks.order import Order
from planrun._agents.tasks.roster import Member
from planrun._agents.tasks.routing import note_verdict
from planrun._agents.tasks.site import Site
from planrun._agents.tasks.verifying import verify
from planrun._journal.ledger import Holder, Ledger
from planrun._plan.errors import JournalError, Mistake
from planrun._plan.nodes import Json
from planrun._plan.results import Result, bad_arguments, failed, with_output
from planrun._plan.stop import Stop
from planrun._plan.wording import encodable
from planrun._record.tasks import Task, TaskStatus
from planrun._tools.provider import Attempt, Progress

_NO_MODEL = failed(
    "RATE_LIMIT", "Every model is at its quota, cooling down or unhealthy.", "See when with: planrun models", "none"
)


class TaskRun:
    """A retry stays with the executor that was chosen first."""

    member: Member
    _task: Task

    def __init__(self, dispatcher: Dispatcher, order: Order, directory: Path, account: Account, budget: Budget) -> None:
        self._dispatcher = dispatcher
        self._order = order
        self._account = account
        self._budget = budget
        self.site = Site(Git(dispatcher.processes, directory), order.isolate, dispatcher.worktrees)
        self._holder: Holder | None = None
        self._complaint = ""
        self._is_unaccounted = False
        """Whether an agent has been started, and how it went is not yet on record."""

    async def claim(self, args: dict[str, Json], run_id: str, op_id: str) -> None:
        """Routing and claiming are one transaction, so tasks that start together see each other's load.

        Raises Mistake or JournalError.
        """
        dispatcher, order = self._dispatcher, self._order
        holder = Holder(dispatcher.owner, run_id, op_id)
        directory, description = encodable(str(self.site.directory)), dispatcher.secrets.redact(order.task)
        task = Task(f"{run_id}/{op_id}", directory, description=description, need=order.need, is_leaf=True)

        def route_and_claim(ledger: Ledger) -> None:
            self.member = dispatcher.choose(ledger, args, Random())
            self._task = ledger.put(task.claim(self.member.name), holder)

        await dispatcher.ledger_store.transact(route_and_claim)
        self._holder, self._account.executor = holder, self.member.name

    async def attempt(self, attempt: Attempt, outer: Stop, timeout: float | None) -> Result:
        """The attempt's stop has the task's timeout. `outer` is the stop without it, under which the check runs."""
        result = Result("succeeded", "none")
        try:
            # What the agent and the check say goes into the ledger, and to each other.
            result = self._dispatcher.secrets.redact_result(await self._work(attempt))
            if not outer.cause and result.effect != "unknown":
                result = await self._check(result, attempt, outer, timeout)
            elif result.ok and self._order.check:
                result = with_output(outer.result(result.effect), result)
            async with self.site.delivering(result, outer) as delivered:
                if delivered.ok:
                    await self.leave()
                return with_output(delivered, result)
        except GitFailed as error:
            trouble = error.result
        except (JournalError, OSError) as error:
            trouble = failed("DISPATCH_FAILED", str(error), "Free some space, and look at the task's files.", "none")
        effect = "unknown" if self._is_unaccounted else result.effect
        return await self.site.set_aside(with_output(replace(trouble, effect=effect), result))

    async def _work(self, attempt: Attempt) -> Result:
        """One model after another, for as long as that may help and is safe."""
        dispatcher, stop = self._dispatcher, attempt.stop
        task = self._task
        await self._move(task.retry() if task.status is TaskStatus.Rejected else task.reopen_task().execute(""))
        try:
            agent = dispatcher.agent(self.member, self._task, attempt.ask)
        except Mistake as mistake:
            return bad_arguments(mistake)
        if warning := dispatcher.secrets.warning(self.member.name, self._order.task):
            attempt.report(Progress(message=warning, warning=True))
        if not self._complaint:
            await self.site.start_over(stop)
        if not dispatcher.routes_models(self.member, self._order.model):
            return (await self._try(agent, self._order.model, attempt))[0].result
        result, tried = _NO_MODEL, list[str]()
        while model := await dispatcher.ledger_store.transact(
            lambda ledger: quota.reserve(ledger, dispatcher.models, dispatcher.router, tried)
        ):
            tried.append(model)
            worked, changed = await self._try(agent, model, attempt, is_reserved=True)
            result = worked.result
            may_go_on = worked.another_model_may_help and len(tried) <= dispatcher.models.max_retries
            is_safe = result.effect != "unknown" and (self.site.is_isolated or not changed)
            if not (may_go_on and is_safe) or stop.cause or self._budget.refusal():
                break
            if changed:
                await self.site.start_over(stop)
        return result

    async def _try(
        self, agent: Agent, model: str, attempt: Attempt, is_reserved: bool = False
    ) -> tuple[AgentResult, bool]:
        """How it went, and whether it changed any file."""
        prompt = self._order.task
        if self._complaint:
            prompt += f"\n\nYour last attempt did not pass. Mend it.\n{self._complaint}"
        assignment = Assignment(self._task.id, prompt, model, self.site.directory)
        async with self.site.watching() as changed:
            self._is_unaccounted = not attempt.stop.cause
            worked = AgentResult(attempt.stop.result("none"))
            if self._is_unaccounted:
                worked = await agent.run(assignment, attempt.stop, lambda line: attempt.report(Progress(message=line)))
        usage = usage_of(worked.model, worked.tokens_in, worked.tokens_out, worked.cost)
        self._account.add(usage, worked.result, worked.code, self._dispatcher.secrets.redact(worked.error_type))
        self._budget.spent += usage.cost

        def record(ledger: Ledger) -> None:
            if worked.result.effect != "none":
                ledger.count_execution(self.member.name, usage)
            if is_reserved:
                quota.settle(ledger, self._dispatcher.models, self._dispatcher.router, model, worked)

        await self._dispatcher.ledger_store.transact(record)
        self._is_unaccounted = False
        return worked, bool(changed)

    async def _check(self, result: Result, attempt: Attempt, stop: Stop, timeout: float | None) -> Result:
        dispatcher, argv = self._dispatcher, self._order.check
        # Its time ran out, but the work may be there all the same.
        is_late = result.state == "timeout" and result.effect != "none"
        self._complaint = ""
        if not (result.ok or (is_late and argv)):
            return result
        await self._move(self._task.execute(result.text).submit())
        if not argv:
            return result
        attempt.report(Progress(message="Checking the work."))
        checked = await verify(
            argv, result.text, self.site, dispatcher.processes, stop, timeout, dispatcher.limits.result_bytes
        )
        checked = dispatcher.secrets.redact_result(checked)
        rejection = checked.failure if checked.failure and checked.failure.kind == "CHECK_FAILED" else None
        if checked.ok or rejection:
            task = self._task.reject(rejection.message) if rejection else self._task.verify("check")
            cost = self._account.total("cost")
            await self._move(task, lambda ledger: note_verdict(ledger, task, checked.ok, cost))
        self._account.verified = checked.ok
        self._complaint = rejection.message if rejection else ""
        if is_late and rejection and result.failure:
            failure = replace(result.failure, message=f"{result.failure.message} {rejection.message}")
            checked = replace(result, failure=failure)
        self._account.amend(checked)
        return with_output(checked, result)

    async def _move(self, task: Task, also: Callable[[Ledger], None] = lambda _: None) -> None:
        def write(ledger: Ledger) -> None:
            ledger.put(task, self._holder)
            also(ledger)

        await self._dispatcher.ledger_store.transact(write)
        self._task = task

    async def leave(self) -> None:
        """The step has ended. A task that nobody checked stays in Reviewing, where a person may still verify it."""
        holder, self._holder = self._holder, None
        if holder:
            task = self._task.pause() if self._task.status in (TaskStatus.Claimed, TaskStatus.Executing) else self._task
            # It stops counting as load anyway when this process ends.
            with suppress(JournalError):
                await self._dispatcher.ledger_store.transact(
                    lambda ledger: ledger.put(task, holder._replace(owner=None))
                )
