"""Flows may name too many sources, never too few. Random plans are run, and what really reached each step is compared.

Each tool signs its output, which shows where text went. Then each plan is run again with one tool answering otherwise:
whatever differs, that tool has decided.
"""

import json
import random
import re
from collections import defaultdict
from pathlib import Path

import pytest

from planrun import Runtime
from tests.support.plans import cel, do, fallback, finish, for_each, parallel, race, repeat, sequence

# Many tools, each used about once, so that a missing source is not made up for by another step.
TOOLS = 24
NAMES = "abc"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0
        # Where little text is passed on, a choice is the only way for a tool to reach a name.
        self.plain = self.random.choice([0.1, 0.7, 0.9])

    def chance(self, share):
        return self.random.random() < share

    def text(self, names, plain=None):
        if not names or self.chance(self.plain if plain is None else plain):
            return "'plain'"
        name = self.random.choice(sorted(names))
        if name not in (*NAMES, "result"):
            return name
        return self.random.choice(
            [
                f"{name}.text",
                f"{name}.text",
                f"{name}.state",
                f"json({name}.data)",
                f"({name}.failure == null ? '' : {name}.failure.message)",
                f"({name}.items == null ? '' : {name}.items.map(each, each.text).join(''))",
            ]
        )

    def test(self, names):
        return f"!{self.text(names)}.matches('odd|failed')"

    def arguments(self, names):
        if self.chance(0.15):
            return cel(f"{{'x': {self.text(names)}}}")
        return {"x": cel(self.text(names)), "y": {"$template": f"${{{self.text(names)}}}"}}

    def step(self, names, may_undo):
        self.count += 1
        step = do(f"python.t{self.count % TOOLS}", self.arguments(names), idempotent=True)
        if self.chance(0.1):
            step |= {"until": f"{self.test(names | {'result'})} || true", "timeout": 60}
        if may_undo and self.chance(0.15):
            step["undo"] = self.step(names | {"result"}, False)
        return step

    def in_order(self, names, depth):
        return [self.node(names, depth - 1) for _ in range(self.random.randint(1, 3))]

    def operator(self, names, depth):
        kind = self.random.choice([sequence, fallback, fallback, parallel, parallel, race, for_each, repeat, do])
        if kind is do:
            file = Path(f"plans/p{self.random.getrandbits(64)}.json")
            declared = {name: {"type": "string", "default": ""} for name in "xy"}
            file.write_text(json.dumps(sequence(*self.in_order({"input.x", "input.y"}, depth), inputs=declared)))
            return do(f"plans.{file.stem}", self.arguments(names))
        if kind is for_each:
            inner, items = names | {"item"}, f"{self.test(names)} ? ['one', {self.text(names)}] : ['one']"
            node = for_each(*self.in_order(inner, depth), in_=items, result=self.text(inner))
            node |= {"max_parallel": self.random.randint(1, 2), "fail_fast": self.chance(0.5)}
        elif kind is repeat:
            inner, first = names | {"u", "v"}, {"u": cel(self.text(names)), "v": "", "n": 0}
            body = [do("python.look", {"a": cel("u"), "b": cel("v")}, idempotent=True), *self.in_order(inner, depth)]
            node = repeat(*body, with_=first, until=f"n == 2 || !({self.test(inner)})")
            node["next"] = {"u": cel("v"), "v": cel(self.text(inner, 0)), "n": cel("n + 1")}
        elif kind in (parallel, race):
            own = [set(names), set(names)]
            # The branches of a parallel may not bind one name, unless they have a condition.
            node = kind(*({"when": "true"} | self.node(each, depth - 1) for each in own))
            node |= {"fail_fast": self.chance(0.5)} if kind is parallel else {}
            names.update(*own)
        else:
            node = kind(*self.in_order(names, depth))
            node |= {"result": self.text(names)} if self.chance(0.3) else {}
        if self.chance(0.2):
            node["on_failure"] = "undo"
        if self.chance(0.25):
            node["finally"] = self.in_order(names, 1)
        return node

    def node(self, names, depth):
        """It adds what the node binds to `names`."""
        before = set(names)
        node = self.operator(names, depth) if depth > 0 and self.chance(0.5) else self.step(names, True)
        if self.chance(0.2):
            node["when"] = self.test(before)
        if self.chance(0.15):
            node["expect"] = self.test(before | {"result"})
        if self.chance(0.7):
            names.add(node.setdefault("bind", self.random.choice(NAMES)))
        return node

    def plan(self):
        names = set()
        body = [self.node(names, 0), self.operator(names, self.random.choice([1, 1, 2])), self.node(names, 0)]
        every_name = {name: cel(f"{name}.ok ? {name}.text : {name}.state") for name in sorted(names)}
        return sequence(*body, do("python.look", every_name), finally_=[do("python.look", every_name)])


class World:
    odd = None
    """The tool that answers otherwise, and how."""

    def functions(self):
        def tool(number):
            async def call(x: str = "", y: str = ""):
                way = self.odd[1] if self.odd and self.odd[0] == f"python.t{number}" else ""
                output = " ".join([f"<t{number}>", *sorted(set(re.findall(r"<t\d+>|odd", x + y)))])
                if way == "fails":
                    raise RuntimeError(output)
                return f"{output} odd" if way == "odd" else output

            return call

        async def look(a: str = "", b: str = "", c: str = ""):
            pass

        return {"look": look} | {f"t{number}": tool(number) for number in range(TOOLS)}


async def sent_by(runtime, plan):
    """The arguments of each instance of a step, in the order that they were sent."""
    ran = await finish(await runtime.start(plan))
    return {event.op_id: event.args for event in ran.events if event.state == "running" and event.cap}


def step_of(steps, instance):
    return steps[re.sub(r"\[\d+\]", "", instance)]


def reaching(step, name):
    return set(step.sources_of.get(name, step.sources_of.get("*", ())))


@pytest.mark.parametrize("batch", range(3))
async def test_no_run_shows_a_source_that_the_analysis_left_out(batch):
    Path("plans").mkdir()
    world, shown = World(), defaultdict(int)
    async with Runtime(functions=world.functions(), journal=None) as runtime:
        for seed in range(batch * 30, batch * 30 + 30):
            plan, world.odd = Writer(seed).plan(), None
            steps = {step.op_id: step for step in await runtime.explain(plan)}
            usual = await sent_by(runtime, plan)
            for cap in sorted({step_of(steps, instance).cap for instance in usual} - {"python.look"}):
                for world.odd in (cap, "odd"), (cap, "fails"):
                    sent, ran = await sent_by(runtime, plan), set()
                    for instance, args in sent.items():
                        step, where = step_of(steps, instance), (seed, world.odd, instance)
                        assert ran <= set(step.seen), where
                        ran.add(step.cap)
                        for name, value in args.items():
                            signed = {f"python.{tool}" for tool in re.findall(r"<(t\d+)>", value)}
                            differs = {cap} if instance in usual and usual[instance][name] != value else set()
                            assert signed | differs <= reaching(step, name) <= set(step.sources), where
                            shown["text"] += bool(signed)
                            shown["choice"] += bool(differs - signed)
                            shown["left out"] += reaching(step, name) < set(step.sources)
                    for instance in sent.keys() ^ usual.keys():
                        assert cap in step_of(steps, instance).sources, (seed, world.odd, instance)
                        shown["whether"] += 1
    assert min(shown[kind] for kind in ("text", "choice", "whether", "left out")) > 10
