"""Functions on text. Positions count code points."""

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.errors import EvaluationError, WrongType
from planrun._plan.cel.functions.table import define, function
from planrun._plan.cel.output import as_text, joined
from planrun._plan.cel.values import Value, kind_of

# Unicode's white space. Python's own also has four control characters.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_QUOTED = str.maketrans({plain: f"\\{letter}" for plain, letter in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)})


def _position(text: str, at: int) -> int:
    if not 0 <= at <= len(text):
        raise EvaluationError(f"the index {at} is out of range", "head(x, n) and tail(x, n) take any n.")
    return at


def _copy(budget: Budget, text: str) -> str:
    budget.write(len(text), text.isascii())
    return text


define("size", "string|bytes|list|map -> int", lambda _, value: len(value))
define("charAt", "string, whole -> string", lambda _, text, at: text[_position(text, at) : at + 1])
define("trim", "string -> string", lambda budget, text: _copy(budget, text).strip(_SPACE))
define("reverse", "string -> string", lambda budget, text: _copy(budget, text)[::-1])


@function("contains", "string, string -> bool")
def _contains(budget: Budget, text: str, part: str) -> bool:
    budget.scan(text)
    return part in text


define("in", "string, string -> bool", lambda budget, part, text: _contains(budget, text, part))


@function("startsWith", "string, string -> bool")
def _starts_with(budget: Budget, text: str, part: str) -> bool:
    budget.scan(part)
    return text.startswith(part)


@function("endsWith", "string, string -> bool")
def _ends_with(budget: Budget, text: str, part: str) -> bool:
    budget.scan(part)
    return text.endswith(part)


@function("indexOf", "string, string, whole? -> int")
def _index_of(budget: Budget, text: str, part: str, start: int = 0) -> int:
    found = text.find(part, _position(text, start))
    budget.spend(((len(text) if found < 0 else found + len(part)) - start) >> 5)
    return found


@function("lastIndexOf", "string, string, whole? -> int")
def _last_index_of(budget: Budget, text: str, part: str, start: int | None = None) -> int:
    # Python's search from the right can take the product of the two lengths.
    budget.spend(len(text) * (8 + len(part)) >> 8)
    return text.rfind(part, 0, None if start is None else _position(text, start) + len(part))


@function("lowerAscii", "string -> string")
def _lower(budget: Budget, text: str) -> str:
    return _copy(budget, text).encode(errors="surrogatepass").lower().decode(errors="surrogatepass")


@function("upperAscii", "string -> string")
def _upper(budget: Budget, text: str) -> str:
    return _copy(budget, text).encode(errors="surrogatepass").upper().decode(errors="surrogatepass")


@function("replace", "string, string, string, whole? -> string")
def _replace(budget: Budget, text: str, old: str, new: str, most: int = -1) -> str:
    budget.scan(text)
    times = text.count(old) if most < 0 else min(most, text.count(old))
    budget.write(len(text) + times * len(new), text.isascii() and new.isascii())
    return text.replace(old, new, times)


@function("split", "string, string, whole? -> list<string>")
def _split(budget: Budget, text: str, separator: str, most: int = -1) -> list[str]:
    if most == 0:
        return []
    cuts = _copy(budget, text).count(separator) if separator else max(len(text) - 1, 0)
    cuts = cuts if most < 0 else min(cuts, most - 1)
    budget.spend(8 + 8 * cuts)
    return text.split(separator, cuts) if separator else [*text[:cuts], text[cuts:]]


@function("substring slice", "string, whole, whole? -> string")
def _substring(budget: Budget, text: str, start: int, end: int | None = None) -> str:
    end = len(text) if end is None else end
    if _position(text, start) > _position(text, end):
        raise EvaluationError(f"it starts at {start}, after its end at {end}")
    budget.write(end - start, text.isascii())
    return text[start:end]


@function("join", "list, string? -> string")
def _join(budget: Budget, items: list[Value], separator: str = "") -> str:
    parts = []
    for batch in budget.batches(items, 3):
        for item in batch:
            try:
                parts.append(as_text(budget, item))
            except WrongType:
                hint = "Make each item text first: list.map(x, x.name) or list.map(x, json(x))."
                raise EvaluationError(f"it cannot join an item of the kind {kind_of(item)}", hint) from None
    return joined(budget, parts, separator)


@function("strings.quote", "string -> string")
def _quote(budget: Budget, text: str) -> str:
    return '"' + "".join([str(part).translate(_QUOTED) for part in budget.batches(text, 1)]) + '"'
