"""The model router's state, kept in the ledger."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from planrun._agents import models
from planrun._agents.agent import AgentResult
from planrun._agents.models import ModelSettings, RouterState
from planrun._journal.ledger import Ledger
from planrun._plan.results import Result

SHARED = "default"
"""The router of the config's pools."""
_OUR_OWN_DOING = ("BAD_ARGUMENTS", "DISPATCH_FAILED", "NOT_EXECUTABLE")


def router_state(ledger: Ledger, router: str = SHARED) -> RouterState:
    return ledger.state(f"models/{router}", RouterState)


@contextmanager
def changing_router(ledger: Ledger, router: str = SHARED) -> Iterator[RouterState]:
    state = router_state(ledger, router)
    yield state
    ledger.save(f"models/{router}", state)


def reserve(ledger: Ledger, settings: ModelSettings, router: str, tried: list[str]) -> str | None:
    with changing_router(ledger, router) as state:
        return models.reserve(settings, state, time.time(), tried)


def is_refunded(result: Result) -> bool:
    kind = result.failure and result.failure.kind
    return result.effect == "none" and (result.state != "failed" or kind in _OUR_OWN_DOING)


def settle(ledger: Ledger, settings: ModelSettings, router: str, model: str, outcome: AgentResult) -> None:
    """Give back a call that was never made, and rest a model that failed, even if it was the last to be tried."""
    result, kind = outcome.result, outcome.result.failure and outcome.result.failure.kind
    with changing_router(ledger, router) as state:
        if is_refunded(result):
            models.refund(state, model)
        elif outcome.another_model_may_help or kind == "RATE_LIMIT":
            models.cool_down(settings, state, time.time(), model, outcome.retry_after)
