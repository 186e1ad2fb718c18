"""How a run goes on from its record."""
