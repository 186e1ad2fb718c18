"""The one interpreter. It walks the tree, and is handed everything that touches the world, so it is deterministic."""
