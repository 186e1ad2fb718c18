"""Wires the parts together, and owns the active runs."""
