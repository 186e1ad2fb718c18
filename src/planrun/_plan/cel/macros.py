"""The forms whose arguments are not simply evaluated first, because they bind variables or may be left out."""

from typing import NamedTuple


class Macro(NamedTuple):
    usage: str
    forms: dict[int, int]
    """For each number of arguments after the target, how many of the first are variables."""
    loops: bool = True


MACROS = {
    "all": Macro("list.all(x, test)", {2: 1, 3: 2}),
    "exists": Macro("list.exists(x, test)", {2: 1, 3: 2}),
    "exists_one": Macro("list.exists_one(x, test)", {2: 1, 3: 2}),
    "existsOne": Macro("list.existsOne(i, x, test)", {2: 1, 3: 2}),
    "filter": Macro("list.filter(x, test)", {2: 1}),
    "map": Macro("list.map(x, value)", {2: 1, 3: 1}),
    "transformList": Macro("list.transformList(i, x, value)", {3: 2, 4: 2}),
    "transformMap": Macro("map.transformMap(k, v, value)", {3: 2, 4: 2}),
    "transformMapEntry": Macro("map.transformMapEntry(k, v, {key: value})", {3: 2, 4: 2}),
    "sortBy": Macro("list.sortBy(x, key)", {2: 1}),
    "groupBy": Macro("list.groupBy(x, key)", {2: 1}),
    "reduce": Macro("list.reduce(total, x, start, step)", {4: 2}),
    "cel.bind": Macro("cel.bind(name, value, expression)", {2: 1}, loops=False),
    "optMap": Macro("optional.optMap(x, value)", {2: 1}, loops=False),
    "optFlatMap": Macro("optional.optFlatMap(x, optional)", {2: 1}, loops=False),
    "or": Macro("optional.or(optional)", {1: 0}, loops=False),
    "orValue": Macro("optional.orValue(default)", {1: 0}, loops=False),
}
