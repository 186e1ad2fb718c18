"""The closure for each kind of node that binds no variable, made from the closures of its children."""

from collections.abc import Callable
from datetime import datetime

from planrun._plan.cel import access
from planrun._plan.cel.budget import Budget
from planrun._plan.cel.errors import EvaluationError, WrongType
from planrun._plan.cel.frames import ERROR_COST, UNSET, Code, Frame, not_boolean, placed, unwanted
from planrun._plan.cel.functions import FUNCTIONS
from planrun._plan.cel.output import OPTIONAL_HINT, as_text, from_datetime, joined, json_text, plain_number
from planrun._plan.cel.tree import Node
from planrun._plan.cel.values import NONE, Optional, Value, as_key
from planrun._plan.results import Result


def _literal(node: Node, parts: list[Code]) -> Code:
    value = node.value
    return lambda frame: value


def _name(node: Node, parts: list[Code]) -> Code:
    def run(frame: Frame) -> Value:
        try:
            value = frame[1](node.value)
        except KeyError:
            raise placed(EvaluationError("it has no value here"), node, frame) from None
        return from_datetime(value) if type(value) is datetime else value

    return run


def _field(node: Node, parts: list[Code]) -> Code:
    name, operand = node.value, parts[0]

    def run(frame: Frame) -> Value:
        container = operand(frame)
        if type(container) is dict and name in container:
            return container[name]
        if name == "data" and type(container) is Result:
            frame[0].last_data = node, container
        try:
            frame[0].spend(4)
            return access.index(frame[0], container, name)
        except EvaluationError as error:
            raise placed(error, node, frame, container, name) from None

    return run


def _access(node: Node, parts: list[Code]) -> Code:
    read = {"index": access.index, "optional_index": access.optional_index, "has": access.has}[node.kind]
    operand, key_of = parts
    # x.items of a bound result is a list even where it has no children, and has() says so.
    bound_items = node.kind == "has" and node.children[0].kind == "name" and node.children[1].value == "items"

    def run(frame: Frame) -> Value:
        container, key = operand(frame), key_of(frame)
        if bound_items and type(container) is Result:
            return container.state != "pending"
        try:
            if container is None and node.value:
                raise WrongType
            return read(frame[0], container, key)
        except EvaluationError as error:
            raise placed(error, node, frame, container, key) from None

    return run


def _if_present(node: Node, parts: list[Code]) -> Code:
    def run(frame: Frame) -> Value:
        optional = parts[0](frame)
        if type(optional) is not Optional:
            raise unwanted(node.children[0], frame, optional, "an optional", "Leave out the ?, or write x.?field.")
        return UNSET if optional is NONE else optional.value

    return run


def _list(node: Node, parts: list[Code]) -> Code:
    return lambda frame: [item for part in parts if (item := part(frame)) is not UNSET]


def _map(node: Node, parts: list[Code]) -> Code:
    pairs = list(zip(parts[::2], parts[1::2], node.children[::2], strict=True))

    def run(frame: Frame) -> Value:
        entries = {}
        for key_of, value_of, key_node in pairs:
            key, value = key_of(frame), value_of(frame)
            if value is not UNSET:
                try:
                    held = key if type(key) is str else as_key(key)
                    if held in entries:
                        raise EvaluationError("this key is given twice", "Keep one, or use merge(a, b).")
                except EvaluationError as error:
                    raise placed(error, key_node, frame) from None
                entries[held] = value
        return entries

    return run


def _logic(node: Node, parts: list[Code]) -> Code:
    decisive = node.value == "||"
    neutral = not decisive
    operands = list(zip(parts, node.children, strict=True))

    def run(frame: Frame) -> Value:
        failure = None
        for operand, child in operands:
            try:
                value = operand(frame)
                if value is decisive:
                    return decisive
                if value is not neutral:
                    raise not_boolean(child, frame, value)
            except EvaluationError as error:
                frame[0].spend(ERROR_COST)
                failure = failure or error
        if failure:
            raise failure
        return neutral

    return run


def _conditional(node: Node, parts: list[Code]) -> Code:
    test, then, otherwise = parts

    def run(frame: Frame) -> Value:
        value = test(frame)
        if value is True:
            return then(frame)
        if value is False:
            return otherwise(frame)
        raise not_boolean(node.children[0], frame, value)

    return run


def _call(node: Node, parts: list[Code]) -> Code:
    function = FUNCTIONS[node.value]
    bodies, choose = function.bodies, function.choose

    def run_any(frame: Frame) -> Value:
        values = [part(frame) for part in parts]
        try:
            frame[0].spend(4)
            return choose(*values)(frame[0], *values)
        except EvaluationError as error:
            raise placed(error, node, frame, *values) from None

    if len(parts) not in (1, 2):
        return run_any
    first, second = parts[0], parts[-1]

    def run_one(frame: Frame) -> Value:
        value = first(frame)
        try:
            return (bodies.get((type(value),)) or choose(value))(frame[0], value)
        except EvaluationError as error:
            raise placed(error, node, frame, value) from None

    def run_two(frame: Frame) -> Value:
        left, right = first(frame), second(frame)
        try:
            return (bodies.get((type(left), type(right))) or choose(left, right))(frame[0], left, right)
        except EvaluationError as error:
            raise placed(error, node, frame, left, right) from None

    return run_one if len(parts) == 1 else run_two


def _template(node: Node, parts: list[Code]) -> Code:
    def text_of(frame: Frame, child: Node, value: Value) -> str:
        budget: Budget = frame[0]
        if value is None:
            raise unwanted(child, frame, value, "something to put in the text", "For the word null, write json(x).")
        if type(value) is Optional:
            raise unwanted(child, frame, value, "something to put in the text", OPTIONAL_HINT)
        if type(value) is float:
            return plain_number(budget, value)
        try:
            return json_text(budget, value) if type(value) in (list, dict, Result) else as_text(budget, value)
        except EvaluationError as error:
            raise placed(error, child, frame) from None

    pairs = list(zip(node.children, parts, strict=True))
    return lambda frame: joined(frame[0], [text_of(frame, child, part(frame)) for child, part in pairs])


BUILDERS: dict[str, Callable[[Node, list[Code]], Code]] = {
    "literal": _literal,
    "name": _name,
    "field": _field,
    "index": _access,
    "optional_index": _access,
    "has": _access,
    "if_present": _if_present,
    "list": _list,
    "map": _map,
    "logic": _logic,
    "conditional": _conditional,
    "call": _call,
    "template": _template,
}
