"""Regular expressions, in RE2's dialect. It matches in linear time, and lets other threads run meanwhile."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from planrun._plan.cel.budget import QUICK_COST, Budget
from planrun._plan.cel.errors import EvaluationError
from planrun._plan.cel.functions.table import function
from planrun._plan.cel.output import utf8, well_formed
from planrun._plan.cel.values import NONE, Optional


@lru_cache(maxsize=64)
def compiled(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(well_formed(pattern).encode(), options)
    except re2.error as error:
        said = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        hint = "This is RE2, which has no lookahead, lookbehind or backreference."
        raise EvaluationError(f"the regular expression is not valid: {said[:100]}", hint) from None


def _prepare(budget: Budget, text: str, pattern: str) -> tuple[Any, bytes]:
    if ("pattern", pattern) not in budget.memo:
        # A count or a Unicode class makes a short pattern slow to compile.
        budget.spend(200 + 20 * len(pattern) + QUICK_COST * len(re.findall(r"\\[pP]|[0-9]{3}\}", pattern)))
        budget.memo["pattern", pattern] = compiled(pattern)
        budget.spend(4 * compiled(pattern).programsize)
    regex = budget.memo["pattern", pattern]
    budget.spend(40 + (len(text) * regex.programsize >> 8))
    return regex, utf8(budget, text)


def _matches(budget: Budget, regex: Any, data: bytes) -> Iterator[Any]:
    at = 0
    while at <= len(data) and (found := regex.search(data, at)):
        budget.spend(60 + 4 * regex.groups)
        yield found
        start, at = found.span()
        if start == at:  # Step over one character, which may be several bytes.
            at += 1
            while at < len(data) and data[at] & 0xC0 == 0x80:
                at += 1


@function("matches", "string, string -> bool")
def _is_match(budget: Budget, text: str, pattern: str) -> bool:
    regex, data = _prepare(budget, text, pattern)
    return regex.search(data) is not None


def _extracted(budget: Budget, text: str, pattern: str) -> Iterator[str | None]:
    regex, data = _prepare(budget, text, pattern)
    if regex.groups > 1:
        raise EvaluationError("the pattern has more than one group", "Write (?:...) for the others.")
    for found in _matches(budget, regex, data):
        part = found.group(regex.groups)
        yield part.decode(errors="replace") if part or not regex.groups else None


@function("regex.extract", "string, string -> optional<string>")
def _extract(budget: Budget, text: str, pattern: str) -> Optional:
    part = next(_extracted(budget, text, pattern), None)
    return NONE if part is None else Optional(part)


@function("regex.extractAll", "string, string -> list<string>")
def _extract_all(budget: Budget, text: str, pattern: str) -> list[str]:
    return [part for part in _extracted(budget, text, pattern) if part is not None]


@function("regex.replace", "string, string, string, whole? -> string")
def _replace(budget: Budget, text: str, pattern: str, replacement: str, most: int = -1) -> str:
    regex, data = _prepare(budget, text, pattern)
    budget.spend(4 * len(replacement))
    pieces: list[bytes | int] = []
    for at, piece in enumerate(re.split(rb"(?s)\\(.?)", utf8(budget, replacement))):
        if at % 2 and piece != b"\\" and not (piece.isdigit() and int(piece) <= regex.groups):
            raise EvaluationError("the replacement names no group of the pattern", r"Write r'\1' for the first group.")
        pieces.append(int(piece) if at % 2 and piece.isdigit() else piece)
    replaced = bytearray()
    end = 0
    for done, found in enumerate(_matches(budget, regex, data)):
        if done == most:
            break
        replaced += data[end : found.start()]
        for wanted in pieces:
            part = (found.group(wanted) or b"") if isinstance(wanted, int) else wanted
            budget.write(len(part))
            replaced += part
        end = found.end()
    return (replaced + data[end:]).decode(errors="replace")
