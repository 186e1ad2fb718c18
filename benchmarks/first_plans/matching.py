"""Whether an answer or a file is the one wanted, whatever its harmless formatting.

A file that is expected as a plain `str` must be just that, to the byte. The classes here allow more.
"""

import csv
import io
import json
from dataclasses import dataclass


class AnyOrder(list):
    pass


@dataclass
class Text:
    """A new file of lines. The last line break is optional."""

    lines: list

    @property
    def text(self):
        return "\n".join(self.lines)


@dataclass
class Json:
    """A file with this value, in any layout and order of keys. A number in quotes is not a number here."""

    value: object


@dataclass
class Csv:
    """A file with these rows, the header first, in any quoting. A number may have any count of trailing zeros."""

    rows: list


def _parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def matches(wanted, found, *, strict=False):
    match wanted:
        case Text():
            return found.rstrip("\r\n").splitlines() == wanted.lines
        case Json():
            return matches(wanted.value, _parsed(found), strict=True)
        case Csv():
            return matches(wanted.rows, [row for row in csv.reader(io.StringIO(found, newline="")) if row])
        case dict():
            same_keys = isinstance(found, dict) and wanted.keys() == found.keys()
            return same_keys and all(matches(wanted[key], found[key], strict=strict) for key in wanted)
        case list() if not isinstance(found, list) or len(found) != len(wanted):
            return False
        case AnyOrder():
            left = list(found)
            for item in wanted:
                if (at := next((at for at, it in enumerate(left) if matches(item, it, strict=strict)), None)) is None:
                    return False
                del left[at]
            return True
        case list():
            return all(matches(*pair, strict=strict) for pair in zip(wanted, found, strict=True))
        case bool() | None:
            return found is wanted
        case int() | float():
            number = _parsed(found) if isinstance(found, str) and not strict else found
            return type(number) in (int, float) and abs(number - wanted) < 1e-6
    return wanted == (found.strip() if isinstance(found, str) and not strict else found)


def is_answer(wanted, found):
    """The answer may also come as JSON text, or as the only value of an object."""
    forms = [found, _parsed(found)] if isinstance(found, str) else [found]
    forms += [value for form in forms if isinstance(form, dict) and len(form) == 1 for value in form.values()]
    return any(matches(wanted, form) for form in forms)
