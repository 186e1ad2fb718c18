"""planrun runs the plans that AI planners write. The names here are the whole of its Python interface."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from planrun._api.run import Run
    from planrun._api.runtime import Runtime
    from planrun._api.task_board import TaskBoard
    from planrun._control.requests import ControlReply
    from planrun._journal.journal import Journal, RunRecord
    from planrun._mcp_server.serving import run_server
    from planrun._plan.errors import ConfigError, DecisionNeeded, Doubt, JournalError, PlanError, PlanrunError, Problem
    from planrun._plan.events import Event
    from planrun._plan.results import Failure, Result
    from planrun._providers.provider import Tool
    from planrun._runtime.execution import Outcome

__all__ = [
    "ConfigError",
    "ControlReply",
    "DecisionNeeded",
    "Doubt",
    "Event",
    "Failure",
    "Journal",
    "JournalError",
    "Outcome",
    "PlanError",
    "PlanrunError",
    "Problem",
    "Result",
    "Run",
    "RunRecord",
    "Runtime",
    "TaskBoard",
    "Tool",
    "run_server",
]

# Each is imported when it is first used, so that `planrun ps` does not pay for the runtime.
_HOMES = {
    "_api.run": ("Run",),
    "_api.runtime": ("Runtime",),
    "_api.task_board": ("TaskBoard",),
    "_control.requests": ("ControlReply",),
    "_journal.journal": ("Journal", "RunRecord"),
    "_mcp_server.serving": ("run_server",),
    "_plan.errors": ("ConfigError", "DecisionNeeded", "Doubt", "JournalError", "PlanError", "PlanrunError", "Problem"),
    "_plan.events": ("Event",),
    "_plan.results": ("Failure", "Result"),
    "_providers.provider": ("Tool",),
    "_runtime.execution": ("Outcome",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"planrun.{home}"), name)
        raise AttributeError(f"module 'planrun' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
