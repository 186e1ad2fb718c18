"""Bytes to text, and places in text."""

import json

from planrun._plan.errors import refusal


def decode(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise refusal(f"line {line}", f"The text is not valid {error.encoding}.", "Save the file as UTF-8.") from None


def position(text: str, offset: int) -> str:
    line = text.count("\n", 0, offset) + 1
    column = offset - text.rfind("\n", 0, offset)
    return f"line {line}, column {column}"
