"""Random plans, each with what the world has to hold once it has succeeded. A new operator adds a shape to `SHAPES`."""

import itertools
from typing import NamedTuple

from tests.support.plans import cel, do, fallback, for_each, parallel, race, repeat, sequence


class Place(NamedTuple):
    """What surrounds a node."""

    depth: int
    loops: tuple = ()
    lock: tuple | None = None
    """Its name, the id of its holder, and the loops around that."""
    in_race: bool = False
    in_cleanup: bool = False

    def below(self, **changes):
        return self._replace(depth=self.depth - 1, **changes)


class Part(NamedTuple):
    node: dict
    missing: object
    """Given the world and a turn such as "[1][0]", it lists what is wrong with this node's work."""


def instance(op_id, loops):
    return cel(f"'{op_id}'" + "".join(f" + '[' + string({name}) + ']'" for name in loops)) if loops else op_id


def _name(op_id):
    return op_id.rpartition("/")[2]


def _with_own_ids(node):
    below = {key: list(map(_with_own_ids, node[key])) for key in ("children", "finally") if key in node}
    return node | below | {"op_id": _name(node["op_id"])}


def all_of(parts):
    return lambda world, turn: [fault for part in parts for fault in part.missing(world, turn)]


def any_of(parts):
    return lambda world, turn: min((part.missing(world, turn) for part in parts), key=len)


def nodes_of(parts):
    return [part.node for part in parts]


class RandomPlan:
    def __init__(self, dice):
        self.dice = dice
        self._ids, self._prefix = itertools.count(), ""
        self.saved = {}
        self.root, self.missing = self._part(Place(3), RandomPlan._sequence)

    def _id(self):
        return f"{self._prefix}x{next(self._ids)}"

    def _locked(self, op_id, place, chance):
        if place.lock or self.dice.random() > chance:
            return {}, place
        return {"lock": "arm"}, place._replace(lock=("arm", op_id, place.loops))

    def step(self, place, tool=None, fails="by chance", when=True, locks=0.25, **relations):
        dice, op_id = self.dice, self._id()
        tool = tool or dice.choice(["put", "look"] if place.in_race else ["act", "act", "act", "work", "put", "look"])
        keys, place = self._locked(op_id, place, locks)
        args = {"key": instance(op_id, place.loops), "fails": fails, "cleanup": place.in_cleanup}
        args |= {name: instance(other.node["op_id"], place.loops) for name, other in relations.items()}
        if place.lock:
            args |= {"lock": place.lock[0], "holder": instance(*place.lock[1:])}
        keys |= {
            "retry": 0 if fails == "always" else dice.choice([0, 0, 2]),
            "timeout": dice.choice([None, 5]),
            "when": when,
            "expect": "result.text != 'odd'" if dice.random() < 0.15 else None,
        }

        def missing(world, turn):
            return [] if op_id + turn in world.standing else [f"the work of {op_id}{turn} is missing or undone"]

        return Part(do(f"world.{tool}", args, op_id=op_id, **keys), missing)

    def node(self, place):
        if place.depth <= 0 or self.dice.random() < 0.3:
            return self.step(place)
        return self._part(place, self.dice.choice(self.shapes(place)))

    def shapes(self, place):
        """The last is a saved plan, where there may be one."""
        return SAFE_SHAPES if place.in_race else SHAPES

    def _part(self, place, shape):
        dice, op_id = self.dice, self._id()
        keys, place = self._locked(op_id, place, 0.05)
        node, missing = shape(self, place.below(), op_id)
        node |= keys | {"op_id": op_id, "timeout": dice.uniform(0.7, 3) if dice.random() < 0.15 else None}
        # The finally of a race's loser is not run after a crash.
        if "finally" not in node and node["op"] != "do" and not place.in_race and dice.random() < 0.25:
            cleanup = [self.step(place._replace(in_cleanup=True)) for _ in range(dice.randint(1, 2))]
            return Part(node | {"finally": nodes_of(cleanup)}, all_of([Part(node, missing), *cleanup]))
        return Part(node, missing)

    def _some(self, place, least=1):
        return [self.node(place) for _ in range(self.dice.randint(least, 2 + (place.depth > 1)))]

    def _fan_out(self):
        return {"max_parallel": self.dice.randint(1, 3), "fail_fast": self.dice.random() < 0.5}

    def _sequence(self, place, op_id):
        parts = self._some(place, least=2)
        return sequence(*nodes_of(parts)), all_of(parts)

    def _parallel(self, place, op_id):
        parts = self._some(place, least=2)
        return parallel(*nodes_of(parts), **self._fan_out()), all_of(parts)

    def _race(self, place, op_id):
        parts = self._some(place._replace(in_race=True))
        return race(*nodes_of(parts)), any_of(parts)

    def _for_each(self, place, op_id):
        size, parts = self.dice.randint(1, 2), self._some(place._replace(loops=(*place.loops, _name(op_id))))
        return for_each(*nodes_of(parts), in_=list(range(size)), as_=_name(op_id), **self._fan_out()), _each_turn(
            parts, size
        )

    def _repeat(self, place, op_id):
        size, parts = self.dice.randint(1, 2), self._some(place._replace(loops=(*place.loops, _name(op_id))))
        n = _name(op_id)
        keys = {"with_": {n: 0}, "next": {n: cel(f"{n} + 1")}, "until": f"{n} == {size - 1}"}
        return repeat(*nodes_of(parts), **keys, every=self.dice.choice([0, 0.1])), _each_turn(parts, size)

    def _saved_plan(self, place, op_id):
        """It sees none of its caller's names, so it stands outside all loops."""
        if place.loops:
            return self._sequence(place, op_id)
        outer, self._prefix = self._prefix, f"{op_id}/"
        root, missing = self._part(place._replace(depth=place.depth + 1), self.dice.choice(self.shapes(place)[:-1]))
        self._prefix = outer
        self.saved[op_id.replace("/", "_")] = _with_own_ids(root)
        return do(f"plans.{op_id.replace('/', '_')}", retry=self.dice.choice([0, 2])), missing

    def _fallback(self, place, op_id):
        parts = [self.step(place, fails="always")] * self.dice.randint(0, 1) + self._some(place)
        writes = [
            part.node["op_id"]
            for part in parts
            if part.node.get("cap") in ("world.act", "world.work") and not part.node["expect"]
        ]

        def missing(world, turn):
            done = [choice for choice in writes if choice + turn in world.standing]
            return [f"{done} each did the work of {op_id}{turn}"] if len(done) > 1 else any_of(parts)(world, turn)

        return fallback(*nodes_of(parts)), missing

    def _make_use_remove(self, place, op_id):
        make = self.step(place, "act")
        rest = [self.node(place), self.step(place, "act", needs=make)]
        remove = self.step(place._replace(in_cleanup=True), "act", undoes=make)

        def missing(world, turn):
            is_left = make.node["op_id"] + turn in world.standing
            return [f"{op_id}{turn} has not cleaned up"] * is_left + all_of([*rest, remove])(world, turn)

        return sequence(make.node, *nodes_of(rest), finally_=[remove.node]), missing

    def _publish_or_roll_back(self, place, op_id):
        parts = [self.step(place, "act"), self.step(place, "act") if self.dice.random() < 0.5 else self.node(place)]
        cleanup = place._replace(in_cleanup=True)
        roll_back = self.step(cleanup, "act", when=f"!r{_name(op_id)}.ok", undoes=parts[0])
        publish = self.step(cleanup, "act", when=f"r{_name(op_id)}.ok")
        node = sequence(*nodes_of(parts), bind=f"r{_name(op_id)}", finally_=[roll_back.node, publish.node])
        return node, all_of([*parts, publish])

    def _second_choice_undoes_first(self, place, op_id):
        def rest():
            return self.step(place, fails="until mended") if self.dice.random() < 0.5 else self.node(place)

        first = [self.step(place, "act", self.dice.choice(["by chance", "until mended"])), rest()]
        second = [self.step(place, "act", undoes=first[0]), rest()]
        choices = [Part(sequence(*nodes_of(parts), op_id=self._id()), all_of(parts)) for parts in (first, second)]
        return fallback(*nodes_of(choices)), any_of(choices)

    def _first_in_the_plan_is_last_at_the_lock(self, place, op_id):
        late, early = [self.step(place, "look"), self.step(place, locks=1)], self.step(place, "work", locks=1)
        branches = (sequence(*nodes_of(parts), op_id=self._id()) for parts in (late, [early]))
        return parallel(*branches), all_of([*late, early])


def _each_turn(parts, size):
    return lambda world, turn: [fault for n in range(size) for fault in all_of(parts)(world, f"{turn}[{n}]")]


SAFE_SHAPES = [RandomPlan._sequence, RandomPlan._parallel, RandomPlan._race, RandomPlan._for_each, RandomPlan._fallback]
SHAPES = [
    *SAFE_SHAPES,
    RandomPlan._make_use_remove,
    RandomPlan._publish_or_roll_back,
    RandomPlan._second_choice_undoes_first,
    RandomPlan._first_in_the_plan_is_last_at_the_lock,
    RandomPlan._repeat,
    RandomPlan._saved_plan,
]
