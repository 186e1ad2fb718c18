"""CEL: the names that an expression may use, and its value."""
