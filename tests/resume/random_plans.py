"""Random plans with every operator. Each can succeed in the end, and each step's `key` is its instance's `op_id`."""

import itertools
import re

from tests.support.plans import cel, do

OPERATORS = ("sequence", "parallel", "fallback", "race", "for_each")
FOR_EVER = 1_000_000


def node_of(op_id):
    return re.sub(r"\[.*", "", op_id)


class RandomPlan:
    def __init__(self, dice, caps, depth=3, flaky=0.0):
        """`caps` has the tools that are `"unsafe"` to repeat, and those that are `"safe"`. `flaky` ones fail once."""
        self._dice, self._caps, self._flaky = dice, caps, flaky
        self._ids = itertools.count()
        self.unsafe = set()
        self.fallback_of = {}
        self.has_race = False
        children, names = [], ()
        for _ in range(dice.randint(2, 3)):
            children.append(self._node(depth - 1, (), names, in_race=False))
            names += (children[-1]["bind"],)
        self.root = {"op": "sequence", "op_id": "root", "children": children, "result": f"[{', '.join(names)}]"}

    def _step(self, loops, names, in_race, fails=0):
        dice, op_id = self._dice, f"x{next(self._ids)}"
        is_safe = in_race or dice.random() < 0.2
        cap = dice.choice(self._caps["safe" if is_safe else "unsafe"])
        key = cel(f"'{op_id}'" + "".join(f" + '[' + string({name}) + ']'" for name in loops))
        fails = fails or int(dice.random() < self._flaky)
        args = {"key": key, "takes": dice.choice([0, 0.002, 0.01, 0.03]), "fails": fails}
        if names:
            args["after"] = cel(f"{dice.choice(names)}.text")
        if cap == "run_command":
            script = "exit 1" if fails == FOR_EVER else 'echo "$0" >> sent; echo "$0" >> effects; sleep 0.02 & wait'
            args = {"argv": ["sh", "-c", script, key]}
        if not is_safe:
            self.unsafe.add(op_id)
        if cap == "task":
            # Its executor runs the task's text as a script, and the check passes once that has had its effect.
            script = "exit 1" if fails == FOR_EVER else "echo $key >> sent; echo $key >> effects; sleep 0.02; echo $$"
            task = cel(f"""'key="' + {key["$cel"]} + '"; set -f; {script}'""")
            checked = {"check": ["grep", "-q", op_id, "effects"]} if dice.random() < 0.5 else {}
            return {"op": "do", "op_id": op_id, "bind": f"r{op_id}", "task": task, "executor": "script", **checked}
        idempotent = is_safe and not cap.endswith(("look", "put"))
        return do(cap, args, op_id=op_id, bind=f"r{op_id}", retry=dice.choice([0, 0, 1]), idempotent=idempotent)

    def _node(self, depth, loops, names, in_race):
        dice = self._dice
        if depth == 0 or dice.random() < 0.15:
            return self._step(loops, names, in_race)
        op, op_id = dice.choice(OPERATORS), f"x{next(self._ids)}"
        node = {"op": op, "op_id": op_id, "bind": f"r{op_id}", "children": []}
        inner, seen = loops, names
        self.has_race |= op == "race"
        if op in ("parallel", "for_each"):
            node |= {"max_parallel": dice.randint(1, 3), "fail_fast": dice.random() < 0.5}
        if op == "for_each":
            node |= {"in": str(list(range(dice.randint(1, 3)))), "as": f"i{op_id}"}
            inner = (*loops, node["as"])
        if op == "fallback":
            node["children"] += [self._step(loops, names, in_race, FOR_EVER) for _ in range(dice.randint(0, 2))]
        for number in range(dice.randint(1, 3)):
            child = self._node(depth - 1, inner, seen, in_race or op == "race")
            if number and dice.random() < 0.15:
                child["when"] = "1 > 2"
            if op in ("sequence", "for_each"):
                seen += (child["bind"],)
            node["children"].append(child)
        if op == "fallback":
            self.fallback_of |= {child["op_id"]: op_id for child in node["children"]}
        if op in ("sequence", "for_each") and dice.random() < 0.3:
            node["result"] = f"{seen[-1]}.text"
        if dice.random() < 0.25:
            node["finally"] = [self._node(depth // 2, loops, names, in_race) for _ in range(dice.randint(1, 2))]
        return node

    def decide(self, doubts, effects):
        """As a careful person would: run again only a step that has provably done nothing."""
        rerun, skip = set(), set()
        for op_id, cap in doubts:
            if cap and not effects[op_id]:
                rerun.add(op_id)
                continue
            name, turn = node_of(op_id), op_id.removeprefix(node_of(op_id))
            while name in self.fallback_of:  # A choice that has done its work has done its fallback's.
                name = self.fallback_of[name]
            skip.add(name + turn)
        return sorted(rerun), sorted(skip)
