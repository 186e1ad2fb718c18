"""The tools of the provider `executor`: files and commands, inside the workspace."""
