"""Random plans with `undo` and `on_failure: undo`, and corrected forms of them."""

import copy
from typing import NamedTuple

from tests.simulation.plans import RandomPlan, all_of, any_of, instance, nodes_of
from tests.support.plans import cel, do, fallback, sequence

CORRECTIONS = ("other ids", "an added read", "an added write", "a changed argument")


class UndoablePlan(RandomPlan):
    """Its steps have the arguments that `Books` reads."""

    def __init__(self, dice):
        self._within = cel("''")
        super().__init__(dice)

    def shapes(self, place):
        names = ["_sequence", "_parallel", "_for_each", "_fallback", "_race"]
        return [getattr(UndoablePlan, name) for name in names + ["_repeat", "_saved_plan"] * (not place.in_race)]

    def step(self, place, *given, **options):
        part = super().step(place, *given, **options)
        node, dice = part.node, self.dice
        node["args"] |= {"memo": 0, "within": self._within, "has_undo": False}
        if node["cap"] in ("world.act", "world.work") and dice.random() < 0.75:
            node["args"]["has_undo"] = True
            args = node["args"] | {"key": instance(f"undo {node['op_id']}", place.loops), "fails": "by chance"}
            args["reverts"] = node["args"]["key"]
            node["undo"] = do(f"world.{dice.choice(['act', 'act', 'work'])}", args, retry=dice.choice([0, 2]))
        return part

    def _part(self, place, shape):
        def undoing(plan, place, op_id):
            outer = self._within
            if place.in_race or self.dice.random() < 0.5:
                return shape(plan, place, op_id)
            own = instance(op_id, place.loops)
            self._within = cel(f"{outer['$cel']} + {own['$cel'] if place.loops else repr(own)} + ' '")
            node, missing = shape(plan, place, op_id)
            self._within = outer
            return node | {"on_failure": "undo"}, missing

        return super()._part(place, shape if shape is UndoablePlan._saved_plan else undoing)

    def _fallback(self, place, op_id):
        """Two choices may both stand, since a person may approve one that had failed before the correction."""
        parts = self._some(place)
        if self.dice.random() < 0.5:
            parts.insert(0, self._part(place, UndoablePlan._fails_halfway))
        return fallback(*nodes_of(parts)), any_of(parts)

    def _fails_halfway(self, place, op_id):
        parts = [self.step(place), self.step(place, fails="until mended")]
        return sequence(*nodes_of(parts)), all_of(parts)


class Version(NamedTuple):
    """A plan as it is written."""

    root: dict
    saved: dict
    added: tuple = ()
    """The keys of the writes that corrections have put in."""

    def nodes(self):
        waiting = [self.root, *self.saved.values()]
        while waiting:
            yield (node := waiting.pop())
            waiting += [*node.get("children", ()), *node.get("finally", ())]

    def memos(self):
        """By a step's key, without its turns."""
        steps = (node["args"] for node in self.nodes() if "memo" in node.get("args", ()))
        return {
            key if isinstance(key := args["key"], str) else key["$cel"].split("'")[1]: args["memo"] for args in steps
        }

    def corrected(self, how, dice, number):
        new = copy.deepcopy(self)
        writes = [node for node in new.nodes() if node.get("cap") in ("world.act", "world.work")]
        if how == "other ids":
            for node in new.nodes():
                node["op_id"] = f"{node['op_id']}r"
        elif how == "a changed argument" and writes:
            node = dice.choice(writes)
            for each in filter(None, (node, node.get("undo"))):
                each["args"]["memo"] = number
        else:
            key, is_write = f"new{number}", how == "an added write"
            args = {"key": key, "fails": "by chance", "cleanup": False, "memo": 0, "within": "", "has_undo": False}
            children = new.root["children"]
            children.insert(
                dice.randint(0, len(children)), do(f"world.{'act' if is_write else 'look'}", args, op_id=key)
            )
            return new._replace(added=(*new.added, *[key] * is_write))
        return new
