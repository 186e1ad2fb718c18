"""When two steps are the same: in their tool and their evaluated arguments. Ids and places do not matter."""

from hashlib import sha256

import msgspec

from planrun._plan.nodes import Json

_encode = msgspec.json.Encoder(order="sorted").encode
_LONGEST_KEY = 200


def key_of(cap: str, args: Json) -> bytes:
    """A task's `cap` is `task`, and its `args` are its own keys, `check` among them."""
    key = _encode((cap, args))
    return key if len(key) <= _LONGEST_KEY else sha256(key).digest()
