"""CEL's grammar. What a name or a call means is left to the resolver."""

from planrun._plan.cel.errors import InvalidSource
from planrun._plan.cel.lexer import Token, tokenize
from planrun._plan.cel.tree import Kind, Node
from planrun._plan.cel.values import INT_MAX

MOST_NESTING = 64
TOO_DEEP = "it is nested too deeply", "Name its parts with cel.bind, or join a long text with [a, b, c].join('')."

_PRECEDENCE = {
    sign: level
    for level, signs in enumerate(["||", "&&", "== != < <= > >= in", "+ -", "* / %"], 1)
    for sign in signs.split()
}


def parse(source: str) -> Node:
    return _Parser(source, tokenize(source)).whole()


def parse_template(source: str) -> Node:
    parts = []
    at = 0
    while (opening := source.find("${", at)) >= 0:
        if opening > at and source[opening - 1] == "$":
            parts.append(Node("literal", at, opening + 2, source[at:opening] + "{"))
            at = opening + 2
        else:
            tokens = tokenize(source, opening + 2, in_template=True)
            parts += Node("literal", at, opening, source[at:opening]), _Parser(source, tokens).whole()
            at = tokens[-1].end
    return Node("template", 0, len(source), None, (*parts, Node("literal", at, len(source), source[at:])))


class _Parser:
    def __init__(self, source: str, tokens: list[Token]) -> None:
        self._source = source
        self._rest = iter(tokens)
        self._next = next(self._rest)
        self._end = 0
        """Where the last token that was taken ends."""
        self._depth = 0

    def whole(self) -> Node:
        node = self._expression()
        if self._next.kind != "end":
            raise self._unexpected("an operator")
        return node

    def _take(self) -> Token:
        token = self._next
        self._next = next(self._rest, token)
        self._end = token.end
        return token

    def _accept(self, kind: str) -> bool:
        if self._next.kind != kind:
            return False
        self._take()
        return True

    def _expect(self, kind: str) -> None:
        if not self._accept(kind):
            raise self._unexpected(f"'{kind}'")

    def _unexpected(self, wanted: str) -> InvalidSource:
        token = self._next
        found = "the end" if token.kind == "end" else repr(self._source[token.start : token.end][:30])
        return InvalidSource(f"expected {wanted}, but found {found}", token.start)

    def _node(self, kind: Kind, start: int, value: object, *children: Node) -> Node:
        return Node(kind, start, self._end, value, children)

    def _expression(self) -> Node:
        self._depth += 1
        start = self._next.start
        if self._depth > MOST_NESTING:
            raise InvalidSource(TOO_DEEP[0], start, TOO_DEEP[1])
        node = self._binary(1)
        if self._accept("?"):
            then = self._expression()
            self._expect(":")
            node = self._node("conditional", start, None, node, then, self._expression())
        self._depth -= 1
        return node

    def _binary(self, lowest: int) -> Node:
        start = self._next.start
        node = self._unary()
        while (level := _PRECEDENCE.get(self._next.kind, 0)) >= lowest:
            sign = self._take().kind
            operands = [node, self._binary(level + 1)]
            logical = sign in ("&&", "||")
            while logical and self._accept(sign):
                operands.append(self._binary(level + 1))
            node = self._node("logic" if logical else "call", start, sign, *operands)
        return node

    def _unary(self) -> Node:
        signs: list[Token] = []
        while self._next.kind in ("!", "-"):
            sign = self._take()
            if signs and signs[-1].kind == sign.kind:
                signs.pop()  # CEL drops a pair, whatever it stands before.
            else:
                signs.append(sign)
        start = self._next.start
        if signs and signs[-1].kind == "-" and type(self._next.value) in (int, float):
            start = signs.pop().start
            node = self._literal(start, -self._take().value)
        else:
            node = self._primary()
        node = self._suffixes(node, start)
        for sign in reversed(signs):
            node = self._node("call", sign.start, sign.kind, node)
        return node

    def _literal(self, start: int, value: object) -> Node:
        if type(value) is int and not -INT_MAX - 1 <= value <= INT_MAX:
            raise InvalidSource("the integer is out of range", start, "Write it as a double, such as 1e19, or as text.")
        return self._node("literal", start, value)

    def _suffixes(self, node: Node, start: int) -> Node:
        while True:
            if self._accept("."):
                optional = self._accept("?")
                if self._next.kind not in ("word", "quoted", "in"):
                    raise self._unexpected("a field's name")
                name = self._take()
                if optional:
                    node = self._node(
                        "optional_index", start, None, node, self._node("literal", name.start, name.value)
                    )
                elif self._accept("("):
                    node = self._node("method", start, name.value, node, *self._items(")"))
                else:
                    node = self._node("field", start, name.value, node)
            elif self._accept("["):
                optional = self._accept("?")
                key = self._expression()
                self._expect("]")
                node = self._node("optional_index" if optional else "index", start, None, node, key)
            else:
                return node

    def _primary(self) -> Node:
        start = self._next.start
        if self._next.kind == "literal":
            return self._literal(start, self._take().value)
        if self._accept("("):
            node = self._expression()
            self._expect(")")
            return node
        if self._accept("["):
            return self._node("list", start, None, *self._items("]"))
        if self._accept("{"):
            return self._node("map", start, None, *self._items("}"))
        dot = "." if self._accept(".") else ""
        if self._next.kind != "word":
            raise self._unexpected("a value")
        name = self._take().value
        if self._accept("("):
            return self._node("call", start, name, *self._items(")"))
        return self._node("name", start, dot + name)

    def _items(self, closing: str) -> list[Node]:
        items = []
        while not self._accept(closing):
            start = self._next.start
            optional = closing != ")" and self._accept("?")
            if closing == "}":
                items.append(self._expression())
                self._expect(":")
            item = self._expression()
            items.append(self._node("if_present", start, None, item) if optional else item)
            if not self._accept(",") and self._next.kind != closing:
                raise self._unexpected(f"',' or '{closing}'")
        return items
