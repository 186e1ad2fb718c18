"""MCP servers as providers. The SDK is slow to import, so only `session`, and what it imports, name it."""
