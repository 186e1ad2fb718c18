"""How deeply arguments and results may nest. Whatever encodes them recurses, and Python's stack is short."""

from msgspec.structs import replace

from planrun._plan.errors import Fault
from planrun._plan.nodes import Json
from planrun._plan.results import Result
from planrun._plan.wording import kind_of

# Of Python's 1,000 levels, this leaves 400 for the results of the deepest plan's operators, and some for the callers.
_DEEPEST = 500
_CONTAINERS = (dict, list)


def nests_deeper(value: Json, levels: int) -> bool:
    """Whether it has more than so many lists and objects inside each other."""
    level = [value] if isinstance(value, _CONTAINERS) else []
    while level and levels:
        levels -= 1
        level = [
            inner
            for each in level
            for inner in (each.values() if isinstance(each, dict) else each)
            if isinstance(inner, _CONTAINERS)
        ]
    return bool(level)


def too_deep(args: dict[str, Json], levels: int = _DEEPEST) -> list[Fault]:
    hint = "Pass a part of it, or pass it as text."
    return [
        Fault((name,), f"It is {kind_of(value)} that nests more than {levels} levels deep.", hint)
        for name, value in args.items()
        if isinstance(value, _CONTAINERS) and nests_deeper(value, levels)
    ]


def without_deep_data(result: Result) -> Result:
    """Data this deep was parsed from the text, so nothing is lost."""
    is_too_deep = len(result.text) > 2 * _DEEPEST and nests_deeper(result.data, _DEEPEST)
    return replace(result, data=None) if is_too_deep else result
