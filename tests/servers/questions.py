"""Follows the questions of a run."""

import json

NAME = {"type": "object", "properties": {"name": {"type": "string", "default": "Ada"}}, "required": ["name"]}


def form(message="Who?"):
    return {"message": message, "requestedSchema": NAME}


async def questions_of(run):
    async for event in run.events():
        if event.waits_for:
            yield event


async def answer_with_own_ids(run, count):
    """Wait until that many steps ask at once, and give each its own id as the name."""
    questions = questions_of(run)
    asked = {each.op_id: each.message for each in [await anext(questions) for _ in range(count)]}
    for op_id in asked:
        run.submit(op_id, json.dumps({"name": op_id}))
    return asked
