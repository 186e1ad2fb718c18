"""A worker whose policy reads flows works them out itself, from the run's plan. No history has to hold them."""

import asyncio
from collections import defaultdict
from datetime import timedelta

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from planrun._check.flows import find_flows
from planrun._plan.nodes import steps_in
from planrun._service.temporal.messages import RunInput
from planrun._steps.policy import FlowOf, no_flow

_MOST_RUNS = 100
_ANSWER = timedelta(seconds=10)
_PAUSE_SECONDS = 0.2


def flows_of(run_input: RunInput) -> FlowOf:
    (*earlier, root), started = run_input.roots, run_input.resuming.started if run_input.resuming else []
    if started is None:
        started = [call.title for call in steps_in(root)]
    return find_flows(root, earlier=earlier, started=started)


class WorkflowFlows:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._known: dict[str, FlowOf] = {}
        self._asking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def of(self, workflow_id: str, key: str) -> FlowOf:
        """`key` is Temporal's id for the workflow's run. It waits for as long as no worker answers for that."""
        async with self._asking[key]:
            while key not in self._known:
                try:
                    handle = self._client.get_workflow_handle(workflow_id, run_id=key)
                    run_input = await handle.query("brief", result_type=RunInput, rpc_timeout=_ANSWER)
                except RPCError as error:
                    if error.status == RPCStatusCode.NOT_FOUND:
                        return no_flow
                    await asyncio.sleep(_PAUSE_SECONDS)
                else:
                    self._known[key] = await asyncio.to_thread(flows_of, run_input)
            flow_of = self._known[key]
        for old in list(self._asking)[:-_MOST_RUNS]:
            del self._asking[old]
            self._known.pop(old, None)
        return flow_of
