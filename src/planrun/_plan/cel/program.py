"""A compiled expression or template."""

from collections.abc import Callable, Container
from functools import cached_property

from planrun._plan.cel.budget import Budget, Exhausted
from planrun._plan.cel.compiler import Compiler, cost_of
from planrun._plan.cel.errors import EvaluationError, InvalidSource
from planrun._plan.cel.explaining import explain, null_data_hint
from planrun._plan.cel.frames import UNSET
from planrun._plan.cel.hints import syntax_hint
from planrun._plan.cel.output import as_json
from planrun._plan.cel.parser import TOO_DEEP, parse, parse_template
from planrun._plan.cel.reads import Read, Reads, find_reads
from planrun._plan.cel.resolver import FIRST_SLOT, resolve
from planrun._plan.cel.tree import Node
from planrun._plan.errors import Mistake
from planrun._plan.nodes import Json
from planrun._plan.results import Result
from planrun._plan.wording import encodable, shorten

Lookup = Callable[[str], Json]
"""Gives a name's value. A KeyError withholds it: that is an error which `&&` and `||` can absorb."""

MOST_CHARACTERS = 100_000


def compile_expression(source: str, names: Container[str] = (), *, strict_has: bool = False) -> "Program":
    """`names` are those that the plan binds anywhere. They come before CEL's type names, `sets` and `regex`.

    With `strict_has`, has(a.b.c) fails where there is no a.b, as in standard CEL.
    """
    if len(source) > MOST_CHARACTERS:
        message = f"The expression {shorten(source)!r} is longer than {MOST_CHARACTERS:,} characters."
        raise Mistake(message, "Give the data as an input.")
    return Program("expression", source, parse, names, strict_has)


def compile_template(source: str, names: Container[str] = ()) -> "Program":
    return Program("template", source, parse_template, names)


class Program:
    """It does not change once it is made, so threads may share it."""

    def __init__(
        self, noun: str, source: str, read: Callable[[str], Node], names: Container[str], strict_has: bool = False
    ) -> None:
        self.source = source
        self._noun = noun
        try:
            self.tree, slots = resolve(read(source), names, strict_has)
            compiler = Compiler(slots)
            self._code = compiler.compile(self.tree)
        except InvalidSource as error:
            hint = error.hint or syntax_hint(
                source[source.rfind("${", 0, error.at) + 2 :] if noun == "template" else source, error.at
            )
            raise Mistake(
                f"{self.title} is not valid: {encodable(error.reason)}, at {_place(source, error.at)}.", hint
            ) from None
        except RecursionError:  # The caller's own stack was deep already.
            raise Mistake(f"{self.title} is not valid: {TOO_DEEP[0]}.", TOO_DEEP[1]) from None
        self._slots = [UNSET] * (compiler.slots - FIRST_SLOT)
        self._cost = cost_of(self.tree)

    @property
    def title(self) -> str:
        return f"The {self._noun} {shorten(self.source)!r}"

    @cached_property
    def _reads(self) -> Reads:
        return find_reads(self.source, self.tree)

    @property
    def reads(self) -> tuple[Read, ...]:
        return self._reads.reads

    @property
    def tested(self) -> frozenset[tuple[str, ...]]:
        """The paths that has(), ? or `in` asks about."""
        return self._reads.tested

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(read.path[0] for read in self.reads)

    def evaluate(self, lookup: Lookup, budget: Budget) -> Json:
        """The value, as plain JSON of its own. Raises Mistake, of which Exhausted is one, or Interrupted."""
        try:
            budget.spend(self._cost)
            return as_json(budget, self._code([budget, lookup, *self._slots]))
        except EvaluationError as error:
            said, hint = explain(self.source, error)
            raise Mistake(f"{self.title} failed{encodable(said)}", encodable(hint)) from None
        except Exhausted as error:
            raise Exhausted(f"{self.title} {error.message}.", error.hint) from None
        except OverflowError:
            raise Mistake(f"{self.title} failed: a number is out of range.", "Keep it as text.") from None
        except RecursionError:
            raise Mistake(f"{self.title} failed: a value is nested too deeply.", "Read a part of it.") from None
        finally:
            budget.memo.clear()
            budget.last_data = None

    def null_hint(self, lookup: Lookup) -> str:
        """For a caller that got null and cannot use it: why the `data` that the expression reads is null, if it is."""
        for read in self.reads:
            if read.path[1:] == ("data",) and type(result := lookup(read.path[0])) is Result and result.data is None:
                return null_data_hint(read.path[0], result)
        return ""


def _place(source: str, at: int) -> str:
    column = at - source.rfind("\n", 0, at)
    line = source.count("\n", 0, at) + 1
    return f"line {line}, column {column}" if line > 1 else f"column {column}"
