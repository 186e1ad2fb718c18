"""A task: find its executor, and hand it the work."""

from planrun._plan.errors import JournalError, Mistake
from planrun._plan.nodes import TASK, Call, Json
from planrun._plan.results import Result, failed
from planrun._plan.stop import Stop
from planrun._providers.provider import Attempt
from planrun._steps.context import Context
from planrun._steps.work import Ready
from planrun._tasks.account import Account
from planrun._tasks.commission import Commission
from planrun._tasks.order import directory_of, read_order


class TaskWork:
    _stop: Stop

    def __init__(self, context: Context, call: Call, op_id: str) -> None:
        self._context = context
        self._call = call
        self._op_id = op_id
        self._account = Account()
        self._commission: Commission | None = None

    async def prepare(self, args: Json, stop: Stop) -> Ready | Result:
        self._stop = stop
        if refusal := self._context.purse.refusal():
            return refusal
        commission = self._commission or await self._commit(args)
        if isinstance(commission, Result):
            return commission
        self._commission = commission
        return Ready(TASK, args, False, self._call.idempotent, commission.member.name)

    async def _commit(self, args: Json) -> Commission | Result:
        context, office = self._context, self._context.shared.office
        order = read_order(args)
        if isinstance(directory := directory_of(order, office.workspace), Result):
            return directory
        commission = Commission(office, order, directory, self._account, context.purse)
        try:
            await commission.claim(args, context.run_id, self._op_id)
        except Mistake as mistake:
            return failed("NO_EXECUTOR", mistake.message, mistake.hint, "none")
        except JournalError as error:
            return failed("DISPATCH_FAILED", str(error), "Free some space, or set PLANRUN_HOME.", "none")
        return commission

    async def send(self, args: dict[str, Json], attempt: Attempt) -> Result:
        assert self._commission is not None
        return self._context.purse.refusal() or await self._commission.attempt(attempt, self._stop, self._call.timeout)

    def account_for(self, result: Result) -> Result:
        return self._account.report(result, self._commission.site if self._commission else None)

    async def aclose(self) -> None:
        if self._commission:
            await self._commission.site.leave()
            await self._commission.leave()
