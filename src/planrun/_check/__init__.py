"""The check: everything that can be known about a plan before its first step."""
