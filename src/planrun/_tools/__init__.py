"""Whatever does a step's work: MCP servers, jobs on them, builtins and Python functions."""
