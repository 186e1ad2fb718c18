"""planrun's own CEL: it evaluates on planrun's values as they are, within a budget of work.

Text goes through `lexer`, `parser` and `resolver` to a `tree`. `compiler` turns the tree into closures, and `reads` and
`inference` say what can be known of it without running it. `program` is the way in.
"""
