"""What a resumed run takes over from before."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from planrun._plan.nodes import Json
from planrun._plan.results import Effect, Result


class Past(NamedTuple):
    """Of one instance of a node that was reached. Its `when` held, unless it is settled as skipped."""

    settled: Result | None = None
    """If set, it does not run again."""
    effect: Effect = "none"
    """What became of its work so far."""
    items: list[Json] | None = None
    winner: str | None = None
    args: Json = None
    job: str | None = None
    """The `run_id` of a job that is to be followed, and not started."""


Pasts: TypeAlias = Mapping[tuple[int, str], Past]
"""By the node's index and the instance's `op_id`."""
