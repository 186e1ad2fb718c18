"""The MCP face: planrun as a server, for a model to drive."""
