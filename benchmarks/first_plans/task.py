"""A task is a function. Its docstring is the request, and its body works on a `World` and returns the answer."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.first_plans.data import FORMATS
from benchmarks.first_plans.matching import is_answer
from benchmarks.first_plans.world import World, differences

# The git server does not describe its answers, so the user does.
_NOTES = {
    "git": "The git repository is the folder repo, and is on main.",
    "git log": "For each commit, newest first, the log has lines that start 'Commit: ', 'Author: ' (the name), "
    "'Date: ' (YYYY-MM-DD and a time) and 'Message: '. There are under 100 commits, with messages of one line.",
}


class Stop(Exception):
    """The run must end in an error, whose message has each of these words."""


def as_it_is(world):
    pass


@dataclass
class Task:
    id: str
    text: str
    servers: list[str]
    solve: Callable
    # The same plan must be right after each, so that both sides of a condition are tried.
    set_ups: tuple[Callable, ...]

    def start(self, set_up):
        world = World()
        if "git" in self.servers:
            world.add_repository()
        set_up(world)
        return world

    def expected(self, set_up):
        """The world at the end, and the answer: None if none is asked for, or a `Stop`."""
        world = self.start(set_up)
        try:
            return world, self.solve(world)
        except Stop as stop:
            return world, stop

    def faults(self, set_up, found, answer=None, error=None):
        """What is wrong with a run that left this world, and gave this answer or ended in this error."""
        world, wanted = self.expected(set_up)
        faults = []
        if isinstance(wanted, Stop):
            if error is None or not all(str(word) in error for word in wanted.args):
                faults.append(f"It should stop with an error that names {wanted.args}, but: {error or 'it succeeded'}")
        elif error is not None:
            faults.append(error)
        elif wanted is not None and not is_answer(wanted, answer):
            faults.append(f"The answer is {answer!r}, not {wanted!r}")
        return faults + list(differences(world, found, self.start(set_up)))


class Round(list):
    def task(self, servers, *set_ups):
        def add(solve):
            text = " ".join(solve.__doc__.split())
            said = [sentence for path, sentence in FORMATS.items() if path in text]
            topics = [*servers.split(), *(["git log"] if "git log" in text else [])]
            said += [_NOTES[topic] for topic in topics if topic in _NOTES]
            self.append(Task(solve.__name__, " ".join([text, *said]), servers.split(), solve, set_ups or (as_it_is,)))
            return solve

        return add


def rows(world, path):
    text = world.files[path]
    return json.loads(text) if path.endswith(".json") else list(csv.DictReader(io.StringIO(text)))


def totals(pairs):
    sums = defaultdict(int)
    for key, amount in pairs:
        sums[key] += amount
    return dict(sums)


def top(amounts, count):
    """The keys of the greatest amounts. Ties go to the least key."""
    return sorted(amounts, key=lambda key: (-amounts[key], key))[:count]


def by(key, table):
    return {row[key]: row for row in table}


def open_issues(world):
    return [issue for issue in world.tracker.issues if issue["state"] == "open"]


def inbox(world, ending):
    names = sorted(path.removeprefix("inbox/") for path in world.files if path.startswith("inbox/"))
    return {name: world.files[f"inbox/{name}"] for name in names if name.endswith(ending)}


def facts(entity, kind):
    return [each.removeprefix(f"{kind}: ") for each in entity["observations"] if each.startswith(f"{kind}: ")]


def remember(world, name, kind, *observations):
    world.memory["entities"].append({"name": name, "entityType": kind, "observations": list(observations)})


def relate(world, source, relation, target):
    world.memory["relations"].append({"from": source, "relationType": relation, "to": target})


def related(world, relation):
    return [(each["from"], each["to"]) for each in world.memory["relations"] if each["relationType"] == relation]


def send(world, login, message):
    world.tracker.messages.append({"login": login, "message": message})


def charge(world, order_id):
    """Whether the payment was captured."""
    world.shop.charge_order(order_id)
    while (state := world.shop.get_payment(order_id)["state"]) == "processing":
        pass
    return state == "captured"


def build(world, branch):
    """The tests that failed."""
    world.tracker.start_build(branch)
    return world.tracker.failing.get(branch, [])
