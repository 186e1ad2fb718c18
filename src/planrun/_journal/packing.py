"""Takes the large values out of a run's events, so that each is stored once. `unpacking.py` describes the form."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from planrun._journal.unpacking import LINE, Holes, Place, Reference
from planrun._plan.nodes import Json
from planrun._plan.results import Result
from planrun._record.flat import Event

PART_SIZE = 256 * 1024
_LARGE = 512
_LARGE_EVENT = 1024
# Each level that is searched for known values is encoded once more.
_DEEPEST = 6
_RECENT_TEXTS = 4
_FEW = 32

_encode = msgspec.json.encode


class Part(NamedTuple):
    """A row to be. Its bytes are made only as it is written, so that no whole copy of a text is held."""

    value: int
    part: int
    parts: int
    whole: str | bytes

    @property
    def size(self) -> int:
        return min(PART_SIZE, len(self.whole) - self.part * PART_SIZE)

    def row(self) -> tuple[int, int, int, bool, bytes]:
        piece = self.whole[self.part * PART_SIZE : (self.part + 1) * PART_SIZE]
        body = piece.encode() if isinstance(piece, str) else piece
        return self.value, self.part, self.parts, isinstance(piece, str), body


class Packer:
    """For one run. It keeps no copies: what it knows are the very objects that the run's events hold."""

    def __init__(self, last_number: int = 0, stored: Mapping[Reference, Json] | None = None) -> None:
        self._number = last_number
        self._by_identity: dict[int, tuple[Json, Reference]] = {}
        self._by_content: dict[str | bytes, Reference] = {}
        """Texts, and the digests of containers."""
        self._unsearched: list[tuple[Json, Reference]] = []
        self._recent: deque[str] = deque(maxlen=_RECENT_TEXTS)
        self._parts: list[Part] = []
        for reference, value in (stored or {}).items():
            self._keep(value, reference)

    def pack(self, events: Iterable[Event]) -> tuple[list[bytes], list[Part]]:
        """The events' bodies, and what has to be stored before them."""
        bodies = [self._body(event) for event in events]
        parts, self._parts = self._parts, []
        return bodies, parts

    def _body(self, event: Event) -> bytes:
        result = event.result
        is_plain = result is None or (
            len(result.text) < _LARGE_EVENT
            and not (result.items or self._is_kept(result.data) or self._is_kept(result._structured))
        )
        if is_plain and len(body := _encode(event)) < _LARGE_EVENT:
            return body
        body = b""  # It may be as large as the value.
        holes: Holes = []
        rest = self._emptied(event, (), holes)
        return _encode((rest, holes) if holes else rest)

    def _emptied(self, value: Any, place: Place, holes: Holes) -> Any:
        """An event, or a field of one, with holes for its large values."""
        if isinstance(value, Struct):
            if isinstance(value, Result) and len(value.text) >= _LARGE:
                self._keep_text_of(value)
            changes = {}
            for name, field in zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True):
                if (old := getattr(value, name)) and (new := self._emptied(old, (*place, field), holes)) is not old:
                    changes[name] = new
            return msgspec.structs.replace(value, **changes) if changes else value
        if isinstance(value, list) and value and isinstance(value[0], Struct):
            inner: Holes = []
            rest = [self._emptied(item, (index,), inner) for index, item in enumerate(value)]
            holes.append((place, self._store_container(rest, inner)))
            return None
        if not (key := self._key(value)):
            return value
        holes.append((place, self._known(value, key) or self._store(value)))
        return None

    def _key(self, value: Json) -> str | bytes | int | None:
        """What a large value is looked up by. None for a small one."""
        if isinstance(value, str):
            return value if len(value) >= _LARGE else None
        if not isinstance(value, dict | list):
            return None
        return id(value) if id(value) in self._by_identity else _digest(value)

    def _is_kept(self, value: Json) -> bool:
        return id(value) in self._by_identity

    def _known(self, value: Json, key: str | bytes | int) -> Reference | None:
        if isinstance(key, int):
            return self._by_identity[key][1]
        while key not in self._by_content and self._unsearched:
            self._search(*self._unsearched.pop(), 0)
        if reference := self._by_content.get(key):
            return reference
        if reference := None if isinstance(value, str) else self._view_of_a_text(value):
            self._keep(value, reference)
        return reference

    def _view_of_a_text(self, value: Json) -> Reference | None:
        for text in reversed(self._recent):
            if _are_lines_of(text, value):
                return (*self._by_content[text], ("lines",))
            if _is_json_of(text, value, None):
                return (*self._by_content[text], ("json",))
            if _is_json_of(text, value, "sorted"):
                return (*self._by_content[text], ("json",), ("sorted",))
        return None

    def _keep(self, value: Json, reference: Reference) -> None:
        if isinstance(value, str):
            self._by_content[value] = reference
            self._recent.append(value)
        else:
            self._by_identity[id(value)] = value, reference
            self._unsearched.append((value, reference))

    def _keep_text_of(self, result: Result) -> None:
        """The text of several blocks is theirs, with a line end between each two."""
        text, start = result.text, 0
        if text in self._by_content:
            return
        reference = self._known(text, text) or self._store(text)
        for block in result.content:
            piece = block.get("text") if isinstance(block, dict) else None
            if isinstance(piece, str) and text.startswith(piece, start):
                if len(piece) >= _LARGE:
                    self._by_content.setdefault(piece, (*reference, ("slice", start, start + len(piece))))
                start += len(piece) + 1

    def _search(self, value: Json, reference: Reference, depth: int) -> None:
        """Get to know a stored value's large pieces, which an expression may pick out, or copy with sorted keys."""
        if isinstance(value, str):
            if len(value) >= _LARGE:
                self._by_content.setdefault(value, reference)
        elif isinstance(value, dict | list) and (digest := _digest(value)):
            self._by_content.setdefault(digest, reference)
            self._by_content.setdefault(_digest(value, "sorted") or digest, (*reference, ("sorted",)))
            for key, item in _searchable(value, depth):
                self._search(item, (*reference, key), depth + 1)

    def _store(self, value: Json) -> Reference:
        if isinstance(value, str):
            reference = self._add(value)
        else:
            holes: Holes = []
            reference = self._store_container(self._without_known(value, (), holes), holes)
        self._keep(value, reference)
        return reference

    def _without_known(self, container: Json, place: Place, holes: Holes) -> Json:
        """Large texts are taken out even if they are new."""
        rest = container.copy()
        for name, item in _searchable(container, len(place)):
            if not (key := self._key(item)):
                continue
            if reference := self._known(item, key) or (isinstance(item, str) and self._store(item)):
                holes.append(((*place, name), reference))
                rest[name] = None
            else:
                rest[name] = self._without_known(item, (*place, name), holes)
        return rest

    def _store_container(self, rest: Json, holes: Holes) -> Reference:
        # What is left here often says again, in another shape, what a text has said.
        return self._add(zlib.compress(_encode((rest, holes)), 1))

    def _add(self, whole: str | bytes) -> Reference:
        self._number += 1
        parts = -(-len(whole) // PART_SIZE)
        self._parts += [Part(self._number, part, parts, whole) for part in range(parts)]
        return (self._number,)


def _children(container: Json) -> Iterator[tuple[str | int, Json]]:
    if isinstance(container, list):
        return enumerate(container)
    return ((key, item) for key, item in container.items() if isinstance(key, str))


def _searchable(container: Json, depth: int) -> Iterable[tuple[str | int, Json]]:
    """Among many children, the small ones are sifted out in the quickest way."""
    children = _children(container) if depth < _DEEPEST else ()
    return children if len(container) <= _FEW else (each for each in children if len(_encode(each[1])) >= _LARGE)


def _digest(container: Json, order: Any = None) -> bytes | None:
    """It tells 1 from 1.0 and true, and one order of keys from another. None if the container is small."""
    digest, size = sha256(), 0
    try:
        for piece in _pieces(container, order, 0):
            digest.update(piece)
            size += len(piece)
    except TypeError:  # Keys that cannot be sorted.
        return None
    return digest.digest() if size >= _LARGE else None


def _pieces(value: Json, order: Any, depth: int) -> Iterator[bytes]:
    """Much like its JSON, but never all of a large value at once."""
    if isinstance(value, str) and len(value) > PART_SIZE:
        yield from (_encode(value[start : start + PART_SIZE]) for start in range(0, len(value), PART_SIZE))
    elif isinstance(value, list) and len(value) > _FEW:
        step = len(value) // _FEW
        yield from (_encode(value[start : start + step], order=order) for start in range(0, len(value), step))
    elif isinstance(value, dict | list) and len(value) <= _FEW and depth < _DEEPEST:
        keys = list(range(len(value))) if isinstance(value, list) else sorted(value) if order else list(value)
        yield (b"[" if isinstance(value, list) else b"{") + _encode(keys)
        for key in keys:
            yield from _pieces(value[key], order, depth + 1)
            yield b","
    else:
        yield _encode(value, order=order)


def _are_lines_of(text: str, value: Json) -> bool:
    if not (isinstance(value, list) and isinstance(value[0], str) and text.startswith(value[0])):
        return False
    return all(found and found[0] == line for found, line in zip_longest(LINE.finditer(text), value))


def _is_json_of(text: str, value: Json, order: Any) -> bool:
    try:
        return _reads_as(text.removeprefix("\ufeff"), value, order)
    except (msgspec.DecodeError, RecursionError):
        return False


def _reads_as(source: str | Raw, value: Json, order: Any, depth: int = 0) -> bool:
    """Piece by piece, since a second copy of many small rows would take several times the room of their text."""
    if isinstance(value, str):
        return bool(msgspec.json.decode(source) == value)
    if len(source) < PART_SIZE or depth == _DEEPEST or not isinstance(value, dict | list):
        return _encode(msgspec.json.decode(source), order=order) == _encode(value)
    pieces: Any = msgspec.json.decode(source, type=list[Raw] if isinstance(value, list) else dict[str, Raw])
    if len(pieces) != len(value) or (isinstance(value, dict) and (sorted if order else list)(pieces) != list(value)):
        return False
    return all(_reads_as(pieces[key], item, order, depth + 1) for key, item in _children(value))
