"""FIST-Mbt's names that planrun itself does not use. They serve `planrun.executors` and FIST-Mbt's MCP tools."""
