"""How a node ended: its state, what became of its work, why it failed, and its output."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from planrun._plan.errors import Mistake
from planrun._plan.nodes import Json
from planrun._plan.settings import how_to_raise
from planrun._plan.wording import encodable, shorten

State: TypeAlias = Literal["pending", "running", "paused", "succeeded", "failed", "canceled", "timeout", "skipped"]
Effect: TypeAlias = Literal["none", "stopped", "finished", "unknown"]
FailureKind: TypeAlias = Literal[
    "BAD_ARGUMENTS",
    "BAD_REQUEST",
    "CHECK_FAILED",
    "CONFLICT",
    "CONNECTION_LOST",
    "DENIED",
    "DISPATCH_FAILED",
    "INVALID_CREDENTIAL",
    "NETWORK_ERROR",
    "NO_EXECUTOR",
    "NONZERO_EXIT",
    "NOT_EXECUTABLE",
    "RATE_LIMIT",
    "SIGNAL_KILLED",
    "TIMEOUT",
    "TOOL_ERROR",
    "UNKNOWN",
    "UPSTREAM_DOWN",
]

ACTIVE = ("running", "paused")
"""The states of a node, or a run, that has begun and not ended."""
UNFINISHED: frozenset[State] = frozenset({"pending", "running", "paused"})
RECORD_FIELDS = ("ok", "state", "effect", "failure", "text", "lines", "data", "content", "items")

_EFFECTS_BY_WEIGHT: tuple[Effect, ...] = ("unknown", "stopped", "finished")
_LINE = re.compile(r"[^\r\n]+")
_OPENS_LIKE_JSON = re.compile(r"\ufeff?\s*[\[{]")


class Failure(Struct, frozen=True):
    kind: FailureKind
    message: str
    hint: str
    """What to do about it."""


class Result(Struct, frozen=True, omit_defaults=True, gc=False):
    """The record of a node's end. Its fields can also be read by name: `result["text"]`."""

    state: State
    effect: Effect
    failure: Failure | None = None
    text: str = ""
    data: Json = None
    items: "list[Result] | None" = None
    """The children's results, for `parallel` and `for_each`."""
    _blocks: list[Json] | None = msgspec.field(default=None, name="blocks")
    """None where `text` says it all, so that a large text is not held and stored twice."""
    _is_lost: bool = msgspec.field(default=False, name="lost")
    """Whether a write in it may have succeeded, and failed only because its result could not be kept."""

    @property
    def ok(self) -> bool:
        return self.state == "succeeded"

    @property
    def lines(self) -> list[str]:
        return _LINE.findall(self.text)

    def _each_line(self) -> Iterator[str]:
        return (found[0] for found in _LINE.finditer(self.text))

    @property
    def content(self) -> list[Json]:
        if self._blocks is not None:
            return self._blocks
        return [{"type": "text", "text": self.text}] if self.text else []

    def __getitem__(self, name: str) -> Json:
        if name == "items":
            return [item.to_dict() for item in self.items or ()]
        if name == "failure":
            return self.failure and msgspec.structs.asdict(self.failure)
        if name not in RECORD_FIELDS:
            raise KeyError(name)
        return getattr(self, name)

    def to_dict(self) -> dict[str, Any]:
        """The record as plain JSON values, as expressions and `--json` see it."""
        return {name: self[name] for name in RECORD_FIELDS if name != "items" or self.items is not None}


NOT_REACHED = Result("pending", "none")
SKIPPED = Result("skipped", "none")
CANCELED = Result("canceled", "none")


def is_failure(result: Result) -> bool:
    return result.state in ("failed", "timeout", "canceled")


def failed(kind: FailureKind, message: str, hint: str, effect: Effect) -> Result:
    return Result("failed", effect, Failure(kind, message, hint))


def bad_arguments(mistake: Mistake, effect: Effect = "none") -> Result:
    return failed("BAD_ARGUMENTS", mistake.message, mistake.hint, effect)


def kind_of_status(status: int) -> FailureKind:
    """For an HTTP status of 400 or more."""
    if status in (401, 403):
        return "INVALID_CREDENTIAL"
    return "RATE_LIMIT" if status == 429 else "UPSTREAM_DOWN" if status >= 500 else "BAD_REQUEST"


def timed_out(op_id: str, seconds: float) -> Result:
    message = f"{op_id} did not end within {seconds:g} s."
    return Result("timeout", "none", Failure("TIMEOUT", message, "Raise its timeout, or give it less to do."))


def too_large(limit: int, effect: Effect) -> Result:
    hint = f"Ask for less. {how_to_raise('result_bytes')}"
    return lost(f"The result is over the limit of {limit:,} bytes.", hint, effect)


def lost(message: str, hint: str, effect: Effect) -> Result:
    """The failure is planrun's: it cannot keep what the step gave."""
    return Result("failed", effect, Failure("UNKNOWN", message, hint), _is_lost=True)


def own_fault(error: Exception, effect: Effect) -> Result:
    """For a bug in planrun."""
    message = encodable(f"planrun itself failed: {shorten(repr(error), 2000)}")
    result = lost(message, "Please report this.", effect)
    return msgspec.structs.replace(result, _is_lost=False) if effect == "none" else result


def parse_container(text: str) -> Json:
    """The object or array that `text` holds as strict JSON, or None."""
    if not _OPENS_LIKE_JSON.match(text):
        return None
    try:
        return msgspec.json.decode(text.removeprefix("\ufeff"))
    except (msgspec.DecodeError, RecursionError):
        return None


def succeeded(text: str, structured: Json = None, blocks: list[Json] | None = None) -> Result:
    data = parse_container(text)
    return Result("succeeded", "finished", None, text, structured if data is None else data, None, blocks)


def with_output(result: Result, source: Result) -> Result:
    """`result`, with the text, data and content of `source`."""
    return msgspec.structs.replace(
        source, state=result.state, effect=result.effect, failure=result.failure, _is_lost=result._is_lost
    )


def combined_effect(effects: Iterable[Effect]) -> Effect:
    """The effect of several pieces of work taken together: the least settled one counts."""
    present = set(effects)
    return next((effect for effect in _EFFECTS_BY_WEIGHT if effect in present), "none")
