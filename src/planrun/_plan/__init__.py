"""What a plan is, and what running one gives: nodes, reading, expressions, results and events. No I/O."""
