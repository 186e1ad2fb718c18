"""What to write instead, for the habits of other languages and for operands of the wrong kind."""

import re
from collections.abc import Sequence

from planrun._plan.cel.functions import FUNCTIONS
from planrun._plan.cel.macros import MACROS
from planrun._plan.cel.output import OPTIONAL_HINT
from planrun._plan.wording import closest

FOREIGN_NAMESPACES = frozenset({"JSON", "Math", "Object", "Array", "Date", "json", "re"})
LAST_ITEM = "There are no negative indices. The last item is list[size(list) - 1], and the last few are tail(list, n)."

BY_KEY = {
    "sort": "list.sortBy(x, key)",
    **{name: f"list.map(x, value).{name}()" for name in ("sum", "distinct", "join")},
    "min": "list.map(x, value).min(), or for the item list.sortBy(x, key)[0]",
    "max": "list.map(x, value).max(), or for the item list.sortBy(x, key).reverse()[0]",
    "size": "size(list.filter(x, test))",
    "first": "list.filter(x, test)[0]",
    "contains": "list.exists(x, test)",
}
"""For the functions that other languages let take a key or a test."""

_TIME_AS_TEXT = "string(t).substring(0, 10), or '%02d:%02d'.format([t.getHours(), t.getMinutes()])"
_BY_MEANING = {
    "list.distinct()": "unique uniq dedupe dedup deduplicate set toset",
    "size(x)": "len length",
    "size(list), or size(list.filter(x, test))": "count countif",
    "size(x) == 0": "isempty empty",
    "text.contains(part), or item in list": "includes include",
    "key in map, or has(map.key)": "haskey containskey hasownproperty exist defined",
    "text.lowerAscii()": "lower tolower tolowercase lowercase casefold",
    "text.upperAscii()": "upper toupper touppercase uppercase",
    "text.trim()": "strip lstrip rstrip trimstart trimend trimspace",
    "'%.2f'.format([x]) for text, or round(x, 2) for a number": "tofixed toprecision",
    "'%s: %05d'.format([a, b])": "sprintf printf padstart padend zfill ljust rjust",
    "list.sort(), or list.sortBy(x, key)": "sorted tosorted orderby order",
    "list.sortBy(x, key).reverse()": "sortdesc sortbydesc sortdescending sortbydescending",
    "list.reverse()": "reversed toreversed",
    "double(sum(list)) / size(list)": "avg average mean",
    "sum(list.map(x, value))": "sumby total",
    "list.sortBy(x, key)[0], or list.sortBy(x, key).reverse()[0]": "minby maxby argmin argmax",
    "list.filter(x, test)[0]": "find findfirst",
    "list.map(x, test).indexOf(true)": "findindex",
    "x.indexOf(part)": "index",
    "list.filter(x, test)": "where select findall reject",
    "list.map(x, value)": "foreach pluck collect",
    "list.map(x, value).flatten()": "flatmap",
    "list.flatten()": "flat",
    "list.exists(x, test)": "any some",
    "list.all(x, test)": "every",
    "list.reduce(total, x, start, step)": "fold foldl inject",
    "map.transformList(k, v, [k, v]), keys(map) or values(map)": "entries items toentries",
    "list.transformList(i, x, [i, x])": "enumerate mapindexed",
    "a.transformList(i, x, [x, b[i]])": "zip",
    "list.transformMapEntry(i, x, {x.key: x.value})": "fromentries dict tomap keyby indexby",
    "map.?key.orValue(default), or map[?key].orValue(default)": "get getordefault default coalesce orelse ifnull",
    "list[index]": "at nth",
    "a + b, or list + [item]": "concat append push extend add",
    "merge(a, b)": "assign update put",
    "head(x, n)": "take limit",
    "x.slice(n)": "drop skip",
    "text.substring(start, end)": "substr",
    "text.replace(old, new)": "replaceall",
    "text.split('\\n'), or a result's .lines": "splitlines lines",
    "parse_json(text)": "parse loads fromjson jsonparse jsondecode",
    "json(value)": "stringify dumps tojson jsonencode",
    "string(x)": "str tostring text",
    "double(x)": "float parsefloat number tonumber todouble tofloat",
    "int(x)": "parseint toint integer",
    "type(x) == list": "typeof isinstance isarray",
    "url_encode(text)": "encodeuricomponent encodeuri quoteplus urlquote",
    "base64.encode(text)": "btoa b64encode",
    "string(base64.decode(text))": "atob b64decode",
    "text.matches(pattern), or regex.extractAll(text, pattern)": "match test search",
    "regex.replace(text, pattern, replacement)": "sub gsub",
    "timestamp(run.started)": "now today",
    "timestamp(text)": "date datetime",
    "duration.getHours() / 24": "getdays days todays",
    _TIME_AS_TEXT: "strftime formatdate",
    "string(timestamp)": "isoformat toisostring",
    "a.filter(x, x in b)": "intersect intersection",
    "a.filter(x, !(x in b))": "difference except",
    "(a + b).distinct()": "union",
    "!x": "not",
    "test ? a : b": "if",
}
_NAMES = {
    "True": "true",
    "False": "false",
    "None": "null",
    "undefined": "null",
    "nil": "null",
    "now": "timestamp(run.started)",
}
_QUOTED = r"""(?s)"(?>[^"\\]++|\\.)*+"?|'(?>[^'\\]++|\\.)*+'?"""
_HABITS = [
    (r"\bf''|`[^`]*\$\{", """Write 'a ' + string(x), or {"$template": "a ${x}"} in place of {"$cel": ...}."""),
    (r"\$\{|^\s*\{\{", "An expression needs no ${ } or {{ }} around it."),
    (r"\bfor\s[\w\s,()]{1,80}\sin\b", "Write list.filter(x, test).map(x, value)."),
    (r"\breduce\s*\(\s*\(", "Write list.reduce(total, x, start, step), as in list.reduce(t, x, 0, t + x.n)."),
    (r"=>|->|\blambda\b", "Name the variable first: list.map(x, x.name), list.filter(x, x.n > 1)."),
    (r"[=!]==", "Write == or !=."),
    (r"\?\?", "Write a.?b.orValue(default) where b may be absent, or a == null ? default : a."),
    (r"\?\.(?![0-9])", "The ? comes after the dot: a.?b.orValue(default)."),
    (r"\bnot\s+in\b", "Write !(x in list)."),
    (r"\bis\s", "Write == null or != null."),
    (r"\b(?:if|else|then)\b", "Write test ? a : b."),
    (r"(?i)(?<!\.)\b(?:and|or|not)\b", "Write && for and, || for or, and ! for not."),
    (r"\[[^\[\]{?]*+(?<=:)|\[[^\[\]{?:]*+:", "Write x.slice(start, end), head(x, n) or tail(x, n)."),
    (r"\.\.\.|[{,]\s*\*\*", "Join lists with a + b, and maps with merge(a, b)."),
    (r"\*\*|\^", "There is no power operator. Multiply, or use math.sqrt(x)."),
    (r"(?<![=!<>])=(?!=)", "Compare with ==. Name a value with cel.bind(name, value, expression)."),
    (r"(?<!\|)\|(?!\|)|(?<!&)&(?!&)", "Write || or &&. There are no pipes: write x.f()."),
    (r"\.[0-9]", "Write list[0], or map['0']."),
    (r"[(,]\s*/", "A regular expression is a raw string: r'\\d+'."),
]


def syntax_hint(source: str, at: int) -> str:
    code = re.sub(_QUOTED, "''", source[: at + 200])[-600:]
    otherwise = "This is CEL: write && || ! true null, a ? b : c, and 'text' in quotes."
    return next((hint for pattern, hint in _HABITS if re.search(pattern, code)), otherwise)


def name_hint(name: str) -> str:
    """For a name that nothing binds: what it is called here, if it is another language's."""
    return f"Write {_NAMES[name]}." if name in _NAMES else ""


def _folded(name: str) -> str:
    return name.rpartition(".")[2].replace("_", "").lower()


def function_hint(name: str) -> str:
    usages = {known: function.usage for known, function in FUNCTIONS.items() if known[0].isalpha() and known != "in"}
    usages |= {known: macro.usage for known, macro in MACROS.items()} | {"has": "has(x.field)"}
    choices = {_folded(known): usages[known] for known in sorted(usages, key=lambda known: "." not in known)}
    choices |= {word: usage for usage, words in _BY_MEANING.items() for word in words.split()}
    prefix = name.rpartition(".")[0]
    if prefix and (near := closest(name, [known for known in usages if known.startswith(f"{prefix}.")])):
        choices.setdefault(_folded(name), usages[near])
    if near := closest(_folded(name), choices):
        return f"Use {choices[near]}."
    return f"There are: {', '.join(sorted(known for known in usages if '.' not in known and known[:3] != 'get'))}."


def operand_hint(name: str, kinds: Sequence[frozenset[str]]) -> str:
    """For a function or an operator that does not take these kinds."""
    only = {next(iter(kind)) for kind in kinds if len(kind) == 1}
    if "optional" in only:
        return OPTIONAL_HINT
    if name in ("+", "string") and only & {"list", "map"} and (name == "string" or "string" in only):
        return "Make it text with json(x) or list.join(', '). size(x) counts its items."
    if name == "+" and only & {"list", "map"}:
        return "Add an item with list + [x], and join maps with merge(a, b)."
    if "null" in only:
        return "Test for null first: x == null ? default : x."
    if name == "!":
        return "Compare it: x == '', x == null, size(x) == 0."
    if name == "format" and "timestamp" in only:
        return f"Use {_TIME_AS_TEXT}."
    if name == "in":
        return "Write item in list, or key in map."
    if not name[0].isalpha():
        return "CEL converts nothing by itself. Use string(x), int(x), double(x) or timestamp(x)."
    return f"It takes {FUNCTIONS[name].usage}."


def part_hint(kinds: frozenset[str], key: object) -> str:
    """For a field or an index that these kinds of value cannot have."""
    if key in ("length", "len", "size", "count") and kinds & {"string", "list", "bytes"}:
        return "Use size(x)."
    if "string" in kinds:
        return "Read JSON in a text with parse_json(x)." if type(key) is str else "Use charAt(i) or substring(a, b)."
    if "list" in kinds and type(key) is str:
        return f"Take one item, as in list[0].{key[:40]}, or all, with list.map(x, x.{key[:40]})."
    if key in ("data", "structured") and "null" not in kinds:
        return f"Only a name from bind is a result. This is the value itself, so leave out .{key}."
    return "Test for null first, or write x.?field.orValue(default)." if "null" in kinds else ""
