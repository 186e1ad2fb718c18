"""A run's events, in pages that fit in a payload."""

from collections.abc import Sequence

import msgspec

from planrun._record.events import Entry
from planrun._record.flat import Event, flatten
from planrun._service.temporal.limits import BURST_BYTES
from planrun._service.temporal.messages import Cursor, Page


def page_of(unread: Sequence[Entry], cursor: Cursor) -> Page:
    data, seq, offset = bytearray(), cursor.seq, cursor.offset
    for entry in unread:
        line, room = (msgspec.json.encode(flatten(entry)) + b"\n")[offset:], BURST_BYTES - len(data)
        data += line[:room]
        if len(line) > room:
            return Page(bytes(data), Cursor(seq, offset + room), True)
        seq, offset = seq + 1, 0
    return Page(bytes(data), Cursor(seq), False)


class Reader:
    def __init__(self, after: int = 0) -> None:
        self.cursor = Cursor(after)
        self._unfinished = bytearray()

    def take(self, page: Page) -> list[Event]:
        self.cursor = page.next
        self._unfinished += page.data
        if b"\n" not in page.data:
            return []
        *lines, self._unfinished = self._unfinished.split(b"\n")
        return [msgspec.json.decode(line, type=Event) for line in lines]
