"""Whoever does a task: coding agents and models, and the formulas that choose among them."""
