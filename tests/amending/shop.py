"""A shop that counts what it is asked to do, and ways to drive a run on it."""

import asyncio
from contextlib import asynccontextmanager

import planrun
from planrun import Runtime
from tests.support.plans import Ran, cel, do, for_each, sequence

NAMES = ["ann", "bob", "cy"]


class Shop:
    def __init__(self):
        self.calls = []
        self.down = set()
        """The calls, as they stand in `calls`, that fail."""
        self.hanging = set()
        self.is_hanging = asyncio.Event()

        async def called(*words):
            call = " ".join(filter(None, words))
            if call in self.down:
                raise RuntimeError(f"{call} is down")
            self.calls.append(call)
            if call in self.hanging:
                self.is_hanging.set()
                await asyncio.Event().wait()

        async def charge(who: str, memo: str = "", tags: list | None = None):
            await called("charge", who, memo)
            return {"id": f"ch{sum(call.startswith('charge') for call in self.calls)}", "mail": f"{who}@"}

        async def act(what: str):
            await called(what)
            return what

        @planrun.tool(read_only=True)
        async def look(what: str = ""):
            await called("look", what)
            return NAMES

        self.functions = {"charge": charge, "act": act, "look": look}

    def since(self):
        """The calls since this was last asked."""
        calls, self._seen = self.calls[getattr(self, "_seen", 0) :], len(self.calls)
        return calls


@asynccontextmanager
async def open_shop(**options):
    shop = Shop()
    config = {"timing": {"grace": 0.01, "retry_delay": 0.001}} | options.pop("config", {})
    async with Runtime(functions=shop.functions, config=config, **options) as runtime:
        yield shop, runtime


def charge(who, memo="", **keys):
    return do("python.charge", {"who": who, "memo": memo}, **keys)


def act(what, **keys):
    return do("python.act", {"what": what}, **keys)


def look(what="", **keys):
    return do("python.look", {"what": what}, **keys)


def fail():
    return do("executor.fail", {"message": "no"})


def refund(**keys):
    return act(cel("'refund ' + result.data.id"), **keys)


def billing(key="mail", memo="", first=(), **keys):
    return sequence(
        *first,
        look(bind="names"),
        for_each(charge(cel("item"), memo, **keys), in_=cel("names.data"), bind="paid"),
        for_each(act(cel(f"'mail ' + item.data.{key}")), in_=cel("paid.items")),
    )


async def answered(starting, *answers):
    """Runs it to its end. `questions` has those that were asked; any beyond the answers is denied."""
    run, left, events, questions = await starting, list(answers), [], []
    async for event in run.events():
        events.append(event)
        if event.waits_for:
            questions.append(event)
            (run.approve if left and left.pop(0) else run.deny)(event.op_id)
    ran = Ran(outcome := await run.wait(), events)
    ran.questions, ran.unused, ran.warnings = questions, outcome.unused, run.warnings
    return ran
