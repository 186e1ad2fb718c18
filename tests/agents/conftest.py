import pytest

from planrun._agents.agent import Assignment, ExecutorSettings
from planrun._agents.programs.make import make_agent
from planrun._plan.settings import Limits
from planrun._plan.stop import Stop
from planrun._process.runner import Processes


@pytest.fixture
async def work(workspace):
    """Gives an agent one go in the workspace, with no check, retry or routing around it."""
    processes = Processes(grace=2)

    async def work(settings, prompt="Do it.", *, stop=None, say=lambda _: None, limits=None):
        agent = make_agent("coder", ExecutorSettings(**settings), processes, limits or Limits(), workspace)
        return await agent.run(Assignment("t1", prompt, "", workspace), stop or Stop(), say)

    yield work
    await processes.aclose()
