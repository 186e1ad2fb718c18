"""Queries a workflow that many are querying at once."""

import asyncio
import random
from datetime import timedelta
from typing import TypeVar

from temporalio.api.common.v1 import Payloads, WorkflowExecution
from temporalio.api.query.v1 import WorkflowQuery
from temporalio.api.workflowservice.v1 import QueryWorkflowRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

_T = TypeVar("_T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_ANSWER = timedelta(seconds=10)


async def query(client: Client, workflow: WorkflowExecution, name: str, argument: object, kind: type[_T]) -> _T:
    """While a workflow is at work, Temporal holds one query for it and turns the rest away.

    The SDK would then wait a whole second, with a step waiting to go ahead. Raises RPCError.
    """
    converter, pause = client.data_converter, _FIRST_PAUSE
    asked = WorkflowQuery(query_type=name, query_args=Payloads(payloads=await converter.encode([argument])))
    request = QueryWorkflowRequest(namespace=client.namespace, execution=workflow, query=asked)
    while True:
        try:
            reply = await client.workflow_service.query_workflow(request, retry=False, timeout=_ANSWER)
        except RPCError as error:
            if error.status != RPCStatusCode.RESOURCE_EXHAUSTED:
                raise
            await asyncio.sleep(random.uniform(0, pause))
            pause = min(1.3 * pause, _LONGEST_PAUSE)
        else:
            answer: _T = (await converter.decode(reply.query_result.payloads, [kind]))[0]
            return answer
