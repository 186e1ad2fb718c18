"""Splits an expression into tokens."""

import re
from typing import Any, NamedTuple

from planrun._plan.cel.errors import InvalidSource
from planrun._plan.cel.values import UINT_MAX, UInt


class Token(NamedTuple):
    kind: str
    """`literal`, `word`, `quoted` for a field in backticks, `end`, or the punctuation itself."""
    value: Any
    start: int
    end: int


_TOKEN = re.compile(
    r"""(?P<blank>\s+|//[^\n]*)
      | (?P<string>(?:[bB][rR]?|[rR][bB]?)?(?:\"\"\"|'''|"|'))
      | (?P<word>[A-Za-z_][A-Za-z_0-9]*)
      | (?P<double>[0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)
      | (?P<int>(?:0[xX][0-9a-fA-F]+|[0-9]+)[uU]?)
      | (?P<quoted>`[^`\n]+`)
      | (?P<sign>&&|\|\||[=!<>]=|.)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = r"(?s)\\(?:[xX][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-3][0-7]{2}|.)"
_ESCAPED = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))
_CONSTANTS = {"true": True, "false": False, "null": None}
_MOST_DIGITS = 100


def tokenize(source: str, start: int = 0, *, in_template: bool = False) -> list[Token]:
    """In a template, the brace that closes `${` ends the expression."""
    tokens = []
    braces = 0
    at = start
    while found := _TOKEN.match(source, at):
        start, at = found.span()
        text = found[0]
        match found.lastgroup:
            case "word" if text in _CONSTANTS:
                tokens.append(Token("literal", _CONSTANTS[text], start, at))
            case "word":
                tokens.append(Token("in" if text == "in" else "word", text, start, at))
            case "sign":
                braces += (text == "{") - (text == "}")
                if in_template and braces < 0:
                    return [*tokens, Token("end", None, start, at)]
                tokens.append(Token(text, None, start, at))
            case "string":
                value, at = _string(source, text, start)
                tokens.append(Token("literal", value, start, at))
            case "int":
                tokens.append(Token("literal", _integer(text, start), start, at))
            case "double":
                tokens.append(Token("literal", float(text), start, at))
            case "quoted":
                tokens.append(Token("quoted", text[1:-1], start, at))
    if in_template:
        raise InvalidSource("a ${ is never closed", at, "Close it with }, or write $${ for the text ${.")
    return [*tokens, Token("end", None, at, at)]


def _integer(text: str, at: int) -> int:
    digits = text.rstrip("uU")
    base = 16 if digits[:2] in ("0x", "0X") else 10
    if len(digits) > _MOST_DIGITS or (number := int(digits, base)) > UINT_MAX:
        raise InvalidSource("the integer is out of range", at, "Write it as a double, such as 1e30, or as text.")
    return number if digits == text else UInt(number)


def _string(source: str, opening: str, start: int) -> tuple[str | bytes, int]:
    quote = opening.lstrip("bBrR")
    prefix = opening.removesuffix(quote).lower()
    begin = start + len(opening)
    for stop in re.compile(quote if "r" in prefix else rf"(?s)\\.|{quote}").finditer(source, begin):
        if stop[0] == quote:
            break
    else:
        raise InvalidSource("this text is never closed", start, f"End it with {quote}.")
    body = source[begin : stop.start()].replace("\r\n", "\n").replace("\r", "\n")
    binary = "b" in prefix
    if binary:
        # One character for each byte, so that an escape can stand for any byte.
        body = body.encode(errors="replace").decode("latin-1")
    if "r" not in prefix and "\\" in body:
        body = re.sub(_ESCAPE, lambda escape: _unescape(escape[0], binary, begin + escape.start()), body)
        if not binary:  # JSON writes an emoji as two escapes.
            body = body.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return body.encode("latin-1") if binary else body, stop.end()


def _unescape(escape: str, binary: bool, at: int) -> str:
    if len(escape) == 2:
        if escape[1] in _ESCAPED:
            return _ESCAPED[escape[1]]
    elif not (binary and escape[1] in "uU"):
        code = int(escape[1:], 8) if escape[1].isdigit() else int(escape[2:], 16)
        if code <= 0x10FFFF:
            return chr(code)
    raise InvalidSource(f"there is no escape {escape}", at, r"Double the backslash, or use a raw string: r'\d+'.")
