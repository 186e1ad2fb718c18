"""Arithmetic, comparison and `in`. Those on times are in `times`."""

import math
import operator
from collections.abc import Callable

from planrun._plan.cel.access import has_key
from planrun._plan.cel.budget import Budget
from planrun._plan.cel.equality import equal, holds
from planrun._plan.cel.errors import EvaluationError
from planrun._plan.cel.functions.table import define, function
from planrun._plan.cel.values import INT_MAX, INT_MIN, UInt, Value, checked_int, checked_uint


def _divide(left: int, right: int) -> int:
    if right == 0:
        raise EvaluationError("divide by zero", "Test the divisor first: n == 0 ? 0 : x / n.")
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)


def _remainder(left: int, right: int) -> int:
    return left - _divide(left, right) * right


def _divide_doubles(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _whole_remainder(left: float, right: float) -> float:
    if not (left.is_integer() and right.is_integer()):
        raise EvaluationError("% takes whole numbers", "Write a - b * math.trunc(a / b).")
    return float(_remainder(int(left), int(right)))


def _arithmetic(sign: str, on_ints: Callable[[int, int], int], on_doubles: Callable[[float, float], float]) -> None:
    def integers(budget: Budget, left: int, right: int) -> int:
        number = on_ints(left, right)
        if INT_MIN <= number <= INT_MAX and left <= INT_MAX and right <= INT_MAX:
            return number
        # JSON's integers past int's range count as unsigned.
        return (
            checked_uint(number)
            if UInt in (type(left), type(right)) or max(left, right) > INT_MAX
            else checked_int(number)
        )

    define(sign, "uint, uint -> uint", lambda _, left, right: checked_uint(on_ints(left, right)))
    define(sign, "int|uint, int|uint -> int|uint", integers)
    for signature in ("double, number -> double", "number, double -> double"):
        define(sign, signature, lambda _, left, right: on_doubles(float(left), float(right)))


_arithmetic("+", operator.add, operator.add)
_arithmetic("-", operator.sub, operator.sub)
_arithmetic("*", operator.mul, operator.mul)
_arithmetic("/", _divide, _divide_doubles)
_arithmetic("%", _remainder, _whole_remainder)
define("-", "int -> int", lambda _, number: checked_int(-number))
define("-", "double -> double", lambda _, number: -number)
define("!", "bool -> bool", lambda _, value: not value)


@function("+", "bytes, bytes -> bytes")
@function("+", "string, string -> string")
def _concatenate(budget: Budget, left: Value, right: Value) -> Value:
    budget.write(len(left) + len(right), type(left) is bytes or (left.isascii() and right.isascii()))
    return left + right


@function("+", "list, list -> list")
def _extend(budget: Budget, left: list[Value], right: list[Value]) -> list[Value]:
    budget.spend(8 + 2 * (len(left) + len(right)))
    return left + right


def _comparison(sign: str, compare: Callable[[Value, Value], bool]) -> None:
    def texts(budget: Budget, left: Value, right: Value) -> bool:
        budget.spend(min(len(left), len(right)) >> 6)
        return compare(left, right)

    for kind in ("int|uint", "double", "bool", "timestamp", "duration"):
        define(sign, f"{kind}, {kind} -> bool", lambda _, left, right: compare(left, right))
    define(sign, "number, number -> bool", lambda _, left, right: compare(float(left), float(right)))
    define(sign, "string, string -> bool", texts)
    define(sign, "bytes, bytes -> bool", texts)


_comparison("<", operator.lt)
_comparison("<=", operator.le)
_comparison(">", operator.gt)
_comparison(">=", operator.ge)
define("==", "any, any -> bool", equal)
define("!=", "any, any -> bool", lambda budget, left, right: not equal(budget, left, right))
define("in", "any, list -> bool", lambda budget, item, items: holds(budget, items, item))
define("in", "string|number|bool|null, map -> bool", lambda _, key, entries: has_key(entries, key))
