"""The operator's rules. The first that matches decides, a rule that fails denies, and with none a step is allowed."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from planrun._plan.cel.budget import Budget
from planrun._plan.errors import ConfigError, Mistake
from planrun._plan.expressions.evaluator import Evaluator
from planrun._plan.expressions.scope import Scope
from planrun._plan.expressions.templates import Path
from planrun._plan.nodes import CEL, Json
from planrun._plan.results import Result, Stopped, failed
from planrun._plan.settings import EXPRESSION_COST
from planrun._plan.stop import Stop
from planrun._plan.wording import kind_of, shorten, suggest
from planrun._steps.work import Ready

_NAMES = {"cap": "string", "args": "", "read_only": "bool", "executor": "string", "now": "timestamp"}
"""With the kind of value that each has, where it is fixed."""

_NAMES_SAVED_PLANS = re.compile(r"""['"^(|]plans\\*[.'"]""")


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    action: Literal["allow", "deny", "ask"]
    when: str = "true"
    reason: str = ""


class Ruling(NamedTuple):
    action: str
    rule: str | None = None
    """Its number, from 1, and its condition."""
    reason: str = ""

    def denial(self, cap: str) -> Result:
        message = f"The policy denies {cap}, by rule {self.rule}" + (f"\n{self.reason}" if self.reason else "")
        return failed("DENIED", message, "Do without it, or ask whoever keeps planrun.toml.", "none")


ALLOWED = Ruling("allow")


class Policy:
    def __init__(self, rules: Sequence[Rule], cost: int = EXPRESSION_COST) -> None:
        """Raises ConfigError if a rule could never be evaluated."""
        # A rule that asks has(args.a.b) of a step with no `a` fails, and so denies. Its author may count on that.
        self._evaluator = Evaluator(_NAMES, cost, strict_has=True)
        self._cost = cost
        self.rules = {
            f"{number}: {shorten(' '.join(rule.when.split()), 200)}": rule for number, rule in enumerate(rules, 1)
        }
        for number, rule in enumerate(rules, 1):
            try:
                self._check(rule)
            except Mistake as mistake:
                raise ConfigError(f"Policy rule {number}: {mistake.message} {mistake.hint}".strip()) from None

    def _check(self, rule: Rule) -> None:
        from planrun._plan.cel import inference, types  # Without rules, CEL is not loaded.

        program = self._evaluator.compile(rule.when)
        for name in sorted(program.names - _NAMES.keys()):
            raise Mistake(f"Nothing is called {name!r}.", suggest(name, _NAMES))
        known = {name: types.of_kind(kind) for name, kind in _NAMES.items() if kind}
        inferred = inference.infer(program, known, is_declared=True)
        if inferred.problems:
            raise inferred.problems[0]
        if "bool" not in inferred.type.kinds:
            raise Mistake(f"{shorten(rule.when)!r} does not give true or false.")

    async def decide(self, ready: Ready, stop: Stop) -> Ruling:
        """Raises Stopped."""
        scope = Scope(None, _facts(ready) | {"now": datetime.now(UTC)})
        for label, rule in self.rules.items():
            try:
                if _holds(await self._evaluator.evaluate({CEL: rule.when}, scope, stop)):
                    return Ruling(rule.action, label, rule.reason)
            except Stopped:
                raise
            except Mistake as mistake:
                return _failed(label, mistake)
        return ALLOWED

    def foresee(self, ready: Ready, computed: Sequence[Path]) -> Ruling:
        """A denial, if one is certain from the plan's text. The values at `computed` are not known yet, nor is `now`.

        What is not known is withheld. CEL then fails only where its answer would depend on that.
        """
        for label, rule in self.rules.items():
            program = self._evaluator.compile(rule.when)
            facts = _facts(ready)
            if ready.executor == "":  # It is a task that has yet to be routed.
                del facts["executor"]
            if any(_overlap(read.path, ("args", *path)) for read in program.reads for path in computed):
                del facts["args"]
            try:
                if _holds(program.evaluate(facts.__getitem__, Budget(self._cost))):
                    return Ruling(rule.action, label, rule.reason)
            except Mistake as mistake:
                if program.names <= facts.keys():
                    return _failed(label, mistake)
                if rule.action != "deny":
                    break
        return ALLOWED

    def on_saved_plan(self, cap: str) -> Ruling:
        """The rules see the steps inside. One that names saved plans sees the call too, and only as it is checked.

        The action is `ask` if such a rule would ask, or needs more than the cap to decide.
        """
        for label, rule in self.rules.items():
            program = self._evaluator.compile(rule.when)
            try:
                is_meant = "cap" in program.names and _NAMES_SAVED_PLANS.search(rule.when)
                if is_meant and _holds(program.evaluate({"cap": cap}.__getitem__, Budget(self._cost))):
                    return Ruling(rule.action, label, rule.reason)
            except Mistake:
                return Ruling("ask", label)
        return ALLOWED


def _holds(value: Json) -> bool:
    if isinstance(value, bool):
        return value
    raise Mistake(f"It gave {kind_of(value)}, not true or false.")


def _facts(ready: Ready) -> dict[str, Json]:
    return {"cap": ready.cap, "args": ready.args, "read_only": ready.read_only, "executor": ready.executor or ""}


def _overlap(read: Path, place: Path) -> bool:
    """Whether what is read holds the place, or lies within it."""
    return all(one == other or isinstance(other, int) for one, other in zip(read, place, strict=False))


def _failed(label: str, mistake: Mistake) -> Ruling:
    return Ruling("deny", label, f"The rule could not be evaluated, and so denies. {mistake.message}")
