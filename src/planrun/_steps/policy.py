"""The operator's rules. The first that matches decides, a rule that fails denies, and with none a step is allowed."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from planrun._plan.errors import ConfigError, Mistake
from planrun._plan.expressions.evaluator import Evaluator, Undeclared
from planrun._plan.expressions.scope import Scope
from planrun._plan.expressions.templates import Path
from planrun._plan.nodes import CEL, Json
from planrun._plan.results import Result, failed
from planrun._plan.wording import kind_of, shorten, suggest
from planrun._steps.work import Ready

_NAMES = frozenset({"cap", "args", "read_only", "executor", "now"})
_KNOWN_TYPES = (("cap", "STRING"), ("executor", "STRING"), ("read_only", "BOOL"), ("now", "TIMESTAMP"))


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
    def __init__(self, rules: Sequence[Rule]) -> None:
        """Raises ConfigError if a rule could never be evaluated."""
        self._evaluator = Evaluator(_NAMES, _KNOWN_TYPES)
        self.rules = {
            f"{number}: {shorten(' '.join(rule.when.split()), 200)}": rule for number, rule in enumerate(rules, 1)
        }
        for number, rule in enumerate(rules, 1):
            try:
                if not self._evaluator.compile(rule.when).compiled.return_type().name().startswith(("BOOL", "DYN")):
                    raise Mistake(f"{shorten(rule.when)!r} does not give true or false.")
            except Mistake as mistake:
                hint = suggest(mistake.names[0], _NAMES) if isinstance(mistake, Undeclared) else mistake.hint
                raise ConfigError(f"Policy rule {number}: {mistake.message} {hint}".strip()) from None

    def decide(self, ready: Ready) -> Ruling:
        facts = _facts(ready) | {"now": datetime.now(UTC)}
        for label, rule in self.rules.items():
            try:
                if self._matches(rule, facts):
                    return Ruling(rule.action, label, rule.reason)
            except Mistake as mistake:
                return _failed(label, mistake)
        return ALLOWED

    def foresee(self, ready: Ready, computed: Sequence[Path]) -> Ruling:
        """A denial, if one is certain from the plan's text. The values at `computed` are not known yet, nor is `now`.

        What is not known is withheld. CEL then fails only where its answer would depend on that.
        """
        for label, rule in self.rules.items():
            reads = self._evaluator.compile(rule.when).parts
            facts = _facts(ready)
            if ready.executor == "":  # It is a task that has yet to be routed.
                del facts["executor"]
            if "args" in reads and any(_reaches(reads["args"], path) for path in computed):
                del facts["args"]
            try:
                if self._matches(rule, facts):
                    return Ruling(rule.action, label, rule.reason)
            except Mistake as mistake:
                if reads.keys() <= facts.keys():
                    return _failed(label, mistake)
                if rule.action != "deny":
                    break
        return ALLOWED

    def _matches(self, rule: Rule, facts: dict[str, Json]) -> bool:
        value = self._evaluator.evaluate({CEL: rule.when}, Scope(None, facts), withhold=_NAMES - facts.keys())
        if isinstance(value, bool):
            return value
        raise Mistake(f"It gave {kind_of(value)}, not true or false.")


def _facts(ready: Ready) -> dict[str, Json]:
    return {"cap": ready.cap, "args": ready.args, "read_only": ready.read_only, "executor": ready.executor or ""}


def _reaches(parts: Json, path: Path) -> bool:
    """Whether what is read of a value holds the place `path`, or lies within it."""
    return (
        parts is None
        or not path
        or isinstance(path[0], int)
        or (path[0] in parts and _reaches(parts[path[0]], path[1:]))
    )


def _failed(label: str, mistake: Mistake) -> Ruling:
    return Ruling("deny", label, f"The rule could not be evaluated, and so denies. {mistake.message}")
