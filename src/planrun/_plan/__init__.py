"""What a plan is: addresses, nodes, keys, reading, expressions and results. No I/O."""
