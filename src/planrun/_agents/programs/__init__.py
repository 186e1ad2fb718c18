"""Coding agents that run as child processes."""
