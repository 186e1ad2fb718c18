"""Random expressions in the language of the first release. Most are well typed, and some are not."""

import re

from planrun._plan.results import NOT_REACHED, Result, succeeded

NAMES = {
    "n": 3,
    "big": 2**63 + 5,
    "d": 1234567.25,
    "s": " Héllo, wörld ",
    "z": None,
    "xs": [3, -1, 2, 3],
    "mixed": [1, 1.0, "a", None, [2, [3]], {"k": 1}, True],
    "m": {"a": 1, "b": "x", "c": None, "d": {"a": 2.5}, "e": ["p", "q"]},
    "r": succeeded('{"a": 4,\n"b": [1, 2]}'),
    "each": Result("succeeded", "finished", items=[succeeded("p"), succeeded("[1]")]),
    "never": NOT_REACHED,
}
# A capital letter stands for an expression of that sort. The forms before the first `;;` hold none.
_FORMS = {
    "I": "0; 1; 2; -1; 7; n; m.a; r.data.a; 9223372036854775807; 0x10;; (I + I); (I - I); (I * I);"
    "(I / I); (I % I); -(I);"
    "size(S); L.size(); size(M); int(D); int(S); int(U); int(T); S.indexOf(S); S.indexOf(S, I); S.lastIndexOf(S);"
    "S.lastIndexOf(S, I); sum(N); N[I]; math.abs(I); math.sign(I); math.bitXor(I, I); math.bitShiftLeft(I, I);"
    "math.bitShiftRight(I, I); math.bitNot(I); math.least(N); T.getDayOfWeek(); T.getDayOfYear('Asia/Tokyo');"
    "T.getHours('-03:30'); T.getMilliseconds(); P.getMinutes(); P.getMilliseconds(); (B ? I : I); cel.bind(n, I, I)",
    "U": "0u; 5u; big;; (U + U); (U - U); (U * U); (U / U); uint(I); uint(D); math.bitAnd(U, U); math.bitNot(U)",
    "D": "0.0; 0.1; -2.5; 1e6; 1e-5; 3e21; d; m.d.a;; (D + D); (D - D); (D * D); (D / D); -(D); double(I); double(S);"
    "math.round(D); math.ceil(D); math.floor(D); math.trunc(D); math.sqrt(D); math.sign(D); math.greatest(D, I, U)",
    "S": r"''; 'a'; ','; 'l'; '12'; '-1.5'; 'é\n\x41'; r'\d'; s; m.b; r.text; r['state'];; (S + S);"
    "string(I); string(D);"
    "string(U); string(B); string(T); string(P); string(Y); S.trim(); S.upperAscii(); S.lowerAscii(); S.reverse();"
    "S.charAt(I); S.substring(I); S.substring(I, I); S.replace(S, S); S.replace(S, S, I); W.join(S); W.join(); json(A);"
    "strings.quote(S); base64.encode(Y); head(S, I); S.tail(I); '%s|%s'.format([A, A]); '%d %x'.format([I, A]);"
    "'%.2f %e %d'.format([D, A, D])",
    "B": "true; false; r.ok; never.ok; has(m.c); has(m.z); has(r.items); has(never.text);; !(B); (B && B); (B || B);"
    "(dyn(A) == A); (dyn(A) != A); (I < I); (dyn(I) <= D); (dyn(U) > I); (S >= S); (T < T);"
    "(P > P); (dyn(A) in L); (S in M);"
    "S.contains(S); S.startsWith(S); S.endsWith(S); S.matches('^[a-zé]+|l{2}'); N.all(n, B); N.exists(n, B);"
    "W.exists_one(s, B); O.hasValue(); (type(A) == type(A)); has(M.a); math.isNaN(D); (O == O)",
    "N": "xs; [1, 2]; r.data.b;; [I, I]; (N + N); N.map(n, I); N.map(n, B, I); N.filter(n, B);"
    "N.sort(); N.sortBy(n, I);"
    "N.reverse(); N.distinct(); N.slice(I, I); lists.range(I % 9); head(N, I); [N, N].flatten()",
    "W": "m.e; r.lines; each.items.map(i, i.text);; S.split(S); S.split(S, I); W.sort();"
    "W.sortBy(s, S); M.map(k, k).sort()",
    "L": "mixed; []; each.items; r.content;; N; W; [A, A]; [?O, A]; L.distinct(); L.flatten();L.flatten(I); tail(L, I)",
    "M": "m; m.d; r; r.data; {};; {'a': A, 'k': A}; {S: I}; {I: S}; {?'a': O}; parse_json(json(M))",
    "O": "m.?a; m.?z; m.?d.a; optional.none();; M[?S]; L[?I]; optional.of(A); optional.ofNonZeroValue(A); O.or(O);"
    "L.first(); L.last(); O.optMap(n, A); O.optFlatMap(n, O)",
    "T": "timestamp('2024-02-29T23:59:58.25+01:00'); timestamp(0);; (T + P); (T - P); timestamp(I);"
    "timestamp(string(T))",
    "P": "duration('90m'); duration('-1.5s'); duration('1h2m3ms4us');; (P + P); (P - P); (T - T); duration(string(P))",
    "Y": r"b'a'; b'\xc3\xa9';; bytes(S); (Y + Y); base64.decode(S)",
    "A": "z; null; m.c; never;; I; U; D; S; B; L; M; T; P; Y; O.orValue(A); O.value(); M[S]; M.a;"
    "L[I]; (B ? dyn(A) : A)",
}
_CHOICES = {
    sort: [[form.strip() for form in forms.split(";")] for forms in text.split(";;")] for sort, text in _FORMS.items()
}
_HOLE = re.compile(r"\b[A-Z]\b")


def random_expression(random, depth=3, sort=None):
    if sort is None or random.random() < 0.04:
        sort = random.choice(list(_CHOICES))
    leaves, branches = _CHOICES[sort]
    form = random.choice(leaves if depth == 0 or random.random() < 0.15 else branches)
    return _HOLE.sub(lambda hole: random_expression(random, depth - 1, hole[0]), form)
