"""Templates: JSON in which an object with the one key `$cel` stands for a computed value."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from planrun._plan.nodes import CEL, Json

Path: TypeAlias = tuple[str | int, ...]
SECRET = "$env"


def is_marker(value: Json) -> bool:
    return type(value) is dict and len(value) == 1 and (CEL in value or SECRET in value)


def markers(template: Json, path: Path = ()) -> Iterator[tuple[Path, dict[str, Json]]]:
    if is_marker(template):
        yield path, template
    elif isinstance(template, dict | list):
        for key, value in template.items() if isinstance(template, dict) else enumerate(template):
            if isinstance(value, dict | list):
                yield from markers(value, (*path, key))


def fill(template: Json, value_of: Callable[[dict[str, Json]], Json]) -> Json:
    """Replace each marker. What replaces it is not looked into, so a result is never evaluated."""
    if is_marker(template):
        return value_of(template)
    if isinstance(template, dict):
        return {key: fill(value, value_of) for key, value in template.items()}
    if isinstance(template, list):
        return [fill(value, value_of) for value in template]
    return template
