"""What has happened in a run, and what follows from it: events, the life cycle, safety and resume. No I/O."""
