"""CEL's values as JSON."""

import math
import re
from datetime import timedelta

import msgspec

from planrun._plan.nodes import Json

_ESCAPED_NUL = re.compile(rb"(?<!\\)(?>\\\\)*+\\u0000")


def holds_nul(encoded_json: bytes) -> bool:
    return b"\\u0000" in encoded_json and bool(_ESCAPED_NUL.search(encoded_json))


def as_json(value: Json) -> Json:
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, dict):
        # CEL's own order differs from one process to the next.
        keyed = {
            key if isinstance(key, str) else msgspec.json.encode(key).decode(): item for key, item in value.items()
        }
        return {key: as_json(keyed[key]) for key in sorted(keyed)}
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"it gave {value}, which JSON cannot hold")
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    return msgspec.to_builtins(value)
