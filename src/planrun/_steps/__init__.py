"""The one path that every step takes."""
