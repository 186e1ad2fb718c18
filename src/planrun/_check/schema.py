"""The plan format as a JSON Schema, made from the same tables that read a plan."""

from typing import Any

from planrun._check.kinds import kinds
from planrun._plan.expressions.templates import TEMPLATE
from planrun._plan.keys import COMMON, OPERATOR, Key
from planrun._plan.nodes import CEL

GUIDE = (
    "A plan is one node. `bind` names a node's result for the nodes that start after it, but not for its parallel "
    "siblings, nor outside its turn of a loop. A result has ok, state, effect, failure, text, lines (without blank "
    "ones: split the text to keep them), data (the text parsed if it is a JSON object or array, else the structured "
    "content), structured, resources and, for parallel and loops, items. An operator's `result` becomes its data. A "
    "loop's is computed for each turn, and data is their list, or null if the loop failed: then read items. "
    'Expressions are CEL. when, in, until, expect and result take CEL text. In args, with and next, {"$cel": "..."} '
    'stands for a value, and {"$template": "text ${...}"} for a text. They see bound names, the names of `as` and '
    "`with`, input.NAME, run.id and run.started; expect, and a call's until, see `result`. Beside CEL's own "
    "functions there are sum, min, max, round, abs, range, keys, values, merge, head(x, n), tail(x, n), sort, "
    "distinct, flatten, split, join, list.sortBy(x, key), list.groupBy(x, key), list.reduce(total, x, start, step), "
    "json(value), parse_json(text), find_json(prose), parse_csv(text) and url_encode(text). Text and numbers do not "
    "mix: write string(n). 7 / 2 is 3. The command of executor.run_command cannot be computed: use argv, env or "
    "stdin. executor.fail fails with its message. A saved plan is the tool plans.NAME."
)
EXAMPLE = {
    "op": "sequence",
    "children": [
        {"op": "do", "cap": "executor.list_dir", "bind": "listing"},
        {
            "op": "for_each",
            "in": "listing.lines.filter(line, line.startsWith('file '))",
            "as": "line",
            "children": [
                {"op": "do", "cap": "executor.read_file", "args": {"path": {CEL: "line.substring(5)"}}, "bind": "file"}
            ],
            "result": "size(file.lines)",
            "bind": "counts",
        },
    ],
    "result": "sum(counts.data)",
}


def plan_schema() -> dict[str, Any]:
    shared = COMMON | OPERATOR

    def describe(key: Key) -> dict[str, Any]:
        return {**key.schema, "description": key.about}

    ops = {
        name: {
            "type": "object",
            "description": op.about,
            "properties": {
                "op": {"const": op.node.op},
                **{
                    word: {"$ref": f"#/$defs/{word}"} if word in shared else describe(key)
                    for word, key in op.keys.items()
                },
            },
            "required": ["op", *op.required],
            **({"dependentRequired": {"until": ["timeout"], "every": ["until"]}} if "until" in op.keys else {}),
            "additionalProperties": False,
        }
        for name, op in kinds().items()
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A planrun plan",
        "description": GUIDE,
        "examples": [EXAMPLE],
        "$ref": "#/$defs/node",
        "$defs": {
            "node": {"anyOf": [{"$ref": f"#/$defs/{name}"} for name in ops]},
            **ops,
            **{word: describe(key) for word, key in shared.items()},
            "cel": {
                "type": "object",
                "properties": {CEL: {"type": "string"}, TEMPLATE: {"type": "string"}},
                "minProperties": 1,
                "maxProperties": 1,
                "additionalProperties": False,
            },
        },
    }
