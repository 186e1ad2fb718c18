"""The check that comes before any step, and the one path that every step takes."""
