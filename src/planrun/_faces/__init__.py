"""The ways in: the command line, Python, MCP, gRPC and the report. They translate, and hold no rules."""
