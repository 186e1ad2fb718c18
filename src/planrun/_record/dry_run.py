"""What a dry run found. It has no other record."""

from typing import Literal, TypeAlias

from msgspec import Struct

from planrun._plan.nodes import Json
from planrun._plan.results import Failure

Action: TypeAlias = Literal["read", "would_send", "refused", "not_tried"]
AnsweredBy: TypeAlias = Literal["tool", "mock", "run"]


class DryStep(Struct, frozen=True, omit_defaults=True):
    """One step that a dry run came to."""

    op_id: str
    cap: str
    action: Action
    """`refused` if a real run would not send it either: the policy denies it, or its arguments are wrong."""
    args: Json = None
    """As evaluated, with each secret's marker in its place."""
    answered_by: AnsweredBy | None = None
    policy: str | None = None
    """`allow`, `ask` or `deny`. None if the step did not get as far as the policy."""
    rule: str | None = None
    attempts: int = 1
    failure: Failure | None = None
    note: str = ""


class DryRun(Struct, frozen=True):
    steps: list[DryStep]
    """In the order in which they ended. A step whose `when` was false is not among them."""
    notes: list[str]
    """What else was not checked or not tried."""
    has_result: bool
    """False if the root's output needs one that is not known. The outcome then has none."""
