"""Functions that note each call, and a short way to dry-run a plan on them."""

from planrun import Runtime, tool
from tests.support.plans import finish


class Shop:
    def __init__(self):
        self.calls = []

        @tool(read_only=True)
        def look(value=None):
            self.calls.append(("look", value))
            return {"value": value}

        def charge(value=None):
            self.calls.append(("charge", value))
            if value == "bad":
                raise ValueError("declined")
            return {"id": f"ch_{len(self.calls)}"}

        @tool(idempotent=True)
        def put(value=None):
            self.calls.append(("put", value))

        self.functions = {"look": look, "charge": charge, "put": put}

    async def dry(self, plan, mock=None, from_run=None, **options):
        before = len(self.calls)
        async with Runtime(functions=self.functions, **options) as runtime:
            run = await runtime.start(plan, dry_run=True, mock=mock, from_run=from_run)
            self.events = (await finish(run)).events
            outcome = await run.wait()
        assert {name for name, _ in self.calls[before:]} <= {"look"}
        assert not any(event.waits_for for event in self.events)
        return outcome


def _step(name):
    return lambda op_id, value=None, **keys: {
        "op": "do",
        "op_id": op_id,
        "cap": f"python.{name}",
        "args": {"value": value},
        **keys,
    }


look, charge, put = map(_step, ("look", "charge", "put"))


def listed(outcome):
    """By id, a step's value, or its action if it has no arguments."""
    return {step.op_id: step.args.get("value") if step.args else step.action for step in outcome.dry_run.steps}
