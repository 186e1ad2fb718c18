"""The operators and functions. Each module enters its own in the one table."""

from planrun._plan.cel.functions import (
    conversions,
    documents,
    formatting,
    lists,
    maps,
    numbers,
    operators,
    patterns,
    strings,
    times,
)
from planrun._plan.cel.functions.table import FUNCTIONS

__all__ = [
    "FUNCTIONS",
    "conversions",
    "documents",
    "formatting",
    "lists",
    "maps",
    "numbers",
    "operators",
    "patterns",
    "strings",
    "times",
]
