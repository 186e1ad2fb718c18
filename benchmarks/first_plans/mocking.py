"""What the shop and the tracker share: tools that are methods on a state, and a server that keeps it in a file."""

import functools
import inspect
import json
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations


def tool(*, reads=False, schema=False):
    def mark(method):
        method.options = {"annotations": ToolAnnotations(read_only_hint=reads), "structured_output": schema}
        return method

    return mark


def summary(text, data):
    return CallToolResult(content=[TextContent(type="text", text=text)], structured_content=data)


def having(rows, **wanted):
    """The rows with these values. A value of None asks for nothing."""
    return [row for row in rows if all(value is None or row.get(key) == value for key, value in wanted.items())]


def after(rows, cursor, size):
    """A page, and the cursor of the next."""
    starts = {f"cur_{start * 7919:x}": start for start in range(size, len(rows), size)}
    if cursor and cursor not in starts:
        raise ToolError(f"400: bad cursor {cursor!r}")
    start = starts.get(cursor, 0)
    return rows[start : start + size], next((name for name, at in starts.items() if at > start), None)


class Mock:
    """Its attributes are its tables. `scratch` holds what is no side effect, such as counts of polls."""

    def __init__(self, **tables):
        vars(self).update({"scratch": {}} | tables)

    def find(self, table, **key):
        if not (rows := having(getattr(self, table), **key)):
            raise ToolError(f"404: nothing in {table} has {json.dumps(key)}")
        return rows[0]

    def is_first(self, call):
        """Slow and flaky calls go by a count, not by the clock, so that a score does not depend on the machine."""
        self.scratch[call] = self.scratch.get(call, 0) + 1
        return self.scratch[call] == 1

    @classmethod
    def serve(cls, file):
        server, mock = MCPServer(cls.__name__.lower(), log_level="CRITICAL"), cls()
        for name, method in vars(cls).items():
            if hasattr(method, "options"):
                description = " ".join(inspect.getdoc(method).split())
                server.add_tool(
                    mock._stored(getattr(mock, name), Path(file)), description=description, **method.options
                )
        server.run()

    def _stored(self, method, file):
        # A coroutine that never waits, so calls cannot overlap.
        @functools.wraps(method)
        async def call(**args):
            vars(self).update(json.loads(file.read_text()))
            try:
                return method(**args)
            finally:
                file.write_text(json.dumps(vars(self)))

        return call
