"""Dry runs: the one interpreter and the one path of a step, with only the reads sent."""
