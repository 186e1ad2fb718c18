"""`planrun check` and `planrun tools`: they ask the servers, and call nothing."""

import asyncio
from typing import Any

from planrun._cli.display.text import as_json, complain, harmless, say
from planrun._cli.options import Exit, Setup
from planrun._cli.running import read_plan
from planrun._control.forms import read_form
from planrun._plan.errors import ConfigError, Mistake, PlanError
from planrun._plan.nodes import Json
from planrun._providers.provider import Tool
from planrun._providers.summaries import tool_as_json, tool_in_brief


def check_plan(setup: Setup, plan: str, inputs: dict[str, Any]) -> Exit:
    core = setup.core(recorded=False)

    async def check(document: Json) -> None:
        async with core:
            await core.check(document, inputs)

    try:
        document = read_plan(plan, core)
        if not read_form(document):
            asyncio.run(check(document))
    except PlanError as error:
        if setup.as_json:
            say(as_json({"ok": False, "problems": error.problems}))
        raise
    say(as_json({"ok": True, "problems": []}) if setup.as_json else "The plan has no problems. Nothing ran.")
    return Exit.SUCCEEDED


def list_tools(setup: Setup, name: str | None) -> Exit:
    core = setup.core(recorded=False)
    one_tool = name is not None and name not in core.catalog.providers

    async def ask() -> tuple[list[Tool], list[str]]:
        async with core:
            if name is None or not one_tool:
                return await core.list_tools([name] if name else [])
            found = (await core.catalog.resolve([name]))[name]
            if isinstance(found, Mistake):
                raise ConfigError(f"{found.message} {found.hint}")
            return [found], []

    tools, failures = asyncio.run(ask())
    if setup.as_json:
        say(as_json({"tools": list(map(tool_as_json, tools)), "errors": failures}))
    elif one_tool:
        say(harmless(f"{tools[0].cap}\n\n{tools[0].description.strip()}\n\n{as_json(tools[0].schema, indent=2)}"))
    elif tools:
        say(harmless("\n".join(map(tool_in_brief, tools))))
    for failure in failures:
        complain(f"planrun: {failure}")
    return Exit.FAILED if failures else Exit.SUCCEEDED
