"""How runs, problems and tools look: as a live tree, as plain lines, or as JSON."""
