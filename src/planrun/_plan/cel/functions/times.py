"""Timestamps and durations, to the nanosecond."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.errors import EvaluationError
from planrun._plan.cel.functions.table import define, function
from planrun._plan.cel.output import as_datetime, from_datetime
from planrun._plan.cel.values import INT_MAX, INT_MIN, SECOND, Duration, Timestamp

_FIRST, _LAST = -62_135_596_800 * SECOND, 253_402_300_800 * SECOND - 1
_LONGEST = 315_576_000_001 * SECOND - 1
_UNITS = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,
    "ms": 10**6,
    "s": SECOND,
    "m": 60 * SECOND,
    "h": 3600 * SECOND,
    "d": 86_400 * SECOND,
}
_AMOUNT = r"(?=\.?[0-9])([0-9]{0,30})(?:\.([0-9]{0,99}))?(ns|us|µs|ms|s|m|h|d)"
_MOMENT = (
    r"(?ai)(\d{1,4})-(\d\d?)-(\d\d?)"
    r"(?:[t ](\d\d?):(\d\d?)(?::([0-5]?\d|60)(?:\.(\d+))?)? ?(?:z|([+-])([01]\d|2[0-3])(?::?([0-5]\d))?))?"
)


def _timestamp(nanos: int) -> Timestamp:
    if not _FIRST <= nanos <= _LAST:
        raise EvaluationError(
            "the timestamp is out of range", "It lies in the years 1 to 9999. A number is in seconds."
        )
    return Timestamp(nanos)


def _span(nanos: int) -> Duration:
    if not INT_MIN <= nanos <= INT_MAX:
        raise EvaluationError("the duration is out of range", "Arithmetic on durations ends at 292 years.")
    return Duration(nanos)


@function("timestamp", "string -> timestamp")
def _read_timestamp(budget: Budget, text: str) -> Timestamp:
    budget.spend(30 + len(text))
    if found := re.fullmatch(_MOMENT, text.strip()):
        year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
        fraction, sign, hours, minutes = found.groups("0")[6:]
        offset = (3600 * int(hours) + 60 * int(minutes)) * (-1 if sign == "-" else 1)
        try:
            start = from_datetime(datetime(year, month, day, hour, minute, tzinfo=UTC)).nanos
            return _timestamp(start + (second - offset) * SECOND + (second < 60) * int(fraction[:9].ljust(9, "0")))
        except ValueError:
            pass
    raise EvaluationError("the text is not a timestamp", "Write 2026-01-31, or with its zone 2026-01-31T09:30:00Z.")


@function("duration", "string -> duration")
def _read_duration(budget: Budget, text: str) -> Duration:
    budget.spend(20 + 10 * len(text))
    amounts = text[1:] if text.startswith(("+", "-")) else text
    if amounts != "0" and (not amounts or re.sub(_AMOUNT, "", amounts)):
        raise EvaluationError("the text is not a duration", "Write 90s, 1h30m or 7d.")
    nanos = sum(
        int(whole + fraction) * _UNITS[unit] // 10 ** len(fraction)
        for whole, fraction, unit in re.findall(_AMOUNT, amounts)
    )
    if nanos > _LONGEST:
        raise EvaluationError("the duration is out of range")
    return Duration(-nanos if text.startswith("-") else nanos)


define("timestamp", "whole -> timestamp", lambda _, seconds: _timestamp(seconds * SECOND))
define("timestamp", "timestamp -> timestamp", lambda _, moment: moment)
define("duration", "duration -> duration", lambda _, span: span)
define("+", "timestamp, duration -> timestamp", lambda _, left, right: _timestamp(left.nanos + right.nanos))
define("+", "duration, timestamp -> timestamp", lambda _, left, right: _timestamp(left.nanos + right.nanos))
define("+", "duration, duration -> duration", lambda _, left, right: _span(left.nanos + right.nanos))
define("-", "timestamp, duration -> timestamp", lambda _, left, right: _timestamp(left.nanos - right.nanos))
define("-", "timestamp, timestamp -> duration", lambda _, left, right: _span(left.nanos - right.nanos))
define("-", "duration, duration -> duration", lambda _, left, right: _span(left.nanos - right.nanos))
define("-", "duration -> duration", lambda _, span: _span(-span.nanos))
define("*", "duration, whole -> duration", lambda _, span, times: _span(span.nanos * times))
define("*", "whole, duration -> duration", lambda _, times, span: _span(span.nanos * times))


def _zone(name: str) -> tzinfo:
    if name in ("", "UTC"):
        return UTC
    from zoneinfo import ZoneInfo

    try:
        if offset := re.fullmatch(r"([+-]?)([0-9]{1,2}):([0-9]{1,2})", name):
            return timezone(timedelta(hours=int(offset[2]), minutes=int(offset[3])) * (-1 if offset[1] == "-" else 1))
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise EvaluationError("there is no such time zone", "Write Europe/Berlin, UTC or +02:00.") from None


def _calendar(name: str, read: Callable[[datetime], int]) -> None:
    def body(budget: Budget, moment: Timestamp, zone: str = "") -> int:
        budget.spend(15 + 4 * len(zone))
        return read(as_datetime(moment).astimezone(_zone(zone)))

    define(name, "timestamp, string? -> int", body)


_calendar("getFullYear", lambda moment: moment.year)
_calendar("getMonth", lambda moment: moment.month - 1)
_calendar("getDate", lambda moment: moment.day)
_calendar("getDayOfMonth", lambda moment: moment.day - 1)
_calendar("getDayOfWeek", lambda moment: moment.isoweekday() % 7)
_calendar("getDayOfYear", lambda moment: moment.timetuple().tm_yday - 1)
_calendar("getHours", lambda moment: moment.hour)
_calendar("getMinutes", lambda moment: moment.minute)
_calendar("getSeconds", lambda moment: moment.second)
_calendar("getMilliseconds", lambda moment: moment.microsecond // 1000)


def _length(name: str, read: Callable[[int], int]) -> None:
    define(name, "duration -> int", lambda _, span: read(abs(span.nanos)) * (-1 if span.nanos < 0 else 1))


_length("getHours", lambda nanos: nanos // _UNITS["h"])
_length("getMinutes", lambda nanos: nanos // _UNITS["m"])
_length("getSeconds", lambda nanos: nanos // SECOND)
_length("getMilliseconds", lambda nanos: nanos // _UNITS["ms"] % 1000)
