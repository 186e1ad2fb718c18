"""The rules of a run, as arithmetic on times. It shares no code with the engine, and has no tasks or listeners."""

import random
from math import inf
from typing import NamedTuple

BAD = ("failed", "timeout", "canceled")
RETRY_DELAY = 0.25


class Halt(NamedTuple):
    time: float = inf
    state: str = ""


class End(NamedTuple):
    time: float
    state: str
    effect: str
    nodes: dict
    """The state and effect of each node that was reached."""
    calls: list


def fate(seed, key, attempt):
    """How long that call takes, and how it ends."""
    dice = random.Random(f"{seed} {key} {attempt}")
    return dice.uniform(0.1, 1), dice.choices(["succeeds", "fails", "is lost"], [15, 4, 1])[0]


def _together(time, state, parts):
    effects = {part.effect for part in parts}
    effect = next((each for each in ("unknown", "stopped", "finished") if each in effects), "none")
    nodes = {op_id: end for part in parts for op_id, end in part.nodes.items()}
    return End(time, state, effect, nodes, [call for part in parts for call in part.calls])


def _state_of(parts):
    return "failed" if any(part.state in BAD for part in parts) else "succeeded"


class Model:
    def __init__(self, seed):
        self._seed = seed

    def node(self, node, turn, now, halt):
        op_id = node["op_id"] + turn
        if node.get("when") is False:
            end = End(now, "skipped", "none", {}, [])
        elif node["op"] == "do":
            end = self._call(node, op_id, now, halt)
        else:
            end = self._operator(node, turn, now, halt)
        return end._replace(nodes=end.nodes | {op_id: (end.state, end.effect)})

    def _call(self, node, op_id, now, halt):
        calls, in_doubt = [], False
        while True:
            calls.append(op_id)
            takes, ending = fate(self._seed, op_id, len(calls))
            cut = min(halt, Halt(now + node.get("timeout", inf), "timeout"))
            if cut.time < now + takes:
                now, state, effect = cut.time, cut.state, "stopped"
            elif ending == "succeeds":
                return End(now + takes, "succeeded", "finished", {}, calls)
            else:
                now, state, effect = now + takes, "failed", "finished" if ending == "fails" else "unknown"
            in_doubt |= effect == "unknown"
            again = len(calls) <= node["retry"] and (node["idempotent"] or effect == "finished")
            if again:
                now = min(now + RETRY_DELAY * 2 ** (len(calls) - 1), halt.time)
            if not again or halt.time <= now:
                return End(now, state, "unknown" if in_doubt else effect, {}, calls)

    def _operator(self, node, turn, now, halt):
        halt = min(halt, Halt(now + node.get("timeout", inf), "timeout"))
        end = getattr(self, f"_{node['op']}")(node, turn, now, halt)
        if halt.time <= end.time:
            end = end._replace(state=halt.state)
        for child in node.get("finally", []):
            tidied = self.node(child, turn, end.time, Halt())
            spoilt = tidied.state in BAD and end.state != "timeout"
            end = _together(tidied.time, "failed" if spoilt else end.state, [end, tidied])
        return end

    def _one_by_one(self, node, turn, now, halt, is_last):
        parts = []
        for child in node["children"]:
            if halt.time <= now or (parts and is_last(parts[-1])):
                break
            parts.append(self.node(child, turn, now, halt))
            now = parts[-1].time
        return now, parts

    def _sequence(self, node, turn, now, halt):
        now, parts = self._one_by_one(node, turn, now, halt, lambda end: end.state in BAD)
        return _together(now, _state_of(parts), parts)

    def _fallback(self, node, turn, now, halt):
        now, parts = self._one_by_one(
            node, turn, now, halt, lambda end: end.state == "succeeded" or end.effect == "unknown"
        )
        return _together(now, "succeeded" if parts[-1].state == "succeeded" else _state_of(parts), parts)

    def _parallel(self, node, turn, now, halt):
        branches = [(self.node, child, turn) for child in node["children"]]
        return _fan_out(branches, now, halt, node["max_parallel"], BAD if node["fail_fast"] else ())

    def _for_each(self, node, turn, now, halt):
        branches = [(self._sequence, node, f"{turn}[{item}]") for item in node["in"]]
        return _fan_out(branches, now, halt, node["max_parallel"], BAD if node["fail_fast"] else ())

    def _race(self, node, turn, now, halt):
        branches = [(self.node, child, turn) for child in node["children"]]
        return _fan_out(branches, now, halt, len(branches), ("succeeded",))


def _fan_out(branches, now, halt, lanes, deciding):
    """Lay the branches out undisturbed to find the first that decides, then again with the others cut off there."""

    def lay_out(halt, settled):
        free, parts = [now] * lanes, []
        for number, (run, node, turn) in enumerate(branches):
            start = min(free)
            if halt.time <= start:
                break
            parts.append(settled.get(number) or run(node, turn, start, halt))
            free[free.index(start)] = parts[-1].time
        return parts

    parts = lay_out(halt, {})
    if deciders := [(part.time, number) for number, part in enumerate(parts) if part.state in deciding]:
        time, number = min(deciders)
        if time < halt.time:
            parts = lay_out(Halt(time, "canceled"), {number: parts[number]})
    won = deciders and "succeeded" in deciding
    return _together(max(part.time for part in parts), "succeeded" if won else _state_of(parts), parts)
