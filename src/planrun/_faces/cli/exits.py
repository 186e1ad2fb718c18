"""The exit codes."""

from enum import IntEnum


class Exit(IntEnum):
    SUCCEEDED = 0
    FAILED = 1
    REFUSED = 2
    CANCELED = 3
    UNDECIDED = 4
    INTERRUPTED = 130
