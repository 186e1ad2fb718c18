"""Pictures of plans and runs: a page, and a Mermaid chart. They give text, and write nothing."""
