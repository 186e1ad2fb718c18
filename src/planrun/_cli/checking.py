"""`planrun check` and `planrun tools`: they ask the servers, and call nothing."""

import asyncio
from typing import Any

from planrun._cli.display.catalogue import tool_as_json, tool_in_brief
from planrun._cli.display.text import as_json, complain, harmless, say
from planrun._cli.options import Exit, Setup
from planrun._cli.running import plan_source
from planrun._plan.errors import ConfigError, Mistake, PlanError
from planrun._providers.provider import Tool


def check_plan(setup: Setup, plan: str, inputs: dict[str, Any]) -> Exit:
    runtime = setup.runtime(recorded=False)
    source = plan_source(plan, runtime)

    async def check() -> None:
        async with runtime:
            await runtime.check(source, inputs)

    try:
        asyncio.run(check())
    except PlanError as error:
        if setup.as_json:
            say(as_json({"ok": False, "problems": error.problems}))
        raise
    say(as_json({"ok": True, "problems": []}) if setup.as_json else "The plan has no problems. Nothing ran.")
    return Exit.SUCCEEDED


def list_tools(setup: Setup, name: str | None) -> Exit:
    runtime = setup.runtime(recorded=False)
    one_tool = name is not None and name not in runtime._catalog.providers

    async def ask() -> tuple[list[Tool], list[str]]:
        async with runtime:
            if name is None or not one_tool:
                return await runtime._list_tools([name] if name else [])
            found = (await runtime._catalog.resolve([name]))[name]
            if isinstance(found, Mistake):
                raise ConfigError(f"{found.message} {found.hint}")
            return [found], []

    tools, failures = asyncio.run(ask())
    if setup.as_json:
        say(as_json({"tools": list(map(tool_as_json, tools)), "errors": failures}))
    elif one_tool:
        say(harmless(f"{tools[0].cap}\n\n{tools[0].description.strip()}\n\n{as_json(tools[0].schema, indent=2)}"))
    elif tools:
        say("\n".join(map(tool_in_brief, tools)))
    for failure in failures:
        complain(f"planrun: {failure}")
    return Exit.FAILED if failures else Exit.SUCCEEDED
