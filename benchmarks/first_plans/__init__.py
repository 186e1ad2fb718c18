"""Everyday tasks with checkable end states, to count how often a model's first plan is right."""
