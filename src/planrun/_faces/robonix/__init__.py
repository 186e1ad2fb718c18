"""The Robonix face: the executor's five gRPC contracts, with or without Atlas."""
