"""Secrets: filled in just before a call is sent, and taken out of whatever comes back."""

import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from msgspec.structs import replace

from planrun._plan.errors import Mistake
from planrun._plan.expressions.templates import SECRET, Path, markers
from planrun._plan.nodes import Json
from planrun._plan.results import Failure, Result
from planrun._plan.wording import kind_of, suggest

REDACTED = "[redacted]"
# A message may have been cut in the middle of a secret. A piece of this length is taken for a part of one.
_PIECE = 8


class Secrets:
    def __init__(self, names: Iterable[str], environment: Mapping[str, str]) -> None:
        self.values = {name: environment.get(name, "") for name in names}
        values = [value for value in self.values.values() if value.strip()]
        forms = {form for value in values for form in _forms(value)}
        self._whole = _any_of(forms)
        self._pieces = {value[at : at + _PIECE] for value in values for at in range(len(value) - _PIECE + 1)}

    def mistake(self, name: Json) -> Mistake | None:
        if not isinstance(name, str):
            return Mistake(f"$env takes the name of a variable, not {kind_of(name)}.")
        if name not in self.values:
            hint = f"{suggest(name, self.values)} Or add it to secrets in planrun.toml.".strip()
            return Mistake(f"The config does not list {name!r} as a secret.", hint)
        if not self.values[name]:
            return Mistake(f"The secret {name!r} is not set in planrun's environment.", "Export it.")
        return None

    def reveal(self, args: Json, template: Json) -> Json:
        """Only where the plan's own text has a marker. One that came out of a result is plain data."""
        for path, name in _places(template):
            if mistake := self.mistake(name):
                raise mistake
            args = _with(args, path, self.values[name])
        return args

    def conceal(self, args: Json, template: Json) -> Json:
        for path, name in _places(template):
            args = _with(args, path, {SECRET: name})
        return args

    def redact(self, value: Json) -> Json:
        if self._whole is None:
            return value
        if isinstance(value, list):
            return [self.redact(item) for item in value]
        if isinstance(value, dict):
            return {self.redact(key): self.redact(item) for key, item in value.items()}
        if type(value) in (int, float):
            return REDACTED if self._whole.fullmatch(str(value)) else value
        return self._whole.sub(REDACTED, value) if isinstance(value, str) else value

    def redact_message(self, message: str) -> str:
        message = str(self.redact(message))
        if not self._pieces:
            return message
        kept, end = list[str](), 0
        for at in range(len(message)):
            if message[at : at + _PIECE] in self._pieces:
                kept += [message[end:at], REDACTED] if at > end or not kept else []
                end = at + _PIECE
        return "".join(kept) + message[end:]

    def redact_failure(self, failure: Failure | None) -> Failure | None:
        return failure and Failure(failure.kind, self.redact_message(failure.message), self.redact(failure.hint))

    def redact_result(self, result: Result) -> Result:
        if self._whole is None:
            return result
        text, data, blocks = map(self.redact, (result.text, result.data, result._blocks))
        return replace(result, failure=self.redact_failure(result.failure), text=text, data=data, _blocks=blocks)


def _forms(value: str) -> set[str]:
    """The ways in which a tool may echo a value without meaning to."""
    escaped = {json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    lines = {line for line in map(str.strip, value.splitlines()) if len(line) >= _PIECE}
    return {value, value.strip(), quote(value, safe="", errors="surrogateescape"), *escaped, *lines}


def _any_of(forms: set[str]) -> re.Pattern[str] | None:
    return re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True)))) if forms else None


def _places(template: Json) -> list[tuple[Path, str]]:
    return [(path, marker[SECRET]) for path, marker in markers(template) if SECRET in marker]


def _with(whole: Json, path: Path, value: Json) -> Json:
    if not path:
        return value
    copy = whole.copy()
    copy[path[0]] = _with(whole[path[0]], path[1:], value)
    return copy
