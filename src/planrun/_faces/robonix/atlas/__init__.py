"""Atlas, the registry of a Robonix deployment: the executor's entry in it, and the providers that it lists."""
